import models
from command import QUICK, lucky_tensorrt, python, steadyrt

PRINT_PROGRESS = """
import sys
from steadyrt.records.options import Options
from steadyrt.runner.building import build_model
from steadyrt.runner.jobs import Request

with build_model(Request(sys.argv[1], Options(), []), print):
    pass
"""


def test_an_engine_is_loaded_and_a_model_is_built(tmp_path):
    model, engine, env = models.ones(tmp_path), tmp_path / "m.engine", lucky_tensorrt(tmp_path)
    steadyrt("bench", model, "--save-engine", engine, *QUICK, env=env)
    built, loaded = (python("-c", PRINT_PROGRESS, file, env=env).stdout for file in (model, engine))
    assert "building with tensorrt" in built
    assert ("loading the engine" in loaded, "building" in loaded) == (True, False)
