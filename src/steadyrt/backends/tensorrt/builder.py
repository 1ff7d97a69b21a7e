"""From an ONNX file to a serialised engine."""

from pathlib import Path
from typing import Any

from steadyrt.backends.protocol import ENGINE_FILE, TIMING_CACHE_FILE, Task
from steadyrt.backends.tensorrt.library import Library
from steadyrt.backends.tensorrt.pins import TacticPins
from steadyrt.backends.tensorrt.profiles import Range, add_profile
from steadyrt.backends.tensorrt.settings import configure
from steadyrt.backends.tensorrt.tensor_types import parse_formats
from steadyrt.errors import InputError, RunError
from steadyrt.formats.files import read_bytes
from steadyrt.records.build import Device
from steadyrt.records.columns import Tensors
from steadyrt.records.finding import Finding

_MADE_UP_RANGE = (-4.0, 4.0)


def build_engine(
    library: Library,
    task: Task,
    device: Device | None,
    ranges: dict[str, Range],
    samples: list[Tensors],
    expose: list[str] | None = None,
    pins: TacticPins | None = None,
) -> list[Finding]:
    """Leaves the engine, and the timing cache if there is one, in the task's folder.

    The tensors in `expose` become outputs. An empty list marks all unfused ones for debugging.
    """
    trt, options = library.trt, task.options
    builder = trt.Builder(library.logger)
    if options.dla_core is not None and options.dla_core >= builder.num_DLA_cores:
        raise InputError(f"This device has {builder.num_DLA_cores} DLA cores, numbered from 0.")
    names = library.dialect.network_flags(options)
    network = builder.create_network(
        sum(1 << int(getattr(trt.NetworkDefinitionCreationFlag, name)) for name in names)
    )
    # The parser owns the weights, so it has to outlive the build.
    parser = trt.OnnxParser(network, library.logger)
    if options.version_compatible:
        parser.set_flag(trt.OnnxParserFlag.NATIVE_INSTANCENORM)
    if not parser.parse_from_file(str(task.model.path)):
        cause = str(parser.get_error(0)) if parser.num_errors else library.errors()
        raise RunError(f"{library.dialect} cannot import {task.model.path.name}: {cause}")

    config = builder.create_builder_config()
    configure(library, config, options, device)
    _set_formats(library, network, task)
    if expose is not None:
        _expose(network, expose)
    add_profile(builder, config, network, ranges, samples)
    findings = _make_up_ranges(trt, network) if options.int8 or options.best else []
    cache = _attach_cache(library, config, task)
    if pins:
        pins.prepare(config, cache)

    engine = builder.build_serialized_network(network, config)
    if engine is None and pins and pins.relax(config):
        engine = builder.build_serialized_network(network, config)
    if engine is None:
        raise RunError(f"{library.dialect} cannot build {task.model.path.name}. {library.errors()}")
    (task.folder / ENGINE_FILE).write_bytes(engine)
    if cache is not None:
        (task.folder / TIMING_CACHE_FILE).write_bytes(config.get_timing_cache().serialize())
    if pins:
        pins.collect(config.get_timing_cache())
    return findings


def _layers(network: Any) -> list[Any]:
    return [network.get_layer(index) for index in range(network.num_layers)]


def _results(network: Any) -> list[Any]:
    return [layer.get_output(at) for layer in _layers(network) for at in range(layer.num_outputs)]


def _expose(network: Any, names: list[str]) -> None:
    if not names:
        network.mark_unfused_tensors_as_debug_tensors()
    for tensor in _results(network):
        if tensor is not None and tensor.name in names:
            network.mark_output(tensor)


def _set_formats(library: Library, network: Any, task: Task) -> None:
    typed = library.dialect.always_strongly_typed or task.options.strongly_typed
    for text, get, count in (
        (task.options.input_formats, network.get_input, network.num_inputs),
        (task.options.output_formats, network.get_output, network.num_outputs),
    ):
        for index, (dtype, layouts) in enumerate(parse_formats(library.trt, text, count)):
            tensor = get(index)
            if dtype is not None and dtype != tensor.dtype:
                if typed:
                    raise InputError(
                        f"A strongly typed network cannot change the type of {tensor.name!r} to "
                        f"{dtype.name}. Change it in the model."
                    )
                tensor.dtype = dtype
            tensor.allowed_formats = layouts


def _make_up_ranges(trt: Any, network: Any) -> list[Finding]:
    """INT8 without Q/DQ nodes needs scales. For timing, any will do; trtexec invents them too."""
    quantisers = (trt.LayerType.QUANTIZE, trt.LayerType.DEQUANTIZE)
    if any(layer.type in quantisers for layer in _layers(network)):
        return []
    for tensor in (*map(network.get_input, range(network.num_inputs)), *_results(network)):
        tensor.set_dynamic_range(*_MADE_UP_RANGE)
    return [
        Finding(
            id="int8-uncalibrated",
            severity="warning",
            message="The model has no Q/DQ nodes, so its INT8 scales are made up. The engine's "
            "speed is meaningful and its outputs are not.",
            remedy="Quantise the model before you deploy this engine.",
        )
    ]


def _attach_cache(library: Library, config: Any, task: Task) -> Any:
    if not library.dialect.times_tactics or task.options.no_timing_cache:
        return None
    path, locked = task.options.timing_cache, task.pins and task.pins.timing_cache
    cache = config.create_timing_cache(locked or (read_bytes(Path(path)) if path else b""))
    if cache is None or not config.set_timing_cache(cache, False):
        remedy = "Lock this device anew." if locked else "Move it away to start a new one."
        raise InputError(
            f"{library.dialect} rejected the timing cache {path or 'in the lock'}: it is damaged, "
            f"or from another version or GPU. {remedy} {library.errors()}"
        )
    return cache
