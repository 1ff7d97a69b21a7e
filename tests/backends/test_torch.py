"""The backend on the CPU: in this process where that will do, and through the real commands."""

import os
import zipfile
from pathlib import Path

import numpy as np
import pytest
from command import as_json, finding_ids, steadyrt

from steadyrt import InputError, RunError
from steadyrt.backends.loop_config import LoopConfig
from steadyrt.backends.protocol import BuildTask
from steadyrt.backends.registry import choose_backend
from steadyrt.formats.model_file import open_model
from steadyrt.records.options import Options
from steadyrt.runner.samples import make_samples
from steadyrt.runner.snapshot import take_fingerprint

torch = pytest.importorskip("torch")
FACTORIES = Path(__file__).parents[1] / "torch_factories.py"


@pytest.fixture
def prepare(tmp_path, monkeypatch):
    monkeypatch.setattr(os, "environ", os.environ.copy())
    monkeypatch.setattr("sys.path", [*os.sys.path])

    def build(model, **options):
        path = model if isinstance(model, Path) else Path(f"{FACTORIES}:{model}")
        task = BuildTask(open_model(path), Options(**{"provider": "cpu"} | options), tmp_path)
        backend = choose_backend(task).backend
        samples, _ = make_samples(backend.inputs(None), [], task.options)
        built = backend.build(samples)
        return built, backend.load(samples, built.loop), samples[0]

    with torch.enable_grad():
        yield build


def test_nested_arguments_and_results_pass_through_in_eval_mode(prepare):
    import torch_factories

    _, runner, sample = prepare("lookup")
    assert sample.keys() == {"ids", "extras.bias"}
    runner.query()
    torch.manual_seed(0)
    model, arguments = torch_factories.lookup()
    rows, outputs = model.eval()(**arguments)["rows"].numpy(), runner.outputs()
    assert list(outputs) == ["output.rows", "output.more.0", "output.more.1"]
    np.testing.assert_array_equal(outputs["output.rows"], rows)
    np.testing.assert_array_equal(outputs["output.more.0"], rows.transpose(1, 0, 2))


def test_other_shapes_repeat_the_examples_indices(prepare):
    assert prepare("lookup", shapes="ids:2x3")[2]["ids"].tolist() == [[6, 5, 6], [5, 6, 5]]


def test_a_bare_module_takes_its_shapes_from_the_flag_and_its_type_from_its_weights(prepare):
    _, runner, _ = prepare("bare", shapes="input:3x4")
    runner.query()
    output = runner.outputs()["output"]
    assert (output.shape, output.dtype.name) == ((3, 2), "bfloat16")


def test_layers_are_named_by_their_modules_and_the_layout_is_kept(prepare):
    build, runner, _ = prepare("convolutions", shapes="input:5x8x9x9")
    assert [layer.name for layer in build.layers] == ["0/conv2d", "1/relu", "2/conv2d", "3/softmax"]
    assert (build.mode, build.tunes_at_build, build.tunes_at_load) == ("eager", False, False)
    assert runner._calls[0].args[0].is_contiguous(memory_format=torch.channels_last)


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a PyTorch that sees no GPU")
def test_a_gpu_that_pytorch_cannot_use_is_reported_unless_the_cpu_was_chosen(prepare, monkeypatch):
    monkeypatch.setattr("steadyrt.backends.torch.backend.has_gpu", lambda: True)
    assert [one.id for one in prepare("lookup", provider=None)[0].findings] == ["gpu-not-used"]
    assert not prepare("lookup")[0].findings


def test_random_weights_follow_the_seed(prepare):
    first, again, other = (prepare("convolutions", seed=n)[0].weights_sha256 for n in (1, 1, 2))
    assert first == again != other


def test_outputs_that_change_between_calls_are_no_fingerprint(prepare):
    noisy, steady = (take_fingerprint(prepare(name)[1]) for name in ("noisy", "convolutions"))
    assert (noisy.repeatable, noisy.outputs_sha256, steady.repeatable) == (False, None, True)


def test_an_exported_program_keeps_its_dynamic_and_fixed_dimensions(prepare, tmp_path):
    import torch_factories

    model, example = torch_factories.convolutions()
    shapes = ({0: torch.export.Dim("batch", max=8)},)
    exported = torch.export.export(model, (example,), dynamic_shapes=shapes)
    torch.export.save(exported, tmp_path / "m.pt2")
    _, runner, sample = prepare(tmp_path / "m.pt2", shapes="input:5x8x16x16")
    runner.query()
    expected = model(torch.from_numpy(sample["input"]))
    np.testing.assert_allclose(runner.outputs()["output"], expected, atol=1e-5)
    with pytest.raises(InputError, match="but the model takes"):
        prepare(tmp_path / "m.pt2", shapes="input:5x8x9x9")


