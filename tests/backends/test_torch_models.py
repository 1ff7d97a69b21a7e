"""PyTorch models that change their inputs, keep state or return unusual things, in this process."""

import collections
import dataclasses
import os
import sys
import textwrap
import zipfile
from contextlib import ExitStack, nullcontext
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from steadyrt import InputError, RunError
from steadyrt.backends import host_loop
from steadyrt.backends.loop_config import LoopConfig
from steadyrt.backends.protocol import BuildTask
from steadyrt.backends.registry import choose_backend
from steadyrt.formats.lock_file import read_lock
from steadyrt.formats.model_file import open_model
from steadyrt.records.build import Loop
from steadyrt.records.options import Options
from steadyrt.runner.samples import make_samples
from steadyrt.runner.snapshot import take_snapshot

torch = pytest.importorskip("torch")
TESTS = Path(__file__).parents[1]
CLAMP = f"{TESTS / 'saved_factories.py'}:clamp"
FIVE = LoopConfig(0, 5, 5)


@pytest.fixture
def prepare(tmp_path, monkeypatch):
    monkeypatch.setattr(os, "environ", os.environ.copy())
    monkeypatch.setattr("sys.path", [*sys.path])

    def build(model, **fields):
        task = BuildTask(open_model(Path(model)), Options(provider="cpu"), tmp_path, **fields)
        backend = choose_backend(task).backend
        # A worker's hooks in Inductor end with its process.
        stack.callback(lambda: backend._hooks.close())
        samples, _ = make_samples(backend.inputs(None), [], task.options)
        built = backend.build(samples)
        runner = backend.load(samples, built.loop)
        return SimpleNamespace(backend=backend, build=built, samples=samples, runner=runner)

    with torch.enable_grad(), ExitStack() as stack:
        yield build


def factory(folder, forward, setup="pass", examples="torch.full((4,), 8.0)", arguments="x"):
    source = f"""
        import torch, types
        class Model(torch.nn.Module):
            def __init__(self):
                super().__init__()
                {setup}
            def forward(self, {arguments}):
                {forward}
        seen = []
        def make(): return Model(), {examples}
    """
    (folder / "model.py").write_text(textwrap.dedent(source))
    return f"{folder / 'model.py'}:make"


@pytest.mark.parametrize(
    ("forward", "state"),
    [
        ("seen.append(x[0].item()); return x.div_(2)", "None"),
        ("seen.append(x[0].item()); x.numpy()[:] = 0; return x", "None"),
        ("seen.append(8 + len(state)); state.append(x); return x", "[]"),
        ("seen.append(8 + state.n); state.n += 1; return x", "types.SimpleNamespace(n=0)"),
    ],
    ids=["in place", "through NumPy", "a list", "an object"],
)
def test_every_query_gets_fresh_arguments(prepare, tmp_path, forward, state):
    examples = f"(torch.full((4,), 8.0), {state})"
    runner = prepare(factory(tmp_path, forward, examples=examples, arguments="x, state")).runner
    (seen := sys.modules["steadyrt_factory"].seen).clear()
    runner.query()
    runner.measure(FIVE)
    runner.profile(FIVE)
    assert seen == [8] * 11


def test_a_lock_gets_the_bits_of_a_model_that_changes_its_input(prepare, tmp_path):
    made = prepare(factory(tmp_path, "return x.div_(2)"), pinning=True)
    (query,) = take_snapshot(made.backend, made.build, made.samples, False).queries
    assert query.outputs["output"]


def test_renewing_counts_neither_as_latency_nor_for_throughput(monkeypatch):
    clock = SimpleNamespace(now_s=0.0)
    monkeypatch.setattr(host_loop, "perf_counter", lambda: clock.now_s)

    def spend(seconds):
        clock.now_s += seconds

    timed = host_loop.time_calls(
        [lambda: spend(0.001)], FIVE, is_compute=True, renew=lambda _: spend(1)
    )
    assert timed.queries.latency_ms.tolist() == [1] * 5
    assert timed.queries.start_ms.tolist() == [0, 1, 2, 3, 4]


@pytest.mark.parametrize("loop", [Loop(transfers=False), Loop("pipelined", transfers=True)])
def test_a_gpu_loop_that_would_not_renew_the_input_is_refused(prepare, tmp_path, loop):
    runner = prepare(factory(tmp_path, "return x.div_(2)")).runner
    runner.gpu = SimpleNamespace(in_loop=lambda loop: loop)
    assert runner.in_loop(Loop(transfers=True)).transfers
    with pytest.raises(InputError, match="overwrites its input x"):
        runner.in_loop(loop)


