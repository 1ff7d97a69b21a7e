"""Which provider really ran the nodes, from ONNX Runtime's own profile."""

from typing import Any

from steadyrt.backends.onnxruntime.session import PROVIDERS
from steadyrt.errors import RunError
from steadyrt.records.finding import Finding


def _nodes(events: list[dict[str, Any]]) -> dict[str, dict[str, Any]]:
    return {
        event["name"]: event["args"]
        for event in events
        if event.get("cat") == "Node" and "provider" in event.get("args", {})
    }


def convolves_on_cuda(events: list[dict[str, Any]]) -> bool:
    nodes = _nodes(events).values()
    return any(n["provider"] == PROVIDERS["cuda"] and "Conv" in n["op_name"] for n in nodes)


def check_placement(events: list[dict[str, Any]], provider: str) -> list[Finding]:
    wanted, nodes = PROVIDERS[provider], _nodes(events)
    others = [node for node in nodes.values() if node["provider"] != wanted]
    if not others:
        return []
    where = " and ".join(sorted({node["provider"] for node in others}))
    operators = ", ".join(sorted({node["op_name"] for node in others}))
    if len(others) == len(nodes):
        raise RunError(
            f"{wanted} took none of the model's nodes ({operators}); all ran on {where}. "
            "Choose that provider with --provider if it is what you want to measure."
        )
    return [
        Finding(
            id="partial-fallback",
            severity="warning",
            message=f"{len(others)} of {len(nodes)} nodes ran on {where}: {operators}.",
            remedy="That is normal for arithmetic on shapes. Replace any other such operator.",
        )
    ]
