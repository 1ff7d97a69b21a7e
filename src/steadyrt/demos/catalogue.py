"""The names of the demo models."""

from pathlib import Path

from steadyrt.errors import InputError

PREFIX = "demo:"
DEMOS = ("demo:tiny", "demo:cnn", "demo:resnet50", "demo:encoder")


def check_demo(name: str) -> None:
    if name not in DEMOS:
        raise InputError(f"There is no {name}. The demo models are: {', '.join(DEMOS)}.")


def write_demo(name: str, folder: Path) -> Path:
    from steadyrt.demos import networks

    check_demo(name)
    network = name.removeprefix(PREFIX)
    path = folder / f"{network}.onnx"
    path.write_bytes(getattr(networks, network)().SerializeToString())
    return path
