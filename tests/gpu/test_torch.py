"""The PyTorch backend, `variance` and `compare` on a real GPU."""

from pathlib import Path

import numpy as np
import pytest
from command import QUICK, as_json, finding_ids

from steadyrt.backends.loop_config import LoopConfig
from steadyrt.backends.protocol import BuildTask
from steadyrt.backends.registry import choose_backend
from steadyrt.formats.model_file import open_model
from steadyrt.records.options import Options
from steadyrt.runner.samples import make_samples

torch = pytest.importorskip("torch")
pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs PyTorch on a GPU")
FACTORIES = Path(__file__).parents[1] / "torch_factories.py"


@pytest.mark.parametrize("loop", [{}, {"cuda_graph": True, "pipelined": True, "streams": 2}])
def test_the_loop_copies_the_right_bytes_both_ways(tmp_path, loop):
    import torch_factories

    task = BuildTask(open_model(Path(f"{FACTORIES}:convolutions")), Options(**loop), tmp_path)
    backend = choose_backend(task).backend
    (first,), _ = make_samples(backend.inputs(None), [], task.options)
    samples = [first, {"input": -first["input"][:1]}]
    runner = backend.load(samples, backend.build(samples).loop)
    runner.measure(LoopConfig(0, 8, 8))

    torch.manual_seed(0)
    model, workload = torch_factories.convolutions()[0], runner.gpu.workloads[-1]
    for index, sample in enumerate(samples):
        expected = model(torch.from_numpy(sample["input"])).detach().numpy()
        np.testing.assert_allclose(workload.read_outputs(index)["output"], expected, atol=1e-3)
        copied = workload.outputs[index][0].host_bytes().view(np.float32)
        np.testing.assert_allclose(np.sort(copied), np.sort(expected, axis=None), atol=1e-3)


def test_a_program_exported_on_the_cpu_runs_on_the_gpu(tmp_path):
    import torch_factories

    model, arguments = torch_factories.lookup()
    torch.export.save(torch.export.export(model.eval(), (), arguments), tmp_path / "m.pt2")
    record = as_json("bench", tmp_path / "m.pt2", "--cuda-graph", *QUICK)
    assert record["build"]["device"]["name"]
    assert record["build"]["loop"]["cuda_graph"]


def test_a_model_that_waits_for_the_gpu_runs_without_a_graph():
    record = as_json("bench", f"{FACTORIES}:waits_for_the_gpu", "--cuda-graph", *QUICK)
    assert "cuda-graph-failed" in finding_ids(record)


def test_each_process_of_cudnn_is_a_build():
    record = as_json("variance", f"{FACTORIES}:convolutions", "--cudnn-benchmark", "--builds", 3)
    assert (record["components"]["process"], len(record["builds"])) == (None, 3)
    assert "process-is-build" in finding_ids(record)
    assert record["variants_told_by"] == ["tactics", "outputs"]


def test_the_runs_of_an_inductor_build_keep_its_kernels():
    flags = ("--compile", "max-autotune", "--builds", 1, "--runs", 3, "--run-time", 0.05)
    (build,) = as_json("variance", f"{FACTORIES}:normalise", *flags)["builds"]
    assert (build["held"], build["repeatable"], build["build"]["tunes_at_build"]) == (True,) * 3


@pytest.mark.parametrize(
    ("model", "steps"),
    [
        ("convolutions", ["trtexec", "pipelining", "transfers", "enqueue", "idle"]),
        ("waits_for_the_gpu", ["trtexec", "pipelining", "transfers", "idle"]),
    ],
)
def test_warmup_drives_one_model_in_every_loop_that_it_can(model, steps):
    flags = ("--rest", 0, "--runs", 1, "--run-time", 0.1, "--pauses", 5)
    assert [s["name"] for s in as_json("warmup", f"{FACTORIES}:{model}", *flags)["gap"]] == steps


@pytest.mark.parametrize("flags", [(), ("--compile", "default")], ids=["eager", "inductor"])
def test_a_profile_ties_kernels_to_the_model(flags):
    quick = ("--runs", 1, "--run-time", 0.05)
    (profile,) = as_json("profile", f"{FACTORIES}:normalise", *flags, *quick)["profiles"]
    assert all(layer["nodes"] and layer["average_ms"] > 0 for layer in profile["layers"])
