import os
from pathlib import Path

import pytest

from steadyrt import InputError
from steadyrt.formats.files import Destination, check_destinations, write_atomically


def test_a_failed_write_leaves_the_old_file_alone(tmp_path, monkeypatch):
    def full(descriptor):
        raise OSError(28, "No space left on device")

    path = tmp_path / "record.json"
    path.write_text("old")
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(InputError, match="No space"):
        write_atomically(path, b"new")
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


def test_a_link_is_written_through(tmp_path):
    (tmp_path / "link").symlink_to(tmp_path / "real")
    write_atomically(tmp_path / "link", b"new")
    assert (tmp_path / "real").read_text() == "new"


def test_a_pipe_is_written_to_and_not_replaced(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    reader = os.open(pipe, os.O_RDONLY | os.O_NONBLOCK)
    write_atomically(pipe, b"new")
    assert os.read(reader, 9) == b"new"
    os.close(reader)


@pytest.mark.parametrize(
    ("outputs", "message"),
    [
        (["model"], "is an input"),
        (["alias"], "is an input"),
        (["a", "./a"], "another output"),
        (["."], "is a folder"),
        (["absent/a"], "does not exist"),
    ],
)
def test_unsafe_destinations_are_refused(tmp_path, monkeypatch, outputs, message):
    monkeypatch.chdir(tmp_path)
    Path("model").touch()
    Path("alias").hardlink_to("model")
    with pytest.raises(InputError, match=message):
        check_destinations([Destination(Path(name)) for name in outputs], [Path("model")])
