"""`steadyrt trtexec`."""

import typer

import steadyrt
from steadyrt.cli.shared import Debug, Json, Output, Timeout, exit_codes, show, wanted_page
from steadyrt.errors import InputError
from steadyrt.formats.trtexec.flags import FLAGS, in_trtexec_words, parse_trtexec

SETTINGS = {"allow_extra_args": True, "ignore_unknown_options": True}
EPILOG = "trtexec's flags, written --flag=value: " + " ".join(f"--{flag}" for flag in FLAGS)


def trtexec(
    context: typer.Context,
    as_json: Json = False,
    output: Output = None,
    timeout: Timeout = None,
    debug: Debug = False,
) -> None:
    """Take trtexec's flags, and print its summary and write its files."""
    from steadyrt.commands.trtexec.log import banner, trtexec_log
    from steadyrt.formats.record_file import to_json_without_samples
    from steadyrt.records.bench import Bench

    arguments, outcome = context.args, "FAILED"
    if not as_json:
        print(banner("RUNNING", arguments), flush=True)
    try:
        with exit_codes(debug, as_json, in_trtexec_words):
            command = parse_trtexec(arguments)
            if command.skip_inference and wanted_page.get():
                raise InputError("--skipInference measures nothing, so there is no page to write.")
            result = steadyrt.trtexec(arguments, timeout=timeout, output=output, progress=True)
            log = "" if as_json else "\n".join(trtexec_log(result, command))
            if isinstance(result, Bench):
                show(result, as_json, log)
            else:
                print(to_json_without_samples(result) if as_json else log)
        outcome = "PASSED"
    finally:
        if not as_json:
            print(banner(outcome, arguments))
