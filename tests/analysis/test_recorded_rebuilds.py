"""Verification, on what real builders made on an H100 and an H200."""

import copy
import gzip
from pathlib import Path
from types import SimpleNamespace

import pytest
from files import H200, ids
from msgspec import json
from msgspec.structs import replace

import steadyrt
from steadyrt.analysis.diff.layer_changes import diff_builds
from steadyrt.analysis.verification import LockedEntry, verify
from steadyrt.commands.lock.findings import search_findings
from steadyrt.commands.lock.update import describe_update, is_small_change
from steadyrt.commands.lock.winner import Race
from steadyrt.commands.variance.variants import add_variants, varying_layers
from steadyrt.formats.builds.cache_messages import has_new_entries
from steadyrt.formats.builds.layer_info import recorded_layers
from steadyrt.formats.lock_file import read_lock
from steadyrt.records.build import Build
from steadyrt.records.lock import Expected
from steadyrt.records.tuning import Tuning
from steadyrt.search.site_search import SiteSearch

RECORDED = Path(__file__).parents[1] / "recordings" / "tensorrt-8.5"


def load(name):
    return steadyrt.load(RECORDED / f"{name}.json.gz")


def verified(rebuild, **outputs):
    (entry,) = read_lock(RECORDED / "bert-base.lock").entries
    facts = rebuild.model, rebuild.build, rebuild.options, rebuild.environment
    queries = [Expected(query.inputs, query.outputs | outputs) for query in entry.queries]
    return verify(LockedEntry(entry, "bert-base.lock", True), *facts, queries, [], None)


def test_a_rebuild_that_matches_still_names_the_kernels_that_the_lock_cannot_hold():
    record = verified(load("bert-base-search").rebuild)
    assert (record.verified, record.same_tactics) == (True, True)
    (finding,) = record.findings
    assert finding.id == "choice-not-held"
    assert "12 kernels inside {ForeignNode[" in finding.message


def test_a_rebuild_with_other_fused_kernels_says_so_and_claims_only_the_rest():
    record = verified(load("bert-base-rebuild"))
    assert (record.verified, record.same_tactics) == (True, False)
    assert record.changed[0].b.kernel.startswith("2 of 90 kernels differ")
    text = " ".join(steadyrt.to_text(record).split())
    assert "same output bits and tactics, except for kernels that TensorRT cannot lock" in text
    assert "This rebuild chose others for 2 of them" in text


@pytest.mark.parametrize(
    ("digest", "cause"),
    [
        ("float32 8x768 0000000000000000", "its output bits differ in pooler_output"),
        (None, "pooler_output changed from call to call"),
    ],
)
def test_other_fused_kernels_must_still_give_the_same_bits(digest, cause):
    record = verified(load("bert-base-rebuild"), pooler_output=digest)
    assert not record.verified
    assert cause in record.findings[0].message


@pytest.mark.parametrize("change", ["a held kernel", "one more"])
def test_no_other_change_is_put_down_to_the_fused_kernels(change):
    rebuild = load("bert-base-rebuild")
    (launches,) = rebuild.build.region_kernels.values()
    if change == "a held kernel":
        launches[2] = launches[2].replace("tilesize64x128", "tilesize128x128")
    else:
        launches.append(launches[7])
    assert "lock-mismatch" in ids(verified(rebuild))


@pytest.mark.parametrize(
    ("other", "changes"), [("resnet50-rebuild", 0), ("resnet50-determinism", 20)]
)
def test_a_locked_resnet_is_the_same_and_a_free_one_is_not(other, changes):
    a, b = (recorded_layers(load(name).build, name) for name in ("resnet50-search", other))
    assert len(diff_builds(a, b).changed) == changes


def test_diff_reads_the_records_of_rebuilds(tmp_path):
    steadyrt.save(load("bert-base-search").rebuild, tmp_path / "same.json")
    (change,) = steadyrt.diff(
        tmp_path / "same.json", RECORDED / "bert-base-rebuild.json.gz"
    ).changed
    assert "tilesize64x128x32" in change.b.kernel


