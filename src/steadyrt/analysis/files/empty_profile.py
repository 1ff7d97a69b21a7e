"""Why trtexec's profile has no layers."""

from steadyrt.analysis.files.joining import wrote
from steadyrt.formats.trtexec.setup import major_version
from steadyrt.records.file_run import FileRun
from steadyrt.records.finding import Finding

_LIKELY = (
    "The likely causes: the build failed or trtexec was killed; --skipInference, --buildOnly or "
    "--safe was given; or this is TensorRT 7 or older, whose profiler misses CUDA graphs and is "
    "not meant for enqueued queries."
)


def profile_empty(source: str, runs: list[FileRun]) -> Finding:
    logs = (r for r in reversed(runs) if source in r.files or wrote(r, "exportProfile", source))
    log = next(logs, None)
    cause = _cause(log) if log else None
    return Finding(
        id="profile-empty",
        severity="warning",
        message=f"The profile is empty. {cause or _LIKELY}",
        remedy="On TensorRT 8.2 or later, run --dumpProfile --separateProfileRun with --shapes; "
        "dynamic shapes are no obstacle." + ("" if log else " Pass the log too, to see which."),
        source=source,
    )


def _cause(log: FileRun) -> str | None:
    if log.status != "passed":
        return "Its log shows that trtexec failed or did not finish."
    if given := sorted(log.setup.flags.keys() & {"skipInference", "buildOnly", "safe"}):
        return f"Its log shows --{given[0]}, with which nothing is profiled."
    if log.setup.cuda_graph and (major_version(log.setup) or 8) < 8:
        return "Its log shows a CUDA graph, which the profiler of TensorRT 7 cannot see into."
    return None
