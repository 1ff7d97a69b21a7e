"""What was found on a machine, as findings and one figure for its noise."""

import math
from collections.abc import Collection

from steadyrt.analysis import host_rules, machine_rules
from steadyrt.records.checkup import Checkup, NoiseFloor
from steadyrt.records.comparison import Comparison
from steadyrt.records.finding import Finding, about, by_severity
from steadyrt.stats.intervals import sequential_widening, t_factor

FLOOR_S = 30.0
_FEWEST_ROUNDS = 5


def noise_floor(itself: Comparison) -> NoiseFloor | None:
    """From a model compared with itself for a shorter time."""
    (rounds, _), ratio, build = itself.contrasts[0].units, itself.ratio, itself.sides[0].builds[0]
    if rounds < _FEWEST_ROUNDS or not (ratio.high and itself.stop and build.build and build.model):
        return None

    def margin_per_sd(count: float) -> float:
        return t_factor(count - 1) * sequential_widening(round(count)) / math.sqrt(count)

    sd = math.log(ratio.high / ratio.value) / margin_per_sd(rounds)
    in_time = max(rounds * FLOOR_S / itself.stop.elapsed_s, 2)
    return NoiseFloor(
        percent=100 * math.expm1(sd * margin_per_sd(in_time)),
        seconds=FLOOR_S,
        model=build.model.name,
        backend=build.build.library,
        rounds=rounds,
        measured_s=itself.stop.elapsed_s,
    )


def diagnose(record: Checkup, packages: Collection[str]) -> list[Finding]:
    found: list[Finding | None] = [
        Finding("backend-unusable", "warning", f"{check.name} cannot run.", check.problem or "")
        for check in record.backends
        if check.installed and not check.works
    ]
    found += [_clash(packages), _torch_without_gpu(record)]
    for index, gpu in enumerate(record.gpus):
        own = machine_rules.of_gpu(gpu)
        found += about(f"GPU {index}", own) if len(record.gpus) > 1 else own
    found += [host_rules.cpu_contended([record.host]), machine_rules.cpu_floats(record.cpu)]
    return by_severity(found)


def _clash(packages: Collection[str]) -> Finding | None:
    """Two packages have installed their files under the one name onnxruntime."""
    if not ("onnxruntime" in packages and "onnxruntime-gpu" in packages):
        return None
    return Finding(
        id="onnxruntime-clash",
        severity="warning",
        message="onnxruntime and onnxruntime-gpu are both installed, and overwrite each other.",
        remedy="Run pip uninstall onnxruntime onnxruntime-gpu, and then pip install "
        "onnxruntime-gpu; on a Jetson, your JetPack's own wheel.",
    )


def _torch_without_gpu(record: Checkup) -> Finding | None:
    """There is a GPU, and PyTorch ran on the CPU."""
    if not (record.gpus and any(b.name == "torch" and b.device == "CPU" for b in record.backends)):
        return None
    message = "PyTorch works on the CPU only, though this machine has a GPU."
    remedy = "Install a CUDA build that nvidia-smi's CUDA version covers: pip install -U torch"
    return Finding("gpu-not-used", "warning", message, remedy)
