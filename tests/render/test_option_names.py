"""Options and a search's candidates, in words."""

import pytest
from reported import grid_search

import steadyrt
from steadyrt.commands.lock.names import candidate_names
from steadyrt.records.options import Options
from steadyrt.render.option_names import describe_options


@pytest.mark.parametrize(
    ("values", "words"),
    [
        ({}, ""),
        ({"batch": 8, "threads": 2, "fp16": True}, "batch 8, 2 threads, FP16"),
        ({"threads": 1, "optimization_level": 0}, "1 thread, optimisation level 0"),
        ({"fp16": False, "threads": None}, "no FP16, default threads"),
        ({"no_tf32": True, "no_timing_cache": False}, "no TF32, timing cache"),
        ({"backend": "onnxruntime", "compile": None}, "ONNX Runtime, not compiled"),
        ({"backend": "mine", "workspace_mib": 512.0}, "backend mine, workspace 512 MiB"),
        ({"past_length": 128, "no_repeat": 3}, "past_length 128, no_repeat 3"),
        ({"provider_options": {"a": "1"}, "provider_options.b": "0"}, "a=1, b=0"),
        ({"plugins": ("a.so", "b.so")}, "plugins a.so and b.so"),
    ],
)
def test_values_become_words(values, words):
    assert describe_options(values) == words


def test_every_option_tells_on_from_off():
    for name in Options.__struct_fields__:
        assert describe_options({name: True}) != describe_options({name: False})


def names(record):
    return list(candidate_names(record).values())


def test_a_grid_is_named_by_the_options_that_it_varies():
    record = grid_search()
    assert names(record) == [
        "2 threads, optimisation level 3",
        "1 thread, optimisation level 3",
        "2 threads, optimisation level 2",
        "1 thread, optimisation level 2",
    ]
    assert "Locked model.onnx (1 thread, optimisation level 2) in" in steadyrt.to_text(record)


def test_an_older_record_does_not_take_the_winners_options_for_the_users():
    record = grid_search("", "--threads 1", threads=1)
    record.own_options = None
    assert names(record) == ["your own options", "1 thread"]


def test_builds_with_the_same_options_get_their_numbers():
    assert names(grid_search("", "")) == ["build 1 of 2", "build 2 of 2"]
    assert names(grid_search("", "--fp16", "--fp16")) == [
        "no FP16",
        "FP16, build 2 of 3",
        "FP16, build 3 of 3",
    ]
    assert "Locked model.onnx in" in steadyrt.to_text(grid_search(""))


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("--no-fp16 --no-tf32", "no FP16, no TF32"),
        ("--no-threads --no-no-tf32", "default threads, TF32"),
        ("--provider-options a=x y --provider-options b=1=2", "a=x y, b=1=2"),
        ("--workspace-mib 64.0 --tactic-sources -CUDNN", "workspace 64 MiB, tactic sources -CUDNN"),
    ],
)
def test_flags_are_read_back(flags, words):
    assert names(grid_search("", flags))[1] == words
