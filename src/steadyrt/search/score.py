"""Calls the user's own accuracy function, in a worker."""

import math
import runpy
import sys
from functools import partial
from pathlib import Path
from statistics import fmean

import numpy as np

from steadyrt.errors import InputError
from steadyrt.records.columns import Tensors
from steadyrt.runner.built_model import FIRST_LOAD_LIMIT_S
from steadyrt.runner.supervisor import Watch, run_job
from steadyrt.runner.worker import Link


def mean_score(function: str, pairs: list[tuple[Tensors, Tensors]]) -> float:
    """Return the mean over the samples. Each pair has the expected outputs, and then the found."""
    job = partial(_job, function, pairs)
    return run_job(job, f"--score {function}", Watch(FIRST_LOAD_LIMIT_S))


def _job(function: str, pairs: list[tuple[Tensors, Tensors]], link: Link) -> float:
    file, _, name = function.rpartition(":")
    sys.path.insert(0, str(Path(file).resolve().parent))
    scores = []
    try:
        if not callable(score := runpy.run_path(file).get(name)):
            raise InputError(f"{file} has no function {name!r} for --score.")
        for expected, found in pairs:
            scores.append(result := score(found, expected))
            link.note(None)
            if not isinstance(result, int | float | np.number | np.bool_):
                raise InputError(
                    f"--score {function} returned a {type(result).__name__}, and not a number."
                )
    except InputError:
        raise
    except Exception as error:  # The user's code can raise anything.
        raise InputError(f"--score {function} raised {type(error).__name__}: {error}") from error
    values = list(map(float, scores))
    return fmean(values) if all(map(math.isfinite, values)) else math.nan
