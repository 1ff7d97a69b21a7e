"""Inductor's choices for a GPU are replayed exactly. The real compiler runs, with made-up times."""

import json
import multiprocessing
import os
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import msgspec
import pytest

from steadyrt.backends.pinning import TacticRecorder, shortlist
from steadyrt.backends.torch.inductor import hooks
from steadyrt.formats import lock_file
from steadyrt.records.layers import Layer
from steadyrt.records.lock import Pins

RECORDINGS = Path(__file__).parents[1] / "recordings"


@pytest.fixture(scope="module")
def build():
    """Returns a function that compiles a model of torch_architectures.py."""
    for library in ("torch", "transformers", "triton"):
        pytest.importorskip(library)
    import torch_architectures
    from standins import inductor_gpu

    spawn = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(1, spawn, inductor_gpu.install) as process:

        def compile_model(name, seed, pins=None, **sizes):
            """With a list of pins, it returns a build for each, all from one process."""
            factory = getattr(torch_architectures, name)
            factory = partial(torch_architectures.in_fp16, factory, **sizes)
            each = pins if isinstance(pins, list) else [pins]
            builds = process.submit(inductor_gpu.build, factory, seed, each).result()
            return builds if isinstance(pins, list) else builds[0]

        yield compile_model


@pytest.mark.slow
def test_trials_in_one_process_get_the_kernels_that_their_choices_name(build):
    sizes = {"width": 768, "tokens": 128}
    start = build("bert", 1, **sizes)
    sites = {site.name.rpartition(" in ")[2]: site for site in start.sites}
    query, gelu = (
        sites[f"encoder.layer.0.{n}"] for n in ("attention.self.query", "intermediate.dense")
    )
    norm = sites["add_native_layer_norm_view"]
    assert [site.layers for site in (query, gelu, norm)] == [8, 2, 4]

    def pins(*wanted):
        choices = dict(start.pins.choices)
        for site, word in wanted:
            choices |= next(one.pins for one in site.choices[1:] if word in one.name)
        return msgspec.structs.replace(start.pins, choices=choices)

    library = [(site, "ATen") for site in (query, gelu) if "ATen" not in site.choices[0].name]
    each = [pins(*library), pins((gelu, "fused"), (norm, "num_warps")), start.pins]
    by_library, fused, same = build("bert", 2, each, **sizes)
    assert sum(kernel.startswith("extern_kernels") for kernel in by_library.kernels) >= 10
    assert any(
        kernel.startswith("triton_poi") and "gelu" in kernel for kernel in by_library.kernels
    )
    assert not any(kernel.startswith("triton_poi") and "gelu" in kernel for kernel in fused.kernels)
    norms = [{k for k in one.kernels if "add_native_layer_norm" in k} for one in (fused, start)]
    assert {k.split(" ", 2)[2] for k in norms[0]} != {k.split(" ", 2)[2] for k in norms[1]}
    assert (same.kernels, same.timed) == (start.kernels, 0)
    # An unfused GELU counts as part of its product, so that both choices can be compared.
    key = next(key for key in gelu.choices[1].pins if key.startswith("template"))
    assert [sum(c.layer_key == key for c in one.calls) for one in (by_library, fused)] == [4, 2]
    (key,) = norm.keys
    own, near = set(same.pins.choices[key].split()), same.neighbours[key]
    assert {len(set(one.pins[key].split()) - own) for one in near} == {1}
    stepped = msgspec.structs.replace(start.pins, choices=start.pins.choices | near[0].pins)
    again, moved = build("bert", 3, [fused.pins, stepped], **sizes)
    assert (again.kernels, again.timed, again.misses) == (fused.kernels, 0, [])
    assert (sum(map(str.__ne__, moved.kernels, start.kernels)), moved.timed) == (norm.layers, 0)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "sizes"),
    [
        ("bert", {"width": 768, "tokens": 128}),
        ("resnet", {"width": 64, "depths": (3,), "pixels": 224}),
    ],
)
def test_a_replay_has_the_recorded_kernels_and_times_nothing(build, name, sizes):
    first = build(name, 1, **sizes)
    used = first.pins.only(build(name, 2, first.pins, **sizes).pins.choices)
    again = build(name, 3, used, **sizes)
    assert (again.kernels, again.timed, again.misses) == (first.kernels, 0, [])
    assert {key.split()[0] for key in used.choices} == {"template", "fusion", "kernel"}
    for key, choice in used.choices.items():
        if not key.startswith("fusion"):
            assert used.candidates_ms[key][choice] > 0
            assert len(used.candidates_ms[key]) > 1
        if key.startswith("template"):
            assert any(not one.startswith("triton") for one in used.candidates_ms[key])


