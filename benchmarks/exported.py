"""An export of TensorRT or PyTorch on a GPU, in five processes that cannot import steadyrt.

    python benchmarks/exported.py FOLDER LOCK

Each runs the export's own check, and then times the build as a CUDA graph in a bare loop. The load
time covers the CUDA context, the file and the first query. TensorRT's loop is that of trtexec.
"""

import json
import re
import runpy
import subprocess
import sys
import time
from importlib import import_module
from pathlib import Path
from statistics import fmean

STARTS, QUERIES = 5, 400


def _engine_ms(folder, export):
    shapes = ",".join(f"{x['name']}:{'x'.join(map(str, x['shape']))}" for x in export["inputs"])
    flags = [f"--loadEngine={folder}/model.engine", f"--shapes={shapes}", "--duration=0.5"]
    log = subprocess.check_output(["trtexec", *flags, "--useCudaGraph", "--noDataTransfers"])
    return float(re.search(rb"GPU Compute Time: min.*? mean = (\S+) ms", log)[1])


def _package_ms(folder, export):
    import torch

    model = torch._C._aoti.AOTIModelPackageLoader(f"{folder}/model.pt2", "model", True, 1, -1)
    inputs = []
    for one, layout in zip(export["inputs"], export["settings"]["memory_formats"], strict=True):
        data = bytearray((folder / one["file"]).read_bytes())
        values = torch.frombuffer(data, dtype=getattr(torch, one["dtype"])).reshape(one["shape"])
        inputs.append(values.cuda().contiguous(memory_format=getattr(torch, layout)))
    model.run(inputs)
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        model.run(inputs)
    start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    times = []
    for _ in range(2 * QUERIES):
        start.record()
        graph.replay()
        end.record()
        end.synchronize()
        times.append(start.elapsed_time(end))
    return fmean(times[QUERIES:])


def once(folder):
    sys.modules["steadyrt"], sys.argv[1:] = None, []
    export = json.loads((folder / "export.json").read_text())
    is_torch = export["runtime"] == "torch"
    for name in ["torch"] if is_torch else [export["runtime"], "cuda.bindings"]:
        import_module(name)
    start = time.perf_counter()
    runpy.run_path(str(folder / "check.py"), run_name="__main__")
    load_s = time.perf_counter() - start
    print(load_s, (_package_ms if is_torch else _engine_ms)(folder, export))


def main(folder, lock):
    from steadyrt.formats.lock_file import read_lock

    (entry,) = read_lock(Path(lock)).entries
    for _ in range(STARTS):
        *said, figures = subprocess.check_output([sys.executable, __file__, folder]).splitlines()
        load_s, ms = map(float, figures.split())
        share = f"{ms / entry.time_ms.value:.3f} of the locked time"
        print(f"{said[-1].decode()} Loaded in {load_s:.2f} s; {ms:.4f} ms, {share}", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:]) if sys.argv[2:] else once(Path(sys.argv[1]))
