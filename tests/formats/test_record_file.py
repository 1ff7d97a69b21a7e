"""Records that earlier releases saved in format 1 open whole, and bad ones are refused."""

import gzip
import json

import pytest
from files import H200, RECORD_FORMAT_1

from steadyrt import InputError, load, save, to_text
from steadyrt.analysis.run import analyse_run

TEXT = gzip.decompress(RECORD_FORMAT_1.read_bytes()).decode()


def holds(whole, part):
    """Later releases may add keys, and nothing else."""
    if isinstance(part, dict):
        return all(key in whole and holds(whole[key], value) for key, value in part.items())
    if isinstance(part, list):
        return len(whole) == len(part) and all(map(holds, whole, part))
    return whole == part


@pytest.mark.parametrize(
    "path", sorted(H200.parent.glob("*/*-format-1.json.gz")), ids=lambda p: p.name
)
def test_format_1_opens_whole(tmp_path, path):
    record = load(path)
    save(record, tmp_path / "again.json")
    saved = json.loads(gzip.decompress(path.read_bytes()))
    assert holds(json.loads((tmp_path / "again.json").read_text()), saved)
    assert load(tmp_path / "again.json") == record
    assert max(map(len, to_text(record).splitlines())) <= 80


def test_the_recorded_samples_give_the_recorded_figures():
    for run in load(RECORD_FORMAT_1).runs:
        again = analyse_run(run.source, run.samples, run.telemetry)
        assert again.latency_ms.mean == pytest.approx(run.latency_ms.mean, rel=1e-3)
        assert again.gpu.gpu_mhz.min == 1980


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_record_that_windows_saved_again_is_the_same(tmp_path, encoding):
    (tmp_path / "r.json").write_text(TEXT, encoding=encoding)
    assert load(tmp_path / "r.json") == load(RECORD_FORMAT_1)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (TEXT[:5000], "not a complete steadyrt record"),
        ("[]", "not a complete steadyrt record"),
        (TEXT.replace('"start_ms":[', '"start_ms":[1,'), "differ in length"),
        (TEXT.replace('"format_version":1', '"format_version":99'), "Upgrade steadyrt"),
    ],
    ids=["truncated", "other JSON", "uneven columns", "newer"],
)
def test_a_bad_record_is_named(tmp_path, text, message):
    (tmp_path / "r.json").write_text(text)
    with pytest.raises(InputError, match=message):
        load(tmp_path / "r.json")