@pytest.mark.parametrize(
    ("model", "options", "error", "cause"),
    [
        ("missing", {}, InputError, "nothing named 'missing'"),
        ("not_a_model", {}, InputError, "A factory returns a module"),
        ("fails", {}, RunError, "ValueError: no checkpoint"),
        ("bare", {}, InputError, "Pass --shapes input:DIMS"),
        ("bare", {"shapes": "input:3x5"}, RunError, "cannot run the model"),
        ("lookup", {"cudnn_benchmark": True}, InputError, "--cudnn-benchmark needs a GPU"),
        ("lookup", {"fp16": True}, InputError, "does not support --fp16"),
        ("lookup", {"backend": "onnxruntime"}, InputError, "a PyTorch factory"),
        (Path("no_such.module:make"), {}, InputError, "No module named 'no_such'"),
        (Path("gone.py:make"), {}, InputError, "gone.py does not exist"),
        (FACTORIES, {}, InputError, "Name the function"),
    ],
)
def test_faults_name_their_cause(prepare, model, options, error, cause):
    with pytest.raises(error, match=cause):
        prepare(model, **options)


@pytest.mark.parametrize(
    ("member", "cause"),
    [(None, "not a whole"), ("m/data/aotinductor/m.so", "AOTInductor"), ("x", "cannot load")],
)
def test_other_pt2_files_are_refused(prepare, tmp_path, member, cause):
    path = tmp_path / "m.pt2"
    path.write_bytes(b"PK cut short")
    if member:
        with zipfile.ZipFile(path, "w") as archive:
            archive.writestr(member, "")
    with pytest.raises(InputError, match=cause):
        prepare(path)


@pytest.mark.preload("torch._dynamo")
def test_a_factory_whose_weights_change_is_not_blamed_on_the_builder():
    flags = ("--builds", 2, "--runs", 1, "--run-time", 0.05, "--provider", "cpu")
    model = "torch_factories:other_weights_each_time"
    record = as_json("variance", model, *flags, cwd=FACTORIES.parent)
    assert "not-comparable" in finding_ids(record)


@pytest.mark.slow
def test_inductor_compiles_into_the_builds_own_cache_and_its_kernels_can_be_compared(tmp_path):
    env = os.environ | {"TORCHINDUCTOR_CACHE_DIR": str(tmp_path / "users")}
    flags = (f"{FACTORIES}:convolutions", "--runs", 1, "--run-time", 0.05, "--provider", "cpu")
    record = as_json("bench", *flags, "--compile", "default", "-o", tmp_path / "b.json", env=env)
    assert record["build"]["mode"] == "Inductor default"
    assert not (tmp_path / "users").exists()
    steadyrt("bench", *flags, "-o", tmp_path / "a.json")
    changed = as_json("diff", tmp_path / "a.json", tmp_path / "b.json")["changed"]
    assert any(change["layer"].startswith("cpp_fused") for change in changed)


def profiled(prepare, model, **options):
    runner = prepare(model, **options)[1]
    runner.query()
    return runner.profile(LoopConfig(0, 4, 4))


def test_a_profile_names_modules_in_eager_and_exported_models(prepare, tmp_path):
    import torch_factories

    eager = profiled(prepare, "convolutions")
    assert len(eager.queries) == 4
    assert [eager.nodes[name] for name in eager.queries[0]] == [["0"], ["1"], ["2"], ["3"]]
    model, example = torch_factories.convolutions()
    torch.export.save(torch.export.export(model, (example,)), tmp_path / "m.pt2")
    assert profiled(prepare, tmp_path / "m.pt2").nodes["conv2d #2"] == ["2", "conv2d_1"]


@pytest.mark.slow
def test_a_profile_sees_inductors_own_kernels():
    flags = ("--compile", "default", "--provider", "cpu", "--runs", 1, "--run-time", 0.05)
    (profile,) = as_json("profile", f"{FACTORIES}:convolutions", *flags)["profiles"]
    layers = {layer["name"]: layer for layer in profile["layers"]}
    assert any(name.startswith("cpp_fused") and "softmax" in name for name in layers)
    assert layers["convolution #2"]["nodes"]


@pytest.mark.slow
def test_an_operator_that_inductor_leaves_alone_lends_its_nodes_to_no_other_kernel():
    flags = ("--compile", "default", "--provider", "cpu", "--runs", 1, "--run-time", 0.05)
    (profile,) = as_json("profile", f"{FACTORIES}:falls_back", *flags)["profiles"]
    nodes = {layer["name"]: layer["nodes"] for layer in profile["layers"]}
    assert ("sort" in nodes["sort"], "sort" in nodes["cpp_fused_cos"]) == (True, False)
