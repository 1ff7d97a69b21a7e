"""The options of `steadyrt explain`."""

import sys
from typing import TYPE_CHECKING, Annotated, Any

from msgspec import Meta

from steadyrt.interface.config import Config
from steadyrt.interface.option_groups import ReadingOptions, refuse_unread
from steadyrt.interface.values import Files
from steadyrt.records.flag import REPEATABLE, Argument, Flag, Value

if TYPE_CHECKING:
    from steadyrt.records.explanation import Explanation

Milliseconds = Annotated[float, Meta(ge=0), Value("MS", "0 or more")]


class ExplainConfig(Config, frozen=True, kw_only=True):
    """The options of `steadyrt.explain`.

    A file that cannot be read becomes a finding. If none can be read, this raises `InputError`.
    """

    example = "trtexec.log times.json tegrastats.log"

    paths: Annotated[Files, Argument("Files or folders, or - for stdin.", cli_type=REPEATABLE)] = []
    metric: Annotated[
        str | None, Flag("Print the definitions of these metrics, or of all.", metavar="NAME,...")
    ] = None
    warmup_ms: Annotated[
        Milliseconds | None, Flag("trtexec's --warmUp, for times without their log. Default: 200.")
    ] = None
    reading: ReadingOptions = ReadingOptions()

    @classmethod
    def to_keywords(cls, flags: dict[str, Any]) -> dict[str, Any]:
        return flags if "metric" in flags or sys.stdin.isatty() else {"paths": ["-"]} | flags

    def passed(self, result: "Explanation") -> bool:
        return refuse_unread(result.findings, self.paths)
