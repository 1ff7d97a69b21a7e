"""Files in the forms that trtexec and other tools write, with made-up values."""

import json
from pathlib import Path

import numpy as np

from steadyrt import explain, to_text

H200 = Path(__file__).parent / "recordings" / "h200"
H100 = H200.with_name("h100")
RECORD_FORMAT_1 = H200 / "record-format-1.json.gz"
STAMP = "[03/01/2025-10:00:{:02}]"


def explained(folder, keywords=(), **files):
    """Writes each text under its name, and explains them in that order."""
    for name, text in files.items():
        (folder / name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return explain([folder / name for name in files], **dict(keywords))


def write_runs(folder, rng, means_ms, queries=300):
    """A table of latencies for each run."""
    folder.mkdir(parents=True, exist_ok=True)
    for number, mean_ms in enumerate(means_ms):
        times = mean_ms * rng.normal(1, 0.01, queries)
        (folder / f"run{number}.csv").write_text("latency_ms\n" + "\n".join(map(str, times)) + "\n")
    return folder


def words(record):
    return " ".join(to_text(record).split())


def ids(record):
    return {finding.id for finding in record.findings}


def message(record, finding_id):
    finding = next(finding for finding in record.findings if finding.id == finding_id)
    return f"{finding.message} {finding.remedy}"


def trace(compute, version="10", h2d=0.1, d2h=0.05, enqueue=0.2, gap=0.0, start=0.0):
    """--exportTimes, for queries whose kernels run back to back, `gap` apart."""
    compute = np.asarray(compute, dtype=float)
    begin = start + h2d + np.r_[0, np.cumsum(compute + gap)[:-1]]
    into, out = ("In", "Out") if version.startswith("7") else ("H2d", "D2h")
    launch, copy = ("In", "Enq") if version == "7.2" else ("Enq", into)
    columns = {
        f"start{launch}Ms": begin,
        f"end{launch}Ms": begin + enqueue,
        f"start{copy}Ms": begin - h2d,
        f"end{copy}Ms": begin,
        "startComputeMs": begin,
        "endComputeMs": begin + compute,
        f"start{out}Ms": begin + compute,
        f"end{out}Ms": begin + compute + d2h,
        f"{into.lower()}Ms": h2d + 0 * begin,
        "computeMs": compute,
        f"{out.lower()}Ms": d2h + 0 * begin,
        "latencyMs": h2d + compute + d2h,
    }
    if version in ("7.0", "7.2", "8.2"):
        columns["endToEndMs"] = h2d + compute + d2h
    if version == "7.0":
        del columns["startEnqMs"], columns["endEnqMs"]
    template = "{ " + ", ".join(f'"{name}" : %g' for name in columns) + " }\n"
    rows = zip(*(column.tolist() for column in columns.values()), strict=True)
    return "[\n  " + ", ".join(template % row for row in rows) + "]\n"


def log(*lines, flags="--onnx=m.onnx", version="101600", status="PASSED"):
    """A line may start with its own severity, and "@N " puts it and the rest N seconds in."""
    banner = f"TensorRT.trtexec [TensorRT v{version}] [b72] # trtexec {flags}"
    out, second = [f"&&&& RUNNING {banner}"], 0
    for line in "\n".join(lines).split("\n"):
        if line.startswith("@"):
            mark, _, line = line.partition(" ")
            second = int(mark[1:])
        level = "" if line[:3] in ("[E]", "[W]", "[V]") else "[I] "
        out.append(line if line.startswith("Layer(") else f"{STAMP.format(second)} {level}{line}")
    return "\n".join([*out, *([f"&&&& {status} {banner}"] if status else []), ""])


def summary(compute=(1.0,), h2d=0.1, d2h=0.05, enqueue=0.2, walltime_s=None, warmup=0, batch=1):
    compute = np.asarray(compute, dtype=float)
    walltime_s = walltime_s or (compute.sum() + h2d + d2h) / 1e3

    def line(label, values):
        figures = (np.min(values), np.max(values), np.mean(values), np.median(values))
        return (
            f"{label}: "
            + "min = {:g} ms, max = {:g} ms, mean = {:g} ms, median = {:g} ms, ".format(*figures)
            + f"percentile(99%) = {np.percentile(values, 99):g} ms"
        )

    return "\n".join(
        [
            f"Warmup completed {warmup * batch} queries over 200 ms",
            f"Timing trace has {len(compute) * batch} queries over {walltime_s:g} s",
            "=== Performance summary ===",
            f"Throughput: {len(compute) * batch / walltime_s:g} qps",
            line("Latency", compute + h2d + d2h),
            line("Enqueue Time", [enqueue]),
            line("H2D Latency", [h2d]),
            line("GPU Compute Time", compute),
            line("D2H Latency", [d2h]),
            f"Total Host Walltime: {walltime_s:g} s",
            f"Total GPU Compute Time: {compute.sum() / 1e3:g} s",
            "[V] Throughput: prose about 12 qps, which is no value.",
        ]
    )


BLOCKS = """Warmup completed 40 queries over 200 ms
Timing trace has 600 queries over 3.01 s
Host Latency
min: 5.1 ms (end to end 9.1 ms)
max: 6.4 ms (end to end 10.4 ms)
mean: 5.2 ms (end to end 9.9 ms)
median: 5.15 ms (end to end 9.8 ms)
percentile: 5.9 ms at 99% (end to end 10.2 ms at 99%)
throughput: 199.3 qps
walltime: 3.01 s
Enqueue Time
min: 0.5 ms
max: 0.9 ms
median: 0.6 ms
GPU Compute
min: 4.9 ms
max: 6.2 ms
mean: 5 ms
median: 4.95 ms
percentile: 5.7 ms at 99%
total compute time: 3 s"""


def profile(count=100, **average_ms):
    entries = (
        f', {{ "name" : "{name}", "timeMs" : {ms * count:g}, "averageMs" : {ms:g}, '
        f'"medianMs" : {ms:g}, "percentage" : 10 }}\n'
        for name, ms in average_ms.items()
    )
    return f'[\n  {{ "count" : {count} }}\n{"".join(entries)}]\n'


def onnxruntime_profile(**times_ms):
    """Each node's time in each query. A span is written when it ends."""

    def span(category, name, start_us, time_us, **args):
        event = {"cat": category, "pid": 1, "tid": 1, "dur": time_us, "ts": start_us, "ph": "X"}
        return json.dumps(event | {"name": name, "args": args})

    events, now = [span("Session", "session_initialization", 3, 900)], 1000
    for query in zip(*times_ms.values(), strict=True):
        start, now = now, now + 10
        for name, time_ms in zip(times_ms, query, strict=True):
            time_us, where = round(time_ms * 1e3), "CPUExecutionProvider"
            events.append(span("Node", f"{name}_kernel_time", now, time_us, provider=where))
            now += time_us + 10
        events.append(span("Session", "model_run", start, now - start))
    return "[\n" + ",\n".join(events) + "\n]\n"


def layer(name, tactic=1, kind="CaskConvolution", words="Row major linear FP32", nodes=(), **more):
    tensor = {"Name": "t", "Dimensions": [1, 3, 8, 8], "Format/Datatype": words}
    entry = {"Name": name, "LayerType": kind, "Inputs": [tensor], "Outputs": [tensor]}
    entry["Metadata"] = "\x1f".join(f"[ONNX Layer: {node}]" for node in nodes)
    return entry | ({} if tactic is None else {"TacticValue": hex(tactic)}) | more


def layer_info(*layers):
    return '{"Layers": [' + "\n,".join(map(json.dumps, layers)) + '],\n"Bindings": ["x"\n]}\n'


def verbose_build(**times_by_tactic):
    """For each layer, the builder's times by tactic. It keeps the fastest."""
    lines, built = [], []
    for name, times in times_by_tactic.items():
        best = min(times, key=times.get)
        lines += [
            "*************** Autotuning format combination: Half(64,1) -> Half(64,1) *************",
            f"--------------- Timing Runner: {name} (CaskConvolution[0x80000009])",
            "Tactic: 0x00000000000000ff Time: inf",
            *(f"Tactic Name: kernel{t} Tactic: {t:#018x} Time: {ms}" for t, ms in times.items()),
            f"Fastest Tactic: {best:#018x} Time: {times[best]}",
            f">>>>>>>>>>>>>>> Chose Runner Type: CaskConvolution Tactic: {best:#018x}",
        ]
        tensors = "x (Half[1,64]) -> y (Half[1,64])"
        built.append(f"Layer(CaskConvolution): {name}, Tactic: {best:#018x}, {tensors}")
    verbose = (f"[V] [TRT] {line}" for line in [*lines, "Engine Layer Information:"])
    return log(*verbose, *built, "Created engine with size: 2 MiB", flags="--skipInference")


def replay(**tactics):
    tensors = [{"tensor_format": "TensorFormat.LINEAR", "dtype": "DataType.FLOAT"}]
    entries = {
        name: {"implementation": -7, "tactic": tactic, "inputs": tensors, "outputs": tensors}
        for name, tactic in tactics.items()
    }
    return json.dumps({"replay": entries, "polygraphy_class": "TacticReplayData"}, indent=2)


def tegrastats(*gpu_fields, start="03-01-2025 10:00:{:02} "):
    """A reading a second."""
    return "".join(
        f"{start.format(second)}RAM 100/7000MB (lfb 1x4MB) CPU [3%@1200,off] EMC_FREQ 4%@2133 "
        f"{field} cv0@-256C gpu@45.5C VDD_IN 9000mW/8000mW VDD_GPU_SOC 3000mW/2500mW\n"
        for second, field in enumerate(gpu_fields)
    )


def smi(*readings):
    """A reading a second, each of clock, load and throttle bits."""
    heading = "timestamp, index, clocks.current.sm [MHz], utilization.gpu [%], power.draw [W], "
    return f"{heading}clocks_throttle_reasons.active\n" + "".join(
        f"2025/03/01 10:00:{second:02}.500, 0, {mhz} MHz, {load} %, [N/A], {bits:#018x}\n"
        for second, (mhz, load, bits) in enumerate(readings)
    )


DMON = """# gpu    pwr  gtemp     sm   mclk   pclk  pviol
# Idx      W      C      %    MHz    MHz      %
    0     60      -      0   5001    300      0
    1    250     70     99   5001   1400     80
# gpu    pwr  gtemp     sm   mclk   pclk  pviol
# Idx      W      C      %    MHz    MHz      %
    0     60      -      0   5001    300      0
    1    251     71     98   5001   1410     70
"""
