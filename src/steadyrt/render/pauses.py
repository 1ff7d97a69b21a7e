"""The idle sweep, and the gap between trtexec and an application, as tables."""

from steadyrt.records.figures import Estimate
from steadyrt.records.warmup import Warmup
from steadyrt.render.text import Block, rounded, supported, wrap

_STEPS = {
    "trtexec": "trtexec's 1/throughput",
    "loop": "queries back to back",
    "pipelining": "+ waiting for each query",
    "transfers": "+ transfers",
    "enqueue": "+ enqueue, with no graph",
    "blocking": "+ a blocking wait",
}


def idle_table(record: Warmup) -> Block:
    if not record.idle:
        return []
    on_gpu = bool(record.build and record.build.device)
    heading = f"  {'pause':>10}{'query':>13}{'ratio':>8}   {'95% interval':<18}"
    lines = [heading + f"{'compute':>11}{'GPU MHz':>10}" * on_gpu]
    for pause in record.idle:
        ratio, interval = supported(pause.ratio) if pause.pause_ms else ("", "")
        line = f"  {pause.pause_ms:>7g} ms{rounded(pause.time_ms.value):>10} ms"
        line += f"{ratio:>8}   {interval:<18}"
        if on_gpu:
            compute = f"{rounded(pause.compute_ms)} ms" if pause.compute_ms else ""
            line += f"{compute:>11}{f'{pause.gpu_mhz:.0f}' if pause.gpu_mhz else '':>10}"
        lines.append(line)
    return [line.rstrip() for line in lines]


def gap_table(record: Warmup) -> Block:
    if not record.gap:
        return []
    lines = [f"  {'from benchmark to application':<30}{'query':>10}{'added':>13}   95% interval"]
    for step in record.gap:
        label = _STEPS.get(step.name) or f"+ idle, at {record.rate_qps:g} queries/s"
        line = f"  {label:<30}{rounded(step.time_ms.value):>7} ms"
        lines.append(line + (_added(step.added_ms) if step.added_ms else ""))
    note = "Both tables are of one process."
    if record.gap[0].name == "trtexec":
        note += " The first row is trtexec 11's loop: pipelined, with no transfers, and as a CUDA"
        note += " graph where one can be captured."
    if older := record.trtexec_10:
        note += f" With trtexec 10's defaults, Latency is {rounded(older['latency_ms'])} ms and"
        note += f" 1/throughput {rounded(1e3 / older['throughput_qps'])} ms."
    return lines + wrap(note, "  ")


def _added(added: Estimate) -> str:
    interval = ""
    if added.low is not None and added.high is not None:
        interval = f"{rounded(added.low, 2)} to {rounded(added.high, 2)}"
    return f"{'+' * (added.value > 0) + rounded(added.value, 2):>10} ms   {interval}".rstrip()
