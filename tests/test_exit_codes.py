"""How a gate's result becomes the exit code."""

import pytest
import typer

from steadyrt.cli.shared import exit_unless_passed


@pytest.mark.parametrize(
    ("passed", "bisect", "code"),
    [(False, False, 1), (False, True, 1), (None, False, 4), (None, True, 125)],
)
def test_a_gate_that_did_not_pass_exits_with_its_own_code(passed, bisect, code):
    with pytest.raises(typer.Exit) as raised:
        exit_unless_passed(passed, bisect)
    assert raised.value.exit_code == code
