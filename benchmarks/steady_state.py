"""Three ways to find where a series settles, on planted series and on published ones.

    python benchmarks/steady_state.py [SERIES_FOLDER]

The folder holds trtexec/*.timing.json.gz, from NVIDIA's trt-engine-explorer, and
jmh/data_reduced.zip, from SpencerLabAQ/AIPT. Prints Markdown.
"""

import gzip
import json
import sys
import zipfile
import zlib
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter

import numpy as np

import steadyrt
from steadyrt.stats.steady_state import find_steady_state

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from planted import SHAPES, noise, planted_series

TRIALS, TOLERANCE = 1000, 0.005
WARM_UPS = (("Step", 0.02, 0.8), ("Step", 0.02, 0.95), ("Ramp", 0.02, 0.8))
FIXED_MS = 200
# perf_analyzer takes up to ten windows of 5 s. Here a window is a tenth of the series.
WINDOWS, STABLE = 10, 1.10


def explained(times):
    """Return the steady state that `steadyrt.explain` finds in a file of these times."""
    with TemporaryDirectory() as folder:
        path = Path(folder, "times.json")
        path.write_text(json.dumps({"latency_ms": (times / np.median(times)).tolist()}))
        return steadyrt.explain(path).runs[0].steady_state


def ours(times, _):
    steady = explained(times)
    return None if steady.verdict == "unsteady" else slice(steady.start_query, None)


def fixed(_, ends_ms):
    return slice(min(int(np.searchsorted(ends_ms, FIXED_MS)) + 1, len(ends_ms) - 1), None)


def three_windows(times, _):
    """Stops at the first three windows in a row within 10% of each other, and reports those."""
    edges = np.linspace(0, len(times), WINDOWS + 1).astype(int)
    means = np.add.reduceat(times, edges[:-1]) / np.diff(edges)
    for first in range(WINDOWS - 2):
        if means[first : first + 3].max() <= STABLE * means[first : first + 3].min():
            return slice(edges[first], edges[first + 3])
    return None


METHODS = {"steadyrt": ours, "Fixed 200 ms": fixed, "Three windows": three_windows}


def table(first_heading, rows):
    print(f"\n| {first_heading} | {' | '.join(METHODS)} |\n{'|---' * (len(METHODS) + 1)}|")
    for name, cells in rows.items():
        print(f"| {name} | {' | '.join(cells)} |")


def is_right(times, kept, truth):
    """A series with no steady state is judged rightly only by giving no mean."""
    if kept is None or truth is None:
        return kept is None and truth is None
    return abs(times[kept].mean() / truth - 1) <= TOLERANCE


def planted():
    rows, flat = {}, {}
    for shape in SHAPES:
        rng, right, verdicts = np.random.default_rng(zlib.crc32(shape.encode())), [], []
        for _ in range(TRIALS):
            times, truth = planted_series(shape, rng)
            ends_ms = np.cumsum(times)
            right.append([is_right(times, m(times, ends_ms), truth) for m in METHODS.values()])
            verdicts.append(find_steady_state(times).verdict)
        rows[shape] = [f"{share:.1%}" for share in np.mean(right, axis=0)]
        flat[shape] = verdicts.count("flat") / TRIALS
    table("Planted series", rows)
    print("\nCalled flat:", {shape: f"{share:.1%}" for shape, share in flat.items()})


def warm_up_end():
    print("\n| Slow start | Noise | Its end within 10% |\n|---|---|---|")
    slow = {"Step": np.arange(4000) < 1300, "Ramp": np.maximum(1 - np.arange(4000) / 1300, 0)}
    for shape, sd, correlation in WARM_UPS:
        rng, level = np.random.default_rng(0), 1 + 0.3 * slow[shape]
        found = (explained(level * noise(rng, 4000, sd, correlation)) for _ in range(TRIALS))
        share = np.mean([abs((steady.start_query or 0) - 1300) <= 130 for steady in found])
        print(f"| {shape} | {sd:.0%}, correlated at {correlation} | {share:.1%} |")


def jmh(archive):
    labelled = []
    with zipfile.ZipFile(archive) as files:
        for name in (n for n in files.namelist() if "timeseries/" in n and n.endswith(".json")):
            labels = json.loads(files.read(name.replace("timeseries", "classification")))
            forks = map(np.array, json.loads(files.read(name)))
            labelled += zip(forks, labels["forks"], labels["steady_state_starts"], strict=True)
    steady = [(times, start) for times, label, start in labelled if label == "steady state"]
    never = [times for times, label, _ in labelled if label != "steady state"]
    rows = {}
    for method in METHODS.values():
        # An iteration lasted 100 ms.
        def kept(times, method=method):
            return method(times, 100.0 * np.arange(1, len(times) + 1))

        errors = [
            abs(times[part].mean() / times[start:].mean() - 1)
            for times, start in steady
            if (part := kept(times))
        ]
        refused = sum(kept(times) is None for times in never)
        for name, cell in {
            f"Steady, of the {len(steady)} so labelled": len(errors),
            f"Not steady, of the {len(never)} so labelled": refused,
            "Agreement": f"{(len(errors) + refused) / len(labelled):.0%}",
            "Its mean within 0.5% of the labelled one": f"{np.mean(np.array(errors) <= 0.005):.0%}",
            "Within 5%, the labels' own tolerance": f"{np.mean(np.array(errors) <= 0.05):.0%}",
        }.items():
            rows.setdefault(name, []).append(str(cell))
    table("Java forks", rows)


def trtexec(folder):
    rows = {}
    for path in sorted(folder.glob("*.timing.json.gz")):
        trace = json.loads(gzip.decompress(path.read_bytes()))
        times, ends_ms = (
            np.array([r[key] for r in trace]) for key in ("computeMs", "endComputeMs")
        )
        last_half = times[len(times) // 2 :].mean()
        parts = (method(times, ends_ms) for method in METHODS.values())
        name = f"{path.name.removesuffix('.timing.json.gz')} ({find_steady_state(times).verdict})"
        rows[name] = [f"{times[p].mean() / last_half - 1:+.2%}" if p else "none" for p in parts]
    table("Trace: the mean against that of its last half", rows)


def speed():
    times = noise(np.random.default_rng(0), 1_000_000, 0.02, 0.9)
    times[:50_000] *= 1.3
    took = []
    for work in (find_steady_state, np.sort) * 5:
        start = perf_counter()
        work(times)
        took.append(perf_counter() - start)
    ours_s, sort_s = np.median(np.reshape(took, (-1, 2)), axis=0)
    print(f"\nA million queries: {ours_s:.3f} s, {ours_s / sort_s:.1f} times np.sort's")


if __name__ == "__main__":
    planted()
    warm_up_end()
    for folder in map(Path, sys.argv[1:]):
        jmh(folder / "jmh" / "data_reduced.zip")
        trtexec(folder / "trtexec")
    speed()
