import pytest

from steadyrt import InputError
from steadyrt.formats.trtexec.flags import parse_trtexec, to_trtexec_flags


def parse(text):
    return parse_trtexec(["--onnx=m.onnx", *text.split()])


def test_a_usual_command_line():
    command = parse(
        "--fp16 --shapes=x:8x4 --noDataTransfers --useCudaGraph --warmUp=500 --percentile=50,99.9 "
        "--plugins=a.so --staticPlugins=b.so --explicitBatch --maxAuxStreams=-1 --fp16"
    )
    assert (command.warmup_ms, command.duration_s, command.percentiles) == (500, 3, (50, 99.9))
    assert command.options == {
        "fp16": True,
        "shapes": "x:8x4",
        "transfers": False,
        "cuda_graph": True,
        "plugins": ["a.so", "b.so"],
        "max_aux_streams": None,
    }


@pytest.mark.parametrize("size", ["2048", "2048M", "2048MiB", "2G", "2097152K", "2147483648B"])
def test_workspace_units(size):
    assert parse(f"--memPoolSize=workspace:{size}").options == {"workspace_mib": 2048}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("--refit --safe", "does not support --refit, --safe"),
        ("--warmup=5", "Did you mean --warmUp"),
        ("--duration 5", "joins a flag to its value"),
        ("--duration", "needs a value"),
        ("--duration=soon", "must be a number"),
        ("--duration=-1", "between 0"),
        ("--duration=nan", "between 0"),
        ("--fp16=0", "takes no value"),
        ("--sparsity=force", "only enable and disable"),
        ("--memPoolSize=workspace:1,dlaSRAM:1", "only workspace"),
        ("--useCudaGraph --noCudaGraph", "contradicts"),
        ("--loadEngine=m.plan", "one model"),
        ("--skipInference --exportTimes=t.json", "nothing to write"),
    ],
)
def test_nothing_is_ignored(text, message):
    with pytest.raises(InputError, match=message):
        parse(text)


def test_a_calibration_cache():
    assert parse("--int8 --calib=c.txt").options == {"int8": True, "calibration_cache": "c.txt"}


def test_messages_use_trtexecs_spelling():
    assert to_trtexec_flags("Drop --min-shapes or --inputs.") == "Drop --minShapes or --loadInputs."


@pytest.mark.parametrize(
    ("given", "meant"), [("verbose", "detailed"), ("default", "layer_names_only"), ("none", "none")]
)
def test_the_older_names_of_verbosities(given, meant):
    assert parse(f"--profilingVerbosity={given}").options == {"profiling_verbosity": meant}
