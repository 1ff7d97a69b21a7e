"""Whether runs were measured alike."""

from steadyrt.analysis.sampling.conditions import differences, differing, run_conditions
from steadyrt.formats.trtexec.setup import major_version
from steadyrt.records.file_run import FileRun
from steadyrt.records.finding import Finding


def not_comparable(runs: list[FileRun]) -> Finding | None:
    """Timed runs differ in how they were measured. Model and precision are what one compares."""
    # A file that lists its configurations is meant to compare them.
    timed = [run for run in runs if (run.latency_ms or run.compute_ms) and not run.configuration]
    named = [(run.source, run_conditions(run.setup)) for run in timed]
    if not (listed := differences(named)):
        return None
    message = f"These runs were not measured alike. They differ in {listed}."
    remedy = "Compare them only if that is the difference that you mean to measure."
    eras = {major >= 11 for run in timed if (major := major_version(run.setup))}
    if len(eras) > 1 and differing(named).keys() & {"data transfers", "CUDA graph", "spin wait"}:
        message += " TensorRT 11 changed trtexec's defaults for transfers, graphs and spin wait."
        remedy = (
            "Give the older one --noDataTransfers --useCudaGraph --useSpinWait, or 11 "
            "--includeDataTransfers --noCudaGraph --noSpinWait."
        )
    return Finding("not-comparable", "warning", message, remedy)
