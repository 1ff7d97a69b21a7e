import os
from functools import partial

from steadyrt.runner.supervisor import Watch, run_job


def test_workers_switch_off_the_telemetry_of_onnx_runtime(monkeypatch):
    monkeypatch.delenv("ORT_DISABLE_TELEMETRY")
    job = partial(os.getenv, "ORT_DISABLE_TELEMETRY")
    assert run_job(job, "The job", Watch(60)) == "1"
