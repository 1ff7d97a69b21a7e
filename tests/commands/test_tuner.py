"""The trials of `lock --tune`, on simulated kernels whose best block size is in no shortlist."""

from types import SimpleNamespace

import numpy as np
import pytest

from steadyrt.backends.trials import ProfiledCall
from steadyrt.commands.lock.tuner import Tuner
from steadyrt.errors import RunError
from steadyrt.records.lock import Pins
from steadyrt.records.tuning import Site, SiteChoice, Tuning
from steadyrt.runner.outputs import BuildOutputs
from steadyrt.runner.trials import TimedTrial
from steadyrt.search.site_shares import site_shares

# For each kernel: its time at its best size, and that size. All start at size 1.
KERNELS = {"large": (1.0, 6), "small": (0.2, 4), "right": (0.5, 1), "tiny": (0.001, 6)}


def choice(key, size):
    return SiteChoice(str(size), {key: str(size)})


def site(key, layers=1):
    return Site(name=key, layers=layers, builder_ms=1, choices=[SiteChoice("1"), choice(key, 2)])


def times_ms(pins):
    sizes = {key: int(size) for key, size in pins.choices.items()}
    return {key: ms * (1 + 0.08 * abs(sizes[key] - best)) for key, (ms, best) in KERNELS.items()}


class Pool:
    size, start = 4, Pins(choices=dict.fromkeys(KERNELS, "1"))

    def __init__(self, has_profile):
        self._has_profile, self._rng = has_profile, np.random.default_rng(0)

    def close(self):
        pass

    def describe(self, meanwhile):
        return BuildOutputs([], "fp32"), list(map(site, KERNELS))

    def run(self, trials, *_):
        start_ms = sum(times_ms(self.start).values())
        for index, pins in enumerate(trials):
            own = times_ms(pins)
            calls = [ProfiledCall(ms, None, key) for key, ms in own.items() if self._has_profile]
            near = {
                k: [choice(k, int(v) + step) for step in (1, -1)] for k, v in pins.choices.items()
            }
            ratio = sum(own.values()) / start_ms * self._rng.lognormal(0, 0.001)
            yield index, TimedTrial(pins, [], ratio, 0.001, start_ms, calls, near)


class PoolWithSettings(Pool):
    """The settings multiply the time by 1.04 or 0.93, or fail. They also distort the profile."""

    def describe(self, meanwhile):
        outputs, sites = super().describe(meanwhile)
        choices = [SiteChoice("0"), *(choice("setting", number) for number in (1, 2, 3))]
        return outputs, [
            Site(name="", layers=1, builder_ms=1, choices=choices, is_settings=True),
            *sites,
        ]

    def run(self, trials, *_):
        for index, result in super().run(trials):
            if (setting := result.pins.choices.get("setting")) == "3":
                yield index, RunError("It cannot be built.")
            elif setting:
                calls = [call._replace(ms=self._rng.uniform(0, 3)) for call in result.calls]
                ratio = result.ratio * {"1": 1.04, "2": 0.93}[setting]
                yield index, result._replace(ratio=ratio, calls=calls, neighbours={})
            else:
                yield index, result


def tuner_of(monkeypatch, pool, tune_time=60, margin=0.005):
    monkeypatch.setattr("steadyrt.commands.lock.tuner.TrialPool", lambda *_: pool)
    nothing = lambda *_: None  # noqa: E731
    return Tuner(
        SimpleNamespace(tune_time=tune_time, margin=margin, run_time=0),
        SimpleNamespace(candidates=[SimpleNamespace(from_lock=False)], metric="latency"),
        Tuning(start=1, pins=pool.start),
        SimpleNamespace(check_outputs=nothing, gate=SimpleNamespace(reference_name=None)),
        None,
        SimpleNamespace(folder=None, status=nothing, report=nothing),
    )


def tuned_sizes(monkeypatch, pool):
    tuner = tuner_of(monkeypatch, pool)
    (pins, _), *_ = tuner.run()
    assert tuner.tuning.converged
    assert tuner.tuning.is_whole
    return {key: int(size) for key, size in pins.choices.items()}


def test_each_site_that_matters_steps_to_its_best_neighbour(monkeypatch):
    sizes = tuned_sizes(monkeypatch, Pool(has_profile=True))
    assert sizes.pop("tiny") <= 2
    assert sizes == {"large": 6, "small": 4, "right": 1}


def test_the_best_settings_are_found_and_their_profiles_mislead_no_other_site(monkeypatch):
    sizes = tuned_sizes(monkeypatch, PoolWithSettings(has_profile=True))
    del sizes["tiny"]
    assert sizes == {"setting": 2, "large": 6, "small": 4, "right": 1}


def test_without_a_profile_no_choice_is_added(monkeypatch):
    assert max(tuned_sizes(monkeypatch, Pool(has_profile=False)).values()) == 2


@pytest.mark.parametrize(("tune_time", "batches"), [(60, [8]), (290, [8]), (320, [8, 5])])
def test_the_batches_after_the_first_fit_the_time_that_is_left(monkeypatch, tune_time, batches):
    now, sizes = [0], []
    monkeypatch.setattr("steadyrt.commands.lock.tuner.perf_counter", lambda: now[0])

    class SlowPool(Pool):
        """A build takes 25 s, and the builds of a batch wait for each other."""

        size = 8

        def run(self, trials, *_):
            now[0] += 25 * len(trials)
            sizes.append(len(trials))
            return super().run(trials)

    tuner_of(monkeypatch, SlowPool(has_profile=True), tune_time, margin=0).run()
    assert sizes == batches


def test_a_sites_share_depends_on_its_own_choice_alone():
    sites = [site("product", 2), site("gelu", 4), site("hidden")]

    def shares(gelu_ms, is_fused, start=()):
        calls = [ProfiledCall(10, "product"), ProfiledCall(gelu_ms, "other", "gelu")] * 2
        calls += [] if is_fused else [ProfiledCall(gelu_ms, "product", "gelu")] * 2
        calls += [ProfiledCall(5, "hidden"), ProfiledCall(None, "hidden")]
        return site_shares(sites, calls, 100, start)

    start = shares(3, False)
    assert start == pytest.approx([0.26, 0.12, None])
    assert shares(1, False, start) == pytest.approx([0.26, 0.04, None])
    assert shares(3, True, start) == pytest.approx([0.20, 0.12, None])
