"""Loads the build in this folder, runs the probe, and compares the outputs' bits.

    python check.py [--device N] [--plugins LIBRARY...] [--dynamic-plugins LIBRARY...]

It exits 0 if they are the locked build's, and 1 if not. It needs only the model's runtime.
"""

import argparse
import ctypes
import hashlib
import json
import os
import sys
from importlib import import_module
from pathlib import Path
from typing import Any

FOLDER = Path(__file__).resolve().parent


def read(tensor: dict[str, Any]) -> bytes:
    """Return a probe tensor's values, in row-major order."""
    data: bytes = (FOLDER / tensor["file"]).read_bytes()
    return data


def run_onnxruntime(export: dict[str, Any], given: argparse.Namespace) -> list[bytes]:
    import numpy as np
    import onnxruntime as ort

    saved, options = json.loads((FOLDER / "session.json").read_text()), ort.SessionOptions()
    for name, value in saved["session_options"].items():
        is_level = name == "graph_optimization_level"
        setattr(options, name, getattr(ort.GraphOptimizationLevel, value) if is_level else value)
    for provider, settings in saved["providers"]:
        if provider != "CPUExecutionProvider":
            getattr(ort, "preload_dlls", int)()
            settings["device_id"] = str(given.device)
        if "trt_timing_cache_path" in settings:
            settings["trt_timing_cache_path"] = str(FOLDER)
    providers = list(map(tuple, saved["providers"]))
    session = ort.InferenceSession(str(FOLDER / "model.onnx"), options, providers)
    feed = {
        one["name"]: np.frombuffer(read(one), one["dtype"]).reshape(one["shape"])
        for one in export["inputs"]
    }
    names = [one["name"] for one in export["outputs"]]
    return [output.tobytes() for output in session.run(names, feed)]


def run_torch(export: dict[str, Any], given: argparse.Namespace) -> list[bytes]:
    settings = export["settings"]
    os.environ.update(settings["environment"])
    import torch

    torch.set_num_threads(settings["threads"])
    if settings["deterministic"]:  # The call imports the compiler, which takes seconds.
        torch.use_deterministic_algorithms(True)
    torch.backends.cuda.matmul.fp32_precision = settings["matmul_fp32_precision"]
    torch.backends.cudnn.conv.fp32_precision = settings["convolution_fp32_precision"]
    place = (
        torch.device("cuda", given.device) if settings["device"] == "cuda" else torch.device("cpu")
    )
    index = given.device if place.type == "cuda" else -1
    # torch._inductor.aoti_load_package would first compile test programs.
    model = torch._C._aoti.AOTIModelPackageLoader(
        str(FOLDER / "model.pt2"), "model", False, 1, index
    )
    inputs = []
    for one, layout in zip(export["inputs"], settings["memory_formats"], strict=True):
        values = torch.frombuffer(bytearray(read(one)), dtype=getattr(torch, one["dtype"]))
        values = values.reshape(one["shape"]).to(place)
        inputs.append(values.contiguous(memory_format=getattr(torch, layout)))
    flat = (output.cpu().contiguous().reshape(-1) for output in model.run(inputs))
    return [output.view(torch.uint8).numpy().tobytes() for output in flat]


def run_tensorrt(export: dict[str, Any], given: argparse.Namespace) -> list[bytes]:
    from cuda.bindings import driver as cu

    def call(result: tuple[Any, ...]) -> Any:
        if result[0]:
            raise RuntimeError(f"CUDA reported {result[0].name}.")
        return result[-1]

    call(cu.cuInit(0))
    call(cu.cuCtxSetCurrent(call(cu.cuDevicePrimaryCtxRetain(call(cu.cuDeviceGet(given.device))))))
    trt = import_module(export["runtime"])
    trt.init_libnvinfer_plugins(logger := trt.Logger(), "")
    for library in given.plugins:
        ctypes.CDLL(library, ctypes.RTLD_GLOBAL)
    for library in given.dynamic_plugins:
        trt.get_plugin_registry().load_library(library)
    runtime = trt.Runtime(logger)
    for name, value in export["settings"].items():
        setattr(runtime, name, value)
    engine = runtime.deserialize_cuda_engine((FOLDER / "model.engine").read_bytes())
    if engine is None:
        raise RuntimeError("TensorRT cannot load model.engine. It fits one GPU model and version.")
    context, buffers = engine.create_execution_context(), {}
    for one in export["inputs"]:
        context.set_input_shape(one["name"], one["shape"])
    for one in (*export["inputs"], *export["outputs"]):
        name, data = one["name"], read(one)
        is_output = one in export["outputs"]
        host = ctypes.create_string_buffer(b"" if is_output else data, len(data) + 1)
        address = ctypes.addressof(host)
        if engine.get_tensor_location(name) != trt.TensorLocation.HOST:
            is_open = -1 in tuple(context.get_tensor_shape(name))
            size = context.get_max_output_size(name) if is_open else len(data)
            address = int(call(cu.cuMemAlloc(max(size, 1))))
            call(cu.cuMemcpyHtoD(address, ctypes.addressof(host), len(data)))
        context.set_tensor_address(name, address)
        buffers[name] = host, address
    stream = call(cu.cuStreamCreate(0))
    if not context.execute_async_v3(int(stream)):
        raise RuntimeError("TensorRT cannot run the probe.")
    call(cu.cuStreamSynchronize(stream))
    outputs = [buffers[one["name"]] for one in export["outputs"]]
    for host, address in outputs:
        if address != ctypes.addressof(host):
            call(cu.cuMemcpyDtoH(ctypes.addressof(host), address, len(host) - 1))
    return [host.raw[:-1] for host, _ in outputs]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--device", type=int, default=0)
    parser.add_argument("--plugins", nargs="*", default=[])
    parser.add_argument("--dynamic-plugins", nargs="*", default=[])
    given = parser.parse_args()
    export = json.loads((FOLDER / "export.json").read_text())
    runners = {"onnxruntime": run_onnxruntime, "torch": run_torch}
    outputs = runners.get(export["runtime"], run_tensorrt)(export, given)
    differing = [
        one["name"]
        for one, data in zip(export["outputs"], outputs, strict=True)
        if one["sha256"] not in (None, hashlib.sha256(data).hexdigest())
    ]
    if differing:
        sys.exit(f"These outputs differ from the locked build's: {', '.join(differing)}.")
    print("The outputs are those of the locked build.")


if __name__ == "__main__":
    main()
