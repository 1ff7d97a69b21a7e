"""How a model is built and run."""

from collections.abc import Iterable, Mapping
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct, structs

# Runtimes take these as C ints.
Count = Annotated[int, Meta(ge=1, le=2**31 - 1)]
Index = Annotated[int, Meta(ge=0, le=2**31 - 1)]
# Each is a thread or an execution context, which is allocated at once.
Workers = Annotated[int, Meta(ge=1, le=4096)]
Provider = Literal["cpu", "cuda", "tensorrt"]
CACHE_OPTIONS = ("timing_cache", "calibration_cache")
"""They name a file that the builder reads. A lock holds the contents instead."""
LOOP_OPTIONS = {"pipelined", "cuda_graph", "spin_wait", "transfers", "streams"}


class Options(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """None and False leave a choice to the backend. A backend refuses what it cannot honour."""

    backend: str | None = None
    shapes: str | None = None
    seed: Annotated[int, Meta(ge=0)] = 0
    device: Index | None = None
    optimization_level: Annotated[int, Meta(ge=0, le=5)] | None = None

    threads: Workers | None = None
    deterministic: bool = False
    provider: Provider | None = None
    provider_options: dict[str, str] = {}

    compile: Literal["default", "max-autotune"] | None = None
    cudnn_benchmark: bool = False

    min_shapes: str | None = None
    opt_shapes: str | None = None
    max_shapes: str | None = None
    fp16: bool = False
    bf16: bool = False
    int8: bool = False
    best: bool = False
    calibration_cache: str | None = None
    no_tf32: bool = False
    strongly_typed: bool = False
    sparsity: bool = False
    distributive_independence: bool = False
    workspace_mib: Annotated[float, Meta(ge=0, le=2**30)] | None = None
    timing_iterations: Count | None = None
    timing_cache: str | None = None
    no_timing_cache: bool = False
    error_on_timing_cache_miss: bool = False
    no_compilation_cache: bool = False
    no_selector: bool = False
    max_aux_streams: Index | None = None
    max_tactics: Count | None = None
    tactic_sources: str | None = None
    version_compatible: bool = False
    hardware_compatibility: Literal["none", "ampere+", "sameComputeCapability"] | None = None
    profiling_verbosity: Literal["layer_names_only", "detailed", "none"] | None = None
    input_formats: str | None = None
    output_formats: str | None = None
    dla_core: Index | None = None
    gpu_fallback: bool = False
    plugins: tuple[str, ...] = ()
    dynamic_plugins: tuple[str, ...] = ()
    optimization_profile: Index | None = None

    pipelined: bool | None = None
    cuda_graph: bool | None = None
    spin_wait: bool | None = None
    transfers: bool | None = None
    streams: Workers | None = None

    def given(self) -> set[str]:
        """The names of the options that differ from their defaults."""
        defaults = structs.asdict(Options())
        return {name for name, value in structs.asdict(self).items() if value != defaults[name]}

    def files(self) -> list[str]:
        """The caches and plugins that these options name."""
        caches = filter(None, (getattr(self, name) for name in CACHE_OPTIONS))
        return [*caches, *self.plugins, *self.dynamic_plugins]

    def given_values(self, but: Iterable[str] = ()) -> dict[str, Any]:
        """In order of name."""
        return {name: getattr(self, name) for name in sorted(self.given().difference(but))}


def flags(names: Iterable[str]) -> str:
    """Option names as the command line spells them."""
    return ", ".join(sorted("--" + name.replace("_", "-") for name in names))


def spelled(values: Mapping[str, Any]) -> list[str]:
    """Options with their values, as words of the command line."""
    words = []
    for name, value in values.items():
        flag = flags([name])
        if isinstance(value, dict):
            words += [word for key, part in value.items() for word in (flag, f"{key}={part}")]
        elif isinstance(value, tuple):
            words += [word for part in value for word in (flag, part)]
        elif value is None or value is False:
            words.append(f"--no-{flag[2:]}")
        else:
            words += [flag] if value is True else [flag, str(value)]
    return words
