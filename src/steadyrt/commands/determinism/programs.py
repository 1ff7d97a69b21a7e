"""The levels of another program, which gives its outputs once in each start."""

from collections.abc import Callable
from contextlib import ExitStack

from steadyrt.commands.determinism.api import DeterminismConfig
from steadyrt.commands.determinism.levels import LevelRunner
from steadyrt.commands.determinism.tally import Tally
from steadyrt.commands.determinism.trials import Baseline, ProcessResult
from steadyrt.errors import InputError, RunError
from steadyrt.records.columns import Tensors
from steadyrt.records.determinism import BATCH_LEVELS, LevelName, Location
from steadyrt.runner.built_model import BuiltModel
from steadyrt.runner.built_program import BuiltProgram

_UNUSED = "calls", "samples", "concurrency", "batch_axis", "batch_sizes"


def level_runner(
    built: BuiltModel, config: DeterminismConfig, stack: ExitStack, status: Callable[[str], None]
) -> LevelRunner:
    kind = _ProgramLevels if isinstance(built, BuiltProgram) else LevelRunner
    return kind(built, config, stack, status)


class _ProgramLevels(LevelRunner):
    built: BuiltProgram

    def _run_baseline(self) -> Baseline:
        built, who = self.built, "the program" if self.built.build.is_program else "trtexec"
        self.config.refuse_unused(_UNUSED, f"{who} runs the queries")
        self._skip(["call"], "each start gives one result")
        self._skip(["concurrency", "threads", *BATCH_LEVELS], f"{who} runs the queries")
        if not (outputs := built.first_outputs or built.outputs()):
            raise InputError(
                "The program wrote no outputs. It has to write their bytes to the file that "
                "STEADYRT_OUTPUTS names."
            )
        return Baseline([outputs], Tally(), {}, built.backend.describe_outputs(built.build), None)

    def _vary_queries(self) -> None:
        """Do nothing: only the program itself calls the model."""

    def run_process(
        self, built: BuiltModel, what: str, first_sample: Tensors | None = None
    ) -> ProcessResult:
        assert isinstance(built, BuiltProgram)
        made = None if built is self.built else built.first_outputs
        if not (outputs := made or built.outputs()):
            raise RunError(f"{what} wrote no outputs, unlike the first start.")
        return ProcessResult([outputs], Tally(), None)

    def locate(self, name: LevelName) -> Location:
        reason = "a program shows no inner tensors"
        if not self.built.build.is_program:
            reason = "trtexec shows no inner tensors; --backend tensorrt does"
        return Location(outcome="unavailable", reason=reason)
