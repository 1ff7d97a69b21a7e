"""How often a TensorRT rebuild of one of the suite's models is the same build, in FP16.

    python benchmarks/suite.py FOLDER
    python benchmarks/tensorrt_rebuilds.py FOLDER NAME STEP... [--builds N]

    free     `variance` over six builds that share nothing
    lock     the search, which writes FOLDER/NAME.lock
    locked   five rebuilds from that lock
    cache    a build by trtexec, and five more that each get a copy of its timing cache

Each step leaves its records in FOLDER, and needs the GPU to itself. `cache` needs trtexec on the
PATH.
"""

import argparse
import shutil
import subprocess
import sys
from pathlib import Path

from suite import SHAPES

import steadyrt
from steadyrt.analysis.diff.layer_changes import diff_builds
from steadyrt.backends.loop_config import LoopConfig
from steadyrt.formats.builds.layer_info import recorded_layers
from steadyrt.records.options import Options
from steadyrt.runner.building import build_model
from steadyrt.runner.jobs import Request

REBUILDS = 5
# Timing cuDNN's tactics too makes each build much longer.
TACTIC_SOURCES = "-CUDNN"
LOOP = {"cuda_graph": True, "transfers": False, "metric": "compute"}


class Steps:
    def __init__(self, folder, name, builds):
        self._folder, self._name, self._builds = folder, name, builds
        self._model, self._lock = self._path("onnx"), self._path("lock")
        self._options = {"shapes": SHAPES[name], "fp16": True, "tactic_sources": TACTIC_SOURCES}

    def _path(self, suffix):
        return self._folder / f"{self._name}.{suffix}"

    def free(self):
        design = {"builds": 1 + REBUILDS, "runs": 2, "run_time": 0.5}
        output = self._path("variance.json.gz")
        record = steadyrt.variance(self._model, output=output, **design, **self._options, **LOOP)
        print(steadyrt.to_text(record))
        first, *others = record.builds
        _count(
            "with no lock",
            [diff_builds(first.layers, other.layers).identical for other in others],
            [other.outputs_sha256 == first.outputs_sha256 for other in others],
        )

    def lock(self):
        search = {"builds": self._builds, "runs": 3, "max_time": 20, "lock": self._lock}
        search["min_cosine"] = 0.999
        output = self._path("search.json.gz")
        try:
            record = steadyrt.lock(self._model, output=output, **search, **self._options, **LOOP)
        except steadyrt.MismatchError as error:
            sys.exit(steadyrt.to_text(error.record))
        print(steadyrt.to_text(record))

    def locked(self):
        records = []
        for number in range(REBUILDS):
            output = self._path(f"rebuild-{number}.json.gz")
            try:
                record = steadyrt.build(self._model, lock=self._lock, load=False, output=output)
            except steadyrt.MismatchError as error:
                record = error.record
            records.append(record)
            print(steadyrt.to_text(record), flush=True)
        _count("from the lock", [r.same_tactics for r in records], [r.same_bits for r in records])

    def cache(self):
        def build(number):
            cache, engine = (self._path(f"trtexec-{number}.{kind}") for kind in ("cache", "engine"))
            cache.unlink(missing_ok=True)
            if number:
                shutil.copy(self._path("trtexec-0.cache"), cache)
            flags = (
                *(f"--onnx={self._model}", f"--shapes={SHAPES[self._name]}", "--fp16"),
                *(f"--tacticSources={TACTIC_SOURCES}", "--profilingVerbosity=detailed"),
                *(f"--timingCacheFile={cache}", f"--saveEngine={engine}", "--duration=0"),
            )
            with self._path(f"trtexec-{number}.log").open("w") as log:
                subprocess.run(["trtexec", *flags], stdout=log, stderr=log, check=True)
            return _identify(engine)

        (layers, bits), *rebuilt = map(build, range(1 + REBUILDS))
        _count(
            "by trtexec from the timing cache",
            [diff_builds(layers, other).identical for other, _ in rebuilt],
            [other == bits for _, other in rebuilt],
        )


def _identify(engine):
    """Return an engine's layers, and a digest of its outputs."""
    with build_model(Request(str(engine), Options(), []), lambda _: None) as built:
        run = built.run(LoopConfig(0, 2, 2), identify=True)
        return recorded_layers(built.build, engine.name), run.fingerprint.outputs_sha256


def _count(how, same_tactics, same_bits):
    print(
        f"Of {len(same_bits)} rebuilds {how}, {same_tactics.count(True)} have the same tactics and "
        f"{same_bits.count(True)} the same output bits."
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("folder", type=Path)
    parser.add_argument("name", choices=SHAPES)
    parser.add_argument("steps", nargs="+", choices=["free", "lock", "locked", "cache"])
    parser.add_argument("--builds", type=int, default=3)
    given = parser.parse_args()
    steps = Steps(given.folder, given.name, given.builds)
    for step in given.steps:
        getattr(steps, step)()
