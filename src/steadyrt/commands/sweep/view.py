"""A sweep as text: the decision, and one table."""

from collections.abc import Iterator
from dataclasses import replace

from steadyrt.analysis.grouping import group_by
from steadyrt.records.sweep import Configuration, Sweep
from steadyrt.render.conditions import describe_inputs, describe_library, short_name
from steadyrt.render.document import (
    Block,
    Facts,
    Heading,
    Section,
    ShellCommand,
    Table,
    Title,
    Topic,
)
from steadyrt.render.fleet import Machines
from steadyrt.render.numbers import TIME_NAMES, duration, format_estimate, rounded, with_interval
from steadyrt.render.text import counted, joined, shortened
from steadyrt.render.traces import Trace, run_traces
from steadyrt.search.accuracy import agreement_text, cosine_text, describe_similarity

_FAILED = {"run": "failed", "accuracy": "inaccurate", "memory": "too large", "p99": "p99 too high"}
_QUERIES_FOR_P99 = 100


def sections(record: Sweep, most: int | None) -> list[Section]:
    best, models = record.named(record.best), dict.fromkeys(one.model for one in record.configs)
    runtimes = dict.fromkeys(
        describe_library(one.build, None) for one in record.configs if one.build
    )
    details = list(dict.fromkeys(part for pair in runtimes for part in pair))
    title = Title(", ".join(dict.fromkeys(map(short_name, models))), details)
    has_few = any(one.runs and _queries(one) < _QUERIES_FOR_P99 for one in record.configs)
    note = f"* The slowest of under {_QUERIES_FOR_P99} queries." if has_few else ""
    facts = Facts([("limits", _limits(record)), *_reasons(record), *_details(record, best)])
    blocks = [
        Block(Topic.RESULT, _table(record), note),
        Block(Topic.DETAILS, facts, ShellCommand("lock it", record.lock_command)),
    ]
    return [Section([title], list(_answer(record, best)), blocks, record.findings, True)]


def _answer(record: Sweep, best: Configuration | None) -> Iterator[str]:
    if record.stop and record.stop.is_unfinished:
        yield "The sweep did not finish, so there is no recommendation."
        return
    if not best:
        is_open = any(one.feasible is None for one in record.configs)
        yield f"No configuration {'was shown to meet' if is_open else 'meets'} the limits."
        return
    assert best.items_per_s
    assert best.p50_ms
    assert best.p99_ms
    rate = f"{format_estimate(best.items_per_s)[0]} {record.item_name}/s"
    tail = f" at p99 {rounded(best.p99_ms.value)} ms" if _queries(best) >= _QUERIES_FOR_P99 else ""
    text = f"{best.name} serves {rate}{tail}"
    if record.metric != "throughput":
        text = f"{best.name} is the best by {TIME_NAMES[record.metric]}. Its p50 is "
        text += f"{format_estimate(best.p50_ms)[0]} ms, and it serves {rate}{tail}"
    if record.speedup and (record.speedup.low or 0) <= 1 <= (record.speedup.high or 1):
        text += f". It was not shown to differ from {record.baseline}"
    elif record.speedup:
        times = with_interval(
            record.speedup, "times as many" if record.metric == "throughput" else "times as fast"
        )
        text += f": {times} as {record.baseline}"
    yield f"{text}."
    if record.max_p99_ms and best.p99_ms.high:
        bound = f"With 95% confidence, its p99 is at most {rounded(best.p99_ms.high)} ms"
        yield f"{bound}, and the limit is {record.max_p99_ms:g} ms."
    if ties := "; ".join(record.near_ties):
        yield f"Not shown to be worse by over {record.margin * 100:g}%: {ties}."


def _queries(one: Configuration) -> int:
    return sum(run.queries for run in one.counted_runs)


def result_of(record: Sweep, one: Configuration) -> str:
    if one.name == record.best:
        return "best"
    if one.feasible is False and one.decided_by:
        return _FAILED[one.decided_by]
    if one.name in record.near_ties:
        return "near tie"
    return "meets limits" if one.feasible else "undecided" if one.runs else "not run"


