"""TensorRT's algorithm selector: it narrows each layer's candidates, and reports the choices."""

from collections.abc import Callable
from typing import Any

from steadyrt.backends.tensorrt.library import Library

Select = Callable[[Any, list[Any]], list[int]]
"""From a layer's context and its candidates to those that may be used. Empty allows all."""
Report = Callable[[str, str], None]
"""Takes a layer's name and the description of its algorithm."""


def make_selector(library: Library, select: Select, report: Report) -> Any:
    base = library.trt.IAlgorithmSelector

    class Selector(base):  # type: ignore[misc, valid-type]
        def __init__(self) -> None:
            base.__init__(self)

        def select_algorithms(self, context: Any, choices: list[Any]) -> list[int]:
            return select(context, choices) or list(range(len(choices)))

        def report_algorithms(self, contexts: list[Any], choices: list[Any]) -> None:
            for context, choice in zip(contexts, choices, strict=True):
                report(context.name, describe_algorithm(library, context, choice))

    return Selector()


def tactic_of(choice: Any) -> str:
    return f"{choice.algorithm_variant.tactic % 2**64:#018x}"


def tensors_of(context: Any, choice: Any) -> list[Any]:
    count = context.num_inputs + context.num_outputs
    return [choice.get_algorithm_io_info(index) for index in range(count)]


def describe_algorithm(library: Library, context: Any, choice: Any) -> str:
    """Its implementation, its tactic, and the type and layout of each input and output."""
    formats = []
    for tensor in tensors_of(context, choice):
        if library.dialect.has_vector_fields:
            layout = f"{tensor.vectorized_dim}/{tensor.components_per_element}"
        else:
            layout = tensor.tensor_format.name
        formats.append(f"{tensor.dtype.name}/{layout}/{list(tensor.strides)}")
    return f"{choice.algorithm_variant.implementation} {tactic_of(choice)} {' '.join(formats)}"
