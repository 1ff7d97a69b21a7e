"""A lock's round trip through Inductor on the CPU, on real architectures."""

from pathlib import Path

import pytest

import steadyrt

ARCHITECTURES = Path(__file__).parents[1] / "torch_architectures.py"


@pytest.mark.slow
@pytest.mark.preload("torch._inductor.compile_fx", "transformers.modeling_utils")
@pytest.mark.parametrize("name", ["frozen_bert", "resnet"])
def test_the_rebuild_has_the_locks_kernels_and_bits_and_times_nothing(tmp_path, name):
    pytest.importorskip("transformers")
    model, lock = f"{ARCHITECTURES}:{name}", tmp_path / "m.lock"
    options = {"compile": "max-autotune", "provider": "cpu", "threads": 1}
    search = steadyrt.lock(model, lock=lock, builds=1, runs=1, run_time=0.05, **options)
    assert search.candidates[0].accuracy in (None, "rounding")
    assert ("template " in lock.read_text()) == (name == "frozen_bert")
    rebuild = steadyrt.build(model, lock=lock, load=False)
    assert (rebuild.same_tactics, rebuild.same_bits) == (True, True)
    assert (rebuild.timed, rebuild.misses) == (0, [])
