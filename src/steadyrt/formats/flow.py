"""How values pass through a model."""

from typing import NamedTuple


class Step(NamedTuple):
    """One node or kernel whose results depend on the inputs' values, or on chance."""

    nodes: list[str]
    operator: str
    reads: list[str]
    """Of the tensors that it reads, those that other steps write."""
    writes: list[str]


class Flow(NamedTuple):
    steps: list[Step]
    """In running order."""
    outputs: dict[str, list[str]]
    """The tensors that make up each output."""
