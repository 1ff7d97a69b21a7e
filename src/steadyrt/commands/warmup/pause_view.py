"""The idle sweep, and the gap between trtexec and an application, as tables."""

from steadyrt.records.figures import Estimate
from steadyrt.records.warmup import Warmup
from steadyrt.render.document import Block, Column, Paragraph, Table, Topic
from steadyrt.render.text import rounded, signed, supported

_STEPS = {
    "trtexec": "trtexec's 1/throughput",
    "loop": "queries back to back",
    "pipelining": "+ waiting for each query",
    "transfers": "+ transfers",
    "enqueue": "+ enqueue, with no graph",
    "blocking": "+ a blocking wait",
}


def idle_block(record: Warmup) -> Block:
    on_gpu = bool(record.build and record.build.device)
    rows = [
        [
            f"{pause.pause_ms:g} ms",
            f"{rounded(pause.time_ms.value)} ms",
            *(supported(pause.ratio) if pause.pause_ms else ("", "")),
            f"{rounded(pause.compute_ms)} ms" if on_gpu and pause.compute_ms else "",
            f"{pause.gpu_mhz:.0f}" if on_gpu and pause.gpu_mhz else "",
        ]
        for pause in record.idle
    ]
    times = (Column(heading, "number") for heading in ("pause", "query", "ratio"))
    gpu = Column("compute", "number"), Column("GPU MHz", "number")
    return Block(Topic.IDLE, Table([*times, Column("95% interval"), *gpu], rows))


def gap_block(record: Warmup) -> Block:
    if not record.gap:
        return Block(Topic.IDLE)
    rows = [
        [
            _STEPS.get(step.name) or f"+ idle, at {record.rate_qps:g} queries/s",
            f"{rounded(step.time_ms.value)} ms",
            *(_added(step.added_ms) if step.added_ms else ("", "")),
        ]
        for step in record.gap
    ]
    note = "Both tables are of one process."
    if record.gap[0].name == "trtexec":
        note += " The first row is trtexec 11's loop: pipelined, with no transfers, and as a CUDA"
        note += " graph where one can be captured."
    if older := record.trtexec_10:
        note += f" With trtexec 10's defaults, Latency is {rounded(older['latency_ms'])} ms and"
        note += f" 1/throughput {rounded(1e3 / older['throughput_qps'])} ms."
    times = Column("query", "number"), Column("added", "number"), Column("95% interval")
    table = Table([Column("from benchmark to application"), *times], rows)
    return Block(Topic.IDLE, table, Paragraph(note))


def _added(added: Estimate) -> tuple[str, str]:
    interval = ""
    if added.low is not None and added.high is not None:
        interval = f"{rounded(added.low, 2)} to {rounded(added.high, 2)}"
    return f"{signed(added.value, 2)} ms", interval
