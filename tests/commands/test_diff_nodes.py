"""`diff` of two profiles of ONNX Runtime."""

import pytest
from files import ids, layer, layer_info, onnxruntime_profile, words
from msgspec import structs

import steadyrt as api
from steadyrt.demos.networks import Graph

USUAL_MS = {"stem": 2.0, "conv1": 1.0, "conv2": 1.0, "conv3": 1.5, "pool": 0.1, "shape": 0.002}
CPU = {"backend": "onnxruntime", "threads": 1, "runs": 2, "run_time": 0.05}


@pytest.fixture
def profiled(tmp_path, rng):
    """Writes a profile with noise, with stalls in a fifth of the calls, and a slow first query."""

    def write(name, scale=1.0, queries=20, **changed_ms):
        times = {}
        for node, time_ms in (USUAL_MS | changed_ms).items():
            own = scale * time_ms * rng.lognormal(0, 0.04) * rng.lognormal(0, 0.03, queries)
            own[0] *= 10
            times[node] = own + 4 * (rng.random(queries) < 0.2)
        (tmp_path / name).write_text(onnxruntime_profile(**times))
        return tmp_path / name

    return write


def named(record):
    return [(change.layer, *change.kinds) for change in record.changed]


def test_names_the_nodes_that_slowed_by_the_time_that_they_add(profiled, tmp_path):
    a, b = profiled("a"), profiled("b", pool=0.4, conv2=3, conv3=0.5, shape=0.008)
    record = api.diff(a, b, output=tmp_path / "diff.json")
    assert named(record) == [("conv2", "slower"), ("conv3", "faster"), ("pool", "slower")]
    assert record.changed[0].delta_ms == pytest.approx(2, rel=0.4)
    assert "2 nodes slowed in B" in words(record)
    assert words(api.load(tmp_path / "diff.json")) == words(record)


@pytest.mark.parametrize("scale", [1, 0.4, 2.5])
def test_noise_and_a_slower_machine_name_no_node(profiled, scale):
    for _ in range(30):
        record = api.diff(profiled("a"), profiled("b", scale))
        assert (record.identical, named(record)) == (None, [])
        assert scale == 1 or "The typical node takes" in words(record)


def test_a_node_stands_out_on_a_slower_machine(profiled):
    assert named(api.diff(profiled("a"), profiled("b", 2, conv1=4))) == [("conv1", "slower")]


def test_few_queries_show_only_added_and_removed_nodes(profiled):
    record = api.diff(profiled("a"), profiled("b", queries=3, conv1=9, copy=1))
    assert named(record) == [("copy", "added")]
    assert "cannot-tell" in ids(record)
    assert "Cannot tell whether any node slowed" in words(record)


def test_nodes_are_not_set_against_an_engines_layers(profiled, tmp_path):
    (tmp_path / "layers.json").write_text(layer_info(layer("stem")))
    with pytest.raises(api.InputError, match="two of one kind"):
        api.diff(tmp_path / "layers.json", profiled("a"))


def network(path, kernel):
    graph = Graph()
    x = graph.input("input", ["batch", 32, 48, 48])
    for size in (3, kernel, 3):
        x = graph.op("Relu", graph.conv(x, 32, 32, size))
    path.write_bytes(graph.finish(["batch", 32, 48, 48]).SerializeToString())
    return path


def test_records_name_the_models_own_nodes(tmp_path):
    pytest.importorskip("onnxruntime")
    a, b, both = (tmp_path / f"{name}.json" for name in ("a", "b", "both"))
    options = CPU | {"run_time": 0.5}
    api.profile(network(tmp_path / "a.onnx", 1), output=a, **options)
    api.profile(network(tmp_path / "b.onnx", 7), output=b, **options)
    assert named(api.diff(a, b))[0] == ("Conv_2, Relu_3", "slower")

    older = api.load(a)
    nodes = older.profiles[0].layers
    nodes[:] = [structs.replace(node, p10_ms=None, low_ms=None) for node in nodes]
    api.save(older, both)
    assert "Cannot tell" in words(api.diff(both, b))

    shapes = ["input:1x32x48x48", "input:2x32x48x48"]
    api.profile(tmp_path / "a.onnx", at=shapes, output=both, **CPU)
    with pytest.raises(api.InputError, match=r"both.json#2 \(2x32x48x48\)"):
        api.diff(a, both)
    assert "not-comparable" in ids(api.diff(a, f"{both}#2"))