def test_the_first_layer_that_differs_between_builds_is_one_whose_tactic_changed():
    text = " ".join(steadyrt.to_text(load("resnet50-first-layer")).split())
    assert "The first layer that differs is Conv_5 + Relu_6." in text
    assert "tactics changed in that first layer, and in 38 other layers" in text
    diff = steadyrt.diff(*(RECORDED / f"resnet50-first-layer-{n}.layers.json.gz" for n in "ab"))
    (change,) = (one for one in diff.changed if one.layer == "Conv_5 + Relu_6")
    assert (change.a.kernel[:4], change.b.kernel[:4]) == ("sm90", "sm80")


def test_six_free_builds_differ_in_their_tactics_and_not_in_their_bits():
    first, *others = builds = load("resnet50-variance").builds
    assert not any(diff_builds(first.layers, other.layers).identical for other in others)
    assert len({build.outputs_sha256 for build in builds}) == 1
    assert len(varying_layers(builds, with_times=False)) == 30


def test_variance_counts_the_kernels_that_differ_inside_a_region():
    record = load("resnet50-variance")
    berts = load("bert-base-search").rebuild, load("bert-base-rebuild")
    record.builds = record.builds[:2]
    for build, bert in zip(record.builds, berts, strict=True):
        build.layers = recorded_layers(bert.build, build.name)
    add_variants(record)
    assert "2 of 90 kernels" in steadyrt.to_text(record)


def test_a_rebuild_by_the_real_trtexec_is_verified_by_its_tactics_and_digits():
    search, rebuild = load("resnet50-trtexec-search"), load("resnet50-trtexec-rebuild")
    a, b = (recorded_layers(one.build, "") for one in (search, rebuild))
    assert diff_builds(a, b).identical
    assert len(b.layers) > 50
    assert "in the six digits that trtexec prints" in " ".join(steadyrt.to_text(rebuild).split())


def test_the_lock_of_a_real_program_has_its_timing_cache_and_no_command():
    (entry,) = read_lock(RECORDED / "program.lock").entries
    assert entry.pins.timing_cache.startswith(b"ptrt")
    assert entry.queries[0].outputs["STEADYRT_OUTPUTS"]
    assert "resnet50" not in (RECORDED / "program.lock").read_text()


def test_a_mismatch_of_inductor_names_the_operator_the_choice_and_the_next_step():
    (entry,) = read_lock(H200 / "inductor-format-1.lock").entries
    layers = copy.deepcopy(entry.tactics.layers)
    layers[2].kernel = layers[2].kernel.replace("96x1x1", "48x1x1")
    old, missed = load("bert-base-search").rebuild, "the kernel for addmm 1024x768 in head"
    build = Build(backend="torch", library="PyTorch", library_version="2.11.0", layers=layers)
    facts = old.model, build, old.options, old.environment, entry.queries, [missed], 20
    finding = verify(LockedEntry(entry, "m.lock", True), *facts).findings[0]
    assert "one layer: the kernel for addmm_gelu_t (locked: Triton <96x1x1," in finding.message
    assert "; now: Triton <48x1x1," in finding.message
    assert finding.message.endswith(f"The first choice that the lock lacks is {missed}.")
    assert "run steadyrt lock with --update" in finding.remedy


def test_inductors_equal_layers_share_a_choice_and_the_rebuild_timed_nothing():
    (entry,) = read_lock(H200 / "inductor-bert-format-2.lock").entries
    rebuild = steadyrt.load(H200 / "inductor-bert-search.json.gz").rebuild
    assert diff_builds(entry.tactics, recorded_layers(rebuild.build, "")).identical
    assert (rebuild.same_bits, rebuild.timed, rebuild.misses) == (True, 0, [])
    assert len(entry.pins.choices) < len(entry.tactics.layers)


def test_a_real_tuning_names_its_sites_and_choices_in_full():
    lines = steadyrt.to_text(steadyrt.load(H200 / "inductor-bert-tuning.json.gz")).splitlines()
    at = lines.index("    Triton 64x64x64, 3 stages, 8 warps -> ATen bias_addmm")
    assert "in encoder.layer.0.attention.self.query (48 layers)  6.3 ± 3.7%" in lines[at - 1]


def test_the_trials_of_a_real_tuning_predict_its_gain_in_fresh_processes():
    tuning = steadyrt.load(H200 / "inductor-bert-tuning.json.gz").tuning
    search, fresh = SiteSearch(tuning.sites, tuning.trials), tuning.gain_percent
    assert fresh.low < search.gain_percent(search.best()) < fresh.high
    for change in search.changes(search.best()):
        # A small site that runs once cannot save much in the 48 layers of the next one.
        if tuning.sites[change.site].layers == 1:
            assert change.gain_percent.value < 100 * tuning.trials[0].shares[change.site]


