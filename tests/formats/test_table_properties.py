"""Whatever surrounds the latencies, they are read rightly or the file is refused."""

from collections import Counter

import numpy as np
from saved_tables import saved

from steadyrt import InputError
from steadyrt.formats.detect import read_file
from steadyrt.formats.tables.latencies import Hints
from steadyrt.formats.text_file import TextFile


def outcome(seed):
    text, times, states_unit = saved(seed)
    try:
        found = read_file(TextFile("t", text), Hints())
    except InputError:
        return "refused" if states_unit else "refused, with no unit"
    if not found.runs and found.telemetry:
        return "telemetry"
    read = found.runs[0].samples.latency_ms if len(found.runs) == 1 else []
    return "right" if len(read) == len(times) and np.allclose(read, times) else f"wrong: {seed}"


def test_each_file_is_read_rightly_or_refused():
    counts = Counter(map(outcome, range(1000)))
    assert set(counts) <= {"right", "refused", "refused, with no unit"}
    assert counts["refused"] < 0.15 * counts["right"]
