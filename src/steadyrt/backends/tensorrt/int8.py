"""INT8 scales for a model without Q/DQ nodes: from a calibration cache, or placeholders."""

import re
import struct
from pathlib import Path
from typing import Any

from steadyrt.backends.protocol import BuildTask
from steadyrt.backends.tensorrt.findings import INT8_UNCALIBRATED
from steadyrt.backends.tensorrt.library import (
    Library,
    implement,
    inputs_of,
    layers_of,
    outputs_of,
    results_of,
)
from steadyrt.errors import InputError
from steadyrt.formats.text_file import read_text
from steadyrt.records.finding import Finding

# TensorRT ignores a cache whose first line names another algorithm than the calibrator's.
_CALIBRATORS = {
    "EntropyCalibration2": "IInt8EntropyCalibrator2",
    "EntropyCalibration": "IInt8EntropyCalibrator",
    "MinMaxCalibration": "IInt8MinMaxCalibrator",
}
_HEADER = re.compile(r"TRT-\d+-(\w+)")
_SCALE = re.compile(r"(.+): ?([0-9a-fA-F]{1,8})")
# trtexec's placeholder ranges, so that both tools compute the same bits.
_INPUT_RANGE, _RESULT_RANGE = 2.0, 4.0
_INT8_MAX = 127


def calibration_text(task: BuildTask) -> str | None:
    """Return the lock's calibration cache, or else the one that the user named."""
    if task.pins:
        return task.pins.calibration_cache
    path = task.options.calibration_cache
    return read_text(Path(path)).text if path else None


def set_scales(library: Library, network: Any, config: Any, task: BuildTask) -> list[Finding]:
    """Give the tensors their scales, if the build uses INT8 and the model has none."""
    trt, options, cache = library.trt, task.options, calibration_text(task)
    formats = f"{options.input_formats},{options.output_formats}".lower()
    typed = library.dialect.is_strongly_typed(options)
    if typed or not (options.int8 or options.best or "int8:" in formats):
        return []
    quantisers = (trt.LayerType.QUANTIZE, trt.LayerType.DEQUANTIZE)
    if any(layer.type in quantisers for layer in layers_of(network)):
        if cache is not None:
            raise InputError(
                "The model's Q/DQ nodes contain its scales, so TensorRT would ignore a "
                "calibration cache. Drop --calibration-cache."
            )
        return []
    if cache is not None:
        _calibrate(trt, network, config, cache)
        return []
    for layer in layers_of(network):
        is_concat = layer.type == trt.LayerType.CONCATENATION
        _set_missing_ranges(inputs_of(layer), _RESULT_RANGE if is_concat else _INPUT_RANGE)
        is_pooling = layer.type == trt.LayerType.POOLING
        _set_missing_ranges(outputs_of(layer), _INPUT_RANGE if is_pooling else _RESULT_RANGE)
    return [INT8_UNCALIBRATED]


def _set_missing_ranges(tensors: list[Any], limit: float) -> None:
    for tensor in tensors:
        if tensor is not None and tensor.dynamic_range is None:
            tensor.set_dynamic_range(-limit, limit)


def _calibrate(trt: Any, network: Any, config: Any, cache: str) -> None:
    data = clean_calibration_cache(cache)
    algorithm, scales = _read_scales(data.decode().splitlines())
    if not any(tensor.name in scales for tensor in results_of(network)):
        raise InputError(
            "The calibration cache is for another model: it has a scale for none of this model's "
            "layers. Calibrate this model again."
        )
    # The builder checks INT8 inputs and outputs for a range before it reads the cache.
    for tensor in (*inputs_of(network), *outputs_of(network)):
        if tensor.dtype == trt.DataType.INT8 and tensor.name in scales:
            limit = _INT8_MAX * scales[tensor.name]
            tensor.set_dynamic_range(-limit, limit)
    # This calibrator has no batches. It supplies the cache, and never writes the user's file.
    config.int8_calibrator = implement(
        getattr(trt, _CALIBRATORS[algorithm]),
        get_batch_size=lambda: 1,
        get_batch=lambda names: None,
        read_calibration_cache=lambda: data,
        write_calibration_cache=lambda cache: None,
    )


def clean_calibration_cache(cache: str) -> bytes:
    """Return the cache as TensorRT writes it. Refuse one that is damaged."""
    lines = [line.strip() for line in cache.splitlines() if line.strip()]
    _read_scales(lines)
    return "".join(f"{line}\n" for line in lines).encode()


def _read_scales(lines: list[str]) -> tuple[str, dict[str, float]]:
    """Return the cache's algorithm, and each tensor's scale, which it writes as FP32 in hex."""
    header = _HEADER.fullmatch(lines[0]) if lines else None
    if not header or header[1] not in _CALIBRATORS:
        raise InputError(
            "The calibration cache does not start with a line such as "
            f"TRT-8503-EntropyCalibration2. steadyrt reads: {', '.join(_CALIBRATORS)}."
        )
    scales = {}
    for line in lines[1:]:
        if not (found := _SCALE.fullmatch(line)):
            raise InputError(f"The calibration cache is damaged: {line!r} is not NAME: SCALE.")
        scales[found[1]] = struct.unpack(">f", bytes.fromhex(found[2].zfill(8)))[0]
    return header[1], scales
