"""Several stand-in GPUs. See standins/gpu/cuda/bindings/driver.py."""

import json

from command import lucky_tensorrt

TENSORRT = ("--backend", "tensorrt")
TIMED = (*TENSORRT, "--metric", "compute", "--run-time", "0.05")


def with_gpus(folder, gpus, luck=()):
    variables = {"STANDIN_GPUS": json.dumps(gpus), "STANDIN_USES": str(folder / "uses.txt")}
    return lucky_tensorrt(folder, *luck) | variables


def only(env, gpu):
    return env | {"CUDA_VISIBLE_DEVICES": str(gpu)}


def users_of(folder, gpu):
    """The job of each process that used it, in their order."""
    uses = map(str.split, (folder / "uses.txt").read_text().splitlines())
    return [job for used, job in uses if used == str(gpu)]
