"""The pytest plugin. Every run of pytest imports this, so the rest waits until a test asks."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Literal, get_args

import pytest

if TYPE_CHECKING:
    from steadyrt.pytest_plugin.assertions import Assertions

Undecided = Literal["fail", "skip", "warn"]
FIXTURE = "steadyrt_assert"
_TURNS = "steadyrt-turns"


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
    if is_local_worker and any(map(measures, session.items)):
        from steadyrt.pytest_plugin.turns import Turns

        config.pluginmanager.register(Turns(Path(config.option.basetemp).parent), _TURNS)


def measures(item: pytest.Item) -> bool:
    return FIXTURE in getattr(item, "fixturenames", ())


@pytest.fixture
def steadyrt_assert(request: pytest.FixtureRequest) -> Assertions:
    """Asserts that a model is `not_slower`, is `deterministic`, or `matches_lock`."""
    from steadyrt.pytest_plugin.assertions import Assertions

    config, item = request.config, request.node
    turns = config.pluginmanager.get_plugin(_TURNS)
    workers = getattr(config, "workerinput", {}).get("workercount", 1)
    named = config.option.steadyrt_records
    return Assertions(
        item,
        config.option.steadyrt_undecided,
        None if named is None else config.invocation_params.dir / named,
        is_alone=workers == 1 or (turns is not None and turns.is_alone),
    )
