"""Says which of three or more sides is the best, by name."""

from steadyrt.commands.compare.disagreement import is_wrong
from steadyrt.commands.compare.gate import scope_words
from steadyrt.records.comparison import Comparison, Ranking
from steadyrt.records.figures import Estimate
from steadyrt.records.finding import first_names
from steadyrt.render.numbers import TIME_NAMES, format_estimate, time_and_margin


def side_names(record: Comparison) -> dict[str, str]:
    """Return each side's name by its label. Equal names get their labels too."""
    names = [side.name for side in record.sides]
    return {
        side.label: side.name if names.count(side.name) == 1 else f"{side.name} ({side.label})"
        for side in record.sides
    }


def decision(record: Comparison, ranking: Ranking) -> str:
    names = side_names(record)
    best, ranked = names[ranking.best], {ranking.best, *(one.label for one in ranking.others)}
    if not ranking.others:
        return f"Only {best} can be recommended. {_left_out(record, ranked)}"
    side = next(side for side in record.sides if side.label == ranking.best)
    claim = "is the fastest" if record.metric != "p99" else f"has the lowest {TIME_NAMES['p99']}"
    figure = time_and_margin(side.time_ms) if side.time_ms else ""
    if ranking.by_items and side.items_per_s:
        claim, figure = "serves the most", f"{format_estimate(side.items_per_s)[0]} items/s"
    scope = scope_words(ranking.others)
    equal = [names[one.label] for one in ranking.others if one.verdict == "equivalent"]
    close = [
        names[one.label] for one in ranking.others if one.verdict not in ("slower", "equivalent")
    ]
    if ranking.shown:
        sentences = [f"{best} {claim}{scope}, at {figure}."]
    else:
        sentences = [f"No single side is shown to be the best. {best} leads, at {figure}."]
    if equal:
        margin = f"±{record.margin * 100:g}%"
        sentences.append(f"It is equivalent to {first_names(equal)}{scope}, within {margin}.")
    if close:
        sentences.append(f"The runs cannot tell it from {first_names(close)}.")
    beaten = [one for one in ranking.others if one.verdict == "slower"]
    shown = [one for index, one in enumerate(beaten) if index == 0 or one.label == "A"]
    if leads := [_lead(one.ratio, names[one.label], ranking.by_items) for one in shown]:
        verb = "serves" if ranking.by_items else "takes"
        sentences.append(f"It {verb} {', and '.join(leads)}.")
    return " ".join([*sentences, _left_out(record, ranked)]).strip()


def _lead(behind: Estimate, name: str, by_items: bool) -> str:
    value, interval = format_estimate(behind if by_items else behind.inverse())
    return f"{value} times as {'many' if by_items else 'long'} as {name} ({interval})"


def _left_out(record: Comparison, ranked: set[str]) -> str:
    names, reasons = side_names(record), dict[str, list[str]]()
    unlike = {one.label for one in record.contrasts if not one.comparable}
    for side in (side for side in record.sides if side.label not in ranked):
        reason = "for outputs that could not be checked"
        if is_wrong(side):
            is_judged = side.accuracy and side.accuracy.passed is False
            reason = "for too little accuracy" if is_judged else "for outputs that disagree"
        elif side.label in unlike:
            reason = "as not measured alike"
        reasons.setdefault(reason, []).append(names[side.label])
    return " ".join(f"Left out {why}: {first_names(own)}." for why, own in reasons.items())
