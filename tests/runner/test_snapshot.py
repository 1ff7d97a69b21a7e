from itertools import count
from types import SimpleNamespace

import numpy as np

from steadyrt.backends.pinning import Pinning
from steadyrt.records.build import Build
from steadyrt.runner.snapshot import take_snapshot


class CannotProbe(Pinning):
    name = "plain"

    def __init__(self):
        pass

    def load(self, samples, loop):
        return SimpleNamespace(query=lambda index: None, outputs=lambda: {"y": np.ones(2)})

    def unused(self, *_):
        return None

    inputs = build = info = pinned = load_for_application = unused


def test_a_backend_that_cannot_probe_can_still_be_locked():
    build = Build(backend="plain", library="Plain", library_version="1")
    snapshot = take_snapshot(CannotProbe(), build, [{"x": np.ones(2)}], is_new=True)
    assert (snapshot.precision, list(snapshot.queries[0].outputs)) == (None, ["y"])


def test_an_output_that_changes_in_few_calls_gets_no_digest_in_a_lock():
    calls, backend = count(), CannotProbe()
    runner = SimpleNamespace(
        query=lambda index: None,
        outputs=lambda: {"same": np.ones(2), "rare": np.full(2, next(calls) == 30)},
    )
    backend.load = lambda samples, loop: runner
    build = Build(backend="plain", library="Plain", library_version="1")
    (query,) = take_snapshot(backend, build, [{"x": np.ones(2)}], is_new=True).queries
    assert [name for name, digest in query.outputs.items() if digest] == ["same"]
