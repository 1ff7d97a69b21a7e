"""What one machine computed, small enough to carry to another."""

from typing import Annotated

from msgspec import Meta, Struct

from steadyrt.records.bench import Environment
from steadyrt.records.build import Build, Model
from steadyrt.records.determinism import LevelName
from steadyrt.records.layers import Layers
from steadyrt.records.options import Index, Options
from steadyrt.records.record import Record

FINGERPRINT_VERSION = 2


class TensorPrint(Struct, frozen=True, omit_defaults=True):
    dtype: str
    shape: list[Index]
    sha256: str
    values: bytes | None = None
    """An output's values, or evenly spaced ones, little-endian. Only format 1 has an input's."""
    top1: list[int] | None = None
    """The index of the largest element in each of the first rows, if `values` is not complete."""


class SamplePrint(Struct, frozen=True):
    inputs: dict[str, TensorPrint]
    outputs: dict[str, TensorPrint]


class SavedFingerprint(Record, kw_only=True, tag="fingerprint"):
    format_version: int = FINGERPRINT_VERSION
    model: Model
    build: Build
    options: Options
    environment: Environment
    precision: str
    samples: Annotated[list[SamplePrint], Meta(min_length=1)]
    layers: dict[str, str] = {}
    """By tensor, for the first sample: its type, size and the digest of its sorted bits."""
    layers_faithful: bool = True
    """The query that showed the layers gave the saved outputs."""
    tactics: Layers | None = None
    unsteady: list[LevelName] = []
    """The levels at which the outputs differed on the machine that saved it."""
    own_inputs: bool = False
    """The user gave the inputs' values."""
    every_output: bool = True
    """False in format 1, which has only those outputs of a PyTorch model that are tensors."""
    threads: int | None = None
    held: dict[str, str] | None = None
    """A digest of each tensor that a factory's model stores besides its weights."""
    code_sha256: str | None = None
    """The digest of a factory's own source files."""
