"""Reads and writes locks: JSON that is readable in a diff, with a checksum for each device."""

import base64
import hashlib
import json
import re
import zlib
from itertools import filterfalse
from pathlib import Path
from typing import Any

import msgspec
from msgspec import structs

from steadyrt.errors import InputError
from steadyrt.formats.files import write_atomically
from steadyrt.formats.json_text import check_depth
from steadyrt.formats.record_file import check_version
from steadyrt.formats.text_file import read_text
from steadyrt.records.lock import INDUCTOR, LOCK_VERSION, Entry, Lock
from steadyrt.records.options import CACHE_OPTIONS, PROGRAM_OPTIONS, Options, flags

KIND, _MAX_MIB = "steadyrt-lock", 256
MACHINE_OPTIONS = {"device", "plugins", "dynamic_plugins", *CACHE_OPTIONS, *PROGRAM_OPTIONS}
"""Options that a lock never contains. They name a device, a file, or code to run."""
# Other provider options name files, libraries or addresses.
_SAFE_PROVIDER_OPTION = re.compile(
    r"cudnn_\w+|tunable_op_\w+|enable_\w+|use_tf32|prefer_nhwc|sdpa_kernel|fuse_conv_bias"
    r"|arena_extend_strategy|gpu_mem_limit|do_copy_in_default_stream|use_ep_level_unified_stream"
    r"|trt_(fp16|bf16|int8|dla|sparsity|cuda_graph|build_heuristics|context_memory_sharing)_enable"
    r"|trt_(builder_optimization_level|auxiliary_streams|tactic_sources|max_workspace_size|dla_core"
    r"|profile_(min|opt|max)_shapes|layer_norm_fp32_fallback|min_subgraph_size"
    r"|max_partition_iterations|op_types_to_exclude)"
)
_RESTORE = "Restore it from version control, or delete it and run steadyrt lock again."


def check_lockable(options: Options) -> None:
    if keys := list(filterfalse(_SAFE_PROVIDER_OPTION.fullmatch, options.provider_options)):
        raise InputError(
            f"A lock cannot contain the provider option {keys[0]}. It allows only options that are "
            "known not to name a file, a library or an address."
        )


def locked_options(entry: Entry, source: str) -> Options:
    try:
        options = msgspec.convert(entry.options, Options)
    except msgspec.ValidationError as error:
        raise InputError(
            f"{source} has an option that this steadyrt cannot use: {error}. Upgrade steadyrt."
        ) from None
    if foreign := options.given() & MACHINE_OPTIONS:
        raise InputError(f"{source} sets {flags(foreign)}, which a lock must not set. {_RESTORE}")
    check_lockable(options)
    return options


def write_lock(lock: Lock, path: Path) -> None:
    ordered = sorted(lock.entries, key=lambda entry: str(entry.target))
    plain = msgspec.to_builtins(structs.replace(lock, entries=[]))
    for entry in ordered:
        saved = msgspec.to_builtins(entry)
        if cache := entry.pins.timing_cache:
            saved["pins"]["timing_cache"] = base64.b64encode(zlib.compress(cache, 9)).decode()
        if entry.tactics:
            saved["tactics"]["layers"] = list(map(_without_defaults, saved["tactics"]["layers"]))
        plain["entries"].append(saved | {"sha256": _checksum(plain, saved)})
    text = _format({"kind": KIND, "format_version": LOCK_VERSION} | plain, 0)
    write_atomically(path, f"{text}\n".encode())


def _without_defaults(layer: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in layer.items() if value or key == "name"}


def _format(value: Any, depth: int) -> str:
    """Format JSON with one line for each layer and each choice."""
    if depth >= 5 or not isinstance(value, dict | list) or len(json.dumps(value)) < 70:
        return json.dumps(value)
    if isinstance(value, dict):
        parts = [f"{json.dumps(key)}: {_format(part, depth + 1)}" for key, part in value.items()]
    else:
        parts = [_format(part, depth + 1) for part in value]
    ends, indent = "{}" if isinstance(value, dict) else "[]", "\n" + "  " * depth
    return f"{ends[0]}{indent}  {f',{indent}  '.join(parts)}{indent}{ends[1]}"


def _checksum(lock: dict[str, Any], entry: dict[str, Any]) -> str:
    """Hash the content, not the text, so that a lock may be reformatted or lose a device."""
    content = {key: value for key, value in entry.items() if key != "sha256"}
    covered = [lock.get("model"), lock.get("weights_sha256"), content]
    return hashlib.sha256(json.dumps(covered, sort_keys=True).encode()).hexdigest()


def read_lock(path: Path) -> Lock:
    file = read_text(path, _MAX_MIB)
    if re.search(r"^(<{7}|>{7}) ", file.text, re.MULTILINE):
        raise InputError(f"{file.name} has a merge conflict. Keep whole entries of either version.")
    if not file.text.strip():
        raise InputError(f"{file.name} is empty. {_RESTORE}")
    check_depth(file)
    try:
        plain: Any = json.loads(file.text) if KIND in file.text else {"kind": None}
        if plain["kind"] != KIND or plain["format_version"] < 1:
            raise InputError(f"{file.name} is not a steadyrt lock. Make one with steadyrt lock.")
        check_version(file, plain["format_version"], "lock", LOCK_VERSION)
        for entry in plain["entries"]:
            if entry.get("sha256") != _checksum(plain, entry):
                raise InputError(f"{file.name} was edited or damaged: wrong checksum. {_RESTORE}")
            if packed := entry["pins"].get("timing_cache"):
                entry["pins"]["timing_cache"] = _decompress(packed)
            if plain["format_version"] == 1:
                _migrate_pins(entry["pins"])
        lock = msgspec.convert(plain, Lock)
    except (LookupError, TypeError, ValueError, AttributeError, zlib.error) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise InputError(f"{file.name} is incomplete or damaged: {cause}. {_RESTORE}") from None
    if len({entry.target for entry in lock.entries}) < len(lock.entries):
        raise InputError(f"{file.name} has two builds for one device. Remove one of them.")
    return lock


def _migrate_pins(pins: dict[str, Any]) -> None:
    """Turn format 1 into 2. It kept the model's digests and a product's fallback as choices."""
    choices, digests, candidates = {}, {}, {}
    is_inductor = pins.get("means") == INDUCTOR
    for key, value in pins.get("choices", {}).items():
        if key.startswith("model: "):
            digests[key.removeprefix("model: ")] = value
        elif is_inductor and key.startswith("template "):
            candidates[key] = dict.fromkeys(value.split(" | "))
            choices[key] = value.partition(" | ")[0]
        else:
            choices[key] = value.removeprefix("later ") if is_inductor else value
    pins |= {"choices": choices, "model_digests": digests, "candidates_ms": candidates}
    pins["key_format"] = 1 if is_inductor else 2


def _decompress(text: str) -> bytes:
    stream = zlib.decompressobj()
    data = stream.decompress(base64.b64decode(text), _MAX_MIB * 2**20)
    if not stream.eof:
        raise ValueError("its timing cache is incomplete or too large")
    return data
