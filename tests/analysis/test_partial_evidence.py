"""No digit, equality or cause that the files do not hold."""

import files
import pytest
from files import ids, layer, layer_info, log, words

import steadyrt
from steadyrt.records.size import MIB, Size
from steadyrt.render.sizes import sizes_text

OUTPUTS = '[ {{ "name" : "y", "dimensions" : "1x2", "values" : [ 0.5, {} ] }} ]'
REGION = layer("{ForeignNode[a...b]}", 0, "Myelin")


def write_build(folder, rng, means_ms, **texts):
    files.write_runs(folder, rng, means_ms)
    for name, text in texts.items():
        (folder / name).write_text(text)


def built(*lines):
    return log(*lines, flags="--onnx=m.onnx --buildOnly", version="8503")


def test_whole_mib_are_neither_digits_nor_equal(tmp_path, rng):
    for name in "abc":
        write_build(tmp_path / name, rng, [1, 1], log=built("[TRT] Loaded engine size: 1 MiB"))
    record = steadyrt.variance(from_=tmp_path)
    assert [build.engine_bytes for build in record.builds] == [None] * 3
    assert record.builds[0].runs[0].read.engine_size == Size(MIB, 2 * MIB - 1)
    assert "between 1 and 2 MiB" in words(record)
    assert "cannot show whether the sizes are equal" in words(record)

    for size, name in enumerate("abc", MIB + 5):
        (tmp_path / name / "m.engine").write_bytes(b"ftrt".ljust(size, b"\0"))
    assert " MiB, 2 bytes apart" in words(steadyrt.variance(from_=tmp_path))


def test_a_saved_size_without_bounds_is_not_taken_for_exact(tmp_path, rng):
    for name in "ab":
        write_build(tmp_path / name, rng, [1, 1])
    record = steadyrt.variance(from_=tmp_path)
    for build in record.builds:
        build.engine_bytes = 31 * MIB
    assert "between 31 and 32 MiB" in words(record)


@pytest.mark.parametrize(
    ("sizes", "said"),
    [
        ([Size.exactly(MIB)] * 2, "1.000 MiB in all builds, to the byte"),
        ([Size.from_six_digits(7.5)] * 2, "to the six digits that the logs give"),
        ([Size.exactly(MIB), Size.from_six_digits(1)], "to the six digits that the logs give"),
        ([Size.from_six_digits(98.521), Size.from_six_digits(98.523)], "98.521 to 98.523 MiB"),
        ([Size.from_whole_mib(0), Size.from_whole_mib(2)], "even so the sizes differ"),
        ([Size.exactly(MIB + 9), Size.from_whole_mib(1)], "cannot show whether"),
        ([Size.exactly(MIB), None], "in 1 of 2 builds"),
    ],
)
def test_sizes_say_what_their_bounds_show(sizes, said):
    assert said in sizes_text(sizes)


def test_diff_gives_a_rounded_size_as_its_bounds(tmp_path):
    text = files.verbose_build(x={1: 1})
    (tmp_path / "a").write_text(text.replace("Created engine with size", "Loaded engine size"))
    (tmp_path / "b").write_text(text.replace("size: 2 MiB", "size: 2.03125 MiB"))
    record = steadyrt.diff(tmp_path / "a", tmp_path / "b")
    assert record.a.engine_bytes is None
    assert "size between 2 and 3 MiB 2.03125 MiB" in words(record)


def test_identical_names_only_what_both_files_give(tmp_path):
    (tmp_path / "log").write_text(files.verbose_build(x={1: 1}))
    (tmp_path / "layers").write_text(layer_info(layer("x", words="Row major linear FP16")))
    said = words(steadyrt.diff(tmp_path / "log", tmp_path / "layers"))
    assert "tactics and precisions. Not compared: formats and weights." in said
    assert "formats" in steadyrt.diff(tmp_path / "layers", tmp_path / "layers").also_compared


