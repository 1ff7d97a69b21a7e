"""Where a record comes from: its machine and software, and what makes it again."""

import re
from collections import defaultdict
from typing import Any

from steadyrt.formats.privacy import HOME
from steadyrt.formats.record_file import AnyRecord
from steadyrt.records.bench import Environment
from steadyrt.records.build import Build, Model
from steadyrt.records.comparison import Comparison
from steadyrt.records.determinism import Determinism
from steadyrt.records.fleet import Place
from steadyrt.records.locking import LockSearch, Rebuild
from steadyrt.records.options import LOOP_OPTIONS, Options, spelled
from steadyrt.records.sampling import SampledBuild
from steadyrt.records.variance import Variance
from steadyrt.render.document import Block, Code, Facts, Paragraph, Topic
from steadyrt.render.text import counted, shell_word

_NO_COMMAND = "This record does not say how it was made."
_NEAREST = "This call has its model and options, but not its input files, rate, limits or gate."


def kind_of(record: AnyRecord) -> str:
    return str(record.__struct_config__.tag)


def environment_block(record: AnyRecord) -> Block:
    model: Model | None = getattr(record, "model", None)
    build: Build | None = getattr(record, "build", None)
    options: Options | None = getattr(record, "options", None)
    environment: Environment | None = getattr(record, "environment", None)
    rows = []
    if model:
        rows += [("model", model.name), ("SHA-256", model.sha256 or "")]
    if options:
        rows.append(("options", " ".join(spelled(options.given_values()))))
    machines = _machines(record)
    if build and (device := build.device) and not machines:
        capability = device.compute_capability and f"compute capability {device.compute_capability}"
        cuda = device.cuda_driver and f"CUDA {device.cuda_driver}"
        rows.append(("GPU", ", ".join(filter(None, (device.name, capability, cuda)))))
    if not machines:
        return Block(Topic.ENVIRONMENT, Facts(rows + _machine(environment)))
    own = (Facts(machine, ", ".join(names)) for machine, names in machines.items())
    return Block(Topic.ENVIRONMENT, Facts(rows), *own)


def _machines(record: AnyRecord) -> dict[tuple[tuple[str, str], ...], list[str]]:
    """Where the work was spread: each description, with the devices that it fits."""
    places: list[tuple[Place, Environment | None]] = []
    if isinstance(record, Variance | Determinism):
        places = [(device.place, device.environment) for device in record.devices]
    elif isinstance(record, LockSearch):
        searches = record, *record.other_kinds
        places = [(one.places[0], one.environment) for one in searches if one.places]
    machines = defaultdict(list)
    for place, environment in places:
        machines[(("kind", place.kind), *_machine(environment))].append(place.name)
    return machines if any(environment for _, environment in places) else {}


def _machine(environment: Environment | None) -> list[tuple[str, str]]:
    if environment is None:
        return []
    cores = counted(environment.cpu_count, "core") if environment.cpu_count else ""
    variables = (f"{name}={value}" for name, value in environment.variables.items())
    return [
        ("driver", environment.gpu_driver or ""),
        ("power mode", environment.power_mode or ""),
        ("CPU", ", ".join(filter(None, (environment.cpu, cores)))),
        ("system", environment.platform),
        ("software", f"steadyrt {environment.steadyrt}, Python {environment.python}"),
        ("variables", " ".join(variables)),
    ]


def repeat_block(record: AnyRecord) -> Block:
    if record.command:
        return Block(Topic.REPEAT, Code(" ".join(map(_with_home, record.command))))
    if record.call:
        return Block(Topic.REPEAT, Code(record.call, "python"))
    if call := _nearest_call(record):
        return Block(Topic.REPEAT, Paragraph(f"{_NO_COMMAND} {_NEAREST}"), Code(call, "python"))
    return Block(Topic.REPEAT, Paragraph(_NO_COMMAND))


def _with_home(word: str) -> str:
    """Quoted for a shell, which would not expand the `~` of a saved path within quotes."""
    parts = re.split(rf"(?<![^\s:=,]){HOME}(?=/)", word)
    if len(parts) == 1:
        return shell_word(word)
    return '"$HOME"'.join(shell_word(part) if part else "" for part in parts)


def _nearest_call(record: AnyRecord) -> str | None:
    if isinstance(record, Comparison):
        sides = [_sampled(side.builds[0], side.options) for side in record.sides if side.live]
        whole = len(sides) == len(record.sides) and all(sides)
        return f"steadyrt.compare({', '.join(map(repr, sides))})" if whole else None
    if isinstance(record, Variance):
        keywords = _sampled(record.builds[0], record.options)
    elif isinstance(record, Rebuild):
        keywords = {"model": record.model.name, "lock": record.lock}
    elif isinstance(record, LockSearch):
        keywords = {"model": record.model.name, "lock": record.lock} | record.options.given_values()
    else:
        keywords = _keywords(*(getattr(record, key, None) for key in ("model", "build", "options")))
    if not keywords:
        return None
    arguments = [repr(keywords.pop("model")), *(f"{k}={value!r}" for k, value in keywords.items())]
    return f"steadyrt.{kind_of(record)}({', '.join(arguments)})"


def _sampled(build: SampledBuild, options: Options | None) -> dict[str, Any]:
    return _keywords(build.model, build.build, options)


def _keywords(model: Model | None, build: Build | None, options: Options | None) -> dict[str, Any]:
    if not (model and build and options) or model.kind == "callable":
        return {}
    if not build.lock:
        return {"model": model.name} | options.given_values()
    # A lock brings its own options, but for the loop's.
    loop = options.given_values(but=options.given() - LOOP_OPTIONS)
    return {"model": model.name, "lock": build.lock} | loop
