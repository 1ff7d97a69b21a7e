"""Backends on the public interface, each with one planted trait."""

import os
import time

import numpy as np

from steadyrt.extend import Backend, Built


class Plain(Backend):
    def build(self, task):
        return Built(library="Plain", version="1", tunes=False)

    def load(self, task):
        return self.query

    def query(self, inputs):
        time.sleep(0.001)
        return {"y": np.ones(2, np.float32)}


class Tuning(Plain):
    """Each build has its own output bits."""

    def build(self, task):
        (task.folder / "luck").write_text(str(os.getpid()))
        return Built(library="Tuning", version="1", tunes=True, precision="fp16")

    def load(self, task):
        luck = np.float32([(task.folder / "luck").read_text()])
        return lambda inputs: self.query(inputs) | {"y": luck}


class Counting(Plain):
    """Gives a new number each time in the same array, unless it is told to be deterministic."""

    OPTIONS = ("deterministic",)

    def load(self, task):
        count = np.zeros(1, np.float32)
        step = 0 if task.options == {"deterministic": True} else 1
        return lambda inputs: self.query(inputs) | {"y": np.add(count, step, out=count)}


class Accelerated(Plain):
    OPTIONS = ("provider_options",)

    def build(self, task):
        device = task.options["provider_options"]["device"]
        return Built(library="Accelerated", version="1", tunes=False, device=device)


class Lazy(Plain):
    def query(self, inputs):
        return {"y": lambda: np.ones(2)}


class InPlace(Plain):
    def query(self, inputs):
        return {"y": np.negative(inputs["x"], out=inputs["x"])}


class Silent(Plain):
    def build(self, task):
        pass


class Graphed(Plain):
    OPTIONS = ("cuda_graph",)
