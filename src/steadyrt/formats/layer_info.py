"""The JSON of TensorRT's engine inspector."""

import json
import re
from collections import Counter
from typing import Any

# Narrowest first. The inspector says either "Half" or "Channel major FP16 format ...".
_PRECISIONS = {
    "fp4": "fp4",
    "int4": "int4",
    "fp8": "fp8",
    "int8": r"\bint8",
    "bf16": "bf16|bfloat",
    "fp16": "fp16|half",
    "fp32": "fp32|float",
}
_COPIES = {"Reformat", "NoOp", "Constant"}


def count_precisions(layer_info: str) -> dict[str, int] | None:
    """Counts layers by the narrowest type that each reads or writes. None without those details."""
    try:
        layers = json.loads(layer_info, strict=False)["Layers"]
    except (ValueError, KeyError):
        return None
    counts = Counter(
        _precision(layer)
        for layer in layers
        if isinstance(layer, dict) and layer.get("LayerType") not in _COPIES
    )
    return {name: count for name, count in counts.most_common() if name} or None


def _precision(layer: dict[str, Any]) -> str | None:
    # A fused layer can take and give FP32, and show its narrow type in its constants alone.
    tensors = [t for key in ("Inputs", "Outputs", "Constants") for t in layer.get(key, ())]
    types = " ".join(
        tensor.get("Datatype") or tensor.get("Format/Datatype", "")
        for tensor in tensors
        if isinstance(tensor, dict)
    ).lower()
    return next((name for name, words in _PRECISIONS.items() if re.search(words, types)), None)