@pytest.mark.slow
def test_a_choice_belongs_to_what_it_computes_and_only_new_ones_are_timed(build):
    first = build("branches", 2)
    assert len(set(first.kernels)) == 1
    assert build("branches", 1).kernels != first.kernels

    deeper = build("branches", 5, first.pins, layers=5)
    assert (deeper.timed, deeper.misses, deeper.kernels) == (0, [], first.kernels[:1] * 5)
    # Only the first of the equal products gets all its templates.
    assert deeper.templates < first.templates / 3 + 4 * 4

    edited = build("branches", 6, first.pins, head=1000)
    assert first.pins.choices.items() <= edited.pins.choices.items()
    assert "the kernel for mm 1024x1000 in head" in edited.misses
    assert not any("in body" in miss for miss in edited.misses)
    again = build("branches", 7, edited.pins, head=1000)
    assert (again.kernels, again.timed) == (edited.kernels, 0)


@pytest.mark.slow
def test_dependent_launches_change_every_triton_kernel_and_keep_its_configuration(build):
    from steadyrt.backends.torch.inductor.settings import DEPENDENT, ON

    start = build("branches", 2, head=1000)
    pins = msgspec.structs.replace(start.pins, choices=start.pins.choices | {DEPENDENT: ON})
    dependent, plain = build("branches", 3, [pins, start.pins], head=1000)
    assert (dependent.timed, dependent.pins.choices[DEPENDENT]) == (0, ON)
    assert plain.kernels == start.kernels
    assert {kernel[:10] for kernel in start.kernels} >= {"triton_tem", "triton_red"}
    for before, after in zip(start.kernels, dependent.kernels, strict=True):
        assert (before != after) == before.startswith("triton")
        assert before.split()[2:] == after.split()[2:]


@pytest.mark.parametrize(
    ("capability", "others"),
    [
        ((8, 9), ["plain launches"]),
        ((9, 0), ["plain launches", "dependent launches", "combo kernels and dependent launches"]),
    ],
)
def test_a_locks_setting_holds_within_the_hooks_and_can_be_tuned_again(
    monkeypatch, capability, others
):
    torch = pytest.importorskip("torch")
    from steadyrt.backends.torch.inductor.settings import COMBO, ON, config, settings_site

    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda: capability)
    with hooks.pin_inductor(recorder := TacticRecorder(Pins(choices={COMBO: ON})), 2):
        assert config.combo_kernels
    assert not config.combo_kernels
    choices = settings_site(recorder, []).choices
    assert [choice.name for choice in choices] == ["combo kernels", *others]
    assert choices[1].pins[COMBO] != ON


def test_a_kernel_starts_early_only_if_it_first_waits():
    pytest.importorskip("torch")
    from steadyrt.backends.torch.inductor.settings import with_dependent_launch

    head = "@tuned(triton_meta={'launch_pdl': False})\ndef Placeholder.KERNEL_NAME(x, y):\n"
    decorator, _, first, *_ = with_dependent_launch(f"{head}    tl.load(x)\n").splitlines()
    assert "False" not in decorator
    assert first == "    tl.extra.cuda.gdc_wait()"
    unknown = head.replace("x, y", "x,\n    y")
    assert with_dependent_launch(unknown) == unknown


