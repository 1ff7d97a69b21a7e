"""The flags of each version, after NVIDIA's sampleOptions.cpp."""

import re

from console import RELEASE, Failed, Uncaught, log

LATEST, LAST_9, LAST_10 = (99, 0), (9, 99), (10, 99)
# The first release, the last, and the flags. A flag takes a whole number (:i), a real one (:f), a
# string (:s), or nothing. --warmUp, --duration and --workspace are whole numbers before 8.4.
_TABLE = [
    ((8, 0), LATEST, "onnx:s saveEngine:s loadEngine:s shapes:s minShapes:s optShapes:s"),
    ((8, 0), LATEST, "maxShapes:s loadInputs:s warmUp:f duration:f sleepTime:f iterations:i"),
    ((8, 0), LATEST, "exportTimes:s exportProfile:s exportOutput:s dumpProfile separateProfileRun"),
    ((8, 0), LATEST, "timingCacheFile:s noBuilderCache avgTiming:i tacticSources:s noTF32 refit"),
    ((8, 0), LATEST, "plugins:s device:i useDLACore:i allowGPUFallback verbose sparsity:s threads"),
    ((8, 0), LATEST, "inputIOFormats:s outputIOFormats:s avgRuns:i percentile:s streams:i"),
    ((8, 0), LATEST, "exposeDMA noDataTransfers useCudaGraph useSpinWait"),
    ((8, 0), LAST_9, "buildOnly explicitBatch explicitPrecision minTiming:i nvtxMode:s"),
    ((8, 0), LAST_9, "workspace:f"),
    ((8, 0), LAST_10, "fp16 int8 best calib:s"),
    ((8, 2), LATEST, "exportLayerInfo:s dumpLayerInfo profilingVerbosity:s idleTime:f directIO"),
    ((8, 2), LATEST, "useManagedMemory"),
    ((8, 2), LAST_10, "precisionConstraints:s"),
    ((8, 4), LATEST, "memPoolSize:s"),
    ((8, 4), LAST_10, "layerPrecisions:s layerOutputTypes:s"),
    ((8, 5), LAST_9, "heuristic"),
    ((8, 6), LATEST, "skipInference dumpRawBindingsToFile builderOptimizationLevel:i infStreams:i"),
    ((8, 6), LATEST, "maxAuxStreams:i vc versionCompatible hardwareCompatibilityLevel:s"),
    ((8, 6), LATEST, "staticPlugins:s dynamicPlugins:s setPluginsToSerialize:s"),
    ((8, 6), LAST_10, "fp8"),
    ((9, 0), LATEST, "errorOnTimingCacheMiss noCompilationCache stronglyTyped useProfile:i"),
    ((9, 0), LATEST, "getPlanVersionOnly"),
    ((9, 0), LAST_10, "bf16"),
    ((10, 0), LATEST, "stripWeights"),
    ((10, 1), LATEST, "stripAllWeights"),
    ((10, 1), LAST_10, "int4"),
    ((10, 4), LATEST, "maxTactics:i"),
    ((10, 14), LATEST, "refitFromOnnx:s"),
    ((11, 0), LATEST, "includeDataTransfers noCudaGraph noSpinWait"),
]
_PLUGINS = ("plugins", "staticPlugins", "dynamicPlugins", "setPluginsToSerialize")
_DEPRECATED = {
    (8, 2): "explicitBatch explicitPrecision nvtxMode",
    (8, 4): "workspace",
    (8, 6): "buildOnly streams plugins heuristic",
    (11, 0): "noDataTransfers useCudaGraph useSpinWait separateProfileRun",
}
_NUMBERS = {"i": r"\s*[-+]?\d+", "f": r"\s*[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?"}


def _available(*rows):
    return [
        word for first, last, words in rows if first <= RELEASE <= last for word in words.split()
    ]