def test_printed_outputs_that_agree_show_no_equal_bits_or_tactics(tmp_path, rng):
    for name in "ab":
        outputs = OUTPUTS.format(0.25)
        write_build(tmp_path / name, rng, [1, 1], first=outputs, second=outputs)
    record = steadyrt.variance(from_=tmp_path)
    assert (record.outputs_printed, record.builds[0].repeatable) == (True, None)
    assert "printed outputs, the 2 builds are at least one variant" in words(record)
    assert "can differ in bits" in words(record)


@pytest.mark.parametrize(("layers", "unsure"), [([layer("x")], False), ([REGION], True)])
def test_equal_outputs_do_not_vouch_for_hidden_kernels(tmp_path, rng, layers, unsure):
    for name in "ab":
        texts = {"layers": layer_info(layer("y"), *layers), "outputs": OUTPUTS.format(1)}
        write_build(tmp_path / name, rng, [1, 1], **texts)
    assert ("variants-unknown" in ids(steadyrt.variance(from_=tmp_path))) == unsure


@pytest.mark.parametrize(
    ("slow_ms", "shown"),
    [([1.0, 1.03, 1.01], False), ([1.2, 1.21, 1.19], True), ([1.2], False)],
    ids=["within noise", "beyond noise", "noise unknown"],
)
def test_only_a_gap_beyond_noise_is_split_by_layer(tmp_path, rng, slow_ms, shown):
    fast_ms = [1.0, 1.02, 0.99][: len(slow_ms)]
    for tactic, means_ms in enumerate((fast_ms, slow_ms), 1):
        texts = {"layers": layer_info(layer("x", tactic)), "profile": files.profile(x=tactic)}
        write_build(tmp_path / str(tactic), rng, means_ms, **texts)
    record = steadyrt.variance(from_=tmp_path)
    assert record.variant_gap_ms == (pytest.approx(0.2, abs=0.01) if shown else None)
    assert record.varying_layers[0].delta_ms == (1 if shown else None)
    assert ("by layer" in words(record)) == shown


def test_the_builders_own_timings_explain_no_gap(tmp_path, rng):
    write_build(tmp_path / "a", rng, [1, 1, 1], log=files.verbose_build(x={1: 0.5, 2: 0.51}))
    write_build(tmp_path / "b", rng, [1.2] * 3, log=files.verbose_build(x={1: 0.41, 2: 0.4}))
    record = steadyrt.variance(from_=tmp_path)
    assert record.variant_gap_ms
    assert record.varying_layers[0].delta_ms is None
    assert steadyrt.diff(tmp_path / "a", tmp_path / "b").changed[0].delta_ms is None


@pytest.mark.parametrize(("changed_ms", "delta_ms"), [(1.03, None), (1.1, 0.1)])
def test_diff_blames_a_layer_only_beyond_what_unchanged_layers_move(tmp_path, changed_ms, delta_ms):
    before = dict.fromkeys("abcdex", 1) | {"tiny": 0.001}
    after = before | {"a": 1.02, "b": 0.99, "tiny": 0.002, "x": changed_ms}
    for tactic, times in enumerate((before, after)):
        layers = (layer(name, tactic if name == "x" else 7) for name in times)
        folder = tmp_path / str(tactic)
        folder.mkdir()
        (folder / "layers").write_text(layer_info(*layers))
        (folder / "profile").write_text(files.profile(**times))
    record = steadyrt.diff(tmp_path / "0", tmp_path / "1")
    assert record.changed[0].delta_ms == pytest.approx(delta_ms)
    assert ("no changed layer is shown" in words(record)) == (delta_ms is None)


def test_the_three_recorded_builds(public_data):
    record = steadyrt.variance(from_=public_data / "h200/trt8.5-resnet50/builds")
    assert (record.variants, record.variant_gap_ms) == (3, None)
    assert [one.delta_ms for one in record.varying_layers] == [None] * 3
    assert "98.00" not in words(record)
    assert "errors-in-log" in ids(record)
