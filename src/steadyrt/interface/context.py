"""What a running command uses: its progress line, its output files, and saving its record."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from time import perf_counter
from typing import TypeVar

from steadyrt.errors import InputError, Interrupted, MismatchError, RunError, SteadyrtError
from steadyrt.formats.files import Destination, check_destinations, is_stream, valid_unicode
from steadyrt.formats.output_kinds import record_of
from steadyrt.formats.record_file import save
from steadyrt.interface.config import Config
from steadyrt.interface.declarations import declared
from steadyrt.records.any_record import AnyRecord
from steadyrt.records.bench import StopReason
from steadyrt.records.finding import Finding
from steadyrt.render.progress import progress_display

T = TypeVar("T")
R = TypeVar("R", bound=AnyRecord)
# Each save writes all runs again, so a large record is saved less often than after every run.
_FREE_SAVING_S, _SAVING_SHARE = 2.0, 0.1


class Context:
    def __init__(
        self,
        config: Config,
        kind: str,
        *,
        progress: bool,
        call: str | None = None,
        command_line: list[str] | None = None,
    ) -> None:
        """`call` or `command_line` says how the command was started. Its record gets it."""
        self._output, self._kind, self._progress = config.output, kind, progress
        self._call = call and valid_unicode(call)
        self._command_line = command_line and list(map(valid_unicode, command_line))
        self._draw: Callable[[str], None] = lambda _: None
        self._checkpoint: Callable[[], None] | None = None
        self._saved: AnyRecord | None = None
        kinds = {name: option.flag.writes for name, option in declared(type(config)).items()}
        self.destinations = [
            Destination(path, written)
            for name, written in (kinds | {"output": record_of(kind)}).items()
            if written and (path := getattr(config, name))
        ]
        """The files that the command is to write. It may add to them."""

    def status(self, text: str) -> None:
        """Show progress. Call it only while nothing is timed, since it may also save the record."""
        if self._checkpoint:
            self._checkpoint()
        self._draw(text)

    def check_destinations(self, inputs: Iterable[Path]) -> None:
        """Refuse output files that cannot be written, or that would destroy another file."""
        check_destinations(self.destinations, inputs)

    def call(self, run: Callable[[], T]) -> T:
        """Run the command, and save the record that it returns or that its error carries."""
        try:
            with progress_display(self._progress) as self._draw:
                result = run()
        except (SteadyrtError, Interrupted) as error:
            if error.record and error.record is not self._saved:
                self.save(error.record)
            raise
        if isinstance(result, AnyRecord) and result is not self._saved:
            self.save(result)
        return result

    def save(self, record: R) -> R:
        """Note in the record how it was made, and write it to `-o` if it is of this command."""
        record.command, record.call, self._saved = self._command_line, self._call, record
        if self._output and record.__struct_config__.tag == self._kind:
            save(record, self._output)
        return record

    def measure(
        self,
        make_runs: Callable[[], StopReason],
        record: Callable[[StopReason, list[Finding]], R],
        count_runs: Callable[[], int],
    ) -> R:
        """Make the runs and save their record. An error carries the runs that had finished."""

        def interrupted(message: str) -> R:
            message += f" The figures come from the runs that had finished: {count_runs()}."
            finding = Finding("interrupted", "warning", message, "Run it again for a full result.")
            return self.save(record("interrupted", [finding]))

        if self._output and not is_stream(self._output):
            early = "This was saved before the measurement had ended."
            self._checkpoint = _Checkpoint(lambda: interrupted(early), count_runs)
        try:
            reason = make_runs()
        except KeyboardInterrupt:
            interruption = Interrupted()
            if count_runs():
                interruption.record = interrupted("Interrupted.")
            raise interruption from None
        except (InputError, RunError) as error:
            if not (count := count_runs()):
                raise
            remedy = f"The figures come from the runs that had finished: {count}."
            finding = Finding("run-failed", "error", str(error), remedy)
            kind = MismatchError if isinstance(error, MismatchError) else RunError
            raise kind(str(error), self.save(record("failed", [finding]))) from error
        finally:
            self._checkpoint = None
        return self.save(record(reason, []))


class _Checkpoint:
    """Saves the finished runs as the work goes on, since SIGKILL leaves no time for it."""

    def __init__(self, save_runs: Callable[[], object], count_runs: Callable[[], int]) -> None:
        self._save_runs, self._count_runs = save_runs, count_runs
        self._start, self._spent_s, self._saved_runs = perf_counter(), 0.0, 0

    def __call__(self) -> None:
        now, count = perf_counter(), self._count_runs()
        allowed_s = max(_FREE_SAVING_S, _SAVING_SHARE * (now - self._start))
        if count > self._saved_runs and self._spent_s < allowed_s:
            # The last save reports a full disk, with the result.
            with suppress(InputError):
                self._save_runs()
            self._saved_runs = count
            self._spent_s += perf_counter() - now
