"""Runs `steadyrt doctor`."""

from collections.abc import Callable, Iterator
from importlib.metadata import distributions
from importlib.util import find_spec
from time import sleep

from steadyrt.backends.protocol import NotInstalled
from steadyrt.backends.registry import added_backends
from steadyrt.commands.compare.api import compare
from steadyrt.commands.doctor.api import DoctorConfig
from steadyrt.commands.doctor.findings import diagnose, noise_floor
from steadyrt.errors import SteadyrtError
from steadyrt.formats.files import PathLike
from steadyrt.interface.context import Context
from steadyrt.records.checkup import BackendCheck, Checkup
from steadyrt.records.finding import Finding
from steadyrt.records.options import Options
from steadyrt.runner.built_model import Request, build_model, find_model
from steadyrt.telemetry.cpu import HostMeter, cpu_facts
from steadyrt.telemetry.environment import describe_environment
from steadyrt.telemetry.sensors import open_all_sensors

_WATCH_S, _PROBE_LIMIT_S = 0.5, 300.0
_TORCH_MODEL = "steadyrt.demos.torch_tiny:make"
# Never reached, so that the comparison takes all of its time.
_ANY_PRECISION = "0.0001%"


def run(config: DoctorConfig, context: Context) -> Checkup:
    if not config.noise:
        config.refuse_unused(["max_time", "model"], "--no-noise is given")
    context.check_destinations([find_model(config.model).path] if config.model else [])

    # These come first, before our own work shows in them.
    meter, sensors = HostMeter(), open_all_sensors()
    gpus, environment = (
        [s.facts() for s in sensors],
        describe_environment(next(iter(sensors), None)),
    )
    for sensor in sensors:
        sensor.close()
    sleep(_WATCH_S)
    host, cpu = meter.state(), cpu_facts()
    packages = {(package.name or "").lower().replace("_", "-") for package in distributions()}
    record = Checkup(
        backends=[_check(name, request, context.status) for name, request in _probes(packages)],
        gpus=gpus,
        cpu=cpu,
        host=host,
        noise_floor=None,
        environment=environment,
    )
    record.findings = diagnose(record, packages)
    if config.noise:
        context.status(f"comparing a model with itself for {config.max_time:g} s")
        _measure_noise(record, config.model, config.max_time)
    return record


def _probes(packages: set[str]) -> Iterator[tuple[str, Request]]:
    def probe(model: str, options: Options) -> Request:
        return Request(model, options, [], _PROBE_LIMIT_S, telemetry=False)

    yield "tensorrt", probe("demo:tiny", Options(backend="tensorrt"))
    if find_spec("tensorrt") and find_spec("tensorrt_rtx"):
        yield "tensorrt-rtx", probe("demo:tiny", Options(backend="tensorrt-rtx"))
    yield "onnxruntime", probe("demo:tiny", Options(backend="onnxruntime"))
    if "onnxruntime-gpu" in packages:
        yield (
            "onnxruntime cuda",
            probe("demo:tiny", Options(backend="onnxruntime", provider="cuda")),
        )
        on_tensorrt = Options(backend="onnxruntime", provider="tensorrt")
        yield "onnxruntime tensorrt", probe("demo:tiny", on_tensorrt)
    yield "torch", probe(_TORCH_MODEL, Options(backend="torch"))
    for name in added_backends():
        yield name, probe("demo:tiny", Options(backend=name))


def _check(name: str, request: Request, status: Callable[[str], None]) -> BackendCheck:
    """A build proves that a query runs, in a process that a broken library can crash."""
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


def _measure_noise(record: Checkup, model: PathLike | None, max_time_s: float) -> None:
    working = {check.name for check in record.backends if check.works}
    demo: dict[str, object] = {"model": "demo:cnn", "backend": "onnxruntime", "threads": 1}
    if "tensorrt" in working:
        demo = {"model": "demo:cnn", "backend": "tensorrt", "cuda_graph": True}
    side = model or demo
    try:
        itself = compare(side, side, builds=1, precision=_ANY_PRECISION, max_time=max_time_s)
        record.noise_floor, why = noise_floor(itself), "Too few rounds fit. Raise --max-time."
    except SteadyrtError as error:
        why = str(error)
    if not record.noise_floor:
        message = "This machine's noise could not be measured."
        record.findings.insert(0, Finding("noise-unknown", "warning", message, why))
