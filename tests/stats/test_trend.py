import numpy as np
import pytest
from planted import covers

from steadyrt.stats.components import Noise, split_variance
from steadyrt.stats.trend import remove_trend

CURVES = {
    "none": lambda at: 0 * at,
    "ramp": lambda at: 0.05 * at,
    "heating": lambda at: -0.05 * np.expm1(-3 * at),
    "up and down": lambda at: 0.03 * np.sin(np.pi * at),
}


def in_rounds(rng, curve, build_sd=0.0, builds=8, runs=3):
    places = np.array([rng.permutation(builds) + builds * number for number in range(runs)]).T
    levels = rng.normal(1, build_sd, (builds, 1)) * (1 + curve(places / places.max()))
    return list(levels * rng.normal(1, 0.005, places.shape)), places.ravel().tolist()


@pytest.mark.parametrize("curve", CURVES.values(), ids=CURVES)
@pytest.mark.parametrize("build_sd", [0, 0.015])
def test_a_smooth_drift_counts_as_neither_process_nor_build(rng, curve, build_sd):
    fits = [remove_trend(*in_rounds(rng, curve, build_sd)) for _ in range(300)]
    splits = [split_variance(fit, Noise()) for fit in fits]
    assert np.mean([covers(split.process, 0.005**2) for split in splits]) >= 0.91
    assert np.mean([covers(split.build, build_sd**2) for split in splits]) >= 0.91
    reported = np.mean([fit.trend is not None for fit in fits])
    assert reported == pytest.approx(float(curve is not CURVES["none"]), abs=0.05)


def test_the_trend_has_the_planted_size(rng):
    trend = remove_trend(*in_rounds(rng, CURVES["ramp"], runs=10)).trend
    assert trend[-1] / trend[0] == pytest.approx(1.05, abs=0.005)


@pytest.mark.parametrize("times", [list(range(24)), [0] * 24], ids=["build by build", "one date"])
def test_nothing_is_fitted_where_the_order_cannot_tell_drift_from_builds(rng, times):
    builds = [np.array([1.02, 1.01, 1.0]) * rng.normal(1, 0.001, 3) for _ in range(8)]
    fit = remove_trend(builds, times)
    assert np.array_equal(fit.builds, builds)
    assert (fit.cost.dof, fit.trend) == (0, None)


def test_equal_runs_have_no_trend():
    assert remove_trend([np.ones(10)], range(10)).trend is None
