"""Runs `steadyrt explain`."""

import os

from steadyrt.analysis.files.reading import nothing_read, read_files
from steadyrt.commands.explain.api import ExplainConfig
from steadyrt.commands.explain.glossary import define
from steadyrt.errors import InputError
from steadyrt.formats.sources import list_files
from steadyrt.interface.context import Context
from steadyrt.records.explanation import Explanation


def run(config: ExplainConfig, context: Context) -> Explanation:
    definitions = define(config.metric) if config.metric is not None else []
    if not (given := config.paths) and not definitions:
        raise InputError("Name the files or folders to explain, or a --metric to define.")
    files = list_files(given)
    listed = [file.path for file in files]
    context.check_destinations(listed)
    contents = read_files(files, config.reading.hints(listed), config.reading.max_mib)
    contents.analyse(contents.empty_files, config.warmup_ms)
    record = contents.found
    if given and record.is_empty:
        if definitions and not any(map(os.path.lexists, given)):
            raise InputError(f"{given[0]} does not exist. To define several metrics, use commas.")
        raise nothing_read(record.findings, "The folder contains no files.")
    record.definitions = definitions
    return record
