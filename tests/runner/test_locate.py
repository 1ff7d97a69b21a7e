"""The search for the first layer, on made-up graphs whose origins are planted."""

import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from steadyrt.backends.probing import Survey
from steadyrt.commands.determinism.capture import TensorDiff
from steadyrt.commands.determinism.locate import TENSORS_PER_CAPTURE, locate
from steadyrt.commands.determinism.verdicts import is_fixed, judge_levels
from steadyrt.errors import RunError
from steadyrt.formats.flow import Flow, Step
from steadyrt.records.determinism import LEVELS, Difference, Level, Levels


def graph(reads):
    steps = [
        Step([f"n{i}"], "Op", [f"t{r}" for r in some], [f"t{i}"]) for i, some in enumerate(reads)
    ]
    return Flow(steps, {steps[-1].writes[0]: steps[-1].writes})


def chain(length):
    return graph([[]] + [[i] for i in range(length - 1)])


def search(flow, faults, heals=(), fused=(), captures_all=False):
    """Exposing a tensor in `fused` removes the faults."""
    (output,), captures = flow.outputs, []

    def capture(wanted):
        captures.append(wanted)
        live, differs = not set(fused) & set(wanted), {}
        for index, step in enumerate(flow.steps):
            inherits = any(map(differs.get, step.reads)) and index not in heals
            differs[step.writes[0]] = inherits or (live and index in faults)
        seen = {t: differs[t] for t in wanted} if wanted else differs
        return TensorDiff({output: differs[output]}, seen, None, True)

    survey = Survey("fp32", [], [], "threads", "bisection", captures_all, flow)
    return locate(survey, [output], capture), captures


@given(seed=st.integers(0, 10**6), size=st.integers(2, 2000), captures_all=st.booleans())
def test_a_planted_origin_is_found_in_few_small_captures(seed, size, captures_all):
    rng = random.Random(seed)
    skips = [[i, rng.randrange(max(i - 20, 0), i + 1)] for i in range(size - 1)]
    fault = rng.randrange(size)
    location, captures = search(graph([[], *skips]), {fault}, captures_all=captures_all)
    assert [origin.nodes for origin in location.origins] == [[f"n{fault}"]]
    assert location.inherit == [f"n{i}" for i in range(fault + 1, size)]
    assert len(captures) <= 10
    assert all(len(wanted) <= TENSORS_PER_CAPTURE for wanted in captures)


def test_each_branch_has_its_own_origin():
    location, _ = search(graph([[], [0], [1], [0], [3], [2, 4], [5]]), {1, 4})
    assert [origin.layer for origin in location.origins] == ["n1", "n4"]
    assert location.inherit == ["n2", "n5", "n6"]


@pytest.mark.parametrize("heals", [42, 90])
def test_a_difference_that_heals_is_not_blamed(heals):
    location, _ = search(chain(500), {40, 300}, heals={heals})
    assert [origin.layer for origin in location.origins] == ["n300"]


def test_nodes_that_differ_only_when_fused_are_named_together():
    location, _ = search(chain(100), {51}, fused={"t50"})
    assert [origin.nodes for origin in location.origins] == [["n50", "n51"]]
    assert "vanished" in location.reason


def test_a_difference_that_no_capture_survives_has_no_first_layer():
    location, captures = search(chain(500), {51}, fused={f"t{i}" for i in range(500)})
    assert (location.outcome, location.origins) == ("vanished", [])
    assert len(captures) <= 8


def test_a_capture_that_fails_says_why():
    def capture(_):
        raise RunError("out of memory")

    location = locate(Survey("fp32", [], [], "threads", "x", flow=chain(99)), ["t98"], capture)
    assert (location.outcome, location.reason) == (
        "unavailable",
        "the capture failed: out of memory",
    )


@pytest.mark.parametrize(
    ("before", "tries", "verdict"),
    [((3, 348), 204, None), ((3, 348), 1160, True), ((3, 3), 3, True), ((1, 3), 3, None)],
)
def test_a_setting_gets_no_credit_for_luck(before, tries, verdict):
    was = Level(exact=False, differing_tries=before[0], tries=before[1])
    assert is_fixed(was, Level(exact=True, tries=tries)) is verdict


def test_a_leak_far_above_the_noise_of_calls_is_its_own_fault():
    def differing(error):
        return Level(
            exact=False,
            differences=[Difference(output="y", dtype="float32", share=1, of_scale=error)],
        )

    planted = {"call": 1e-7, "process": 3e-7, "batch_neighbours": 0.1, "batch_size": 0.2}
    levels = Levels(**{n: differing(planted[n]) if n in planted else Level() for n in LEVELS})
    judge_levels(levels, "fp32", None, process_is_build=False)
    found = [(levels.named()[name].follows, levels.named()[name].size) for name in planted]
    assert found == [
        (None, "rounding"),
        ("call", "rounding"),
        (None, "large"),
        ("batch_neighbours", "large"),
    ]
