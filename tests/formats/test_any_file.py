"""Every format, however it is saved, cut or garbled."""

import gzip
import json
import re
from contextlib import suppress

import files
import numpy as np
import pytest
from files import explained, ids, layer, log
from hypothesis import given, settings
from hypothesis import strategies as st

from steadyrt import InputError, diff, explain, load, save, to_text
from steadyrt.formats.record_file import to_json_without_samples

TIMES = 1 + np.sin(np.arange(60)) / 50
AVERAGES = [f"Average on 10 runs - GPU latency: {t:g} ms - Host latency: 2 ms" for t in TIMES[:25]]
TABLE = "=== Profile (5 iterations ) ===\nLayer Time Avg. Time %\na 5 1 100\nTotal 5 1 100"
SAMPLES = {
    "log": log("Batch: 4", "Starting inference", files.summary(TIMES), TABLE),
    "averages": log("Timing trace has 250 queries over 3 s", *AVERAGES),
    "blocks": log(files.BLOCKS),
    "verbose": files.verbose_build(a={1: 0.5, 2: 0.6}, b={3: 0.1}),
    "times": files.trace(TIMES, "7.2"),
    "profile": files.profile(a=1, b=2, c=0, d=4),
    "layers": files.layer_info(*(layer(name, nodes=[name]) for name in "abcd")),
    "replay": files.replay(a=1, b=-2, c=3, d=4),
    "tegrastats": files.tegrastats(*["GR3D_FREQ 99%@[611,0]"] * 5),
    "smi": files.smi(*[(1980, 99, 4)] * 5),
    "dmon": files.DMON,
    "table": "start_s;latency_ms\n" + "".join(f"{i};{t:.4f}\n" for i, t in enumerate(TIMES)),
    "trex": json.dumps({"performance_summary": {"Throughput": 5, "Latency": [1, 2, 1.5, 1.5, 2]}}),
}
ENCODINGS = {
    "gzip": lambda text: gzip.compress(text.encode()),
    "CRLF": lambda text: text.replace("\n", "\r\n").encode(),
    "BOM": lambda text: text.encode("utf-8-sig"),
    "PowerShell": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "UTF-16 without a BOM": lambda text: text.encode("utf-16-be"),
    "gzipped UTF-16": lambda text: gzip.compress(text.encode("utf-16")),
    "colours": lambda text: "\n".join(f"\x1b[1;32m{x}\x1b[0m" for x in text.split("\n")).encode(),
    "no last newline": lambda text: text.rstrip("\n").encode(),
}


def essence(record):
    return json.loads(to_json_without_samples(record)) | {"created": None}


@pytest.mark.parametrize("name", SAMPLES)
def test_every_encoding_gives_the_same(tmp_path, name):
    plain = essence(explained(tmp_path, file=SAMPLES[name]))
    for encoding, encode in ENCODINGS.items():
        found = essence(explained(tmp_path, file=encode(SAMPLES[name])))
        for build in (*found["builds"], *plain["builds"]):
            build["identity"] = None
        assert found == plain, encoding


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("start", ["", "\x1b[1m", "# coding: latin-1\n"])
def test_names_outside_ascii_are_kept(tmp_path, encoding, start):
    name = "\N{MICRO SIGN}-Schicht_\N{EURO SIGN}"
    record = explained(tmp_path, p=(start + files.profile(**{name: 1})).encode(encoding))
    assert record.profiles[0].layers[0].name == name


@pytest.mark.parametrize("name", sorted(SAMPLES.keys() - {"table", "trex"}))
def test_a_truncated_file_gives_what_it_holds_and_says_so(tmp_path, name):
    text = SAMPLES[name]
    record = explained(tmp_path, file=text[: text.rindex("\n", 0, len(text) * 9 // 10) + 9])
    assert "truncated" in ids(record)
    assert not record.is_empty


def test_a_truncated_gzip_stream_loses_only_its_last_line(tmp_path, rng):
    times = rng.uniform(1, 2, 5000).round(6)
    packed = gzip.compress("\n".join(map(str, ["ms", *times])).encode())
    record = explained(tmp_path, file=packed[: len(packed) // 2])
    found = record.runs[0].samples.latency_ms
    assert "truncated" in ids(record)
    assert len(found) > 2000
    assert np.array_equal(found, times[: len(found)])


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"1.5\n" * 300_000, "over 1 MiB"),
        (gzip.compress(b"1.5\n" * 300_000), "over 1 MiB"),
        (gzip.compress(gzip.compress(b"1.5\n")), "gzipped twice"),
        (b"[" * 100_000, "nested over 64"),
        (b'{"Layers": ' + b"[" * 100, "nested over 64"),
        (b'[{"computeMs": ' + b"[" * 100, "nested over 64"),
        (b'[{"computeMs": 1}]' * 1001, "over 1,000 runs"),
        (b"&&&& RUNNING x\n" * 5000, "over 1,000 runs"),
        (bytes(range(256)), "not a text file"),
        (b"\n", "is empty"),
    ],
    ids=range(10),
)
def test_limits(tmp_path, content, cause):
    with pytest.raises(InputError, match=cause):
        explained(tmp_path, {"max_mib": 1}, file=content)


def small_record():
    record = json.loads(gzip.decompress(files.RECORD_FORMAT_1.read_bytes()))
    record["build"]["layer_info"] = SAMPLES["layers"]
    record["runs"] = record["runs"][:1]
    samples = record["runs"][0]["samples"]
    samples |= {name: column[:25] for name, column in samples.items()}
    return json.dumps(record, indent=0)


ODD = st.sampled_from(
    [
        "",
        "0",
        "-1",
        "nan",
        "inf",
        "1e999",
        "1e99",
        "1e-99",
        "9" * 30,
        "null",
        "true",
        "[]",
        "{}",
        '"',
        '"x"',
        "\\ud800",
        '"\\ud800"',
        "\n",
        "\x00",
        "\x1b[31m",
        ",",
        ";",
        "#",
        "[",
        "{",
        "٣",
        "²",
    ]
)
EDITS = st.lists(st.tuples(st.floats(0, 0.999), st.integers(0, 3), ODD), min_size=1, max_size=6)


def garbled(text, edits):
    """Each edit replaces a number, a token, a token wherever it occurs, or the rest of the file."""
    tokens = re.findall(r"[\w.]+|.", text, re.DOTALL)
    numbers = [index for index, token in enumerate(tokens) if token[0].isdigit()]
    for place, how, odd in edits:
        index = numbers[int(place * len(numbers))] if how == 0 else int(place * len(tokens))
        if how == 2:
            tokens = [odd if token == tokens[index] else token for token in tokens]
        else:
            tokens[index] = odd
        if how == 3:
            tokens[index + 1 :] = [""] * (len(tokens) - index - 1)
    return "".join(tokens)


@pytest.mark.slow
@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("text", [*SAMPLES.values(), small_record()], ids=[*SAMPLES, "record"])
@settings(max_examples=80)
@given(edits=EDITS)
def test_a_garbled_file_gives_a_result_or_a_message(tmp_path_factory, text, edits):
    folder = tmp_path_factory.getbasetemp()
    whole, bad, saved = folder / "whole", folder / "garbled", folder / "saved.json"
    whole.write_text(text)
    bad.write_text(garbled(text, edits), encoding="utf-8")
    records = [explain([bad, whole])]
    with suppress(InputError):
        records.append(diff(whole, bad))
    for record in records:
        shown = to_text(record)
        assert shown.replace("\n", "").isprintable()
        save(record, saved)
        assert to_text(load(saved)) == shown
