"""The devices that an experiment was spread over."""

from msgspec import Struct


class Place(Struct, frozen=True):
    """One GPU, or the cores of one machine."""

    name: str
    host: str
    """Such as host1: the machines are numbered in the order of their names."""
    kind: str
    """The library, its version and the device's model. Only devices of one kind are alike."""
