"""What a build that is pinned, or is to be, says of itself."""

from typing import NamedTuple, cast

from msgspec import structs

from steadyrt.backends.pinning import Pinned, Pinning
from steadyrt.backends.probing import Probing
from steadyrt.backends.protocol import Backend
from steadyrt.records.build import Build
from steadyrt.records.columns import Tensors
from steadyrt.records.lock import Expected
from steadyrt.stats.differences import digests

_CALLS = 5


class BuildSnapshot(NamedTuple):
    pinned: Pinned
    queries: list[Expected]
    outputs: list[Tensors]
    """Only of a new candidate, whose accuracy is still to be judged."""
    precision: str | None


def gather(backend: Backend, build: Build, samples: list[Tensors], is_new: bool) -> BuildSnapshot:
    runner = backend.load(samples, structs.replace(build.loop, streams=1))
    outputs, expected = [], list[dict[str, str | None]]()
    for call in range(_CALLS):
        for at in range(len(samples)):
            runner.query(at)
            found = digests(results := runner.outputs())
            if not call:
                outputs += [results] * is_new
                expected.append(dict(found))
            expected[at] = {n: d if found.get(n) == d else None for n, d in expected[at].items()}
    queries = [Expected(digests(s), e) for s, e in zip(samples, expected, strict=True)]
    surveys = is_new and hasattr(backend, "survey")
    precision = cast(Probing, backend).survey(samples[0]).precision if surveys else None
    return BuildSnapshot(cast(Pinning, backend).pinned(), queries, outputs, precision)
