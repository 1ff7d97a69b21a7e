"""The operators that a runtime's own documents call non-deterministic."""

from collections import defaultdict
from collections.abc import Iterable
from functools import partial
from typing import NamedTuple

from steadyrt.formats.onnx_graph import OnnxGraph
from steadyrt.records.determinism import Hazard

Operators = Iterable[tuple[str, str, bool]]
"""For each node: its name, its operator, and whether it draws random numbers."""


class _Cause(NamedTuple):
    when: str
    source: str
    setting: str | None = None
    advice: str | None = None


_random = partial(_Cause, "draws new numbers in every call", advice="feed the numbers as an input")
_REPEATED = "where an index repeats"
_UNIQUE = "make the indices unique"
_RANDOM = _random("the ONNX operator specification")
_SCATTERS = ("Scatter", "ScatterElements", "ScatterND")
_CUDA_SCATTER = _Cause(_REPEATED, "ONNX Runtime, cuda/tensor/scatter_*_impl.cu", advice=_UNIQUE)
_CUDA_REDUCE = _Cause(
    "its fast path adds atomically",
    "ONNX Runtime, cuda/reduction/reduction_ops.cc",
    "--deterministic",
)
_CUDA_CONVOLUTION = _Cause(
    "each process times cuDNN's algorithms",
    "ONNX Runtime, cuda_provider_options.h",
    "--provider-options cudnn_conv_algo_search=HEURISTIC",
)
_TIMED = dict.fromkeys(("Conv", "ConvTranspose"), _CUDA_CONVOLUTION)
_ONNX = {
    "cpu": {
        "random": _RANDOM,
        "ScatterND": _Cause(
            f"{_REPEATED}, on several threads", "ONNX Runtime, issue 18048", "--threads 1"
        ),
    },
    "cuda": {
        "random": _RANDOM,
        **dict.fromkeys(_SCATTERS, _CUDA_SCATTER),
        **dict.fromkeys(("ReduceSum", "ReduceMean"), _CUDA_REDUCE),
    },
    "tensorrt": {
        "random": _random("NvInfer.h, addFill"),
        **dict.fromkeys(_SCATTERS, _Cause(_REPEATED, "NvInfer.h, IScatterLayer", advice=_UNIQUE)),
    },
}

_TORCH_LIST = "the list in torch.use_deterministic_algorithms"
_fixed = partial(_Cause, source=_TORCH_LIST, setting="--deterministic")
_refused = partial(_Cause, source=_TORCH_LIST, advice="replace it: --deterministic refuses it")
_TRAINING = "the model is in training mode, so call its eval() before you export it"
_TORCH = {
    "random": _random("torch.Tag.nondeterministic_seeded"),
    **dict.fromkeys(("index_put", "index_copy"), _fixed(_REPEATED)),
    **dict.fromkeys(("put", "max_unpool2d", "max_unpool3d"), _refused(_REPEATED)),
}
_TORCH_ON_GPU = _TORCH | {
    **dict.fromkeys(("index_add", "scatter", "scatter_add", "scatter_reduce"), _fixed(_REPEATED)),
    **dict.fromkeys(
        ("convolution", *(f"conv{kind}{n}d" for kind in ("", "_transpose") for n in (1, 2, 3))),
        _fixed("cuDNN may choose an algorithm that is not deterministic"),
    ),
    **dict.fromkeys(
        ("scaled_dot_product_attention", "scaled_dot_product_cudnn_attention"),
        _fixed("if it runs in cuDNN", source="PyTorch, transformers/cuda/sdp_utils.cpp"),
    ),
    "cumsum": _fixed("on floating-point values"),
    "histc": _refused("adds atomically"),
    "bincount": _refused("with weights"),
    "median": _refused("in the index that it returns"),
}


def scan_onnx(graph: OnnxGraph, runtime: str, *, times_convolutions: bool = False) -> list[Hazard]:
    """Return an ONNX model's hazards. `runtime` is cpu, cuda or tensorrt."""
    nodes = ((name, node.op_type, graph.is_random(node)) for name, node in graph.nodes())
    return _hazards(nodes, _ONNX[runtime] | (_TIMED if times_convolutions else {}))


def scan_torch(operators: Operators, on_gpu: bool) -> list[Hazard]:
    """Return a PyTorch model's hazards. An in-place operator counts as its plain form."""
    plain = ((node, operator.strip("_"), is_random) for node, operator, is_random in operators)
    return _hazards(plain, _TORCH_ON_GPU if on_gpu else _TORCH)


def _hazards(operators: Operators, causes: dict[str, _Cause]) -> list[Hazard]:
    found = defaultdict(list)
    for node, operator, is_random in operators:
        if cause := causes.get("random" if is_random else operator):
            # Only PyTorch spells it in lower case.
            if "dropout" in operator:
                cause = cause._replace(advice=_TRAINING)
            found[operator, cause].append(node)
    return [Hazard(operator, nodes, *cause) for (operator, cause), nodes in found.items()]
