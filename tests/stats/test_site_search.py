"""The search of `lock --tune`, against simulated models whose optimum is known."""

from itertools import product

import numpy as np
import pytest
from tunings import Conditions, Model, tune

from steadyrt.search.site_search import SiteSearch
from steadyrt.stats.site_effects import fastest, total_time

SMALL = Conditions(sites=8, choices=4)


def models(conditions, count):
    return (Model(np.random.default_rng(seed), conditions) for seed in range(count))


@pytest.mark.parametrize("seed", range(5))
def test_the_fastest_choices_are_those_of_an_exhaustive_search(seed):
    rng, sizes = np.random.default_rng(seed), [3, 2, 4, 3]
    tables = [rng.random(shape) for shape in zip([1, *sizes], sizes, strict=False)]
    allowed = [[0, 2], [0, 1], [1, 2, 3], [0, 1, 2]]
    expected = min(product(*allowed), key=lambda choices: total_time(tables, choices))
    assert fastest(tables, allowed) == list(expected)


@pytest.mark.slow
def test_nine_searches_of_ten_end_within_half_a_percent_of_the_optimum():
    gaps = [model.over_optimum(tune(model, 100).best()) for model in models(Conditions(), 10)]
    assert sum(gap <= 0.005 for gap in gaps) >= 9


@pytest.mark.parametrize("bias", [0.5, None])
def test_the_whole_models_time_decides_if_the_profile_is_wrong_or_missing(bias):
    for model in models(SMALL._replace(bias=bias), 2):
        assert model.over_optimum(tune(model, 64, 16).best()) < 0.005


@pytest.mark.parametrize("count", [SMALL.choices - 1, SMALL.choices])
def test_the_first_trials_change_nothing_and_then_try_the_builders_fastest_choices_once(count):
    (model,) = models(SMALL, 1)
    planned = np.array(SiteSearch(model.sites, []).next_trials(count))
    assert not planned[0].any()
    assert (np.arange(count) == np.sort(planned, axis=0).T).all()


@pytest.mark.parametrize("side_by_side", [1, 8])
def test_a_choice_that_fails_is_found_and_the_others_of_its_trial_are_kept(side_by_side):
    (model,) = models(SMALL, 1)
    model.fails[3, 2] = True
    search = tune(model, 24, side_by_side)
    assert model.over_optimum(search.best()) < 0.005
    assert all(choices[3] != 2 for choices in search.next_trials(20))
    assert search.expected_regret() < np.inf, "a choice is left untried"


def test_the_interval_of_a_sites_gain_covers_the_truth():
    covered = []
    for model in models(Conditions(sites=12), 12):
        search = tune(model, 16)
        for change in search.changes(best := search.best()):
            without = [0 if at == change.site else choice for at, choice in enumerate(best)]
            truth = 100 * (model.ratio(without) - model.ratio(best))
            covered.append(change.gain_percent.low <= truth <= change.gain_percent.high)
    assert len(covered) > 40
    assert np.mean(covered) > 0.9
