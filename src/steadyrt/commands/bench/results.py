"""The main figures of a measurement."""

from steadyrt.records.bench import Bench
from steadyrt.render.results import Figures, Result


def results(record: Bench) -> list[Result]:
    found = record.estimates
    figures: Figures = {
        "latency_ms": found.latency_ms,
        "p50_ms": found.latency_p50_ms,
        "p99_ms": found.latency_p99_ms,
        "compute_ms": found.compute_ms,
        # At a set rate, the throughput says how many queries came, and not how many could.
        "queries_per_s": None if record.build.loop.rate_qps else found.throughput_qps,
    }
    return [Result(record.model.name, record.options.given_values(), record.build, figures)]
