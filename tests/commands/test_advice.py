"""What a command concludes or suggests fits the user's own files, and a suggestion runs."""

import re
import shlex

import models
import numpy as np
import pytest
from command import QUICK, as_json, environment, lucky_tensorrt, steadyrt
from files import log, summary, words, write_runs

import steadyrt as api
from steadyrt.formats.trtexec.flags import parse_trtexec

CPU = {"backend": "onnxruntime", "threads": 1, "runs": 2, "run_time": 0.02}


def suggested(line):
    return shlex.split(line)[1:]


def test_diff_of_models_leads_to_files_that_it_compares(tmp_path):
    env = lucky_tensorrt(tmp_path, {"tactic": 1})
    model = models.dense(tmp_path).rename(tmp_path / "my model.onnx")
    said = steadyrt("diff", model, model, status=2).stderr
    arguments = suggested(re.search("`(.*)`", said)[1])
    steadyrt(*arguments, env=env)
    layers = arguments[-1].partition("=")[2]
    assert api.diff(layers, layers).identical


def test_diff_of_records_without_layers_leads_to_compare(tmp_path):
    record, paths = api.bench(models.dense(tmp_path), **CPU), [tmp_path / "a 1", tmp_path / "b"]
    for path in paths:
        api.save(record, path)
    with pytest.raises(api.InputError, match="measured with ONNX Runtime") as raised:
        api.diff(*paths)
    assert as_json(*suggested(str(raised.value).partition("speed: ")[2]))["ratio"]["value"] == 1


def test_variance_suggests_a_lock_on_the_same_inputs(tmp_path):
    model = models.ones(tmp_path)
    shape = api.bench(model, **CPU).build.inputs[0].shapes[0]
    np.save(tmp_path / "my x.npy", np.ones(shape, np.float32))
    env = lucky_tensorrt(tmp_path, {"tactic": 1}, {"tactic": 2}, *[{"tactic": 1}] * 4)
    flags = ("--inputs", "my x.npy", "--builds", 2, "--runs", 1, "--run-time", 0.02)
    said = steadyrt("variance", model.name, *flags, env=env, cwd=tmp_path).stdout
    arguments = suggested(re.search("to keep one (.*)", said.replace("\\\n", ""))[1])
    record = as_json(*arguments, "--builds", 1, *QUICK, env=env, cwd=tmp_path)
    assert "my x.npy" in record["command"]
    assert record["verified"]


def test_runs_that_differ_only_by_their_queries_are_said_to(tmp_path, rng):
    for number in range(5):
        times = rng.lognormal(0, 0.3, 40)
        (tmp_path / f"{number}.csv").write_text("ms\n" + "\n".join(map(str, times)))
    assert "the noise of their queries can explain" in words(api.variance(from_=tmp_path))
    apart = write_runs(tmp_path / "apart", rng, [1, 1.1, 0.9, 1.05])
    assert "can explain" not in words(api.variance(from_=apart))


@pytest.mark.parametrize(("slow_ms", "least_ms", "most_ms"), [([], 0, 0), ([9, 7], 16, 30)])
def test_a_files_first_query_is_set_up_and_no_warm_up(tmp_path, rng, slow_ms, least_ms, most_ms):
    times = [2500, *slow_ms, *rng.normal(4, 0.01, 60)]
    (tmp_path / "t.csv").write_text("ms\n" + "\n".join(map(str, times)))
    record = api.warmup(from_=tmp_path / "t.csv")
    assert least_ms <= record.warmup_ms <= most_ms
    assert record.cold_start.first_query_ms == 2500
    assert "trtexec" not in words(record)


@pytest.mark.parametrize("command", [["explain"], ["warmup", "--from"]])
def test_a_named_file_that_is_missing_is_bad_input_after_the_rest_is_shown(tmp_path, rng, command):
    runs = write_runs(tmp_path, rng, [1.0])
    assert as_json(*command, runs / "run0.csv", runs / "gone.log", status=2)["runs"]


def test_compare_and_variance_give_the_tail_of_the_timed_queries(tmp_path, rng):
    for number in range(2):
        times = np.r_[np.full(20, 50.0), rng.normal(1, 0.001, 300)]
        times[100:300:25], times[150] = 3, 9 + number
        (tmp_path / f"{number}.csv").write_text("ms\n" + "\n".join(map(str, times)))
    assert "p95 1.00 ms, p99 3.00 ms, max 10.0 ms, of 600" in words(api.variance(from_=tmp_path))
    assert "B 1.00 ms 3.00 ms 10.0 ms 600" in words(api.compare(tmp_path, tmp_path))


def test_logs_give_as_much_of_the_tail_as_they_print(tmp_path):
    for number in range(2):
        times = np.r_[np.full(199, 1 + number / 100), 5 + number]
        (tmp_path / f"{number}.log").write_text(log(summary(times, h2d=0, d2h=0)))
    tail = api.variance(from_=tmp_path).tail
    assert (tail.queries, tail.p95_ms, tail.p99_ms, tail.max_ms) == (400, None, None, 6)
    assert "p99" not in words(api.compare(tmp_path, tmp_path))
    one_run = api.variance(from_=tmp_path / "1.log").tail
    assert (one_run.queries, one_run.p95_ms, one_run.p99_ms) == (200, None, pytest.approx(1.01))


def test_the_tail_is_that_of_all_queries_when_the_runs_differ(tmp_path, rng):
    runs = [rng.normal(mean_ms, 0.001, 1000) for mean_ms in (1.0, 1.01, 1.02, 1.03, 1.04)]
    for number, times in enumerate(runs):
        (tmp_path / f"{number}.csv").write_text("ms\n" + "\n".join(map(str, times)))
    for tail in api.variance(from_=tmp_path).tail, api.compare(tmp_path, tmp_path).sides[1].tail:
        slower = [np.mean(np.concatenate(runs) > ms) for ms in (tail.p95_ms, tail.p99_ms)]
        assert slower == pytest.approx([0.05, 0.01], abs=0.002)


def test_more_rounds_are_asked_for_with_the_flag_that_limits_them(tmp_path):
    model = models.dense(tmp_path)
    assert "Raise --runs." in words(api.compare(model, model, **CPU | {"runs": 1}))


def test_an_engine_that_cannot_be_read_here_is_named_in_the_command_for_elsewhere(tmp_path):
    engine = tmp_path / "my model.engine"
    engine.write_bytes(b"ftrt" + bytes(64))
    program, *flags = shlex.split(re.search("run `(.*?)`", words(api.diff(engine, engine)))[1])
    assert (program, parse_trtexec(flags).load_engine) == ("trtexec", str(engine))


def test_an_error_as_json_holds_no_home_folder(tmp_path):
    env = environment(HOME=str(tmp_path))
    said = as_json("explain", tmp_path / "gone.log", env=env, status=2)["findings"][0]["message"]
    assert said == "~/gone.log does not exist."


def test_a_models_name_that_is_too_long_is_bad_input():
    with pytest.raises(api.InputError, match="too long"):
        api.bench("m" * 300)
