"""The options of `steadyrt warmup`."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated, Any

from msgspec import Meta

from steadyrt.errors import InputError
from steadyrt.interface.config import TELEMETRY, ExportTrace, TimedConfig
from steadyrt.interface.option_groups import refuse_unread
from steadyrt.interface.values import MAX_SECONDS, Count, Files, ModelName, Rate, Seconds
from steadyrt.records.flag import REPEATABLE, Argument, Flag, Value

if TYPE_CHECKING:
    from steadyrt.records.warmup import Warmup


_LONGEST_PAUSE_MS = 600_000
Rest = Annotated[float, Meta(ge=0, le=MAX_SECONDS), Value("SECONDS", "seconds, from 0 to 30 days")]


def _to_pauses(given: Any) -> list[float]:
    pauses = set(map(float, given.split(",") if isinstance(given, str) else given)) - {0}
    if not pauses or not all(0 < ms <= _LONGEST_PAUSE_MS for ms in pauses):
        raise ValueError
    return sorted(pauses)


class WarmupConfig(TimedConfig, frozen=True, kw_only=True):
    """The options of `steadyrt.warmup`.

    It runs `model` from an idle device, or reads `from_`: timing files in the order of their runs,
    and tegrastats or nvidia-smi logs. Errors are as in `bench`.
    """

    example = "--from run1.json run2.json run3.json tegrastats.log"
    common = "from_ runs run_time idle rate backend shapes inputs fp16 json output html"

    model: Annotated[
        ModelName | None,
        Argument("A model, or with --from the files.", metavar="MODEL | PATH", cli_type=REPEATABLE),
    ] = None
    from_: Annotated[
        Files | None, Flag("Read timing files, in run order, and clock logs.", cli_type=bool)
    ] = None
    runs: Annotated[Count, Flag("The number of runs, each in a fresh process.")] = 6
    run_time: Annotated[Seconds, Flag("The length of each run.")] = 2.0
    rest: Annotated[Rest, Flag("Idle time before the first run.")] = 5.0
    idle: Annotated[bool, Flag("Also measure queries that follow a pause.")] = True
    pauses: Annotated[
        Sequence[float],
        Value("MS,MS", "milliseconds, as in 10,100,1000", _to_pauses),
        Flag("The pauses to try. Default: 1,3,10,30,100,300,1000."),
    ] = (1.0, 3.0, 10.0, 30.0, 100.0, 300.0, 1000.0)
    rate: Annotated[Rate, Flag("Your application's rate, to compare with trtexec's loop.")] = 30.0
    export_trace: ExportTrace = None
    telemetry: Annotated[bool, TELEMETRY] = True

    @classmethod
    def to_keywords(cls, flags: dict[str, Any]) -> dict[str, Any]:
        paths = flags.get("model", [])
        if "from_" in flags:
            return flags | {"model": None, "from_": paths}
        if len(paths) > 1:
            raise InputError("warmup runs one model. To read files, pass --from before them.")
        return flags | {"model": paths[0] if paths else None}

    def passed(self, result: "Warmup") -> bool:
        return refuse_unread(result.findings, self.from_ or [])
