"""The main figures of a comparison: those of each side but the baseline."""

from steadyrt.commands.compare.gate import scope_words
from steadyrt.records.comparison import Comparison, Side
from steadyrt.render.results import Result, build_or_setup, lasting_path, time_figures
from steadyrt.render.text import joined


def results(record: Comparison) -> list[Result]:
    first, *others = (_measured(side, record) for side in record.sides)
    found = []
    for own, contrast in zip(others, record.contrasts, strict=True):
        flags = "" if first.flags == own.flags else first.flags or "with no flags"
        result = own._replace(baseline=joined(lasting_path(first.model), flags, separator=" "))
        if contrast.comparable:
            verdict = contrast.verdict + scope_words([contrast])
            result = result._replace(figures={**own.figures, "ratio": contrast.ratio})
        else:
            verdict = "not comparable"
        found.append(result._replace(verdict=verdict))
    return found


def _measured(side: Side, record: Comparison) -> Result:
    build = side.builds[0]
    # A saved side is named by its file, which may be named by its commit.
    model = build.model.name if build.model else side.name
    options = side.options.given_values() if side.options else {}
    figures = time_figures(record.metric, side.time_ms, side.tail)
    return Result(model, options, build_or_setup(build), figures)
