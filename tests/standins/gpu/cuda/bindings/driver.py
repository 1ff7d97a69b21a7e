"""A CUDA driver whose streams are timelines, so that tests can plant exact times.

Work starts when it is queued or when its stream is free, whichever is later. Waiting takes real
time. Device memory is host memory. On the real clock, two events that follow each other in a stream
are as far apart as the work between them, so a busy machine cannot change a planted time.

STANDIN_GPUS may list the machine's GPUs as JSON, each with a "name", a factor by which it is
"slower", and an "error" in its outputs. STANDIN_USES may name a file, to which each process adds
the GPU that it uses and its parent.
"""

import ctypes
import json
import os
import time
from enum import IntEnum
from pathlib import Path
from types import SimpleNamespace

import numpy as np

CUDA_VERSION = int(os.environ.get("STANDIN_BINDINGS", "12090"))
H2D_MS, D2H_MS = 0.3, 0.1

CUresult = IntEnum(
    "CUresult",
    {
        "CUDA_SUCCESS": 0,
        "CUDA_ERROR_NO_DEVICE": 100,
        "CUDA_ERROR_NOT_READY": 600,
        "CUDA_ERROR_STREAM_CAPTURE_INVALIDATED": 901,
    },
)
CUstream = int
CUstream_flags = SimpleNamespace(CU_STREAM_NON_BLOCKING=1)
CUevent_flags = SimpleNamespace(CU_EVENT_BLOCKING_SYNC=1)
CUstreamCaptureMode = SimpleNamespace(CU_STREAM_CAPTURE_MODE_THREAD_LOCAL=1)
CUdevice_attribute = SimpleNamespace(
    CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR=8, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR=9
)
CUgraphNodeType = SimpleNamespace(CU_GRAPH_NODE_TYPE_KERNEL=0, CU_GRAPH_NODE_TYPE_EVENT_RECORD=7)
OK = CUresult.CUDA_SUCCESS

clock = time
"""A test replaces this to run in virtual time."""
created = []
"""Every stream, event and block of memory."""
_free_at, _capturing, _last_event, _worked_ms = {}, {}, {}, {}


def work(stream, milliseconds, effect=None):
    if stream in _capturing:
        _capturing[stream].append([milliseconds, effect])
        return (OK,)
    if effect:
        effect()
    _free_at[stream] = max(_free_at.get(stream, 0), clock.perf_counter()) + milliseconds / 1e3
    _worked_ms[stream] = _worked_ms.get(stream, 0) + milliseconds
    return (OK,)


def _wait_until(moment):
    clock.sleep(max(moment - clock.perf_counter(), 0))
    return (OK,)


def _create(thing):
    created.append(thing)
    return thing


def _returns(*values):
    return lambda *_: (OK, *values)


cuInit = cuCtxSetCurrent = cuGraphUpload = cuGraphDestroy = cuGraphExecDestroy = _returns()
cuDriverGetVersion = _returns(12040)
cuMemGetInfo = _returns(2**33, 2**34)
_GPUS = json.loads(os.environ.get("STANDIN_GPUS", "[{}]"))
current = {}
"""The GPU in use."""


def _visible():
    listed = os.environ.get("CUDA_VISIBLE_DEVICES") if "STANDIN_GPUS" in os.environ else None
    return list(map(int, listed.split(",")) if listed else range(len(_GPUS)))


def cuDeviceGetCount():
    return OK, len(_visible())


def cuDeviceGet(index):
    return OK, _visible()[index]


def cuDevicePrimaryCtxRetain(device):
    current.update(_GPUS[device])
    if path := os.environ.get("STANDIN_USES"):
        with Path(path).open("a") as file:
            file.write(f"{device} {os.getppid()}\n")
    return OK, 1


def cuDeviceGetName(length, device):
    name = _GPUS[device].get("name") or os.environ.get("STANDIN_GPU", "Stand-in GPU")
    return OK, name.encode() + b"\0 "


def cuDeviceGetUuid(device):
    return OK, SimpleNamespace(bytes=device.to_bytes(16, "big"))


def cuDeviceGetAttribute(attribute, device):
    return OK, attribute


def cuMemAlloc(size, flags=0):
    return OK, ctypes.addressof(_create(ctypes.create_string_buffer(size)))


cuMemHostAlloc = cuMemAlloc


def cuMemcpyHtoD(to, source, size):
    ctypes.memmove(to, source, size)
    return (OK,)


cuMemcpyDtoH = cuMemcpyHtoD


def cuMemcpyHtoDAsync(to, source, size, stream):
    return work(stream, H2D_MS, lambda: ctypes.memmove(to, source, size))


def cuMemcpyDtoHAsync(to, source, size, stream):
    return work(stream, D2H_MS, lambda: ctypes.memmove(to, source, size))


def cuStreamCreate(flags):
    return OK, _create(len(created) + 1)


def cuStreamSynchronize(stream):
    return _wait_until(_free_at.get(stream, 0))


def cuCtxSynchronize():
    return _wait_until(max(_free_at.values(), default=0))


def cuStreamWaitEvent(stream, event, flags):
    _free_at[stream] = max(_free_at.get(stream, 0), event.at)
    return (OK,)


def cuEventCreate(flags):
    return OK, _create(SimpleNamespace(at=None))


def cuEventRecord(event, stream):
    work(stream, 0)
    event.at, event.worked_ms = _free_at[stream], _worked_ms.pop(stream)
    event.follows, _last_event[stream] = id(_last_event.get(stream)), event
    return (OK,)


def cuEventSynchronize(event):
    return _wait_until(event.at)


def cuEventElapsedTime(start, end):
    if max(start.at, end.at) > clock.perf_counter() + 1e-9:
        return CUresult.CUDA_ERROR_NOT_READY, None
    exact = clock is time and end.follows == id(start)
    return OK, float(np.float32(end.worked_ms if exact else (end.at - start.at) * 1e3))


def cuStreamBeginCapture(stream, mode):
    _capturing[stream] = []
    return (OK,)


def cuStreamEndCapture(stream):
    graph = _capturing.pop(stream)
    if any(milliseconds is None for milliseconds, _ in graph):
        return CUresult.CUDA_ERROR_STREAM_CAPTURE_INVALIDATED, None
    return OK, graph


def cuGraphInstantiate(graph, flags):
    return OK, graph


def cuGraphLaunch(graph, stream):
    for milliseconds, effect in graph:
        work(stream, milliseconds, effect if callable(effect) else None)
    return (OK,)


def add_nodes(stream, *names):
    """Adds events, and kernels of these names, to the graph that is being captured."""
    _capturing[stream] += [[0, name] for name in names]


def cuGraphGetNodes(graph, count=0):
    return OK, graph[:count], len(graph)


def cuGraphClone(graph):
    return OK, list(graph)


def cuGraphNodeFindInClone(node, clone):
    return OK, (node, clone)


def cuGraphDestroyNode(in_clone):
    node, clone = in_clone
    clone[:] = [other for other in clone if other is not node]
    return (OK,)


def cuGraphNodeGetType(node):
    """Work without a name is a copy."""
    return OK, 7 if node[1] == "event" else 0 if isinstance(node[1], str) else 1


def cuGraphKernelNodeGetParams(node):
    sizes = {f"{what}Dim{axis}": 1 for what in ("grid", "block") for axis in "XYZ"}
    return OK, SimpleNamespace(func=node[1], sharedMemBytes=0, **sizes)


def cuFuncGetName(function):
    return OK, function.encode()


def is_capturing(stream):
    return stream in _capturing
