"""`--python`: workers in another environment, which here has another version of ONNX Runtime."""

import pickle
import sys
import sysconfig
import venv
from pathlib import Path, PurePosixPath

import numpy as np
import pytest

import steadyrt
from steadyrt import pickling
from steadyrt.runner.interpreters import checked_version

pytestmark = pytest.mark.real_processes
OURS = f"import site; site.addsitedir({sysconfig.get_path('purelib')!r})"


@pytest.fixture
def environment(tmp_path, monkeypatch):
    """Makes an environment, whose Python runs these lines as it starts."""
    monkeypatch.delenv("PYTHONPATH", raising=False)
    checked_version.cache_clear()

    def make(*lines):
        venv.create(folder := tmp_path / "env", symlinks=True)
        (packages,) = folder.glob("lib/python*/site-packages")
        (packages / "own.pth").write_text("\n".join(lines))
        return str(folder / "bin" / "python")

    return make


@pytest.mark.slow
def test_two_versions_are_interleaved_and_their_outputs_compared(environment):
    python = environment(OURS, "import onnxruntime; onnxruntime.__version__ = '1.0.0'")
    common = {"backend": "onnxruntime", "threads": 1}
    old = {"model": "demo:tiny", "python": python}
    record = steadyrt.compare(old, "demo:tiny", runs=2, run_time=0.05, **common)
    assert (record.design, record.differences) == ("interleaved", [])
    a, b = (side.builds[0].build.library_version for side in record.sides)
    assert a == "1.0.0" != b

    quick = {"levels": "call", "calls": 2, "no_reference": True, **common}
    steadyrt.determinism("demo:tiny", python=python, save_fingerprint="old.json", **quick)
    record = steadyrt.determinism("demo:tiny", against="old.json", **quick)
    assert record.levels.machine.exact
    assert record.against.changed["library"][0] == "ONNX Runtime 1.0.0"

    steadyrt.lock(
        "demo:tiny", python=python, lock="a.lock", runs=1, max_time=1, grid="threads=1", **common
    )
    assert steadyrt.build("demo:tiny", python=python, lock="a.lock", load=False).verified
    with pytest.raises(steadyrt.InputError, match="no build for this machine"):
        steadyrt.build("demo:tiny", lock="a.lock")


@pytest.mark.parametrize(
    ("lines", "said"),
    [
        ([], r"has no steadyrt.*python -m pip install \."),
        ([OURS, "import steadyrt._version as v; v.__version__ = '0.0.1'"], "another version"),
        ([OURS, "import sys; sys.modules['msgspec'] = None"], "lacks msgspec"),
        (
            [OURS, "import sys; sys.modules['onnxruntime'] = None"],
            "--python .*: ONNX Runtime cannot",
        ),
    ],
)
def test_what_an_environment_lacks_is_named(environment, lines, said):
    with pytest.raises(steadyrt.InputError, match=said):
        steadyrt.bench("demo:tiny", backend="onnxruntime", python=environment(*lines))


@pytest.mark.parametrize(
    ("python", "said"), [(".", "cannot be started"), ("/bin/true", "not Python")]
)
def test_what_is_no_python_is_refused(python, said):
    with pytest.raises(steadyrt.InputError, match=said):
        steadyrt.bench("demo:tiny", python=python)


def test_pickles_from_a_later_python_and_numpy_are_read(monkeypatch):
    monkeypatch.setitem(sys.modules, "pathlib._local", None)
    assert pickling.loads(b"cpathlib._local\nPurePosixPath\n(Va/b\ntR.") == PurePosixPath("a/b")
    assert b"_frombuffer" not in (data := pickling.dumps([np.arange(3), Path("a")]))
    assert pickle.loads(data)[0].tolist() == [0, 1, 2]
