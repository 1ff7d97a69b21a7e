"""Detects the format of a file from its content, and calls the reader for it."""

import re

from steadyrt.errors import InputError
from steadyrt.formats import damage
from steadyrt.formats.builds import replay
from steadyrt.formats.builds.layer_info import read_layer_info
from steadyrt.formats.clocks.table import ANY_LOGGER, read_clock_table, read_tool_table
from steadyrt.formats.clocks.tegrastats import is_tegrastats, read_tegrastats
from steadyrt.formats.dates import set_dates
from steadyrt.formats.json_text import JSON_START, check_depth
from steadyrt.formats.output_kinds import SUMMARY_CSV, kind_of
from steadyrt.formats.saved_logs import restore, unpack
from steadyrt.formats.tables.latencies import Hints, read_latencies
from steadyrt.formats.text_file import TextFile, UnknownFormatError
from steadyrt.formats.tools import onnxruntime_profile
from steadyrt.formats.tools.summaries import read_tool_output
from steadyrt.formats.trtexec import log
from steadyrt.formats.trtexec.profile import read_profiles
from steadyrt.formats.trtexec.summary import read_trex_metadata
from steadyrt.formats.trtexec.times import read_times
from steadyrt.records.explanation import Explanation
from steadyrt.records.finding import Finding
from steadyrt.records.layers import Layers

_JSON_FIRST = r'\[$|[\[,]? *\{ *(?:"|$)'
_JSON_LINE = r'^[][{},\s]*(?:"[\w/]+"\s*:|$)'
_PROFILE = re.compile(r'[^{]*\[\s*\{\s*"(count"\s*:|[^\n]*"averageMs"|[^{]*"averageMs")')


class EmptyFileError(InputError):
    """A file with nothing in it."""


def read_file(file: TextFile, hints: Hints) -> Explanation:
    """Return the runs, profiles, builds and clock logs in a file, without analysing them."""
    if file.head.strip() in ("", "[]") and file.head == file.text:
        raise EmptyFileError(f"{file.name} is {'incomplete' if file.cut_short else 'empty'}.")
    found, errors = Explanation(), []
    for part in unpack(file):
        try:
            in_part = _read_part(part, hints)
            set_dates(in_part.runs, part)
            found.include(in_part)
        except InputError as error:
            if part.name == file.name:
                raise
            if not isinstance(error, UnknownFormatError):
                errors.append(Finding("unreadable-file", "warning", str(error), "", part.name))
    if found.is_empty:
        raise InputError(errors[0].message) if errors else _nothing_in(file)
    found.findings += errors
    return found


def _read_part(file: TextFile, hints: Hints) -> Explanation:
    has_flags = bool(hints.pattern or hints.column)
    if not has_flags and kind_of(file.head.encode(errors="replace")) == SUMMARY_CSV:
        raise UnknownFormatError(f"{file.name} is a summary of records. Name the records instead.")
    if not has_flags and (found := _read_known(file)):
        return found
    try:
        if (found := read_latencies(file, hints)).is_empty:
            raise _nothing_in(file)
    except InputError as error:
        # The flags come first, but they may be meant for another file in the same folder.
        found = _read_known(file) if has_flags else None
        if not has_flags and isinstance(error, UnknownFormatError):
            found = read_clock_table(file, ANY_LOGGER)
        if not found:
            raise
    return found


def _nothing_in(file: TextFile) -> UnknownFormatError:
    return UnknownFormatError(f"steadyrt found no timings, layers or clocks in {file.name}.")


def _read_known(file: TextFile) -> Explanation | None:
    if JSON_START.match(file.head):
        return _read_json(file)
    return _read_logs(file) or _read_json(file) or read_tool_table(file)


def _read_logs(file: TextFile) -> Explanation | None:
    """Read every log format in the file: tegrastats may have run in the same terminal."""
    found = Explanation()
    if any(mark in file.text for mark in log.MARKS):
        found.include(log.read_log(file))
    if is_tegrastats(file) or (not found.is_empty and " GR3D_FREQ " in file.text):
        found.include(read_tegrastats(file))
    found.include(read_tool_output(file, alone=found.is_empty))
    return None if found.is_empty else found


def _read_json(file: TextFile) -> Explanation | None:
    if re.search(r'"\s*:', file.head):
        file = restore(file, _JSON_FIRST, _JSON_LINE, min_wrapped=1)
    if re.search(r'"computeMs"\s*:', file.head):
        check_depth(TextFile(file.name, file.head))
        return read_times(file)
    if onnxruntime_profile.START.match(file.head):
        return onnxruntime_profile.read_onnxruntime_profile(file)
    if _PROFILE.match(file.head):
        return read_profiles(file)
    if re.search(r'"Layers"\s*:\s*\[|"LayerType"\s*:', file.head):
        return _with_build(read_layer_info(file))
    if replay.START.search(file.head):
        return _with_build(replay.read_replay(file))
    return read_trex_metadata(file) if '"performance_summary"' in file.head else None


def _with_build(build: Layers) -> Explanation:
    read_part = f"{len(build.layers):,} layers"
    findings = [] if build.complete else [damage.truncated(build.source, read_part)]
    return Explanation(builds=[build], findings=findings)
