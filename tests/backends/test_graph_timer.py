"""Inductor's kernels timed in a CUDA graph, on a stand-in for torch.cuda with a planted clock."""

from types import SimpleNamespace

import pytest

from steadyrt.backends.pinning import TacticRecorder
from steadyrt.backends.torch.inductor import hooks

KERNEL_MS, LAUNCH_MS = 0.007, 0.02


class Gpu:
    now_ms, captured, can_capture = 0.0, None, True

    def launch(self):
        if self.captured is None:
            self.now_ms += LAUNCH_MS + KERNEL_MS
        elif self.can_capture:
            self.captured += 1
        else:
            raise RuntimeError("operation not permitted when stream is capturing")

    def graph(self):
        def end():
            graph.launches, self.captured = self.captured, None

        def replay():
            self.now_ms += graph.launches * KERNEL_MS

        graph = SimpleNamespace(capture_end=end, replay=replay)
        graph.capture_begin = lambda **_: setattr(self, "captured", 0)
        return graph

    def event(self, enable_timing):
        event = SimpleNamespace(synchronize=bool, elapsed_time=lambda end: end.ms - event.ms)
        event.record = lambda: setattr(event, "ms", self.now_ms)
        return event

    def own_timer(self, launch, rep):
        start = self.now_ms
        launch()
        return self.now_ms - start


@pytest.mark.parametrize(
    ("in_graphs", "can_capture", "ms"),
    [
        (True, True, KERNEL_MS),
        (True, False, KERNEL_MS + LAUNCH_MS),
        (False, True, KERNEL_MS + LAUNCH_MS),
    ],
)
def test_a_graph_leaves_out_the_launch(monkeypatch, in_graphs, can_capture, ms):
    benchmarker = pytest.importorskip("torch._inductor.runtime.benchmarking").benchmarker
    gpu, recorder = Gpu(), TacticRecorder(None)
    gpu.can_capture = can_capture
    monkeypatch.setattr("torch.cuda.CUDAGraph", gpu.graph)
    monkeypatch.setattr("torch.cuda.Event", gpu.event)
    monkeypatch.setattr(benchmarker, "benchmark_gpu", gpu.own_timer)
    with hooks.pin_inductor(recorder, 2, in_graphs):
        assert benchmarker.benchmark_gpu(gpu.launch, rep=40) == pytest.approx(ms)
    assert (recorder.timed, gpu.captured) == (1, None)
