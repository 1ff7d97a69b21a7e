import re

import files
import pytest
from command import as_json, environment, finding_ids, steadyrt
from files import ids, layer, layer_info, message, verbose_build

import steadyrt as api

HALF = "Channel major FP16 format where channel % 8 == 0"
REFORMAT = "Reformatting CopyNode for Input Tensor 0 to "
HASH = 2**63 + 5


@pytest.fixture
def diff(tmp_path):
    def run(a, b, **profiles):
        for name, text in {"a": a, "b": b, **profiles}.items():
            (tmp_path / name).write_text(text)
        return api.diff(tmp_path / "a", tmp_path / "b", **{n: tmp_path / n for n in profiles})

    return run


def kinds(record):
    return {change.layer: change.kinds for change in record.changed}


@pytest.mark.parametrize(
    ("other", "expected"),
    [
        (layer("x"), []),
        (layer("x", 2), ["tactic"]),
        (layer("x", kind="CudnnConvolution"), ["tactic"]),
        (layer("x", words="Row major linear FP16 format"), ["precision"]),
        (layer("x", words="Channel major FP32 format"), ["format"]),
        (layer("x", 2, words=HALF), ["tactic", "precision", "format"]),
        (layer("x", Inputs=[{"Dimensions": [8, 3, 8, 8]}]), ["shape"]),
    ],
)
def test_one_layer(diff, other, expected):
    record = diff(layer_info(layer("x")), layer_info(other))
    assert (record.identical, kinds(record).get("x", [])) == (not expected, expected)


def generated(name, kernel, *nodes):
    return layer(name, None, "kgen", "Half", nodes, TacticName=kernel)


def test_generated_names_are_seen_through(diff):
    a = [generated("__myl_Cast_myl0_1", "k1", "p"), generated("__myl_Cast_myl0_2", "k2", "q")]
    b = [generated("__myl_Cast_myl7_4", "k1", "p"), generated("__myl_Cast_myl7_5", "k2", "q")]
    a.append(layer("call__mye12_0_myl0_3", None, "shape_call"))
    b.append(layer("call__mye99_0_myl7_6", None, "shape_call"))
    assert diff(layer_info(*a), layer_info(*b)).identical
    assert kinds(diff(layer_info(*a), layer_info(*b[1:]))) == {"__myl_Cast_myl0_1": ["removed"]}


@pytest.mark.parametrize(
    ("fused", "apart"),
    [
        (layer("conv + PWN(relu, add)"), [layer("conv"), layer("PWN(relu)"), layer("add")]),
        (
            layer("{ForeignNode[conv...add]}", 0, "Myelin"),
            list(map(layer, ["conv", "relu", "add"])),
        ),
        (
            generated("__myl_AddRelu_myl0_1", "k", "add", "relu"),
            [
                generated("__myl_Add_myl0_1", "l", "add"),
                generated("__myl_Relu_myl0_2", "m", "relu"),
            ],
        ),
    ],
)
def test_layers_are_matched_through_fusion(diff, fused, apart):
    record = diff(layer_info(fused, layer("pool")), layer_info(*apart, layer("pool")))
    (change,) = record.changed
    assert (change.kinds, change.b.layers) == (["fusion"], [entry["Name"] for entry in apart])


def test_a_profile_that_lists_no_nodes_shows_no_fusion(diff):
    fused = layer_info(generated("conv_myl0_1", "k", "conv", "relu"))
    record = diff(fused, files.profile(conv_myl0_2=1))
    assert (record.identical, record.changed) == (None, [])


def test_reformats(diff):
    a = layer_info(layer(REFORMAT + "x + y", 0, "Reformat"), layer("x + y"), layer("z"))
    copies = (layer(REFORMAT + name, 0, "Reformat") for name in "xz")
    record = diff(a, layer_info(next(copies), layer("x"), layer("y"), next(copies), layer("z")))
    assert kinds(record) == {"x + y": ["fusion"], REFORMAT + "z": ["reformat"]}
    assert (record.a.reformats, record.b.reformats) == (1, 2)


@pytest.mark.parametrize(
    ("a", "b", "flag"),
    [
        (layer_info("x"), layer_info("x"), "--profilingVerbosity=detailed"),
        (layer_info("x"), layer_info(layer("x")), "--profilingVerbosity=detailed"),
        (files.profile(x=1), files.profile(x=1), "--profilingVerbosity=detailed"),
        (files.log(files.summary()), layer_info(layer("x")), "--verbose"),
        (layer_info(), layer_info(), "--exportLayerInfo"),
        (*[layer_info(layer("x"), layer("{ForeignNode[y]}", 0, "Myelin"))] * 2, "Nsight"),
        (*[layer_info(generated("y", "__myelin_CASK_STUB"))] * 2, "Nsight"),
        (*[layer_info(layer("x", None, "gemm"))] * 2, "no tactics that can be compared"),
    ],
    ids=range(8),
)
def test_what_hides_tactics_is_never_identical(diff, a, b, flag):
    record = diff(a, b)
    assert (record.identical, record.changed) == (None, [])
    assert flag in message(record, "cannot-tell")
    assert "Cannot tell" in api.to_text(record)


def test_what_a_truncated_file_lacks_is_not_called_removed(diff):
    whole = layer_info(*map(layer, "xyz"))
    record = diff(whole, whole[:-80])
    assert (record.identical, record.unchanged, ids(record)) == (None, 2, {"truncated"})