def test_state_that_grows_is_refused_and_a_cache_that_fills_once_is_not(prepare, tmp_path):
    grows = "self.keys = torch.cat([self.keys, x]); return self.keys.sum()"
    with pytest.raises(InputError, match=r"state grows with every query \(keys\)"):
        prepare(factory(tmp_path, grows, "self.keys = torch.zeros(0)")).runner.measure(FIVE)
    window = "self.keys = torch.cat([self.keys, x])[-48:]; return self.keys.sum()"
    runner = prepare(factory(tmp_path, window, "self.keys = torch.zeros(0)")).runner
    assert len(runner.measure(FIVE).queries.latency_ms) == 5


def test_an_error_in_a_later_query_says_so_and_names_its_line(prepare, tmp_path):
    runner = prepare(factory(tmp_path, "seen.append(1); return x / (1 // (len(seen) < 30))")).runner
    with pytest.raises(RunError, match=r"a later one failed: Zero.*in forward, model.py line 8"):
        runner.measure(LoopConfig(0, 50, 50))


def test_values_are_read_from_any_container():
    from steadyrt.backends.torch.tensors import Contents

    class Slots:
        __slots__ = ("tensor",)

    boxes, cycle = Slots(), SimpleNamespace(score=0.5)
    boxes.tensor, cycle.again = torch.ones(2), cycle
    found = Contents(
        {
            "boxes": boxes,
            "cycle": cycle,
            "array": np.arange(2),
            "text": "cat",
            "ids": [4, 5],
            "queue": collections.deque([torch.zeros(1)]),
            "lazy": (n for n in ()),
            "nothing": None,
        }
    )
    assert {name: values.tolist() for name, values in found.arrays.items()} == {
        "output.boxes.tensor": [1, 1],
        "output.cycle.score": 0.5,
        "output.array": [0, 1],
        "output.text": "cat",
        "output.ids": [4, 5],
        "output.queue.0": [0],
    }
    assert found.unread == ["output.lazy"]


@pytest.mark.parametrize(
    ("setup", "named"),
    [
        ("self.register_buffer('limit', torch.tensor({}), persistent=False)", "tensor limit"),
        ("self.limit = torch.tensor({})", "tensor limit"),
        ("self.limit = {}", "numeric attributes"),
    ],
)
def test_what_a_state_dict_omits_is_part_of_a_locked_model(prepare, tmp_path, setup, named):
    def build(limit, **fields):
        model = factory(tmp_path, "return x.clamp(max=self.limit)", setup.format(limit))
        return prepare(model, pinning=True, **fields)

    pins = build(20.0).backend.pinned().pins
    assert build(20.0, pins=pins).backend.pinned().pins == pins
    with pytest.raises(InputError, match=f"another model.*{named}"):
        build(300.0, pins=pins)


CLAMPED = """
import torch
LIMIT = 20.0

def clamped(x):
    return x.clamp(max=LIMIT)

class Model(torch.nn.Module):
    def forward(self, x):
        # Neither limit is reached.
        return self.floored(clamped(x))

    def floored(self, x):
        return x.clamp(min=-30.0)

    def loss(self, x):
        return x.sum()

def make():
    return Model(), torch.ones(2, 4)
"""


@pytest.mark.parametrize(
    ("old", "new", "is_same"),
    [
        ("20.0", "21.0", False),
        ("-30.0", "-31.0", False),
        ("x.clamp(max=", "x.abs().clamp(max=", False),
        ("# Neither limit is reached.", '"""Another text."""', True),
        ("x.sum()", "x.mean()", True),
    ],
)
def test_the_code_that_forward_reaches_is_part_of_a_locked_model(
    prepare, tmp_path, old, new, is_same
):
    def build(name, source, **fields):
        (path := tmp_path / f"{tmp_path.name}_{name}.py").write_text(source)
        return prepare(f"{path}:make", pinning=True, **fields).backend.pinned().pins

    pins = build("locked", CLAMPED)
    with nullcontext() if is_same else pytest.raises(InputError, match="changed in its code"):
        assert build("edited", CLAMPED.replace(old, new), pins=pins) == pins


def test_a_lock_without_digests_of_buffers_still_fits_its_model(prepare):
    lock = read_lock(TESTS / "recordings" / "cpu" / "eager-format-1.lock")
    (entry,) = lock.entries
    made = prepare(CLAMP, pinning=True, pins=entry.pins)
    (query,) = take_snapshot(made.backend, made.build, made.samples, False).queries
    assert made.build.weights_sha256 == lock.weights_sha256
    assert entry.queries[0].outputs.items() <= query.outputs.items()