KINDS = {word.partition(":")[0]: word.partition(":")[2] for word in _available(*_TABLE)}
_VERBOSITIES = _available(
    ((8, 0), LATEST, "none default verbose"), ((8, 2), LATEST, "layer_names_only detailed")
)
_CHOICES = {
    "sparsity": ["disable", "enable", "force"],
    "precisionConstraints": ["none", "obey", "prefer"],
    "nvtxMode": _VERBOSITIES,
    "profilingVerbosity": _VERBOSITIES,
    "hardwareCompatibilityLevel": _available(
        ((8, 6), LATEST, "none ampere+"), ((10, 9), LATEST, "samecomputecapability")
    ),
}
_SOURCES = _available(
    ((8, 0), LAST_10, "CUBLAS CUBLASLT CUBLAS_LT CUDNN"),
    ((8, 4), LATEST, "EDGE_MASK_CONVOLUTIONS"),
    ((8, 5), LATEST, "JIT_CONVOLUTIONS"),
)
_POOLS = _available(
    ((8, 4), LATEST, "workspace dlaSRAM dlaLocalDRAM dlaGlobalDRAM"),
    ((10, 0), LATEST, "tacticSharedMem"),
)
_TYPES = _available(
    ((8, 0), LAST_10, "fp32 fp16 int8 int32"),
    ((8, 6), LAST_10, "fp8"),
    ((9, 0), LAST_10, "bf16 int64 bool uint8"),
)
_LAYOUTS = _available(
    ((8, 0), LATEST, "chw chw2 chw4 hwc8 chw16 chw32 dhwc8 hwc dla_linear dla_hwc4"),
    ((8, 6), LATEST, "cdhw32 dhwc"),
)


def _number(text, kind):
    """As in C++, whatever follows the number is ignored: 0.5 is the whole number 0."""
    if not (found := re.match(_NUMBERS[kind], text)):
        raise Failed(f"sto{kind}")
    if kind == "i" and abs(int(found[0])) >= 2**31:
        raise Uncaught("stoi")
    return int(found[0]) if kind == "i" else float(found[0])


def _split(text, separator=","):
    parts = text.split(separator) if text else []
    return parts[:-1] if RELEASE < (10, 0) and parts[-1:] == [""] else parts


def _pairs(text):
    """Before 8.4 a quote is part of the name, and the value always follows the last colon."""
    for item in _split(text):
        parts = _split(item, "'")
        if RELEASE < (8, 4) or len(parts) == 1:
            name, colon, value = item.rpartition(":")
            yield name if colon else value, value
        elif len(parts) == 3:
            yield parts[0] + parts[1], parts[2][1:]
        else:
            raise Failed(f"Found invalid number of 's when parsing {item}. Expected: 2")


def _shapes(text):
    return {
        name.replace("'", ""): [_number(size, "i") for size in _split(dims, "x")]
        for name, dims in _pairs(text)
    }


def _pool_mib(size):
    number = _number(size, "f")
    if number < 0:
        raise Failed(f"Negative memory pool size: {number:f}")
    if RELEASE < (10, 0) or size[-1].isdigit():
        return number
    if (unit := size[-1].upper()) not in "BKMG":
        raise Failed(f"Error parsing \"{size}\": invalid unit specifier '{unit}'.")
    return number * 1024 ** "BKMG".index(unit) / (1 if RELEASE == (10, 0) else 2**20)


def _check(value, choices, what):
    if value not in choices:
        raise Failed(f"Unknown {what}: {value}")


