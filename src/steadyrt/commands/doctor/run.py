"""Runs `steadyrt doctor`."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from importlib.metadata import distributions
from importlib.util import find_spec
from time import sleep

from steadyrt.backends.protocol import NotInstalled
from steadyrt.backends.registry import added_backends
from steadyrt.backends.trtexec.executable import find_trtexec
from steadyrt.commands.doctor.api import DoctorConfig
from steadyrt.commands.doctor.findings import diagnose
from steadyrt.commands.doctor.noise import noise_floor
from steadyrt.errors import SteadyrtError
from steadyrt.interface.context import Context
from steadyrt.records.checkup import BackendCheck, Checkup
from steadyrt.records.finding import Finding, by_severity
from steadyrt.records.options import Options
from steadyrt.runner.building import build_model
from steadyrt.runner.jobs import Request, find_model
from steadyrt.telemetry.environment import describe_environment
from steadyrt.telemetry.host import HostMeter, cpu_facts
from steadyrt.telemetry.sensors import open_all_sensors

_CPU_SAMPLE_S, _CHECK_LIMIT_S = 0.5, 300.0


def run(config: DoctorConfig, context: Context) -> Checkup:
    if not config.noise:
        config.refuse_unused(["max_time", "model"], "--no-noise is given")
    context.check_destinations([find_model(config.model).path] if config.model else [])

    # These come first, before our own work shows in them.
    meter, sensors = HostMeter(), open_all_sensors()
    gpus = [sensor.facts() for sensor in sensors]
    environment = describe_environment(next(iter(sensors), None))
    for sensor in sensors:
        sensor.close()
    sleep(_CPU_SAMPLE_S)
    host, cpu = meter.state(), cpu_facts()
    packages = {(package.name or "").lower().replace("_", "-") for package in distributions()}
    backends = [_check(options, context.status) for options in _backends_to_check(packages)]
    record = Checkup(
        backends=backends, gpus=gpus, cpu=cpu, host=host, noise_floor=None, environment=environment
    )
    record.findings = by_severity(diagnose(record, packages))
    if config.noise:
        _add_noise_floor(record, config, context.status)
    return record


def _backends_to_check(packages: set[str]) -> Iterator[Options]:
    yield Options(backend="tensorrt")
    if find_spec("tensorrt") and find_spec("tensorrt_rtx"):
        yield Options(backend="tensorrt-rtx")
    with suppress(NotInstalled):
        find_trtexec(None)
        yield Options(backend="trtexec")
    yield Options(backend="onnxruntime")
    if "onnxruntime-gpu" in packages:
        yield Options(backend="onnxruntime", provider="cuda")
        yield Options(backend="onnxruntime", provider="tensorrt")
    yield from (Options(backend=name) for name in ("torch", *added_backends()))


def _check(options: Options, status: Callable[[str], None]) -> BackendCheck:
    """Build and run a small model, in a process of its own that a broken library may crash."""
    name = " ".join(filter(None, (options.backend, options.provider)))
    model = "steadyrt.demos.torch_tiny:make" if name == "torch" else "demo:tiny"
    request = Request(model, options, [], _CHECK_LIMIT_S, telemetry=False)
    status(f"trying {name}")
    try:
        with build_model(request, lambda _: None, f"The test of {name}") as built:
            build = built.build
    except SteadyrtError as error:
        installed = not isinstance(error, NotInstalled)
        return BackendCheck(name=name, works=False, installed=installed, problem=str(error))
    device = build.device.name if build.device else "CPU"
    version = f"{build.library} {build.library_version}"
    return BackendCheck(name=name, works=True, version=version, device=device)


def _add_noise_floor(record: Checkup, config: DoctorConfig, status: Callable[[str], None]) -> None:
    if config.model:
        options = Options()
    elif any(check.name == "tensorrt" and check.works for check in record.backends):
        options = Options(backend="tensorrt", cuda_graph=True)
    else:
        options = Options(backend="onnxruntime", threads=1)
    remedy = "Too few rounds fit in the time. Raise --max-time."
    try:
        with build_model(Request(config.model or "demo:cnn", options, []), status) as built:
            record.noise_floor = noise_floor(built, config.max_time, status)
    except SteadyrtError as error:
        remedy = str(error)
    if not record.noise_floor:
        message = "This machine's noise could not be measured."
        record.findings.insert(0, Finding("noise-unknown", "warning", message, remedy))
