"""What `lock --update` costs after a change of the model, and how good its build is.

    python benchmarks/changed_models.py MODEL LOCK STEP... [--builds N]

    weights   updates a copy of LOCK for new weights, and times it in turns with the old build
    layer     updates a copy for one changed layer, and times it in turns with a full search's build

MODEL is a convolutional model from suite.py, or torch_suite.py:bert_base. The full search has
--builds free builds, and the options with which LOCK was made.
"""

import argparse
import shutil
import time
from pathlib import Path

import numpy as np
import onnx
from onnx import numpy_helper
from turns import locked_request, show, time_in_turns

import steadyrt
from steadyrt.formats.lock_file import read_lock

RUNS = 2


def _retrain(graph):
    rng = np.random.default_rng(1)
    for tensor in graph.initializer:
        values = numpy_helper.to_array(tensor)
        changed = (values * rng.normal(1, 0.1, values.shape)).astype(values.dtype)
        tensor.CopyFrom(numpy_helper.from_array(changed, tensor.name))


def _dilate_one_convolution(graph):
    settings = [{one.name: one.ints for one in node.attribute} for node in graph.node]
    padded = [one for one in settings if list(one.get("pads", ())) == [1] * 4]
    middle = padded[len(padded) // 2]
    middle["dilations"][:], middle["pads"][:] = [2] * 2, [2] * 4


class Steps:
    def __init__(self, model, lock, builds):
        self._model, self._lock, self._builds = model, lock, builds
        self._is_onnx = model.endswith(".onnx")

    def _changed_onnx(self, change):
        model, path = onnx.load(self._model), f"{self._model[:-5]}{change.__name__}.onnx"
        change(model.graph)
        onnx.save(model, path)
        return path

    def _search(self, model, name, **options):
        lock, start = self._lock.with_name(f"{self._lock.name}.{name}"), time.perf_counter()
        lock.unlink(missing_ok=True)
        if options.get("update"):
            shutil.copyfile(self._lock, lock)
        record = steadyrt.lock(model, lock=lock, runs=RUNS, output=f"{lock}.json.gz", **options)
        print(steadyrt.to_text(record), f"{name}: {time.perf_counter() - start:.0f} s", flush=True)
        return model, lock

    def weights(self):
        model, seed = (self._changed_onnx(_retrain), 0) if self._is_onnx else (self._model, 1)
        updated = self._search(model, "weights", update=True, seed=seed)
        _compare(updated, (self._model, self._lock), "the old build")

    def layer(self):
        model = f"{self._model}_edited"
        if self._is_onnx:
            model = self._changed_onnx(_dilate_one_convolution)
        (entry,) = read_lock(self._lock).entries
        options = {"builds": self._builds, "metric": entry.metric, "min_cosine": 0.999}
        updated = self._search(model, "layer", update=True)
        _compare(updated, self._search(model, "full", **entry.options, **options), "a full search")


def _compare(updated, other, name):
    _, times = time_in_turns([locked_request(*one) for one in (updated, other)], "compute")
    show(name, *times)


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("model")
    parser.add_argument("lock", type=Path)
    parser.add_argument("steps", nargs="+", choices=["weights", "layer"])
    parser.add_argument("--builds", type=int, default=8)
    given = parser.parse_args()
    steps = Steps(given.model, given.lock, given.builds)
    for step in given.steps:
        getattr(steps, step)()
