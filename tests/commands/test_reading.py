"""What the commands say of the files that they read, whichever reader found the figures."""

import numpy as np
import pytest
from files import ids, words

import steadyrt as api
from steadyrt.analysis.files import reading
from steadyrt.records.columns import Queries
from steadyrt.records.explanation import Explanation
from steadyrt.records.file_run import FileRun, Setup, Stated
from steadyrt.records.layers import LayerTime, Profile


@pytest.fixture
def holding(tmp_path, monkeypatch):
    """Makes a file that reads as the given runs or profiles. Their sources follow its name."""
    held = {}
    monkeypatch.setattr(reading, "read_file", lambda file, hints: held[file.name])

    def write(name, runs=(), profiles=()):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("figures\n")
        for part in (*runs, *profiles):
            part.source = f"{path}{part.source}"
        held[str(path)] = Explanation(runs=list(runs), profiles=list(profiles))
        return path

    monkeypatch.chdir(tmp_path)
    return write


def summary(stated, model=None, **fields):
    label, configuration = (f" (model {model})", {"model": model}) if model else ("", {})
    return FileRun(
        source=label, formats=["summary"], latency_ms=stated, configuration=configuration, **fields
    )


def table(rng, source="", **fields):
    times = rng.normal(2, 0.01, 50)
    samples = Queries(start_ms=np.cumsum(times) - times, latency_ms=times)
    return FileRun(source=source, formats=["table"], samples=samples, **fields)


@pytest.mark.parametrize(
    ("keywords", "cause"),
    [
        ({"pattern": "took ms"}, "exactly one of"),
        ({"pattern": "{ms} and {us}"}, "exactly one of"),
        ({"pattern": ""}, "exactly one of"),
        ({"pattern": "took {ms}", "unit": "s"}, "--unit would have no effect"),
        ({"pattern": "took {ms}", "column": 0}, "--column would have no effect"),
    ],
)
def test_a_pattern_has_one_number_and_no_rival_flag(keywords, cause):
    with pytest.raises(api.InputError, match=cause):
        api.explain("log.txt", **keywords)


def test_a_pattern_is_refused_where_no_file_is_read():
    for command, sides in ((api.warmup, 1), (api.variance, 1), (api.compare, 2)):
        with pytest.raises(api.InputError, match="--pattern would have no effect"):
            command(*["demo:tiny"] * sides, pattern="took {ms}")


def test_explain_says_how_each_table_was_read(holding, rng, tmp_path):
    left_out = {"warm-up": 2, "total": 1}
    a = holding("a", [table(rng, tool="timer", column="t", unit="us", rows_left_out=left_out)])
    b = holding("b", [table(rng, column="took {ms} ms", unit="ms")])
    record = api.explain([a, b])
    api.report(record, html="page.html", markdown="post.md")
    shown = words(record)
    assert "tool timer read the column 't', in us left out 2 rows (warm-up), 1 row (total)" in shown
    assert "read the pattern 'took {ms} ms' left out none" in shown
    assert all("(total)" in (tmp_path / name).read_text() for name in ("page.html", "post.md"))


def test_other_commands_name_the_column_once(holding, rng, tmp_path):
    for name in ("a/1", "a/2", "b/1", "b/2"):
        holding(f"runs/{name}", [table(rng, column="t", unit="us")])
    a, b = tmp_path / "runs/a", tmp_path / "runs/b"
    for record in (api.compare(a, b), api.variance(from_=a.parent), api.warmup(from_=a)):
        assert words(record).count("read the column 't', in us") == 1


def test_kernels_are_not_worded_as_an_engines_layers(holding):
    kernels = [LayerTime("Reformatting CopyNode", 3, percent=75), LayerTime("{ForeignNode[a]}", 1)]
    path = holding("k", [], [Profile(source="", iterations=None, layers=kernels, kind="kernel")])
    record = api.explain(path)
    assert "2 kernels take 4.000 ms in the whole trace" in words(record)
    assert not record.findings
    assert not {"layer", "layers", "Reformats"} & set(words(record).split())


