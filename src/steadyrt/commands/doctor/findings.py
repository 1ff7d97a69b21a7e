"""The findings of `steadyrt doctor`."""

from collections.abc import Collection, Iterator

from steadyrt.analysis import machine_findings
from steadyrt.records.checkup import Checkup
from steadyrt.records.finding import Finding, about


def diagnose(record: Checkup, packages: Collection[str]) -> Iterator[Finding | None]:
    for check in record.backends:
        if check.installed and not check.works:
            message = f"{check.name} cannot run."
            yield Finding("backend-unusable", "warning", message, check.problem or "")
    if "onnxruntime" in packages and "onnxruntime-gpu" in packages:
        yield Finding(
            id="onnxruntime-clash",
            severity="warning",
            message="onnxruntime and onnxruntime-gpu are both installed, and overwrite each other.",
            remedy="Run pip uninstall onnxruntime onnxruntime-gpu, and then pip install "
            "onnxruntime-gpu. On a Jetson, install the wheel for your JetPack instead.",
        )
    if record.gpus and any(b.name == "torch" and b.device == "CPU" for b in record.backends):
        message = "PyTorch works on the CPU only, though this machine has a GPU."
        remedy = "Install a CUDA build that nvidia-smi's CUDA version covers: pip install -U torch"
        yield Finding("gpu-not-used", "warning", message, remedy)
    for index, gpu in enumerate(record.gpus):
        found = machine_findings.gpu_setup_findings(gpu)
        yield from about(f"GPU {index}", found) if len(record.gpus) > 1 else found
    yield machine_findings.cpu_contended([record.host])
    yield machine_findings.cpu_clock_not_pinned(record.cpu)
