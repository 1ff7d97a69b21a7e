"""Files that are meant for sharing name no home folder and no cluster."""

import re
import subprocess

import models
import pytest
from command import environment, steadyrt
from files import H200, RECORD_FORMAT_1, write_runs

import steadyrt as api
from steadyrt.formats.privacy import anonymous


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("/data/people/ann/m.onnx --fp16", "~/m.onnx --fp16"),
        ("--inputs=x:/data/people/ann/a.npy", "--inputs=x:~/a.npy"),
        ("It is in /data/people/ann.", "It is in ~."),
        ("--onnx=/home/bob/m.onnx", "--onnx=~user/m.onnx"),
        (r'"a\n/Users/bob/m.onnx"', r'"a\n~user/m.onnx"'),
        (r'"C:\\Users\\Bob B\\m.onnx"', r'"~\\m.onnx"'),
        ("tcp://gpu7.example.invalid:8786", "tcp://HOST:8786"),
        ('["--scheduler","gpu7:8786"]', '["--scheduler","HOST:8786"]'),
        ("/data/people/anna/m.onnx", None),
        ("/net/home/conv/Conv and runs/home/a.csv", None),
    ],
)
def test_what_is_taken_out(monkeypatch, text, expected):
    monkeypatch.setenv("HOME", "/data/people/ann")
    assert anonymous(text) == (expected or text)


def test_a_node_that_is_named_like_a_short_home_keeps_its_name(monkeypatch):
    monkeypatch.setenv("HOME", "/usr")
    assert anonymous("/usr/conv/Conv /usr/bin/m.onnx") == "/usr/conv/Conv ~/bin/m.onnx"


def test_no_saved_form_holds_the_home_and_the_command_still_runs(tmp_path, rng):
    home = tmp_path / "ann lee"
    runs, env = write_runs(home / "my runs", rng, [1.0, 1.01]), environment(HOME=str(home))
    flags = ("-o", "r.json", "--html", "r.html", "--export-trace", "r.trace")
    steadyrt("warmup", "--from", runs, *flags, cwd=tmp_path, env=env)
    steadyrt("report", tmp_path / "r.json", "--markdown", "r.md", "--csv", "r.csv", cwd=tmp_path)
    texts = {path.suffix: path.read_text() for path in tmp_path.glob("r.*")}
    assert len(texts) == 5
    assert [suffix for suffix, text in texts.items() if "ann lee" in text] == []

    line = re.search(r"```sh\nsteadyrt (.*)", texts[".md"])[1]
    words = subprocess.check_output(["bash", "-c", rf"printf '%s\n' {line}"], env=env, text=True)
    assert words.splitlines()[:3] == ["warmup", "--from", str(runs)]


def test_a_report_takes_them_out_of_an_older_record():
    record = api.load(RECORD_FORMAT_1)
    record.command = ["steadyrt", "variance", "/home/bob/m.onnx", "--scheduler", "gpu7:8786"]
    assert not re.search("bob|gpu7", api.report(record).markdown)
    assert record.command[2] == "/home/bob/m.onnx"


def test_a_report_numbers_the_hosts_of_an_older_record():
    record = api.load(H200 / "variance-fleet-format-1.json.gz")
    assert record.devices[0].place.name == "vm GPU 0"
    markdown = api.report(record).markdown
    assert ("host1 GPU 0" in markdown, "vm GPU" in markdown) == (True, False)


def test_a_call_is_kept_without_the_values_of_its_inputs(tmp_path):
    model = models.write_model(tmp_path / "m.onnx", "(int64[2] x) => (int64[2] y) { y = Abs(x) }")
    record = api.bench(
        model, inputs={"x": [4711, 4712]}, backend="onnxruntime", runs=1, run_time=0.02
    )
    assert record.call.startswith(f"steadyrt.bench('{model}', inputs={{'x': ...}}, backend=")
