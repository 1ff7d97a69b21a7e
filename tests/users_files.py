"""The files that the manual's commands name."""

import gzip
import shutil
from pathlib import Path

import files
import models
import numpy as np

RECORDINGS = Path(__file__).parent / "recordings"


def write_users_files(folder, rng):
    graph = "(float[N, 3, H, W] input) => (float[N, 3, 1, 1] y) { y = GlobalMaxPool(input) }"
    for name in ("model", "old", "new"):
        models.write_model(folder / f"{name}.onnx", graph)
    (folder / "samples").mkdir()
    np.save(folder / "samples" / "a.npy", rng.random((4, 3, 8, 8), dtype=np.float32))

    (folder / "tests").symlink_to(RECORDINGS.parent)
    shutil.copy(RECORDINGS / "h200" / "trtexec.log", folder)
    for name, recorded in {"times": "times", "before": "record-format-1"}.items():
        packed = (RECORDINGS / "h200" / f"{recorded}.json.gz").read_bytes()
        (folder / f"{name}.json").write_bytes(gzip.decompress(packed))
    for name in ("after", "baseline"):
        shutil.copy(folder / "before.json", folder / f"{name}.json")
    for number in (1, 2, 3):
        (folder / f"run{number}.json").write_text(files.trace(rng.normal(1, 0.01, 100)))
    (folder / "tegrastats.log").write_text(files.tegrastats(*["99%@611"] * 5))

    for tactic, (build, runs) in enumerate([("old", "runs-before"), ("new", "runs-after")], 1):
        files.write_runs(folder / runs, rng, [1, 1.01, 0.99])
        (folder / build).mkdir()
        (folder / build / "layers.json").write_text(files.layer_info(files.layer("conv", tactic)))
        (folder / build / "profile.json").write_text(files.profile(conv=tactic))
