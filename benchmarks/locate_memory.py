"""The memory that finding the first layer takes: python benchmarks/locate_memory.py"""

import resource
import sys
import tempfile
from pathlib import Path

import steadyrt

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
import faults

ROWS = 2**18
TENSOR_MIB = ROWS * faults.WIDTH * 4 / 2**20
options = {"backend": "onnxruntime", "shapes": f"x:{ROWS}x{faults.WIDTH}", "levels": "call"}
options |= {"samples": 1, "calls": 1, "reference": False, "remedies": False}

with tempfile.TemporaryDirectory() as folder:
    # The system keeps the peak of all workers so far, so the lighter cases come first.
    for nodes, locate in ((500, False), (50, True), (500, True)):
        model = faults.planted(Path(folder), faults.random, nodes)
        call = steadyrt.determinism(model, locate=locate, **options).levels.call
        peak_mib = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024
        looks = call.location.looks if call.location else 0
        print(f"{nodes} nodes, {nodes * TENSOR_MIB:,.0f} MiB of tensors: {looks} looks, ", end="")
        print(f"first layer {call.first_layer}, peak {peak_mib:,.0f} MiB")
