"""From an ONNX file to a serialised engine."""

import re
from typing import Any

from steadyrt.backends.protocol import ENGINE_FILE, TIMING_CACHE_FILE, Task
from steadyrt.backends.tensorrt import int8, notices
from steadyrt.backends.tensorrt.library import Library
from steadyrt.backends.tensorrt.network import inputs_of, outputs_of
from steadyrt.backends.tensorrt.pins import TacticPins
from steadyrt.backends.tensorrt.profiles import Range, add_profile
from steadyrt.backends.tensorrt.settings import configure
from steadyrt.backends.tensorrt.tensor_types import parse_formats
from steadyrt.backends.tensorrt.timing_cache import attach_cache
from steadyrt.backends.tensorrt.twin import Twin
from steadyrt.errors import InputError, RunError
from steadyrt.records.build import Device
from steadyrt.records.columns import Tensors
from steadyrt.records.finding import Finding

_NO_IMPORTER = re.compile(r"No importer registered for op: (\w+)")


def build_engine(
    library: Library,
    task: Task,
    device: Device | None,
    ranges: dict[str, Range],
    samples: list[Tensors],
    *,
    pins: TacticPins | None = None,
    twin: Twin | None = None,
) -> list[Finding]:
    """Leaves the engine, and the timing cache if there is one, in the task's folder."""
    trt, options = library.trt, task.options
    builder = trt.Builder(library.logger)
    if options.dla_core is not None and options.dla_core >= builder.num_DLA_cores:
        raise InputError(f"This device has {builder.num_DLA_cores} DLA cores, numbered from 0.")
    names = library.dialect.network_flags(options)
    network = builder.create_network(
        sum(1 << int(getattr(trt.NetworkDefinitionCreationFlag, name)) for name in names)
    )
    # The parser owns the weights, so it has to outlive the build.
    parser = _parse(library, network, task)

    config = builder.create_builder_config()
    configure(library, config, options, device)
    if options.version_compatible and (plugins := parser.get_used_vc_plugin_libraries()):
        config.plugins_to_serialize = plugins
    _set_formats(library, network, task)
    if twin:
        twin.configure(network, config)
    add_profile(builder, config, network, ranges, samples)
    findings = int8.set_scales(library, network, config, task)
    findings += notices.half_model_in_fp32(library, network, options)
    if pins:
        pins.prepare(config)
    cache, rejections = attach_cache(library, config, task)
    if pins and cache is not None:
        pins.force_entries(cache)

    engine = builder.build_serialized_network(network, config)
    if engine is None and pins and pins.relax(config):
        engine = builder.build_serialized_network(network, config)
    if engine is None:
        raise RunError(f"{library.dialect} cannot build {task.model.path.name}. {library.errors()}")
    (task.folder / ENGINE_FILE).write_bytes(engine)
    if cache is not None:
        (task.folder / TIMING_CACHE_FILE).write_bytes(cache.serialize())
    if pins:
        pins.collect(cache)
    return findings + rejections


def _parse(library: Library, network: Any, task: Task) -> Any:
    trt, options = library.trt, task.options
    parser = trt.OnnxParser(network, library.logger)
    # The plugin that 8.6 uses otherwise is compatible with no other version or GPU.
    if options.version_compatible or options.hardware_compatibility not in (None, "none"):
        parser.set_flag(trt.OnnxParserFlag.NATIVE_INSTANCENORM)
    if not parser.parse_from_file(str(task.model.path)):
        cause = str(parser.get_error(0)) if parser.num_errors else library.errors()
        cause = _unknown_operator(library, cause) or cause
        raise RunError(f"{library.dialect} cannot import {task.model.path.name}: {cause}")
    return parser


def _unknown_operator(library: Library, cause: str) -> str | None:
    """The parser tries an unknown operator as a plugin, and its error speaks only of plugins."""
    names = [found[1] for _, text in library.log if (found := _NO_IMPORTER.search(text))]
    if not names or "Plugin not found" not in cause:
        return None
    if names[-1] == "LayerNormalization":
        return "it has no LayerNormalization before 8.6. Export the model at opset 16 or lower."
    return (
        f"it does not know the operator {names[-1]}. Export the model without it, or pass a "
        "library that implements it with --plugins."
    )


def _set_formats(library: Library, network: Any, task: Task) -> None:
    typed = library.dialect.always_strongly_typed or task.options.strongly_typed
    for text, tensors in (
        (task.options.input_formats, inputs_of(network)),
        (task.options.output_formats, outputs_of(network)),
    ):
        formats = parse_formats(library.trt, text, len(tensors))
        for tensor, (dtype, layouts) in zip(tensors, formats, strict=False):
            if dtype is not None and dtype != tensor.dtype:
                if typed:
                    raise InputError(
                        f"A strongly typed network cannot change the type of {tensor.name!r} to "
                        f"{dtype.name}. Change it in the model."
                    )
                tensor.dtype = dtype
            tensor.allowed_formats = layouts
