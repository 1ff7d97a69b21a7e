"""A trace of three queries of a small network, recorded on a GPU."""

import gzip
import json
from itertools import pairwise

import pytest
from files import H100

from steadyrt.formats.builds.torch_trace import common_layers, queries_in_trace


@pytest.fixture
def events():
    return json.loads(gzip.decompress((H100 / "torch-trace.json.gz").read_bytes()))


def layers_in_trace(events, on_gpu):
    return common_layers(queries_in_trace(events, on_gpu))


def kernels(events):
    return [event for event in events if event.get("cat") == "kernel"]


def test_every_kernel_goes_to_the_module_that_launched_it(events):
    layers = layers_in_trace(events, on_gpu=True)
    assert [layer.name for layer in layers] == ["0/conv2d", "1/relu", "2/conv2d", "3/softmax"]
    assert sum(layer.kernel.count("registers>") for layer in layers) == len(kernels(events)) / 3
    total_ms = sum(event["dur"] for event in kernels(events)) / 3e3
    assert sum(layer.average_ms for layer in layers) == pytest.approx(total_ms, rel=0.1)


def test_a_kernel_that_starts_early_is_not_charged_for_its_wait(events):
    ordered = sorted(kernels(events), key=lambda event: event["ts"])
    for before, event in pairwise(ordered):
        event["ts"] = before["ts"] + before["dur"]
    times_ms = [layer.average_ms for layer in layers_in_trace(events, on_gpu=True)]
    for event in ordered:
        event["ts"], event["dur"] = event["ts"] - 1, event["dur"] + 1
    early = [layer.average_ms for layer in layers_in_trace(events, on_gpu=True)]
    assert early[1:] == pytest.approx(times_ms[1:], abs=1e-5)


def test_a_kernel_that_the_profiler_lost_makes_no_other_build(events):
    whole = [layer.kernel for layer in layers_in_trace(events, on_gpu=True)]
    events.remove(kernels(events)[0])
    assert [layer.kernel for layer in layers_in_trace(events, on_gpu=True)] == whole


def test_a_profiler_that_sees_no_gpu_gives_no_layers(events):
    assert layers_in_trace([e for e in events if e.get("cat") != "kernel"], on_gpu=True) == []