def _table(record: Sweep) -> Table:
    def speed(one: Configuration) -> float:
        if record.metric == "throughput":
            return -one.items_per_s.value if one.items_per_s else 0
        return one.p50_ms.value if one.p50_ms else float("inf")

    limits, rows, flagged = record.accuracy_limits, list[list[str]](), []
    shows_agreement = "min_agreement" in limits or "top_k" in limits
    models = group_by(sorted(record.configs, key=speed), lambda one: one.model)
    first = [one for one in record.configs if one.name == record.best]
    for model in dict.fromkeys(one.model for one in (*first, *record.configs)):
        own = models[model]
        label = next(name for name in (short_name(model), model) if own[0].name.startswith(name))
        is_grouped = own[0].name != label
        if is_grouped and len(models) > 1:
            rows.append([f"{label}:"])
        for one in own:
            if one.name == record.best:
                flagged.append(len(rows))
            name = one.name.removeprefix(f"{label}, ")
            rows.append([name, result_of(record, one), *_figures(one, shows_agreement)])
    top_k = f"top-{limits.get('top_k', 1)}"
    figures = "p50 ms", "p99 ms", f"{record.item_name}/s", "MiB", "cosine", top_k, "score"
    return Table([Heading(kind="name"), Heading(), *Heading.numbers(*figures)], rows, flagged)


def _figures(one: Configuration, shows_agreement: bool) -> list[str]:
    p50, p99, rate = (
        rounded(e.value) if e else "" for e in (one.p50_ms, one.p99_ms, one.items_per_s)
    )
    if p99 and _queries(one) < _QUERIES_FOR_P99:
        p99 += "*"
    found = one.accuracy
    cosine, agreement, score = (found.cosine, found.agreement, found.score) if found else [None] * 3
    return [
        *(p50, p99, rate),
        f"{one.memory_bytes / 2**20:,.0f}" if one.memory_bytes else "",
        "" if cosine is None else cosine_text(cosine),
        agreement_text(agreement) if shows_agreement and agreement is not None else "",
        "" if score is None else f"{score:.4g}",
    ]


def _limits(record: Sweep) -> str:
    accuracy = (
        f"{name.replace('_', ' ')} {value}".removesuffix(" True")
        for name, value in record.accuracy_limits.items()
    )
    text = joined(
        f"p99 {record.max_p99_ms:g} ms" if record.max_p99_ms else "",
        f"memory {record.max_memory_mib:g} MiB" if record.max_memory_mib else "",
        *accuracy,
    )
    if not record.accuracy_limits.keys() - {"top_k", "score"}:
        has_reference = any(
            one.accuracy and one.accuracy.reference != "none" for one in record.configs
        )
        text = joined(text, "outputs within rounding" if has_reference else "accuracy not checked")
    return text


def _reasons(record: Sweep) -> Iterator[tuple[str, str]]:
    """Yield each reason that the table does not show, with the configurations that have it."""
    explained = (one for one in record.configs if one.reason)
    for reason, own in group_by(explained, lambda one: one.reason or "").items():
        if own[0].feasible is None or own[0].decided_by in ("run", "accuracy"):
            more = f" and {len(own) - 1} more" if len(own) > 1 else ""
            label = "undecided" if own[0].feasible is None else result_of(record, own[0])
            yield label, f"{own[0].name}{more}: {shortened(reason, 300)}"


def _details(record: Sweep, best: Configuration | None) -> Iterator[tuple[str, str]]:
    runs = sum(len(one.runs) for one in record.configs)
    search = f"{counted(len(record.configs), 'configuration')}, {counted(runs, 'run')} in the race"
    took = f"{duration(record.stop.elapsed_s * 1e3)} in all" if record.stop else ""
    yield "search", joined(search, took)
    yield "resumed", f"after {counted(record.resumed, 'configuration')}" if record.resumed else ""
    yield "devices", ", ".join(place.name for place in record.places)
    if not (best and best.build and best.items_per_s):
        return
    fresh = f"{counted(len(best.fresh_runs), 'fresh run')} with {_queries(best):,} queries"
    yield "best", f"{with_interval(best.items_per_s, f'{record.item_name}/s')}, in {fresh}"
    if (found := best.accuracy) and found.passed:
        similarity = describe_similarity(found.cosine, found.agreement, found.top_k, found.score)
        yield "accuracy", joined(similarity, f"against {found.reference}")
    yield from (("input", line) for line in describe_inputs(best.build))


def traces(record: Sweep) -> list[Trace | None]:
    found = []
    for one in record.configs:
        own = run_traces([*one.runs, *one.fresh_runs], one.build) if one.build else []
        found += [trace and replace(trace, side=one.name) for trace in own]
    return found


def machines(record: Sweep) -> Machines:
    return [(place, record.environment) for place in record.places[:1]]
