"""One build by `torch.compile`, with the graphs that cover its range of shapes."""

import math
import random
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import chain, product
from typing import Any

import torch

from steadyrt.backends.shape_ranges import ShapeRange, dynamic_axes
from steadyrt.backends.torch.internals import inductor, prefer_earlier_graphs
from steadyrt.backends.torch.program import Program
from steadyrt.backends.torch.runner import model_errors
from steadyrt.errors import InputError, RunError
from steadyrt.formats.shapes import Shape, format_shapes

Shapes = dict[str, Shape]
_MOST_GRAPHS, _MOST_INVALID = 8, 3
_MOST_SHAPES, _MOST_SHAPES_TO_RUN = 20_000, 200


class _Reached(BaseException):
    """Ends a call once it has found its graph."""


class CompiledModel:
    """One build of a model. Dynamo keeps the graphs of each backend apart, so it has its own."""

    def __init__(self, program: Program, mode: str, ranges: dict[str, ShapeRange]) -> None:
        self._program, self._mode, self._axes = program, mode, dynamic_axes(ranges)
        self._ranges, self._graphs, self._runs_kernels = ranges, 0, True
        self.sealed = False
        """Once this is set, a call that would compile is refused."""
        self.call = torch.compile(program.model, backend=self._compile, dynamic=False)

    def _compile(self, graph: Any, inputs: Any) -> Callable[..., Any]:
        if self.sealed:
            raise RunError(
                "These arguments differ from the locked ones in number, shape, type, layout "
                "or sharing, so they would run a build that nobody has verified."
            )
        compiled: Callable[..., Any] = inductor(self._mode)(graph, inputs)
        self._graphs += 1

        def run(*arguments: Any) -> Any:
            if not self._runs_kernels:
                raise _Reached
            return compiled(*arguments)

        return run if self._axes else compiled

    def compile_at(self, shapes: Shapes) -> None:
        """Compile a graph with the range's dynamic axes, and tune it for these shapes."""
        prefer_earlier_graphs()
        with model_errors(f"PyTorch cannot run the model at {format_shapes(shapes)}"):
            self._call(self._program.resized_examples(shapes))

    def _call(self, tensors: dict[str, Any]) -> None:
        for axes in self._axes.values():
            for name, axis in axes:
                torch._dynamo.maybe_mark_dynamic(tensors[name], axis)
        self._program.with_arguments(tensors, self.call)()

    def cover_range(self) -> list[Shapes]:
        """Compile until every shape has a graph. Return the shapes that each was compiled at.

        One graph is seldom enough: PyTorch treats a size of 1 apart, and some operators change
        their algorithm with the size.
        """
        found, invalid = [{name: one.opt for name, one in self._ranges.items()}], 0
        self.compile_at(found[0])
        # A graph that follows a graph break is reached only by running the earlier ones.
        must_run = self._graphs > 1
        ends = list(product(*((one.high, one.low) for one in self._axes)))
        others = self._all_sizes(_MOST_SHAPES_TO_RUN if must_run else _MOST_SHAPES)
        for number, shapes in enumerate(map(self._shapes_at, chain(ends, others))):
            try:
                if self._has_graph(shapes, must_run):
                    continue
            except Exception:  # A model need not take every size, such as an odd height.
                invalid += number >= len(ends)
                if invalid == _MOST_INVALID:
                    break
                continue
            if len(found) == _MOST_GRAPHS - 1:
                raise InputError(
                    f"This range needs {_MOST_GRAPHS} graphs or more, the last for "
                    f"{format_shapes(shapes)}. The model may use a size as a Python number: "
                    "TORCH_LOGS=recompiles shows where. Change that, or give a smaller range."
                )
            found.append(shapes)
            self.compile_at(shapes)
        return found

    def _has_graph(self, shapes: Shapes, must_run: bool) -> bool:
        """Return whether a graph takes these shapes. If not, compile one."""
        before, self._runs_kernels = self._graphs, must_run
        try:
            with suppress(_Reached):
                self._call(self._program.resized_examples(shapes, filled=must_run))
        finally:
            self._runs_kernels = True
        return self._graphs == before

    def _all_sizes(self, most: int) -> Iterator[tuple[int, ...]]:
        """Return the sizes of the dynamic axes, largest first, or a sample of about `most`."""
        sizes = [range(one.high, one.low - 1, -1) for one in self._axes]
        if math.prod(map(len, sizes)) <= most:
            return product(*sizes)
        rng, each = random.Random(0), int(most ** (1 / len(sizes)))
        kept = ({*own[:2], *own[-2:], *rng.sample(own, min(each, len(own)))} for own in sizes)
        return product(*(sorted(own, reverse=True) for own in kept))

    def _shapes_at(self, sizes: tuple[int, ...]) -> Shapes:
        shapes = {name: list(one.opt) for name, one in self._ranges.items()}
        for size, axes in zip(sizes, self._axes.values(), strict=True):
            for name, axis in axes:
                shapes[name][axis] = size
        return {name: tuple(shape) for name, shape in shapes.items()}
