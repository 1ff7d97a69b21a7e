"""Rebuilds of one Inductor model from a lock, beside rebuilds from PyTorch's own saved caches.

python benchmarks/locked_rebuilds.py lock FOLDER        the search; writes FOLDER/model.lock
python benchmarks/locked_rebuilds.py rebuild FOLDER     five rebuilds from it, timed in turns
python benchmarks/locked_rebuilds.py artifacts FOLDER   the same from save_cache_artifacts

The model is `feed_forward`. After FOLDER, the first two also take a name from torch_suite.py.
"""

import hashlib
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from turns import locked_request, time_in_turns

import steadyrt

MODEL = f"{Path(__file__).with_name('torch_models.py')}:feed_forward"
BUILDS, REBUILDS = 4, 5
BUNDLE = "TORCHINDUCTOR_BUNDLE_TRITON_INTO_FX_GRAPH_CACHE"


def _model(name):
    return f"{Path(__file__).with_name('torch_suite.py')}:{name}" if name else MODEL


def lock(folder, name=None):
    options = {"compile": "max-autotune", "cuda_graph": True, "metric": "compute"}
    options |= {"transfers": False} if name else {"runs": 4}
    path, output, start = folder / "model.lock", folder / "search.json.gz", time.perf_counter()
    record = steadyrt.lock(_model(name), lock=path, builds=BUILDS, output=output, **options)
    print(steadyrt.to_text(record))
    print(f"the search took {time.perf_counter() - start:.0f} s")
    print("builds without a lock, s:", [round(one.build_s, 1) for one in record.candidates])


def rebuild(folder, name=None):
    request, count = locked_request(_model(name), folder / "model.lock"), 3 if name else REBUILDS
    trials, rounds = time_in_turns([request] * count, "compute")
    times = rounds.mean(axis=1)
    for built, time_ms in zip(trials, times, strict=True):
        found = built.rebuild
        print(
            f"same kernels {found.same_tactics}, same bits {found.same_bits}, {found.timed} timed, "
            f"built in {found.build.build_s:.1f} s, {time_ms * 1e3:.2f} us"
        )
    print(f"slowest over fastest: {times.max() / times.min() - 1:.2%}")
    steadyrt.save(trials[0].rebuild, folder / "rebuild.json.gz")


def artifacts(folder):
    """With PyTorch's defaults, or with the variable in `BUNDLE` as the caller has set it."""
    path = folder / f"artifacts-{os.environ.get(BUNDLE, 'default')}.bin"
    path.unlink(missing_ok=True)
    results = []
    for _ in range(1 + REBUILDS):
        with tempfile.TemporaryDirectory() as cache:
            empty = {"TORCHINDUCTOR_CACHE_DIR": cache, "TRITON_CACHE_DIR": f"{cache}/triton"}
            command = [sys.executable, __file__, "once", str(path)]
            results.append(json.loads(subprocess.check_output(command, env=os.environ | empty)))
        print(results[-1], flush=True)
    same = sum(found["bits"] == results[0]["bits"] for found in results[1:])
    print(
        f"{same} of {REBUILDS} have the first build's bits; {path.stat().st_size / 2**20:.0f} MiB"
    )


def once(path):
    import torch
    from torch_models import feed_forward

    from steadyrt.backends.pinning import TacticRecorder
    from steadyrt.backends.torch.inductor.hooks import pin_inductor

    # With no lock to replay, the recorder only notes what Inductor decides.
    pin_inductor(recorder := TacticRecorder(None), key_format=2)
    torch.manual_seed(0)
    model, x = feed_forward()
    if path.exists():
        torch.compiler.load_cache_artifacts(path.read_bytes())
    start = time.perf_counter()
    with torch.no_grad():
        y = torch.compile(model.cuda().eval(), mode="max-autotune-no-cudagraphs")(x.cuda()).cpu()
    took_s = round(time.perf_counter() - start, 1)
    if not path.exists():
        path.write_bytes(torch.compiler.save_cache_artifacts()[0])
    tuned = [key.split()[1] for key in recorder.choices if key.startswith("kernel ")]
    bits = hashlib.sha256(y.numpy().tobytes()).hexdigest()[:8]
    print(json.dumps({"bits": bits, "s": took_s, "timed": recorder.timed, "tuned": tuned}))


if __name__ == "__main__":
    {"lock": lock, "rebuild": rebuild, "artifacts": artifacts, "once": once}[sys.argv[1]](
        Path(sys.argv[2]), *sys.argv[3:]
    )
