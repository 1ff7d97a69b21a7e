"""The ONNX operators that a runtime's own documents call non-deterministic."""

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from steadyrt.formats.onnx_graph import OnnxGraph
from steadyrt.records.determinism import Hazard


class Note(NamedTuple):
    when: str
    source: str
    setting: str | None = None
    advice: str | None = None


def random_note(source: str) -> Note:
    return Note("draws new numbers in every call", source, advice="feed the numbers as an input")


REPEATED = "where an index repeats"
_UNIQUE = "make the indices unique"
_RANDOM = random_note("the ONNX operator specification")
_SCATTERS = ("Scatter", "ScatterElements", "ScatterND")
_CUDA_SCATTER = Note(REPEATED, "ONNX Runtime, cuda/tensor/scatter_*_impl.cu", advice=_UNIQUE)
_CUDA_REDUCE = Note(
    "its fast path adds atomically",
    "ONNX Runtime, cuda/reduction/reduction_ops.cc",
    "--deterministic",
)
_CUDA_CONVOLUTION = Note(
    "each process times cuDNN's algorithms",
    "ONNX Runtime, cuda_provider_options.h",
    "--provider-options cudnn_conv_algo_search=HEURISTIC",
)
_TIMED = dict.fromkeys(("Conv", "ConvTranspose"), _CUDA_CONVOLUTION)
_NOTES = {
    "cpu": {
        "random": _RANDOM,
        "ScatterND": Note(
            f"{REPEATED}, on several threads", "ONNX Runtime, issue 18048", "--threads 1"
        ),
    },
    "cuda": {
        "random": _RANDOM,
        **dict.fromkeys(_SCATTERS, _CUDA_SCATTER),
        **dict.fromkeys(("ReduceSum", "ReduceMean"), _CUDA_REDUCE),
    },
    "tensorrt": {
        "random": random_note("NvInfer.h, addFill"),
        **dict.fromkeys(_SCATTERS, Note(REPEATED, "NvInfer.h, IScatterLayer", advice=_UNIQUE)),
    },
}


def scan(graph: OnnxGraph, runtime: str, *, times_convolutions: bool = False) -> list[Hazard]:
    """`runtime` is cpu or cuda for ONNX Runtime's providers, or tensorrt."""
    nodes = ((name, node.op_type, graph.is_random(node)) for name, node in graph.nodes())
    return hazards_among(nodes, _NOTES[runtime] | (_TIMED if times_convolutions else {}))


def hazards_among(
    operators: Iterable[tuple[str, str, bool]], notes: dict[str, Note]
) -> list[Hazard]:
    """Each operator comes with its node's name, and with whether it draws random numbers."""
    found = defaultdict(list)
    for node, operator, is_random in operators:
        if note := notes.get("random" if is_random else operator):
            found[operator, note].append(node)
    return [Hazard(operator, nodes, *note) for (operator, note), nodes in found.items()]
