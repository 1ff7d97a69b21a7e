"""Logs from notebooks, containers, loggers and terminals are read rightly, or called damaged."""

import json
import random
import textwrap

import files
import numpy as np
import pytest
from files import explained, ids, log, summary

from steadyrt import InputError

PREFIXES = {
    "none": lambda n: "",
    "journald": lambda n: f"Mar {4 + n // 9:2} 10:00:{n % 60:02} orin run.sh[812]: ",
    "Jenkins": lambda n: f"[2026-03-04T10:00:{n % 60:02}.{n % 1000:03}Z] ",
    "docker -t": lambda n: f"2026-03-04T10:00:{n % 60:02}.{n:09}Z ",
    "compose": lambda n: "bench-1  | ",
    "buildkit": lambda n: f"#12 {n * 1.7:.2f} ",
    "logging": lambda n: f"2026-03-04 10:00:{n % 60:02},123 - runner - INFO - ",
    "quote": lambda n: "> ",
}
CHANGES = {
    "none": lambda line, width: [line],
    "terminal": lambda line, width: [line[i : i + width] for i in range(0, len(line), width)],
    "copied": lambda line, width: [part.rstrip() for part in CHANGES["terminal"](line, width)],
    "editor": lambda line, width: textwrap.wrap(line, width, break_on_hyphens=False),
    "cut": lambda line, width: [line[:width]],
}
DAMAGE = {"truncated", "rows-skipped"}


def samples(rng):
    times = rng.uniform(1, 12, 12)
    layers = {f"/stage{n}/Conv + Relu" * int(rng.integers(1, 5)): t for n, t in enumerate(times)}
    table = [f"{100 * t:10.2f} {t:9.4f} {t:9.4f} {8:6.1f}   {name}" for name, t in layers.items()]
    table = [
        "=== Profile (100 iterations ) ===",
        "Time(ms) Avg.(ms) Median(ms) Time(%) Layer",
        *table,
    ]
    clocks = rng.choice([306, 918, 1300], 8)
    return {
        "log": log(summary(times)),
        "table": log(summary(times), *table, f"{100 * times.sum():.2f} 1 1 100.0 Total"),
        "profile": files.profile(**layers),
        "times": files.trace(times, start=300),
        "layers": files.layer_info(*(files.layer(name, n + 1) for n, name in enumerate(layers))),
        "tegrastats": files.tegrastats(*(f"GR3D_FREQ 99%@{mhz}" for mhz in clocks)),
        "smi": files.smi(*((mhz, 99, 4) for mhz in clocks)),
    }


def figures(record):
    return (
        [(run.queries, run.throughput_qps, run.latency_ms, run.compute_ms) for run in record.runs],
        [[layer.average_ms for layer in profile.layers] for profile in record.profiles],
        [[layer.tactic for layer in build.layers] for build in record.builds],
        [(log.samples, log.gpu_mhz, log.busy_samples) for log in record.telemetry],
    )


def saved(text, prefix, change, width, prefix_first):
    def add(lines):
        return [PREFIXES[prefix](number) + line for number, line in enumerate(lines)]

    def split(lines):
        return [part for line in lines for part in CHANGES[change](line, width)]

    lines = text.splitlines()
    return "\n".join(split(add(lines)) if prefix_first else add(split(lines))) + "\n"


def outcome(folder, text, right):
    try:
        record = explained(folder, file=text)
    except InputError:
        return "reported"
    return "reported" if DAMAGE & ids(record) else "right" if figures(record) == right else "wrong"


@pytest.mark.parametrize("name", samples(np.random.default_rng(0)))
def test_wrapped_cut_or_prefixed_text_is_right_or_reported(tmp_path, rng, name):
    choose, outcomes = random.Random(1), []
    for _ in range(6):
        text = samples(rng)[name]
        right = figures(explained(tmp_path, file=text))
        for prefix in PREFIXES:
            assert outcome(tmp_path, saved(text, prefix, "none", 0, True), right) == "right", prefix
            change = choose.choice(list(CHANGES)[1:])
            how = prefix, change, choose.randint(72, 200), choose.random() < 0.5
            found = outcome(tmp_path, saved(text, *how), right)
            assert found != "wrong", how
            outcomes += [found] if change != "cut" else []
    assert outcomes.count("right") > 0.8 * len(outcomes)


def test_names_that_a_terminal_wrapped_are_whole(tmp_path, rng):
    text = samples(rng)["profile"]
    record = explained(tmp_path, a=text, b=saved(text, "none", "terminal", 80, True))
    assert record.profiles[0].layers == record.profiles[1].layers


@pytest.mark.parametrize("name", ["null", '"a"'])
@pytest.mark.parametrize("start", ['"name" : null, ', ""])
def test_a_layer_without_a_name_counts(tmp_path, name, start):
    text = files.profile(a=1, b=8).replace('"name" : "b", ', start).replace('"a"', f'"{name}"')
    (profile,) = explained(tmp_path, p=text).profiles
    assert [(x.name, x.average_ms) for x in profile.layers] == [(name, 1), ("(no name)", 8)]


def test_a_layer_without_a_time_is_reported(tmp_path):
    text = files.profile(a=1, b=8).replace('"averageMs" : 1,', '"averageMs" : null,')
    assert "truncated" in ids(explained(tmp_path, p=text))


def notebook(*outputs):
    cells = [
        {"cell_type": "code", "outputs": [{"output_type": "stream", "text": text}], "source": "x"}
        for text in outputs
    ]
    return json.dumps({"cells": [{"cell_type": "markdown", "source": log(summary([9]))}, *cells]})


def test_each_cell_of_a_notebook_is_read_apart(tmp_path):
    coloured = f"\x1b[0m{log(summary([2]))}".replace("\n", "\r\n").splitlines(keepends=True)
    text = notebook("Collecting onnx\n", coloured, "latency_ms\n3\n3\n", "latency_ms\n5\n5\n")
    found = [(run.source[-8:], run.latency_ms.mean) for run in explained(tmp_path, n=text).runs]
    assert found == [("(cell 3)", 2.15), ("(cell 4)", 3), ("(cell 5)", 5)]
    with pytest.raises(InputError, match="found no timings"):
        explained(tmp_path, n=notebook("Collecting onnx\n"))


@pytest.mark.parametrize(
    "save",
    [
        lambda line: json.dumps({"log": line + "\n", "stream": "stdout", "time": "2026"}),
        lambda line: json.dumps({"_PID": "1", "MESSAGE": line, "__CURSOR": "s=1"}),
        lambda line: line.replace(" ", "\N{NO-BREAK SPACE}"),
    ],
    ids=["docker", "journalctl", "no-break spaces"],
)
def test_lines_saved_another_way(tmp_path, rng, save):
    for name, text in samples(rng).items():
        right = figures(explained(tmp_path, file=text))
        again = "".join(save(line) + "\n" for line in text.splitlines())
        assert outcome(tmp_path, again, right) == "right", name
        assert outcome(tmp_path, again[: len(again) * 9 // 10], right) != "wrong", name
