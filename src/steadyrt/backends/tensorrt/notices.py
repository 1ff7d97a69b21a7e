"""Where a TensorRT build is not what was asked for."""

from typing import Any

from steadyrt.backends.tensorrt.dialect import NEWEST_MAJOR, Dialect
from steadyrt.backends.tensorrt.library import Library
from steadyrt.backends.tensorrt.network import inputs_of, results_of
from steadyrt.formats.model_file import ModelFile
from steadyrt.records.finding import Finding
from steadyrt.records.options import Options, flags


def no_effect(names: set[str], reason: str) -> list[Finding]:
    if not names:
        return []
    message = f"{flags(names)} had no effect, because {reason}."
    return [Finding("option-without-effect", "warning", message, f"Drop {flags(names)}.")]


def precision_not_built(options: Options, built: dict[str, int] | None) -> list[Finding]:
    asked = [name for name in ("fp16", "bf16", "int8") if getattr(options, name)]
    if built is None:
        return [
            Finding(
                id="precision-unknown",
                severity="warning" if asked else "info",
                message="The engine does not say which precisions its layers use.",
                remedy="Build it with --profiling-verbosity detailed.",
            )
        ]
    return [
        Finding(
            id="precision-not-built",
            severity="warning",
            message=f"--{name} was given, but no layer reads or writes {name.upper()}.",
            remedy="The flag only allows the type. To force it, convert the model and build "
            "it strongly typed.",
        )
        for name in asked
        if name not in built
    ]


def half_model_in_fp32(library: Library, network: Any, options: Options) -> list[Finding]:
    if library.dialect.always_strongly_typed or options.strongly_typed:
        return []
    tensors = (*inputs_of(network), *results_of(network))
    if options.fp16 or options.best or all(t.dtype != library.trt.DataType.HALF for t in tensors):
        return []
    message = f"The model has FP16 tensors, but without --fp16 {library.dialect} computes in FP32."
    return [Finding("precision-not-built", "warning", message, "Pass --fp16.")]


def packed_inputs(names: list[str]) -> list[Finding]:
    if not names:
        return []
    return [
        Finding(
            id="input-layout",
            severity="warning",
            message=f"The engine takes {', '.join(names)} in a vectorised layout, and the values "
            "were copied in without being rearranged.",
            remedy="If the model's time depends on its input, build it with linear inputs.",
        )
    ]


def untested_version(dialect: Dialect) -> list[Finding]:
    if dialect.rtx or dialect.version[0] <= NEWEST_MAJOR:
        return []
    message = f"{dialect} is newer than steadyrt, which treats it as TensorRT {NEWEST_MAJOR}."
    return [Finding("untested-version", "warning", message, "Upgrade steadyrt.")]


def other_version(model: ModelFile, dialect: Dialect) -> str:
    """A second obstacle that is already certain, for a message about the first."""
    if not model.rtx_version or model.rtx_version == dialect.version_text:
        return ""
    return (
        f" Also, {model.path.name} was built by another version, TensorRT-RTX "
        f"{model.rtx_version}; this is {dialect.version_text}."
    )