class Options:
    """`given` holds each flag's value. The other attributes are what trtexec derives from them."""

    def __init__(self, arguments):
        self.given, self.plugins, unknown = {}, [], []
        for argument in arguments:
            flag, _, text = argument.partition("=")
            name = flag[2:] if flag.startswith("--") else None
            if name in KINDS and name in _PLUGINS:
                self.plugins.append(text)
                self.given[name] = text
            elif name not in KINDS or name in self.given:
                unknown.append(f"Unknown option: {flag} {text}")
            elif kind := KINDS[name]:
                kind = "i" if kind == "f" and RELEASE < (8, 4) else kind
                self.given[name] = text if kind == "s" else _number(text, kind)
            else:
                self.given[name] = True
        if self.get("vc") and self.get("versionCompatible"):
            unknown.append("Unknown option: --versionCompatible ")
        for name in _available(*((first, LATEST, names) for first, names in _DEPRECATED.items())):
            if name in self.given:
                log("W", f"--{name} flag has been deprecated.")
        self._read_shapes()
        self._read_build()
        self._read_loop()
        if unknown:
            raise Failed(*unknown)

    def get(self, name, default=None):
        return self.given.get(name, default)

    def _read_shapes(self):
        names = ("minShapes", "optShapes", "maxShapes")
        given = {name: _shapes(self.given[name]) for name in names if name in self.given}
        if RELEASE < (8, 5) and list(given) not in ([], ["optShapes"], list(names)):
            raise Failed(
                "Must specify only --optShapes or all of --minShapes, --optShapes, --maxShapes"
            )
        sources = [
            next((names[index] for index in order if names[index] in given), None)
            for order in ((0, 1, 2), (1, 2, 0), (2, 1, 0))
        ]
        self.ranges = {
            tensor: [given[source].get(tensor, []) for source in sources]
            for shapes in given.values()
            for tensor in shapes
        }
        for tensor in self.ranges if RELEASE >= (8, 5) else ():
            for source, name in zip(sources, names, strict=True):
                if source != name:
                    log("W", f"{source} is being broadcasted to {name} for tensor {tensor}")
        self.shapes = _shapes(self.get("shapes"))
        # From 8.6 the two kinds of flag complete each other, input by input.
        if RELEASE >= (8, 6) or not (self.shapes and self.ranges):
            self.shapes = {name: dims[1] for name, dims in self.ranges.items()} | self.shapes
            self.ranges = {name: [dims] * 3 for name, dims in self.shapes.items()} | self.ranges

    def _read_build(self):
        if "loadEngine" in self.given and "saveEngine" in self.given:
            raise Failed("Incompatible load and save engine options selected")
        if "loadEngine" not in self.given and "onnx" not in self.given:
            raise Failed("Model missing or format not recognized")
        for name, choices in _CHOICES.items():
            if value := self.get(name):
                _check(value.lower() if name.startswith("hardware") else value, choices, name)
        sources = _split(self.get("tacticSources", "").upper())
        for source in sources:
            if not source.startswith(("+", "-")):
                raise Failed("Tactic source must be prefixed with + or -")
            _check(source[1:], _SOURCES, "tactic source")
            if {f"+{source[1:]}", f"-{source[1:]}"} <= set(sources):
                raise Failed(f"Cannot enable and disable {source[1:]}")
        self.workspace_mib = self.get("workspace", 16 if RELEASE < (8, 4) else None)
        for pool, size in _pairs(self.get("memPoolSize")):
            _check(pool, _POOLS, "memory pool")
            mib = _pool_mib(size)
            if pool == "workspace":
                self.workspace_mib = mib
        self.io_types = {"input": [], "output": []}
        for role, types in self.io_types.items():
            for text in _split(self.get(f"{role}IOFormats")):
                kind, layouts = None, text
                if RELEASE < (11, 0):
                    kind, _, layouts = text.partition(":")
                    _check(kind, _TYPES, "DataType")
                for layout in layouts.split("+"):
                    _check(layout, _LAYOUTS, "TensorFormat")
                types.append(kind)
        best = ("fp16", "int8", "bf16") if self.get("best") else ()
        self.precisions = [
            name
            for name in ("fp16", "bf16", "int8", "fp8", "int4")
            if name in KINDS and (self.get(name) or name in best)
        ]
        while self.get("stronglyTyped") and self.precisions:
            mode = self.precisions.pop(0)
            log(
                "W",
                f"Invalid usage, setting {mode} mode is not allowed if graph is strongly typed.",
            )
        if {"fp8", "int8"} <= set(self.precisions):
            raise Failed("Invalid usage, fp8 and int8 aren't allowed to be enabled together.")
        verbosity = self.get("profilingVerbosity", self.get("nvtxMode"))
        self.detailed = verbosity in ("detailed", "verbose")

    def _read_loop(self):
        self.inputs = dict(reversed(list(_pairs(self.get("loadInputs")))))
        self.skip = self.get("skipInference") or self.get("buildOnly")
        self.streams = self.get("infStreams", self.get("streams", 1))
        self.warmup_ms, self.duration_s = self.get("warmUp", 200), self.get("duration", 3)
        if RELEASE < (11, 0):
            self.transfers = not self.get("noDataTransfers")
            self.graph, self.spin = self.get("useCudaGraph"), self.get("useSpinWait")
        else:
            self.transfers = self.get("includeDataTransfers")
            self.graph, self.spin = not self.get("noCudaGraph"), not self.get("noSpinWait")
        self.profile = self.get("exportProfile") or self.get("dumpProfile")
        self.separate_profile = self.get("separateProfileRun") or RELEASE >= (11, 0)
        texts = _split(self.get("percentile", "99" if RELEASE < (8, 5) else "90,95,99"))
        self.percentiles = [_number(text, "f") for text in texts[: 1 if RELEASE < (8, 5) else None]]
        for percentile in self.percentiles:
            if not 0 <= percentile <= 100:
                raise Failed(f"Percentile {percentile:f}is not in [0,100]")


def find(named, name):
    """Return the value that a flag gives this input. From 9.0 a name may hold one wildcard."""
    if name in named or RELEASE < (9, 0):
        return named.get(name)
    for pattern, value in named.items():
        if re.fullmatch(".*".join(map(re.escape, pattern.split("*", 1))), name):
            return value
    return None


def check_names(named, inputs, place, *then):
    """8.0 ignores a name that no input has."""
    for name in named if RELEASE >= (8, 2) else ():
        if not any(find({name: True}, tensor["name"]) for tensor in inputs):
            raise Failed(f'Cannot find input tensor with name "{name}" in the {place}!', *then)
