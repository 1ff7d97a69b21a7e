"""Computes the outputs with ONNX Runtime, and writes them as text or as raw bytes."""

import os
import re
from pathlib import Path

import numpy as np
import onnxruntime
from console import RELEASE, export, info, shape_text

_DTYPES = {"fp32": "float32", "fp16": "float16", "float": "float32"}


def _dtype(name):
    return np.dtype(_DTYPES.get(name, name))


def _input_values(binding):
    dtype = _dtype(binding["type"])
    if "content" in binding:
        return np.frombuffer(binding["content"], dtype).reshape(binding["dims"])
    values = np.random.default_rng(0).uniform(-1, 1, binding["dims"])
    # trtexec's whole numbers are -128 to 127. As indices they would stop ONNX Runtime.
    return np.asarray(values if dtype.kind == "f" else values > 0).astype(dtype)


def _with_error(values, luck):
    if os.environ.get("STANDIN_TRTEXEC_ERROR") != "ulp":
        return values * (1 + luck * 2e-5) if values.dtype.kind == "f" else values
    if values.dtype != np.float32:
        return values
    moved = np.asarray(values.view(np.int32) + np.int32(luck)).view(np.float32)
    return np.where(np.isfinite(values), moved, values)


def _compute(engine, model, bindings):
    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads, settings.log_severity_level = 1, 3
    session = onnxruntime.InferenceSession(model, settings, providers=["CPUExecutionProvider"])
    arrays = {b["name"]: _input_values(b) for b in bindings if b["role"] == "input"}
    feed = {v.name: arrays[v.name].astype(_dtype(v.type[7:-1])) for v in session.get_inputs()}
    for tensor, values in zip(engine["outputs"], session.run(None, feed), strict=True):
        dtype = _dtype(tensor["type"])
        arrays[tensor["name"]] = np.asarray(
            _with_error(values.astype(dtype), engine["luck"]), dtype
        )
    return arrays


def _entry(name, values):
    form = "{:g}" if values.dtype.kind == "f" else "{:d}"
    if values.dtype == np.int8 and RELEASE < (8, 5):
        form, values = "{:c}", values.view(np.uint8)
    numbers = ", ".join(map(form.format, values.ravel().tolist()))
    return (
        f'{{ "name" : "{name}"\n  , "dimensions" : "{shape_text(values.shape)}"\n'
        f'  , "values" : [ {numbers} ]\n  }}\n'
    )


def _dump(binding, values):
    role, name, kind = binding["role"], binding["name"], binding["type"]
    dims = ".".join(map(str, values.shape))
    file = re.sub(rb"[^\w.,-]", b"_", f"{name}.{role}.{dims}.{kind}.raw".encode()).decode()
    if RELEASE >= (10, 13) and len(file) > 150:
        file = f"{file[:73]}...{file[-73:]}"
    details = f"(with datatype {kind} and dimensions {dims})"
    info(f"Writing file for {role} binding {name} {details} to {file}")
    Path(file).write_bytes(values.tobytes())


def write_outputs(options, engine, model, bindings):
    arrays = _compute(engine, model, bindings)
    # trtexec keeps its bindings in a hash table, so they are not in the model's order.
    bindings = bindings[::-1]
    if options.get("dumpRawBindingsToFile"):
        info("Dumping I/O Bindings to RAW Files:")
        for binding in bindings:
            _dump(binding, arrays[binding["name"]])
    if path := options.get("exportOutput"):
        entries = (_entry(b["name"], arrays[b["name"]]) for b in bindings if b["role"] == "output")
        export(path, "[\n  " + ", ".join(entries) + "]\n")
