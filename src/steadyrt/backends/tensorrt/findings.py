"""Findings on a TensorRT build, whether it was made through the bindings or by trtexec."""

from collections.abc import Iterator

from steadyrt.backends.protocol import BuildTask
from steadyrt.backends.tensorrt.dialect import NEWEST_MAJOR, Dialect
from steadyrt.records.finding import Finding
from steadyrt.records.options import Options, flags

INT8_UNCALIBRATED = Finding(
    "int8-uncalibrated",
    "warning",
    "The model has no Q/DQ nodes, so its INT8 scales are made up. The engine's speed is "
    "meaningful, but its outputs are not.",
    "Pass --calibration-cache, or quantise the model, before you deploy the engine.",
)


def option_findings(dialect: Dialect, task: BuildTask, builder: set[str]) -> Iterator[Finding]:
    """Warn if the version is untested, and if the `builder` options are given for an engine."""
    if dialect.api_version[0] > NEWEST_MAJOR:
        message = f"{dialect} is untested. steadyrt treats it as TensorRT {NEWEST_MAJOR}."
        yield Finding("untested-version", "warning", message, "Upgrade steadyrt.")
    if task.model.kind == "engine":
        yield from without_effect(task.options.given() & builder, "the engine is already built")


def without_effect(names: set[str], reason: str) -> Iterator[Finding]:
    if names:
        message = f"{flags(names)} had no effect, because {reason}."
        yield Finding("option-without-effect", "warning", message, f"Drop {flags(names)}.")


def precision_findings(options: Options, precisions: dict[str, int] | None) -> Iterator[Finding]:
    """Warn if a requested precision was not built."""
    requested = [name for name in ("fp16", "bf16", "int8") if getattr(options, name)]
    if precisions is None:
        message = "The engine does not report which precisions its layers use."
        remedy = "Build it with --profiling-verbosity detailed."
        yield Finding("precision-unknown", "warning" if requested else "info", message, remedy)
    for name in requested:
        if precisions is not None and name not in precisions:
            message = f"--{name} was given, but no layer reads or writes {name.upper()}."
            remedy = (
                "The flag only allows the type. To force it, convert the model and build it "
                "strongly typed."
            )
            yield Finding("precision-not-built", "warning", message, remedy)


def fp16_not_allowed(dialect: Dialect) -> Finding:
    message = f"The model has FP16 tensors, but without --fp16 {dialect} uses FP32."
    return Finding("precision-not-built", "warning", message, "Pass --fp16.")
