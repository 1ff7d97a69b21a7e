"""How close a build's outputs are to those of a reference."""

from msgspec import Struct

from steadyrt.records.determinism import Difference, Size


class Accuracy(Struct, kw_only=True):
    reference: str
    passed: bool | None = None
    """None if it could not be judged."""
    reason: str | None = None
    """Why it did not pass."""
    cosine: float | None = None
    """The lowest cosine similarity, over the outputs and the items of each batch."""
    top_k: int = 1
    agreement: float | None = None
    """The mean share of a row's `top_k` largest elements that are also the reference's largest.

    Rows are along the last axis. It is that of the output that agrees least.
    """
    score: float | None = None
    """The mean result of the user's own function, over the samples."""
    lacks: list[str] = []
    """Outputs that only the reference has."""
    size: Size | None = None
    differences: list[Difference] = []
