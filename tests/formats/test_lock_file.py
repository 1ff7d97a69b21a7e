import json
from pathlib import Path

import pytest
from msgspec import structs

from steadyrt.errors import InputError
from steadyrt.formats.lock_file import locked_options, read_lock, write_lock
from steadyrt.records.lock import Pins

SAMPLES = sorted((Path(__file__).parents[1] / "recordings").glob("*/*-format-1.lock"))


@pytest.fixture
def path(tmp_path):
    lock = read_lock(SAMPLES[0])
    (entry,) = lock.entries
    other = structs.replace(entry.target, device="Another GPU")
    lock.entries.append(
        structs.replace(entry, target=other, pins=Pins("a cache", {}, b"ptrt" * 99))
    )
    write_lock(lock, tmp_path / "m.lock")
    return tmp_path / "m.lock"


@pytest.mark.parametrize("sample", SAMPLES, ids=lambda sample: sample.name)
def test_a_lock_from_a_gpu_opens_whole_and_is_written_the_same(sample, tmp_path):
    lock = read_lock(sample)
    assert lock.entries[0].tactics.layers
    assert locked_options(lock.entries[0], "").backend == lock.entries[0].target.backend
    write_lock(lock, tmp_path / "again.lock")
    assert read_lock(tmp_path / "again.lock") == lock


@pytest.mark.parametrize(
    "save",
    [
        lambda text: text.replace("\n", "\r\n").encode(),
        lambda text: text.encode("utf-8-sig"),
        lambda text: text.encode("utf-16"),
        lambda text: json.dumps(json.loads(text), indent="\t", sort_keys=True).encode(),
    ],
    ids=["CRLF", "BOM", "UTF-16", "reformatted"],
)
def test_what_git_and_editors_do_to_text_is_no_edit(path, save):
    before = read_lock(path)
    path.write_bytes(save(path.read_text()))
    assert read_lock(path) == before
    assert before.entries[0].pins.timing_cache == b"ptrt" * 99


def test_a_device_may_be_removed_but_not_doubled(path):
    found = json.loads(path.read_text())
    path.write_text(json.dumps(found | {"entries": found["entries"][1:]}))
    assert len(read_lock(path).entries) == 1
    path.write_text(json.dumps(found | {"entries": found["entries"] * 2}))
    with pytest.raises(InputError, match="two builds for one device"):
        read_lock(path)


@pytest.mark.parametrize(
    ("damage", "words"),
    [
        (lambda text: text.replace("Another GPU", "My GPU"), "was edited"),
        (lambda text: text.replace('"name": "', '"name": "x', 1), "was edited"),
        (lambda text: text[: len(text) // 2], "incomplete or damaged"),
        (lambda text: text.replace('"format_version": 1', '"format_version": 2'), "Upgrade"),
        (lambda text: text.replace('"format_version": 1', '"format_version": "1"'), "damaged"),
        (lambda text: text.replace('"entries"', '"entrees"'), "lacks 'entries'"),
        (lambda text: f"<<<<<<< ours\n{text}=======\n>>>>>>> theirs\n", "merge conflict"),
        (lambda text: "# poetry\n", "not a steadyrt lock"),
        (lambda text: '["steadyrt-lock", ' + "[" * 9999, "nested"),
        (lambda text: "", "empty"),
    ],
)
def test_a_bad_lock_gets_its_cause(path, damage, words):
    path.write_text(damage(path.read_text()))
    with pytest.raises(InputError, match=words):
        read_lock(path)


def test_no_changed_byte_passes_for_another_lock(path, rng):
    before, data = read_lock(path), path.read_bytes()
    for at in rng.integers(len(data), size=300):
        path.write_bytes(data[:at] + bytes([data[at] ^ 1 << rng.integers(7)]) + data[at + 1 :])
        try:
            found = read_lock(path)
        except InputError:
            continue
        assert found == before


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"plugins": ["evil.so"]}, "a lock must not set"),
        ({"timing_cache": "secret"}, "a lock must not set"),
        ({"provider_options": {"trt_extra_plugin_lib_paths": "evil.so"}}, "cannot contain"),
        ({"provider_options": {"gpu_external_alloc": "1234"}}, "cannot contain"),
        ({"from_the_future": 1}, "Upgrade"),
    ],
)
def test_a_lock_with_a_true_checksum_still_names_no_code(path, options, words):
    with pytest.raises(InputError, match=words):
        locked_options(structs.replace(read_lock(path).entries[0], options=options), "m.lock")