def test_the_cache_of_an_equal_card_may_be_longer_without_a_new_entry():
    (entry,) = read_lock(RECORDED / "mobilenet-v2-format-2.lock").entries
    cache, uuid = entry.pins.timing_cache, bytes.fromhex("4a37f5c617c81d93e000bdda489ee8e3")
    assert uuid[:9] in cache
    assert not has_new_entries(cache, cache.replace(uuid[:9], uuid))
    assert has_new_entries(cache, cache + bytes(104))


def test_other_bits_from_the_same_kernels_are_not_blamed_on_the_builder():
    search = steadyrt.load(H200 / "inductor-llama-search.json.gz")
    search.findings = []
    (finding,) = search_findings(search)
    assert finding.remedy.startswith("No known tactic differs.")


def test_the_kernels_of_onnxruntime_on_cuda_are_compared_with_their_launch_sizes():
    build = steadyrt.load(H200 / "onnxruntime-cuda-search.json.gz").build
    other = copy.deepcopy(build)
    other.layers[0].kernel = other.layers[0].kernel.replace("grid 1568x", "grid 784x")
    same, changed = (
        diff_builds(*(recorded_layers(b, "") for b in (build, one))) for one in (build, other)
    )
    assert (same.identical, len(changed.changed)) == (True, 1)


def test_a_sweep_of_resnet_chose_the_largest_batch_within_the_limit():
    record = load("resnet50-sweep")
    feasible = [one for one in record.configs if one.feasible]
    assert record.best == max(feasible, key=lambda one: one.items_per_s.value).name
    assert "FP16, batch 8 serves 12,210 items/s at p99 0.650 ms" in steadyrt.to_text(record)


def test_an_update_of_one_layer_names_only_that_layers_kernels():
    before = recorded_layers(steadyrt.load(H200 / "inductor-bert-base-search.json.gz").build, "")
    update = steadyrt.load(H200 / "inductor-bert-update.json.gz")
    (entry,) = read_lock(H200 / "inductor-bert-format-2.lock").entries
    old, new = (replace(entry, tactics=one) for one in (before, recorded_layers(update.build, "")))
    assert describe_update(old, new).changed_layers == ["addmm", "triton_poi_fused_gelu_view #7"]
    assert is_small_change(old.tactics, new.tactics)
    assert not is_small_change(entry.tactics, new.tactics)


def test_a_build_that_was_timed_in_graphs_is_named_so_and_is_never_the_typical_one():
    record = steadyrt.load(H200 / "inductor-bert-graph-timing.json.gz")
    assert "(build 2 of 4, timed in graphs)" in steadyrt.to_text(record)
    race = Race(SimpleNamespace(update=False), record, {}, None)
    assert race._typical() == [4]
    record.candidates[1].graph_timing = False
    assert sorted(race._typical()) == [1, 4]


@pytest.mark.parametrize(
    ("model", "settings"),
    [("llama", "combo kernels and dependent launches"), ("resnet50", "plain launches")],
)
def test_real_trials_keep_the_launch_settings_only_where_they_gain(model, settings):
    saved = gzip.decompress((H200 / f"inductor-{model}-trials.json.gz").read_bytes())
    tuning = json.decode(saved, type=Tuning)
    best = SiteSearch(tuning.sites, tuning.trials).best()
    assert tuning.sites[0].choices[best[0]].name == settings


def test_a_real_tensorrt_tuning_claims_no_gain_that_only_its_trials_show():
    record = load("resnet50-tuning")
    search = SiteSearch(record.tuning.sites, record.tuning.trials)
    assert 0 < search.gain_percent(search.best()) < record.tuning.gain_percent.high
    assert "Tuning gained nothing." in steadyrt.to_text(record)


def test_the_profiles_of_a_cut_graph_predict_each_real_trial_and_the_gain():
    tuning = load("mobilenet-v2-tuning").tuning
    for trial in tuning.trials:
        change = sum(trial.shares) - sum(tuning.trials[0].shares)
        assert 1 + change == pytest.approx(trial.ratio, abs=0.01)
    search = SiteSearch(tuning.sites, tuning.trials)
    assert search.gain_percent(search.best()) == pytest.approx(tuning.gain_percent.value, abs=1.5)
