"""What model.yml runs. It sets these variables."""

import os


def test_is_not_slower(steadyrt_assert):
    steadyrt_assert.not_slower(
        os.environ["MODEL"], than=os.environ["BASELINE"], by=os.environ["SLOWDOWN_LIMIT"]
    )


def test_is_deterministic(steadyrt_assert):
    steadyrt_assert.deterministic(os.environ["MODEL"], levels="call,process")
