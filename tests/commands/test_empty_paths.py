"""An unset shell variable must not stand for the current folder."""

import pytest
from command import steadyrt
from files import write_runs


@pytest.mark.parametrize(
    "before",
    [
        "bench",
        "bench demo:tiny --inputs",
        "bench demo:tiny --plugins",
        "bench demo:tiny --timing-cache",
        "bench demo:tiny --save-engine",
        "bench demo:tiny --lock",
        "build demo:tiny --lock",
        "determinism demo:tiny --against",
        "determinism demo:tiny --reference",
        "determinism demo:tiny --save-fingerprint",
        "diff .",
        "diff . . --profile-a",
        "doctor",
        "doctor -o",
        "explain",
        "lock demo:tiny --lock",
        "profile",
        "variance",
        "variance --from",
        "warmup --from",
    ],
)
def test_an_empty_path_is_refused(tmp_path, rng, before):
    write_runs(tmp_path, rng, [1.0, 1.0, 1.0])
    assert "A path is empty" in steadyrt(*before.split(), "", cwd=tmp_path, status=2).stderr
