"""The options of `steadyrt trtexec`."""

import shlex
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Annotated, Any

from steadyrt.formats.trtexec.flags import FLAGS, parse_trtexec
from steadyrt.interface.config import Config, Timeout
from steadyrt.records.flag import REPEATABLE, Argument, Value

if TYPE_CHECKING:
    from steadyrt.records.bench import Bench
    from steadyrt.records.build import Build


def _to_words(given: Any) -> list[str]:
    from steadyrt.processes import split_command

    return split_command(given) if isinstance(given, str) else list(given)


def _banner(outcome: str, arguments: Sequence[str]) -> str:
    from steadyrt.render.text import printable

    return printable(f"&&&& {outcome} TensorRT.trtexec # steadyrt trtexec {shlex.join(arguments)}")


class TrtexecConfig(Config, frozen=True, kw_only=True):
    """The options of `steadyrt.trtexec`.

    As trtexec does, it makes one build and one run, with a fixed warm-up. It returns the record,
    or with --skipInference the build.
    """

    example = "--onnx=resnet50.onnx --fp16 --exportTimes=times.json"
    takes_any_flag, record_kind = True, "bench"

    arguments: Annotated[
        list[str],
        Value("FLAGS", "trtexec's flags", _to_words),
        Argument("Written --flag=value: --" + " --".join(FLAGS), cli_type=REPEATABLE),
    ] = []
    timeout: Timeout = None

    @classmethod
    @contextmanager
    def on_command_line(cls, flags: dict[str, Any], as_json: bool) -> Iterator[None]:
        arguments, outcome = flags.get("arguments", []), "FAILED"
        if not as_json:
            print(_banner("RUNNING", arguments), flush=True)
        try:
            yield
            outcome = "PASSED"
        finally:
            if not as_json:
                print(_banner(outcome, arguments))

    def text(self, result: "Bench | Build") -> str:
        from steadyrt.commands.trtexec.log import trtexec_log

        return "\n".join(trtexec_log(result, parse_trtexec(self.arguments)))
