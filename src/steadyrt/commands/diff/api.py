"""The options of `steadyrt diff`."""

from typing import Annotated

from msgspec import field

from steadyrt.interface.config import Config
from steadyrt.interface.declarations import Only
from steadyrt.interface.option_groups import MaxMib
from steadyrt.interface.values import File
from steadyrt.records.flag import Argument, Flag
from steadyrt.records.options import DEFAULT_MAX_MIB, Options

_BUILD = (
    "A layer file, verbose log, tactic replay, engine or record, a folder with the files of one "
    "build, or a profile of ONNX Runtime."
)


class DiffConfig(Config, frozen=True, kw_only=True):
    """The options of `steadyrt.diff`.

    `identical` is None if the files do not show whether the builds are identical.
    """

    example = "old.layers.json new.layers.json"

    a: Annotated[File, Argument(_BUILD, metavar="A")]
    b: Annotated[File, Argument("The same, for the other build.", metavar="B")]
    profile_a: Annotated[File | None, Flag("A's profile, to sort the changes by time.")] = None
    profile_b: Annotated[File | None, Flag("B's profile.")] = None
    options: Annotated[Options, Only(("trtexec",))] = field(default_factory=Options)
    max_mib: MaxMib = DEFAULT_MAX_MIB
