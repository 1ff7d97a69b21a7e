from types import SimpleNamespace

import ml_dtypes
import models
import numpy as np
import onnxruntime
import pytest

from steadyrt import InputError, RunError
from steadyrt.backends.loop_config import LoopConfig
from steadyrt.backends.onnxruntime import backend
from steadyrt.backends.onnxruntime.profiling import check_placement, executed_nodes
from steadyrt.backends.onnxruntime.session import OrtSession, import_ort
from steadyrt.backends.protocol import BuildTask
from steadyrt.formats.model_file import open_model
from steadyrt.records.options import Options

CPU_ONLY = "CUDAExecutionProvider" not in onnxruntime.get_available_providers()


def task(folder, **options):
    return BuildTask(open_model(models.dense(folder)), Options(**options), folder)


def test_threads_and_optimisation_level_reach_the_session(tmp_path):
    session = OrtSession(onnxruntime, task(tmp_path, threads=2, optimization_level=1))
    settings = session.handle.get_session_options()
    assert settings.intra_op_num_threads == 2
    assert settings.graph_optimization_level.name == "ORT_ENABLE_BASIC"


@pytest.mark.skipif(not CPU_ONLY, reason="needs an ONNX Runtime without CUDA")
@pytest.mark.filterwarnings("ignore:Specified provider")
def test_a_fall_back_to_the_cpu_is_an_error(tmp_path):
    with pytest.raises(InputError, match="install onnxruntime-gpu"):
        import_ort("cuda")
    with pytest.raises(InputError, match="would have fallen back to the CPU"):
        OrtSession(onnxruntime, task(tmp_path, provider="cuda"))


def test_the_tensorrt_provider_builds_once_for_all_runs(tmp_path):
    def session(path, settings, providers, **_):
        names = [name for name, _ in providers]
        return SimpleNamespace(
            asked=dict(providers), get_providers=lambda: names, disable_fallback=int
        )

    ort = SimpleNamespace(
        SessionOptions=SimpleNamespace,
        InferenceSession=session,
        get_available_providers=lambda: ["TensorrtExecutionProvider", "CUDAExecutionProvider"],
    )
    wanted = task(
        tmp_path, provider="tensorrt", device=1, provider_options={"trt_fp16_enable": "True"}
    )
    assert OrtSession(ort, wanted).handle.asked == {
        "TensorrtExecutionProvider": {
            "device_id": "1",
            "trt_engine_cache_enable": "True",
            "trt_engine_cache_path": str(tmp_path),
            "trt_fp16_enable": "True",
        },
        "CUDAExecutionProvider": {"device_id": "1"},
    }


def test_nodes_left_on_the_cpu_are_found_in_a_real_profile(tmp_path):
    session = OrtSession(onnxruntime, task(tmp_path), tmp_path / "profile")
    session.run({"x": np.ones((1, 4), np.float32)})
    nodes = executed_nodes(session)
    assert check_placement(nodes, "cpu") == []
    with pytest.raises(RunError, match=r"took none of the model's nodes \(MatMul\)"):
        check_placement(nodes, "cuda")
    on_gpu = {"provider": "CUDAExecutionProvider"}
    (finding,) = check_placement([*nodes, on_gpu], "cuda")
    assert finding.message == "1 of 2 nodes ran on CPUExecutionProvider: MatMul."


def test_a_model_with_a_type_that_numpy_lacks_can_be_profiled(tmp_path):
    graph = "(bfloat16[4] x) => (float[4] y) { y = Cast<to = 1>(x) }"
    model = open_model(models.write_model(tmp_path / "m.onnx", graph))
    opened = backend.OnnxRuntime("onnxruntime", BuildTask(model, Options(), tmp_path))
    times = opened.profile({"x": np.ones(4, ml_dtypes.bfloat16)}, LoopConfig(0, 3, 3))
    assert len(times.queries) == 3


@pytest.fixture
def on_cuda(tmp_path, monkeypatch):
    def open_version(version):
        monkeypatch.setattr(backend, "import_ort", lambda _: SimpleNamespace(__version__=version))
        monkeypatch.setattr(backend.OnnxRuntime, "_gpu", lambda _: None)
        graph = "(float[1, 1, 4] x) => (float[1, 1, 4] y) { y = Conv(x, w) }"
        path = models.write_model(tmp_path / "m.onnx", graph, w=np.ones((1, 1, 1), np.float32))
        convolving = BuildTask(open_model(path), Options(provider="cuda"), tmp_path)
        return backend.OnnxRuntime("onnxruntime", convolving)

    return open_version


@pytest.mark.parametrize(
    ("version", "searches"), [("1.19.2", ["HEURISTIC"]), ("1.20.0", ["HEURISTIC", "EXHAUSTIVE"])]
)
def test_a_lock_races_the_untimed_cudnn_searches_but_not_the_fallback(on_cuda, version, searches):
    assert list(on_cuda(version).info().grid.values()) == [searches]


@pytest.mark.parametrize(("version", "searches"), [("1.19.2", ["HEURISTIC"]), ("1.20.0", [])])
def test_cudnns_search_is_blamed_and_replaced_only_where_it_times(on_cuda, version, searches):
    survey = on_cuda(version).survey({})
    tried = [one.options.get("provider_options", {}) for one in survey.settings]
    assert [search for options in tried for search in options.values()] == searches
    assert [hazard.setting.partition("=")[2] for hazard in survey.hazards] == searches
