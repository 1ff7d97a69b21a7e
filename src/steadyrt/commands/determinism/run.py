"""Runs `steadyrt determinism`."""

from contextlib import ExitStack
from functools import partial
from pathlib import Path

from msgspec import structs

from steadyrt.commands.determinism import machines
from steadyrt.commands.determinism.api import DeterminismConfig
from steadyrt.commands.determinism.check import CheckOptions, DeterminismCheck
from steadyrt.commands.determinism.fleet import FleetCheck
from steadyrt.commands.determinism.levels import LevelPlan, LevelRunner
from steadyrt.commands.determinism.trials import TrialSettings
from steadyrt.errors import InputError
from steadyrt.fleet.discovery import open_fleet
from steadyrt.fleet.job_spec import selected_fleet, to_job_spec
from steadyrt.formats.files import path_text, sha256, valid_unicode
from steadyrt.formats.fingerprint_file import read_fingerprint, write_fingerprint
from steadyrt.interface.context import Context
from steadyrt.records.determinism import LEVELS, Determinism
from steadyrt.records.options import LOOP_OPTIONS, spelled
from steadyrt.records.saved_fingerprint import SavedFingerprint
from steadyrt.runner import lifecycle
from steadyrt.runner.jobs import Request, find_model
from steadyrt.runner.targets import lock_command

DEFAULT_SAMPLES, DEFAULT_CALLS, CALLS_LIMIT_S = 4, 200, 5.0


def run(config: DeterminismConfig, context: Context) -> Determinism:
    config.refuse_unused(LOOP_OPTIONS, "nothing is timed")
    tolerance, reference = config.accuracy.tolerance, config.accuracy.chosen_reference
    required = config.require or (["all"] if tolerance else [])
    named_levels = config.levels or ["all"]
    wanted = list(named_levels)
    if fleet := selected_fleet(config, config.fleet):
        why = "the devices are compared with each other"
        config.refuse_unused(["against", "save_fingerprint"], why)
    elif "machine" in (*required, *wanted) and not config.against:
        raise InputError(
            "The machine level needs a fingerprint, with --against, or several devices, with "
            "--devices or --scheduler."
        )
    if config.against or fleet:
        wanted.append("machine")
    if "reference" in required and reference is False:
        raise InputError("--require reference cannot be met with --no-reference.")
    plan = LevelPlan(
        [name for name in LEVELS if "all" in wanted or name in ("call", *wanted, *required)],
        TrialSettings(
            config.calls or DEFAULT_CALLS, None if config.calls else CALLS_LIMIT_S, tolerance
        ),
        config.samples,
        config.runs,
        config.builds,
        config.concurrency,
        config.batch_axis,
        config.batch_sizes,
    )
    spec = to_job_spec(config.model, config, config.fleet, telemetry=True)
    request = spec.request._replace(samples=plan.samples or DEFAULT_SAMPLES)
    spec = spec._replace(request=request, reference=reference)
    context.check_destinations([*filter(None, [config.against]), *spec.input_files()])
    lock = _lock_command(request, config)
    wishes = CheckOptions(
        reference, config.locate, config.remedies, required, None, None, named_levels, lock
    )
    if fleet:
        with open_fleet(spec, context) as devices:
            shared = FleetCheck(devices, plan, wishes)
            return context.measure(shared.run, shared.record, shared.count_parts)

    saved = _fingerprint(config.against, request.model) if config.against else None
    if saved:
        request = machines.with_saved_inputs(request, *saved)
        plan = plan._replace(samples=plan.samples or len(saved[0].samples))
    if config.save_fingerprint:
        wishes = wishes._replace(save=partial(write_fingerprint, path=config.save_fingerprint))
    with ExitStack() as stack:
        built = stack.enter_context(lifecycle.build(request, context))
        study, environment = (
            LevelRunner(built, plan, stack, context.status),
            lifecycle.environment(built),
        )
        if saved:
            machines.check_model(*saved, built.model, built.build.weights_sha256)
            machines.check_inputs(*saved, study)
            study.start()
            machines.check_factory(*saved, study, environment)
        check = DeterminismCheck(study, wishes._replace(against=saved), environment, context.status)
        return context.measure(check.run, check.record, study.count_levels)


def _lock_command(request: Request, config: DeterminismConfig) -> list[str]:
    """Return the `steadyrt lock` command that has the user's own arguments."""
    gpus = ",".join(map(str, config.fleet.devices or [])) or "all"
    values = {
        "reference": config.accuracy.chosen_reference,
        "timeout": config.given.get("timeout"),
        "devices": gpus if "devices" in config.given else None,
        "scheduler": config.fleet.scheduler,
    }
    given = {name: v for name, v in values.items() if v is not None and v is not True}
    flags = spelled(request.options.given_values() | given)
    return list(map(valid_unicode, lock_command(request, "model.lock", flags)))


def _fingerprint(path: Path, model: str) -> tuple[SavedFingerprint, str]:
    """Read a fingerprint. Refuse one of another model now, if that is clear without a build."""
    saved, file = read_fingerprint(path), find_model(model)
    if file.kind in ("onnx", "pt2") and file.path.is_file():
        ours = structs.replace(saved.model, name=model, kind=file.kind, sha256=sha256(file.path))
        machines.check_model(saved, path_text(path), ours, saved.build.weights_sha256)
    return saved, path_text(path)
