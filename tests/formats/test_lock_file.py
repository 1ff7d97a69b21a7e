import json
from pathlib import Path

import pytest
from msgspec import structs

from steadyrt.errors import InputError
from steadyrt.formats.lock_file import locked_options, read_lock, write_lock
from steadyrt.records.lock import Pins

SAMPLES = sorted((Path(__file__).parents[1] / "recordings").glob("*/*-format-?.lock"))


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


def test_format_1_loses_no_choice_and_no_digest():
    recordings = SAMPLES[0].parents[1]
    saved = json.loads((path := recordings / "h200" / "inductor-format-1.lock").read_text())
    old, pins = saved["entries"][0]["pins"]["choices"], read_lock(path).entries[0].pins
    assert (list(pins.choices), pins.key_format) == (list(old), 1)
    fusion, template, *kernels = old
    assert f"later {pins.choices[fusion]}" == old[fusion]
    assert " | ".join(pins.candidates_ms[template]) == old[template]
    assert old[template].startswith(f"{pins.choices[template]} | ")
    assert [pins.choices[key] for key in kernels] == [old[key] for key in kernels]

    pins = read_lock(recordings / "tensorrt-8.5" / "program.lock").entries[0].pins
    assert (pins.choices, pins.model_digests) == ({}, {"command": "1bd20d0706e1f83a"})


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
        (lambda text: text.replace('"format_version": 2', '"format_version": 3'), "Upgrade"),
        (lambda text: text.replace('"format_version": 2', '"format_version": "2"'), "damaged"),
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