@pytest.mark.slow
def test_the_choices_of_lock_format_1_are_replayed(build):
    import torch

    saved = json.loads((RECORDINGS / "cpu" / "inductor-old-keys.json").read_text())
    if not torch.__version__.startswith(saved["torch"]):
        pytest.skip("the keys of format 1 are for one version of PyTorch")
    lock_file._migrate_pins(saved["pins"])
    again = build("branches", 9, msgspec.convert(saved["pins"], Pins), head=1000)
    assert (again.kernels, again.timed, again.misses) == (saved["kernels"], 0, [])


def test_a_pytorch_with_another_interface_is_noticed(monkeypatch):
    scheduler = pytest.importorskip("torch._inductor.scheduler")
    assert hooks.missing_interfaces() == []
    monkeypatch.delattr(scheduler, "FusionResult")
    monkeypatch.setattr(scheduler.Scheduler, "speedup_by_fusion", lambda self, nodes: True)
    assert hooks.missing_interfaces() == [
        "Scheduler.speedup_by_fusion",
        "FusionResult.from_callable",
    ]


def test_the_choice_of_ptxas_ends_with_the_hooks(monkeypatch):
    tasks, name = pytest.importorskip("torch._inductor.runtime.compile_tasks"), "TRITON_PTXAS_PATH"
    monkeypatch.delenv(name, raising=False)
    monkeypatch.setattr(tasks, "_set_triton_ptxas_path", lambda: os.environ.update({name: "own"}))
    with hooks.pin_inductor(TacticRecorder(None), 2):
        assert os.environ[name] == "own"
    assert name not in os.environ


def test_a_recording_recalls_its_own_choices_and_a_replay_names_the_new_ones():
    recorder = TacticRecorder(None)
    recorder.record("a", "x", place="the kernel for a")
    assert (recorder.recall("a"), recorder.recall("b"), recorder.misses) == ("x", None, [])

    recorder = TacticRecorder(Pins(choices={"a": "x", "unused": "y"}))
    recorder.record("b", "z", place="the kernel for b")
    assert (recorder.recall("a"), recorder.misses) == ("x", ["the kernel for b"])
    assert recorder.choices == {"b": "z", "a": "x"}


def test_the_shortlist_has_the_fastest_and_the_named_but_no_failed_candidate():
    times_ms = {f"k{n}": 9.0 - n for n in range(9)} | {"failed": float("inf")}
    assert list(shortlist(times_ms, ["k0", "failed"], 4)) == ["k8", "k7", "k6", "k5", "k0"]


def test_a_profile_is_shared_out_by_the_names_that_an_h200_gave():
    pytest.importorskip("torch")
    from steadyrt.backends.torch.inductor.sites import profiled_calls

    calls = [
        ("linear", "extern_kernels.bias_addmm", "addmm"),
        ("attention", "triton_poi_fused_mul_0.run", "triton_poi_fused_mul"),
        ("attention, linear, key", "extern_kernels.bmm", "bmm"),
        ("attention, linear", "triton_tem_fused_bmm_1.run", "triton_tem_fused_bmm"),
        ("attention, linear_1", "triton_poi_fused_relu_2.run", "triton_poi_fused_relu"),
        ("linear_1", "extern_kernels.addmm", "addmm #2"),
    ]
    lines = (f"# Source Nodes: [{node}]\n{call}(x)" for node, call, _ in calls)
    recorder = TacticRecorder(None)
    for key, node in (("a", "linear"), ("qk", "attention"), ("v", "attention"), ("b", "linear_1")):
        recorder.use(key, "", node)
    layers = [Layer(name=name, average_ms=2**number) for number, (*_, name) in enumerate(calls)]
    found = profiled_calls(recorder, ["def call(args):\n" + "\n".join(lines)], layers)
    assert [call.layer_key for call in found] == ["a", "qk", "qk", "v", "v", "b"]
    assert [call.ms for call in found] == [1, 2, 4, 8, 16, 32]
