"""Known latencies, saved in the many ways in which people and their programs save them."""

import json
import random
from typing import NamedTuple

SCALES = {"s": 1e-3, "ms": 1, "us": 1e3, "ns": 1e6}
NAMES = ["latency", "Latency", "inference_time", "time", "Inference Time", "elapsed", "e2e"]
SUFFIXES = ["", "", "", "_yolov8s", " ViT-S", " resnet50", "_fp16", " (batch 1)"]
WITH_UNIT = ["{n}_{u}{s}", "{n} ({u}){s}", "{n}{s} [{u}]", "{n} in {u}"]
TITLES = ["Benchmark of my model(s)", "Duration (s): 30", "Measured in US lab", "Batch,8", "# v2"]
PREFIXES = [
    "[INFO] ",
    "2025-03-01 10:00:{i:02},{x:03} - app - INFO - ",
    "Mar 01 10:00:{i:02} j[7]: ",
]
NEIGHBOURS = {
    "iter": lambda i, t, rng: i,
    "timestamp_ns": lambda i, t, rng: 1772618400000000000 + i * 33000000,
    "t_ms": lambda i, t, rng: i * 200,
    "image": lambda i, t, rng: f"img_{i:04}.jpg",
    "model": lambda i, t, rng: "yolov8s",
    "batch": lambda i, t, rng: 8,
    "gpu": lambda i, t, rng: rng.randint(60, 99),
    "gpu_load": lambda i, t, rng: rng.randint(60, 99),
    "gpu_mb": lambda i, t, rng: rng.randint(900, 990),
    "fps": lambda i, t, rng: round(1000 / t, 2),
    "lat": lambda i, t, rng: round(rng.uniform(48, 49), 4),
    "avg_latency_ms": lambda i, t, rng: round(20 - i / 10, 3),
    "preprocess_ms": lambda i, t, rng: round(rng.uniform(1, 2), 3),
    "elapsed_s": lambda i, t, rng: round(i * 0.03, 2),
    "class": lambda i, t, rng: rng.choice(["cat", "dog", "bus"]),
}


class Saved(NamedTuple):
    text: str
    times_ms: list
    states_unit: bool


def saved(seed):
    rng = random.Random(seed)
    typical = 10 ** rng.uniform(-0.5, 2.7)
    times = [round(typical * rng.lognormvariate(0, 0.1), 3) for _ in range(rng.randint(8, 59))]
    unit, states_unit = rng.choice(list(SCALES)), rng.random() < 0.85
    values = [round(t * SCALES[unit], 6) for t in times]
    values = [round(value) for value in values] if unit in ("us", "ns") else values
    form = rng.choice(WITH_UNIT) if states_unit else "{n}{s}"
    heading = form.format(n=rng.choice(NAMES), u=unit, s=rng.choice(SUFFIXES))
    names = [name for name in rng.sample(list(NEIGHBOURS), rng.randint(0, 3)) if name != heading]
    names.insert(rng.randint(0, len(names)), heading)
    rows = [
        [value if name == heading else NEIGHBOURS[name](i, t, rng) for name in names]
        for i, (t, value) in enumerate(zip(times, values, strict=True))
    ]
    write = rng.choice([_table, _table, _table, _json, _log])
    return Saved(write(rng, names, rows, names.index(heading)), times, states_unit)


def _table(rng, names, rows, column):
    total = sum(row[column] for row in rows)
    footers = [("", total), ("Total", total), ("Yhteensä", total), ("stddev", total / 400)]
    for label, value in rng.sample(footers, rng.choice([0, 0, 1, 1, 2])):
        if len(names) > 1 or (value == total and rows[-1][column] != round(total, 6)):
            rows.append([""] * len(names))
            rows[-1][int(column == 0) % len(names)] = label
            rows[-1][column] = round(value, 6)
    separator = rng.choice([",", ",", ", ", ";", "\t", " | ", "   "])
    comma = separator == ";" and rng.random() < 0.5
    cells = [
        [str(c).replace(".", ",") if comma and isinstance(c, float) else str(c) for c in row]
        for row in (names, *rows)
    ]
    end = separator.strip() * (rng.random() < 0.15)
    prefix = rng.choice(PREFIXES) if separator == "," and rng.random() < 0.2 else ""
    lines = [_prefixed(rng, prefix, i) + separator.join(row) + end for i, row in enumerate(cells)]
    return "\n".join([*rng.sample(TITLES, rng.choice([0, 0, 1, 2])), *lines, ""])


def _json(rng, names, rows, column):
    records = [dict(zip(names, row, strict=True)) for row in rows]
    columns = {name: [record[name] for record in records] for name in names}
    lines = "".join(json.dumps(record) + "\n" for record in records)
    whole = rng.choice([records, {"total_time_s": 3, "results": records}, columns])
    return rng.choice([lines, json.dumps(whole, indent=rng.choice([None, 1]))])


def _log(rng, names, rows, column):
    prefix, (equals, between) = rng.choice(["", *PREFIXES]), rng.choice([("=", " "), (": ", ", ")])
    lines = [between.join(f"{n}{equals}{c}" for n, c in zip(names, r, strict=True)) for r in rows]
    lines = ["Engine loaded in 310 ms"] * rng.randint(0, 1) + lines
    lines += [f"Average {names[column]}{equals}{rows[0][column]}"] * rng.randint(0, 1)
    return "".join(f"{_prefixed(rng, prefix, i)}{line}\n" for i, line in enumerate(lines))


def _prefixed(rng, prefix, number):
    return prefix.format(i=number % 60, x=rng.randint(0, 999))
