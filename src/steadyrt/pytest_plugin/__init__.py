"""The pytest plugin. Every run of pytest imports this, so the rest waits until a test asks."""

from __future__ import annotations

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Literal, get_args

import pytest

if TYPE_CHECKING:
    from steadyrt.pytest_plugin.assertions import Assertions

Undecided = Literal["fail", "skip", "warn"]
FIXTURE = "steadyrt_assert"
_EXCLUSIVE = "steadyrt-exclusive"


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("steadyrt")
    group.addoption(
        "--steadyrt-undecided",
        choices=get_args(Undecided),
        default="fail",
        help="What a test does when its measurement shows neither a pass nor a regression. "
        "Default: fail.",
    )
    group.addoption(
        "--steadyrt-records", metavar="FOLDER", help="Save each assertion's record there."
    )


def pytest_collection_finish(session: pytest.Session) -> None:
    """Every worker of pytest-xdist collects all tests, so all decide alike."""
    config = session.config
    is_local_worker = hasattr(config, "workerinput") and config.option.basetemp
    # Windows has no shared file locks. An assertion that measures is refused there.
    if is_local_worker and sys.platform != "win32" and any(map(measures, session.items)):
        from steadyrt.pytest_plugin.exclusive import ExclusiveTests

        config.pluginmanager.register(
            ExclusiveTests(Path(config.option.basetemp).parent), _EXCLUSIVE
        )


def measures(item: pytest.Item) -> bool:
    return FIXTURE in getattr(item, "fixturenames", ())


@pytest.fixture
def steadyrt_assert(request: pytest.FixtureRequest) -> Assertions:
    """Asserts `not_slower`, `same_outputs`, `deterministic` or `matches_lock` of a model."""
    from steadyrt.pytest_plugin.assertions import Assertions

    config, item = request.config, request.node
    exclusive = config.pluginmanager.get_plugin(_EXCLUSIVE)
    workers = getattr(config, "workerinput", {}).get("workercount", 1)
    named = config.option.steadyrt_records
    return Assertions(
        item,
        config.option.steadyrt_undecided,
        None if named is None else config.invocation_params.dir / named,
        is_alone=workers == 1 or (exclusive is not None and exclusive.is_alone),
    )
