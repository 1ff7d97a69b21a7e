import pytest

from steadyrt.records.figures import Estimate
from steadyrt.render.numbers import format_estimate
from steadyrt.render.text import printable


@pytest.mark.parametrize(
    ("estimate", "text"),
    [
        (Estimate(1.23456, 1.23056, 1.23856), ("1.235", "1.231 to 1.239")),
        (Estimate(1.23456, 0.8, 1.7), ("1.2", "0.8 to 1.7")),
        (Estimate(18432.1, 17511.0, 19353.2), ("18,400", "17,500 to 19,400")),
        (Estimate(0.0123, 0.0001, 4.0), ("0.012", "0.000 to 4.000")),
        (Estimate(1.23456), ("1.23", "unknown")),
    ],
)
def test_only_supported_digits_are_shown(estimate, text):
    assert format_estimate(estimate) == text


def test_names_cannot_drive_the_terminal():
    assert printable("é[bold]\x1b[2J\n\u202e") == "é[bold]\\x1b[2J\\n\\u202e"
