"""Layers for the stand-in TensorRT, each with its tactics. See standins/gpu/tensorrt.py."""

import json

import models
from command import environment


def layer(name, kind, *tactics):
    """Each tactic is the builder's time for it, its time in the model, and perhaps more."""
    listed = [{"alone": alone, "ms": ms, **dict(more)} for alone, ms, *more in tactics]
    return {"name": name, "kind": kind, "tactics": listed}


def tensorrt(folder, layers, version="8.5.3"):
    """Returns a command's model and lock, and its environment."""
    (path := folder / "layers.json").write_text(json.dumps(layers))
    env = environment("gpu", STANDIN_TENSORRT=version, STANDIN_LAYERS=str(path))
    return (models.ones(folder), "--lock", folder / "m.lock"), env