@dataclasses.dataclass
class Scores:
    logits: torch.Tensor
    loss: torch.Tensor | None = None


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    class Model(torch.nn.Module):
        def forward(self, x):
            return Scores(torch.nn.functional.dropout(x, 0.5, self.training))

    torch.export.register_dataclass(Scores, serialized_type_name="here.Scores")
    path = tmp_path_factory.mktemp("exported") / "m.pt2"
    torch.export.save(torch.export.export(Model(), (torch.ones(3),)), path)
    return path


def rewritten(source, target, change):
    with zipfile.ZipFile(source) as old, zipfile.ZipFile(target, "w") as new:
        for name in old.namelist():
            new.writestr(name, change(name, old.read(name)))
    return target


def test_a_pt2_loads_without_the_class_of_its_output(prepare, exported, tmp_path):
    def rename(_, data):
        return data.replace(b"here.Scores", b"elsewhere.Scores")

    made = prepare(rewritten(exported, tmp_path / "other.pt2", rename))
    made.runner.query()
    assert list(made.runner.outputs()) == ["output.logits"]
    (hazard,) = made.backend.survey(made.samples[0]).hazards
    assert "eval()" in hazard.advice


def test_a_pt2_that_does_not_load_names_the_real_cause(prepare, exported, tmp_path):
    def rename(_, data):
        return data.replace(b"aten.dropout.default", b"absent.dropout.default")

    with pytest.raises(InputError, match=r"absent\.dropout") as refusal:
        prepare(rewritten(exported, tmp_path / "other.pt2", rename))
    assert "warnings above" not in str(refusal.value)


def test_a_pt2_does_not_unpickle_objects(prepare, exported, tmp_path):
    class MakesAFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "made"),)

    torch.save(((MakesAFolder(),), {}), tmp_path / "inputs.pt")

    def plant(name, data):
        return (tmp_path / "inputs.pt").read_bytes() if "sample_inputs" in name else data

    with pytest.raises(InputError, match="pickled objects"):
        prepare(rewritten(exported, tmp_path / "other.pt2", plant))
    assert not (tmp_path / "made").exists()
    assert "TORCH_FORCE_WEIGHTS_ONLY_LOAD" not in os.environ


def test_a_locked_module_takes_ordinary_calls(prepare, tmp_path, monkeypatch):
    from steadyrt.backends.torch import compiled_model, locked_module

    monkeypatch.setattr(compiled_model, "inductor", lambda _: lambda graph, _: graph.forward)
    setup = "self.config = 'kept'"
    made = prepare(factory(tmp_path, "return x + 1", setup, "{'x': torch.ones(4)}"))
    compiled = compiled_model.CompiledModel(program := made.backend._program, "default", {})
    program.call = compiled.call
    module, x = locked_module.LockedModule(program), torch.ones(4)
    module(x=x)
    compiled.sealed = True
    with torch.inference_mode():
        inferred = module(torch.ones(4))
    for result in (module(x), module(x.clone().requires_grad_()), inferred):
        assert result.tolist() == [2] * 4
    assert module.config == "kept"
    with pytest.raises(RunError, match="nobody has verified"):
        module(torch.ones(5))


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_the_reference_adds_16_bit_products_in_fp32_and_keeps_the_models_types(dtype):
    from steadyrt.backends.torch.internals import after_each_operator, with_fp32_products

    layer, x = torch.nn.Linear(64, 8).to(dtype), torch.randn(4, 64).to(dtype)
    exported = torch.export.export(layer, (x,)).module()
    exact = torch.nn.functional.linear(x.float(), layer.weight.float(), layer.bias.float())
    for model in (layer, exported):
        seen = {}
        with after_each_operator(lambda op, *rest, seen=seen: seen.update({op.__name__: rest[2]})):
            found = with_fp32_products(model)(x)
        assert seen["addmm.default"].dtype == torch.float32
        assert torch.equal(found, exact.to(dtype))


@pytest.mark.parametrize(("dtype", "error"), [(torch.float32, 0), (torch.float16, 0.02)])
def test_the_reference_takes_the_same_path_through_a_padded_transformer(dtype, error):
    """PyTorch's fused path gives zeros for the padding, and its other path does not."""
    from steadyrt.backends.torch.internals import with_fp32_products

    torch.manual_seed(0)
    layer = torch.nn.TransformerEncoderLayer(16, 2, 32, batch_first=True)
    model, x = torch.nn.TransformerEncoder(layer, 1).eval().to(dtype), torch.randn(2, 4, 16)
    padding = {"src_key_padding_mask": torch.arange(4) >= torch.tensor([[4], [2]])}
    with torch.no_grad():
        own, found = (run(x.to(dtype), **padding) for run in (model, with_fp32_products(model)))
    assert (own - found).abs().max() <= error