def test_each_kind_of_file_names_a_tactic_alike(diff):
    inspector = layer_info(layer("x", HASH, words="Half"))
    assert diff(inspector, verbose_build(x={HASH: 1, 3: 2})).identical
    assert diff(layer_info(layer("x", HASH)), files.replay(x=HASH - 2**64)).identical
    assert kinds(diff(files.replay(x=1), files.replay(x=2))) == {"x": ["tactic"]}


def test_verbose_logs_show_how_close_the_runner_up_was(diff):
    a = verbose_build(x={1: 1.0, 2: 1.01, 3: 1.005}, y={4: 1, 5: 1.02}, z={6: 1, 7: 2})
    b = verbose_build(x={1: 1.02, 2: 1.0, 3: 1.5}, y={4: 1, 5: 1.3}, z={6: 1, 7: 2})
    record = diff(a, b)
    (change,) = record.changed
    assert (change.a.runner_up, change.a.rival, change.b.rival) == pytest.approx(
        (0.005, 0.01, 0.02)
    )
    assert ([tie.layer for tie in record.near_ties], ids(record)) == (["y"], {"near-ties"})
    assert record.a.engine_bytes == 2 * 2**20


def test_profiles_rank_the_changes_by_the_time_that_they_explain(diff):
    a, b = layer_info(*map(layer, "xyz")), layer_info(layer("x", 2), layer("y", 2), layer("z"))
    profiles = {
        "profile_a": files.profile(x=9, y=1, z=1),
        "profile_b": files.profile(x=9.5, y=3, z=2),
    }
    record = diff(a, b, **profiles)
    # x moved less than the unchanged z.
    assert [(change.layer, change.delta_ms) for change in record.changed] == [("y", 2), ("x", None)]
    assert "account for +2.00 ms of that, and all other layers for +1.50 ms" in files.words(record)
    record = diff(a, b, profile_a=files.profile(other=1))
    assert (record.ranked_by, ids(record)) == (None, {"profile-mismatch"})


def test_a_folder_joins_the_files_of_one_build(tmp_path):
    for side, times in (("a", {1: 1, 2: 1.01}), ("b", {1: 1.01, 2: 1})):
        (tmp_path / side).mkdir()
        (tmp_path / side / "log").write_text(verbose_build(x=times))
        (tmp_path / side / "layers").write_text(layer_info(layer("x", min(times, key=times.get))))
        (tmp_path / side / "profile").write_text(files.profile(x=times[1]))
    shown = as_json("diff", tmp_path / "a", tmp_path / "b")
    (change,) = shown["changed"]
    assert (shown["identical"], shown["ranked_by"], change["layer"]) == (False, "profile", "x")
    assert change["a"]["rival"] == pytest.approx(0.01)
    assert "several builds" in steadyrt("diff", tmp_path, tmp_path / "a", status=2).stderr


def test_a_model_is_not_a_build():
    with pytest.raises(api.InputError, match="diff compares builds"):
        api.diff("a.onnx", "b.onnx")


def test_one_of_several_builds_in_a_log(tmp_path):
    (tmp_path / "log").write_text(verbose_build(x={1: 1}) + verbose_build(x={2: 1}))
    assert kinds(api.diff(tmp_path / "log#1", tmp_path / "log#2")) == {"x": ["tactic"]}


def test_a_scripts_log_of_two_builds_is_read_aloud_as_its_last(diff):
    both = verbose_build(x={1: 1}) + verbose_build(x={2: 1})
    record = diff(re.sub("&&&&.*", "", both), verbose_build(x={2: 1}))
    assert (record.identical, ids(record)) == (True, {"several-builds"})


def test_records_of_one_engine_are_identical_though_its_kernels_are_hidden(tmp_path):
    recorded = files.RECORD_FORMAT_1
    record = api.load(recorded)
    api.save(record, tmp_path / "same.json")
    record.build.engine_sha256 = "another"
    api.save(record, tmp_path / "rebuilt.json")
    assert api.diff(recorded, tmp_path / "same.json").identical
    assert api.diff(recorded, tmp_path / "rebuilt.json").identical is None


def test_engines_are_inspected_where_they_load(tmp_path):
    env = environment("gpu", STANDIN_TENSORRT="10.16.1")
    engines = [tmp_path / "fp32.engine", tmp_path / "fp16.engine"]
    for engine, flags in zip(engines, ([], ["--fp16"]), strict=True):
        build = ("trtexec", "--onnx=demo:tiny", "--skipInference", f"--saveEngine={engine}")
        steadyrt(*build, *flags, env=env)
    assert as_json("diff", *engines, env=env)["changed"][0]["kinds"] == ["precision"]
    elsewhere = as_json("diff", *engines, env=environment("gpu", STANDIN_TENSORRT="8.6.1"))
    assert (elsewhere["identical"], finding_ids(elsewhere)) == (None, {"cannot-tell"})
    assert elsewhere["a"]["engine_bytes"] == engines[0].stat().st_size


def test_a_file_past_the_limit_is_named_and_the_rest_of_its_folder_is_compared(tmp_path):
    for side, tactic in (("a", 1), ("b", 2)):
        (tmp_path / side).mkdir()
        (tmp_path / side / "layers.json").write_text(layer_info(layer("conv", tactic)))
    (tmp_path / "b" / "profile.json").write_text(files.profile(conv=1) + " " * 2**20)
    record = api.diff(tmp_path / "a", tmp_path / "b", max_mib=1)
    assert (record.identical, "--max-mib" in message(record, "unreadable-file")) == (False, True)
