"""The machine decides the default backend. No flag changes it, and the CPU replaces no GPU."""

from pathlib import Path

import pytest
from command import environment, steadyrt

from steadyrt import InputError
from steadyrt.backends import registry
from steadyrt.backends.pinning import Pinning
from steadyrt.backends.probing import Probing
from steadyrt.backends.protocol import (
    BackendUnavailable,
    BaseBackend,
    BuildTask,
    LayerTiming,
    NotInstalled,
)
from steadyrt.backends.tensorrt.backend import TensorRt
from steadyrt.formats.model_file import ModelFile
from steadyrt.records.options import Options


@pytest.fixture
def choose(monkeypatch):
    def on_machine(gpu, tensorrt_error=None, **options):
        def start(*_):
            if tensorrt_error:
                raise tensorrt_error

        monkeypatch.setattr(registry, "has_gpu", lambda: gpu)
        monkeypatch.setattr(TensorRt, "__init__", start)
        task = BuildTask(ModelFile(Path("m.onnx"), "onnx"), Options(**options), Path())
        name, _, findings = registry.choose_backend(task)
        return name, [finding.id for finding in findings]

    return on_machine


def test_the_default_is_tensorrt_with_a_gpu_and_quietly_the_cpu_without(choose):
    assert choose(True) == ("tensorrt", [])
    assert choose(False, BackendUnavailable("No driver.")) == ("onnxruntime", [])
    with pytest.raises(InputError, match=r"--fp16.*no NVIDIA GPU"):
        choose(False, fp16=True)


@pytest.mark.parametrize("options", [{"threads": 1}, {"provider": "cpu"}, {"deterministic": True}])
def test_a_flag_never_changes_the_backend(choose, options):
    with pytest.raises(InputError, match=r"tensorrt backend does not.*--backend onnxruntime"):
        choose(True, **options)
    assert choose(True, backend="onnxruntime", **options) == ("onnxruntime", [])


def test_a_gpu_without_tensorrt_is_never_left_idle_in_silence(choose):
    missing = NotInstalled("TensorRT is not installed.")
    assert choose(True, missing) == ("onnxruntime", ["gpu-not-used"])
    assert choose(True, missing, threads=1) == ("onnxruntime", ["gpu-not-used"])


def test_a_tensorrt_that_cannot_use_the_gpu_is_an_error(tmp_path):
    (tmp_path / "tensorrt.py").write_text("raise ImportError('libnvinfer.so.10 is missing')")
    env = environment("gpu")
    env["PYTHONPATH"] = f"{tmp_path}:{env['PYTHONPATH']}"
    error = steadyrt("bench", "demo:tiny", env=env, status=2).stderr
    assert "libnvinfer.so.10" in error
    assert "--backend onnxruntime" in error


@pytest.mark.parametrize("capability", [LayerTiming, Probing, Pinning])
def test_a_capability_must_be_declared_and_a_method_of_that_name_is_not_enough(capability):
    methods = dict.fromkeys(capability.__abstractmethods__, print)
    declared, undeclared = (
        type("B", (base,), methods)("b", None) for base in (capability, BaseBackend)
    )
    assert capability.require(declared) is declared
    with pytest.raises(InputError, match=f"The b backend cannot {capability.ACTION}"):
        capability.require(undeclared)
