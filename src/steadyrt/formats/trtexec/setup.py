"""Reads what trtexec was asked to do, from the log's list of options or else from its command."""

import re

from steadyrt.formats.numbers import NUMBER, WHOLE
from steadyrt.records.file_run import Setup

_SHAPE = r"(-?[0-9]{1,12}(?:x-?[0-9]{1,12}){0,15})"
_FLAG = re.compile(r"""(?<!\S)--?([A-Za-z]\w*)(?:=("[^"]*"|\S*))?""")
_VERSION = re.compile(r"(TensorRT(?:-RTX)?|ONNX Runtime) version: ([0-9][0-9.]{2,20})")
_INPUT = re.compile(
    rf"(?:Created input|Input) binding for (.{{1,500}}?) with dimensions {_SHAPE}"
    rf"|Input inference shapes?: (.{{1,500}})={_SHAPE}$"
    rf'|Input "(.{{1,500}})": {_SHAPE}$'
    rf"|Input (\S{{1,500}}) {_SHAPE} \w+: "
)
_DEFAULTED = re.compile(
    r"(?:Dynamic dimensions required for input|Shape missing for input with dynamic shape): "
    r"(.{1,500}?)(?:, but no shapes were provided\. )?Automatically \w+ shape to: " + _SHAPE
)
_NO_GRAPH = re.compile(r"[Ii]gnored --useCudaGraph|flag has been ignored|without a CUDA graph")
# Each switch's line, the flags that turn it on and off, and its default before TensorRT 11.
_SWITCHES = {
    "transfers": ("Data transfers", "includeDataTransfers", "noDataTransfers", True),
    "spin_wait": ("Spin-wait", "useSpinWait", "noSpinWait", False),
    "cuda_graph": ("CUDA Graph", "useCudaGraph", "noCudaGraph", False),
}
_ONLY_IN_6 = ("Timing trace of ", "GPU compute time average over ")
_STATES = {"Enabled": True, "Disabled": False}


def read_setup(texts: list[str], command: str | None, banner_version: str | None) -> Setup:
    """Read the setup from trtexec's own lines, without those of the library."""
    pairs = (text.partition(":") for text in reversed(texts))
    options = {label: value.strip() for label, _, value in pairs}
    flags = {name: value.strip("\"'") for name, value in _FLAG.findall(command or "")}

    def number(pattern: str, labels: tuple[str, ...], *flag_names: str) -> str | None:
        values = [options.get(label) for label in labels] + [flags.get(f) for f in flag_names]
        found = re.match(pattern, next(filter(None, values), ""))
        return found[0] if found else None

    def count(labels: tuple[str, ...], *flag_names: str) -> int | None:
        return int(number(WHOLE, labels, *flag_names) or 0) or None

    duration = number(NUMBER, ("Duration",), "duration")
    idle = number(NUMBER, ("Idle time",), "idleTime")
    models = [flags.get(name) for name in ("loadEngine", "onnx", "uff", "deploy")]
    models += [options.get(label) for label in ("Load engine", "Model", "onnx", "deploy")]
    setup = Setup(
        command=command,
        device=options.get("Selected Device") or None,
        model=next(filter(None, models), None),
        inputs=_shapes_by_name(_INPUT, texts),
        defaulted_inputs=_shapes_by_name(_DEFAULTED, texts),
        implicit_batch=count(("Batch", "batch"), "batch"),
        iterations=count(("Iterations", "iterations"), "iterations"),
        duration_s=float(duration) if duration else None,
        idle_ms=float(idle) if idle else None,
        streams=count(("Inference Streams", "Streams"), "infStreams", "streams"),
        expose_dma=_STATES.get(options.get("ExposeDMA", ""), "exposeDMA" in flags or None),
        flags=flags,
    )
    if stated := next(filter(None, map(_VERSION.match, texts)), None):
        setup.library, setup.version = stated[1], _dotted(stated[2])
    elif banner_version:
        setup.library, setup.version = "TensorRT", _dotted(banner_version)
    elif any(text.startswith(_ONLY_IN_6) for text in texts):
        setup.library, setup.version = "TensorRT", "6"
    if command:
        setup.streams, setup.idle_ms = setup.streams or 1, setup.idle_ms or 0.0
        setup.expose_dma = bool(setup.expose_dma)
    _read_switches(setup, options)
    if any(map(_NO_GRAPH.search, texts)):
        setup.cuda_graph = False
    return setup


def major_version(setup: Setup) -> int | None:
    """Return TensorRT's major version. TensorRT-RTX counts as 10, whose defaults it has."""
    if not setup.version or setup.library == "ONNX Runtime":
        return None
    return 10 if setup.library == "TensorRT-RTX" else int(setup.version.partition(".")[0])


def _read_switches(setup: Setup, options: dict[str, str]) -> None:
    major = major_version(setup)
    for name, (label, on, off, old_default) in _SWITCHES.items():
        state = _STATES.get(options.get(label, ""))
        if state is None and (on in setup.flags or off in setup.flags):
            state = off not in setup.flags
        elif state is None and major and major >= 7 and setup.command:
            state = old_default if major < 11 else not old_default
        setattr(setup, name, state)


def _shapes_by_name(pattern: re.Pattern[str], texts: list[str]) -> dict[str, str]:
    groups = (list(filter(None, match.groups())) for match in map(pattern.match, texts) if match)
    return {found[0]: found[1] for found in groups}


def _dotted(version: str) -> str:
    """Return 8.5.10 for 8510, and 10.16.0 for 101600."""
    if "." in version:
        return version.rstrip(".")
    width = 1 if len(version) <= 4 else 2
    parts = version[: -2 - width], version[-2 - width : -2], version[-2:]
    return ".".join(str(int(part or 0)) for part in parts)
