"""Gives the real ONNX Runtime a CUDA provider that computes on the CPU. Needs standins/gpu.

A bound query takes 2 ms on its stream, and 1.5 ms as a CUDA graph. As in the real provider, a graph
is captured in the third run of its id and then replays the addresses that it was captured with.
STANDIN_ORT_KERNEL names the kernel. With STANDIN_ORT_NO_GRAPH, a session for graphs does not open.
"""

import json
import os
from collections import Counter
from contextlib import suppress
from pathlib import Path

import onnxruntime
from cuda.bindings import driver

CUDA = "CUDAExecutionProvider"
WAITED = []
"""For each bound run, whether it waited for the GPU."""


def _entry(options, key):
    with suppress(RuntimeError):
        return options.get_run_config_entry(key)


class Binding(onnxruntime.IOBinding):
    def bind_input(self, name, device_type, *rest):
        assert device_type == "cuda"
        super().bind_input(name, "cpu", *rest)

    def bind_output(self, name, device_type, *rest):
        assert device_type == "cuda"
        super().bind_output(name, "cpu", *rest)


class Session(onnxruntime.InferenceSession):
    def __init__(self, model, settings, providers, **keywords):
        super().__init__(model, settings, ["CPUExecutionProvider"], **keywords)
        self.asked, self.runs, self.graphs = dict(providers), Counter(), {}
        self.options = self.asked.get(CUDA, {})
        self.has_graphs = self.options.get("enable_cuda_graph") == "1"
        if self.has_graphs and os.environ.get("STANDIN_ORT_NO_GRAPH"):
            raise RuntimeError("This session cannot use the graph capture feature")

    def get_providers(self):
        return list(self.asked)

    def io_binding(self):
        return Binding(self)

    def run(self, *arguments):
        assert not self.has_graphs, "a graph needs bound buffers"
        return super().run(*arguments)

    def run_with_iobinding(self, binding, options):
        waits = _entry(options, "disable_synchronize_execution_providers") != "1"
        WAITED.append(waits)
        stream = int(self.options["user_compute_stream"])
        graph = options.get_run_config_entry("gpu_graph_id") if self.has_graphs else "-1"
        if driver.is_capturing(stream):
            assert not waits, "a wait cannot be captured"
            assert self.runs["-1"] >= 2, "the second run allocates memory"
            return driver.add_nodes(stream, os.environ.get("STANDIN_ORT_KERNEL", "gemm"), "relu")
        self.runs[graph] += 1
        if graph != "-1" and self.runs[graph] == 3:
            self.graphs[graph] = binding
        super().run_with_iobinding(self.graphs.get(graph, binding))
        driver.work(stream, 1.5 if graph in self.graphs else 2)
        if waits:
            driver.cuStreamSynchronize(stream)
        return None

    def end_profiling(self):
        path = Path(super().end_profiling())
        events = json.loads(path.read_text().replace("CPUExecutionProvider", CUDA))
        path.write_text(json.dumps(events))
        return str(path)


onnxruntime.InferenceSession = Session
onnxruntime.get_available_providers = lambda: [CUDA, "CPUExecutionProvider"]
onnxruntime.preload_dlls = lambda: None
