import json
import subprocess

import files
import numpy as np
import pytest
from command import as_json, command_line, finding_ids, steadyrt
from files import H200, RECORD_FORMAT_1

import steadyrt as api
from steadyrt.formats.trtexec.summary import METRICS
from steadyrt.formats.trtexec.times import FIELDS

ONE_RUN = [H200 / name for name in ("smi.csv", "dmon.log", "times.json.gz", "trtexec.log")]


def test_the_files_of_a_real_run_are_joined_and_lined_up():
    shown = as_json("explain", *ONE_RUN)
    (run,) = shown["runs"]
    assert (run["rows"], run["queries"], run["samples"]) == (2797, 2797, None)
    assert run["latency_ms"]["mean"] == pytest.approx(run["printed"]["latency_ms"]["mean"], 2e-4)
    assert run["steady_state"].keys() == {"verdict", "start_query", "mean_ms"}
    assert run["gpu"]["power_w"]["min"] > 400
    assert [(log["samples"], log["gpu_mhz"]["max"]) for log in shown["telemetry"]] == [
        (93, 1980),
        (11, 1980),
    ]


def test_the_text_answers_in_the_files_own_numbers():
    shown = steadyrt("explain", *(path.name for path in ONE_RUN), cwd=H200).stdout
    assert max(map(len, shown.splitlines())) <= 80
    for answer in ("2,797 rows is one query", "is waiting", "7,453 samples/s", "CUDA events"):
        assert answer in " ".join(shown.split())


def test_bad_files_do_not_lose_the_good_one(tmp_path):
    (tmp_path / "deep").mkdir()
    (tmp_path / "deep" / "good").write_text(files.profile(a=1))
    (tmp_path / "model.onnx").write_bytes(bytes(range(256)))
    (tmp_path / "broken").write_text('{"Layers": [7]}')
    shown = as_json("explain", tmp_path / "missing", tmp_path, tmp_path / "deep" / "good", status=2)
    assert [p["layers"][0]["average_ms"] for p in shown["profiles"]] == [1]
    assert [f["id"] for f in shown["findings"]] == [*["unreadable-file"] * 2, "files-skipped"]


def test_nothing_readable_is_an_error(tmp_path):
    done = steadyrt("explain", tmp_path / "missing", "--json", status=2)
    assert "missing does not exist" in done.stderr
    assert finding_ids(json.loads(done.stdout)) == {"unreadable-file"}


@pytest.mark.parametrize("arguments", [[], ["-"]])
def test_stdin(arguments):
    command = command_line("explain", *arguments, "--json")
    done = subprocess.run(command, input=b"ms\n1\n3\n", capture_output=True, check=True)
    assert json.loads(done.stdout)["runs"][0]["latency_ms"]["mean"] == 2


def test_a_folders_runs_come_in_natural_order(tmp_path):
    for number in (10, 9, 1):
        (tmp_path / f"run{number}.json").write_text(files.trace(np.full(5, number)))
    assert [run.compute_ms.mean for run in api.explain(tmp_path).runs] == [1, 9, 10]


def test_its_own_record_reads_the_same_and_never_replaces_an_input(tmp_path):
    saved = tmp_path / "explained.json"
    first = api.explain(ONE_RUN, output=saved)
    assert api.to_text(api.explain(saved)) == api.to_text(first)
    with pytest.raises(api.InputError, match="is an input"):
        api.explain(tmp_path, output=saved)


def test_a_record_of_bench():
    path = RECORD_FORMAT_1
    bench, found = api.load(path), api.explain(path)
    assert [run.latency_ms.mean for run in found.runs] == [r.latency_ms.mean for r in bench.runs]
    assert files.ids(bench) <= files.ids(found)
    assert found.builds[0].engine_bytes == bench.build.engine_bytes


@pytest.mark.parametrize("name", [*FIELDS, *METRICS, "qps", "--avgRuns", "Total Host Walltime"])
def test_every_field_and_metric_is_defined(name):
    (entry,) = api.explain(metric=name).definitions
    assert entry.meaning


def test_a_definition_goes_by_version_and_a_typo_gets_a_hint():
    assert "8.4 on: Removed" in steadyrt("explain", "--metric", "endToEndMs").stdout
    assert len(api.explain(metric="latencyMs, computeMs").definitions) == 2
    assert "commas" in steadyrt("explain", "--metric", "latencyMs", "computeMs", status=2).stderr
    assert "Did you mean Latency" in steadyrt("explain", "--metric", "Latncy", status=2).stderr
