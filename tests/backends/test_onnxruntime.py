import json
from pathlib import Path
from types import SimpleNamespace

import models
import numpy as np
import onnxruntime
import pytest

from steadyrt import InputError, RunError
from steadyrt.backends.onnxruntime.pins import session_outlook
from steadyrt.backends.onnxruntime.placement import check_placement
from steadyrt.backends.onnxruntime.probe import survey_session
from steadyrt.backends.onnxruntime.session import check_installed, open_session
from steadyrt.backends.protocol import Task
from steadyrt.formats.model_file import open_model
from steadyrt.records.options import Options

CPU_ONLY = "CUDAExecutionProvider" not in onnxruntime.get_available_providers()


def task(folder, **options):
    return Task(open_model(models.dense(folder)), Options(**options), folder)


def test_threads_and_optimisation_level_reach_the_session(tmp_path):
    session = open_session(onnxruntime, task(tmp_path, threads=2, optimization_level=1), "cpu")
    settings = session.get_session_options()
    assert settings.intra_op_num_threads == 2
    assert settings.graph_optimization_level.name == "ORT_ENABLE_BASIC"


@pytest.mark.skipif(not CPU_ONLY, reason="needs an ONNX Runtime without CUDA")
@pytest.mark.filterwarnings("ignore:Specified provider")
def test_a_fall_back_to_the_cpu_is_an_error(tmp_path):
    with pytest.raises(InputError, match="install onnxruntime-gpu"):
        check_installed(onnxruntime, "cuda")
    with pytest.raises(InputError, match="would have fallen back to the CPU"):
        open_session(onnxruntime, task(tmp_path), "cuda")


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
    wanted = task(tmp_path, device=1, provider_options={"trt_fp16_enable": "True"})
    assert open_session(ort, wanted, "tensorrt").asked == {
        "TensorrtExecutionProvider": {
            "device_id": "1",
            "trt_engine_cache_enable": "True",
            "trt_engine_cache_path": str(tmp_path),
            "trt_fp16_enable": "True",
        },
        "CUDAExecutionProvider": {"device_id": "1"},
    }


def test_nodes_left_on_the_cpu_are_found_in_a_real_profile(tmp_path):
    session = open_session(onnxruntime, task(tmp_path), "cpu", tmp_path / "profile")
    session.run(None, {"x": np.ones((1, 4), np.float32)})
    events = json.loads(Path(session.end_profiling()).read_text())
    assert check_placement(events, "cpu") == []
    with pytest.raises(RunError, match=r"took none of the model's nodes \(MatMul\)"):
        check_placement(events, "cuda")
    on_gpu = {"cat": "Node", "name": "c", "args": {"provider": "CUDAExecutionProvider"}}
    (finding,) = check_placement([*events, on_gpu], "cuda")
    assert finding.message == "1 of 2 nodes ran on CPUExecutionProvider: MatMul."


@pytest.mark.parametrize(
    ("version", "searches"), [("1.19.2", ["HEURISTIC"]), ("1.20.0", ["HEURISTIC", "EXHAUSTIVE"])]
)
def test_a_lock_races_the_cudnn_searches_that_time_nothing_but_not_the_fallback(version, searches):
    build = SimpleNamespace(provider="cuda", library_version=version, device=None)
    assert list(session_outlook(build, Options()).grid.values()) == [searches]


@pytest.mark.parametrize(("is_timed", "searches"), [(True, ["HEURISTIC"]), (False, [])])
def test_cudnns_search_is_blamed_and_replaced_only_where_it_times(tmp_path, is_timed, searches):
    graph = "(float[1, 1, 4] x) => (float[1, 1, 4] y) { y = Conv(x, w) }"
    path = models.write_model(tmp_path / "m.onnx", graph, w=np.ones((1, 1, 1), np.float32))
    convolving = Task(open_model(path), Options(), tmp_path)
    survey = survey_session(convolving, "cuda", times_convolutions=is_timed)
    tried = [one.options.get("provider_options", {}) for one in survey.settings]
    assert [search for options in tried for search in options.values()] == searches
    assert [hazard.setting.partition("=")[2] for hazard in survey.hazards] == searches