def test_a_summary_shows_its_own_figures_and_nothing_of_trtexec(holding):
    stated = Stated(median=4.5, p99=5, max=90, other_percentiles={"99.9": 7.25})
    run = summary(stated, queries=300, tool="loadgen", setup=Setup(streams=4))
    record = api.explain(holding("a", [run]))
    shown = words(record)
    assert "Median latency 4.5 ms. ms median p99 p99.9 max latency 4.5 5 7.25 90" in shown
    assert ids(record) == {"stalls"}
    assert not any(word in shown for word in ("trtexec", "--export", "GPU"))


def test_a_row_for_each_model_is_one_table(holding):
    runs = [
        summary(Stated(mean=ms), model, setup=Setup(device=model), column="t", unit="ms")
        for model, ms in (("small", 2.5), ("large", 11))
    ]
    record = api.explain(holding("a", runs))
    shown = words(record)
    assert "run mean model small 2.5 model large 11 read the column 't'" in shown
    assert shown.count("model small") == 1
    assert not record.findings


@pytest.mark.parametrize("rows", [False, True])
def test_a_files_models_are_never_repeats(holding, rng, rows):
    def run(model):
        if rows:
            return table(rng, f" (model {model})", configuration={"model": model})
        return summary(Stated(mean=2), model)

    for command in (
        lambda path: api.compare(path, path),
        lambda path: api.variance(from_=path.parent),
        lambda path: api.warmup(from_=path),
    ):
        with pytest.raises(api.InputError, match=r"not repeats .* model \(small, large\)"):
            command(holding("runs/a", [run("small"), run("large")]))


@pytest.mark.parametrize(("figure", "metric"), [("mean", "latency"), ("median", "median")])
def test_summaries_are_runs(holding, tmp_path, figure, metric):
    def folder(name, scale):
        for number, ms in enumerate((1, 1.01, 0.99, 1.02, 0.98)):
            holding(f"{name}/{number}", [summary(Stated(**{figure: ms * scale}), tool="loadgen")])
        return tmp_path / name

    record = api.compare(folder("a", 1), folder("b", 2))
    assert (record.metric, record.verdict) == (metric, "slower")
    assert record.ratio.value == pytest.approx(2)
    assert api.variance(from_=folder("c/1", 3).parent).mean_ms.value == pytest.approx(3)
    settling = api.warmup(from_=folder("d", 1))
    assert settling.run_means_ms[:2] == [1, 1.01]
    assert "trtexec" not in words(settling)


def test_a_tail_alone_is_no_mean(holding):
    a, b = (holding(name, [summary(Stated(p99=3))]) for name in "ab")
    with pytest.raises(api.InputError, match="gives no latency figure"):
        api.compare(a, b)
    with pytest.raises(api.InputError, match="gives no mean latency"):
        api.warmup(from_=a)


@pytest.mark.parametrize(
    ("module", "step"), [(reading, "read_text"), (reading, "analyse_file_run")]
)
def test_a_file_too_large_for_memory_loses_no_other(tmp_path, monkeypatch, module, step):
    def short_of_memory(first, *others, real=getattr(module, step)):  # noqa: B008
        if str(getattr(first, "source", first)).endswith("huge.csv"):
            raise MemoryError
        return real(first, *others)

    monkeypatch.setattr(module, step, short_of_memory)
    paths = [tmp_path / "huge.csv", tmp_path / "good.csv"]
    for path in paths:
        path.write_text("latency_ms\n1.5\n2.5\n")
    record = api.explain(paths)
    assert [run.latency_ms.mean for run in record.runs] == [2]
    assert [(f.id, f.source) for f in record.findings] == [("unreadable-file", str(paths[0]))]


def test_a_run_in_one_of_several_tables_is_named_once(holding):
    runs = [summary(Stated(mean=2), model) for model in ("small", "large")]
    for number, run in enumerate(runs, 1):
        run.source = f"#{number}{run.source}"
    assert "#1 model small 2 #2 model large 2" in words(api.explain(holding("a", runs)))
