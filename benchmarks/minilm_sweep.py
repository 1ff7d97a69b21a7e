"""`sweep` on all-MiniLM-L6-v2, and a long measurement of the same configurations.

python benchmarks/minilm_sweep.py FOLDER prepare      needs huggingface_hub
python benchmarks/minilm_sweep.py FOLDER sweep
python benchmarks/minilm_sweep.py FOLDER exhaustive   plain ONNX Runtime, without steadyrt
"""

import itertools
import os
import random
import shutil
import subprocess
import sys
from pathlib import Path
from time import perf_counter

import numpy as np

FILES = {"fp32.onnx": "onnx/model.onnx", "int8.onnx": "onnx/model_quantized.onnx"}
BATCHES, THREADS = (1, 8, 32), (1, 2)
ROUNDS, RUN_S = 8, 2.0
# With a full stop and the two special tokens, each sentence has 16 tokens.
WHO = ("the old man", "a young doctor", "our new teacher", "the tired driver")
WHAT = ("quietly opened the green door", "never found the lost key", "finally sold his red car")
WHEN = ("before the rain began again", "after a very long day", "while the children were asleep")


def prepare():
    import onnx
    from huggingface_hub import hf_hub_download
    from onnx import numpy_helper

    for name, source in (FILES | {"vocab.txt": "vocab.txt"}).items():
        shutil.copyfile(hf_hub_download("Xenova/all-MiniLM-L6-v2", source), name)
    # The broken model has the rows of its layers' weights in another order.
    model, rng = onnx.load("int8.onnx"), np.random.default_rng(0)
    for tensor in model.graph.initializer:
        values = numpy_helper.to_array(tensor)
        if values.itemsize == 1 and values.ndim == 2 and len(values) <= 1536:
            tensor.CopyFrom(numpy_helper.from_array(rng.permutation(values), tensor.name))
    onnx.save(model, "broken.onnx")

    vocabulary = Path("vocab.txt").read_text("utf-8").split("\n")
    sentences = [f"[CLS] {' '.join(p)} . [SEP]" for p in itertools.product(WHO, WHAT, WHEN)]
    ids = np.array([[vocabulary.index(word) for word in one.split()] for one in sentences[:32]])
    np.savez("sentences.npz", input_ids=ids, attention_mask=ids * 0 + 1, token_type_ids=ids * 0)


def sweep():
    command = "sweep fp32.onnx int8.onnx broken.onnx --inputs sentences.npz --grid batch=1,8,32 "
    command += "--grid threads=1,2 --max-p99 40 --min-cosine 0.97 --item-name sentences "
    command += "-o sweep.json --html sweep.html"
    start = perf_counter()
    subprocess.run([sys.executable, "-m", "steadyrt", *command.split()], check=False)
    print(f"{perf_counter() - start:.0f} s in all")


def timed(model, batch, threads):
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(model, options)
    inputs = {name: values[:batch] for name, values in np.load("sentences.npz").items()}
    for _ in range(3):
        session.run(None, inputs)
    ends = [perf_counter()]
    while ends[-1] - ends[0] < RUN_S:
        session.run(None, inputs)
        ends.append(perf_counter())
    return np.diff(ends) * 1e3


def exhaustive():
    times = {key: [] for key in itertools.product(FILES, BATCHES, THREADS)}
    for _ in range(ROUNDS):
        for key in random.sample(list(times), len(times)):
            times[key].extend(timed(*key))
    for (model, batch, threads), own in times.items():
        rate, (p50, p99) = 1e3 * batch / np.mean(own), np.percentile(own, [50, 99])
        print(f"{model}, batch {batch}, {threads} threads: {rate:.0f} sentences/s, ", end="")
        print(f"p50 {p50:.1f} ms, p99 {p99:.1f} ms, {len(own)} queries")


if __name__ == "__main__":
    Path(sys.argv[1]).mkdir(parents=True, exist_ok=True)
    os.chdir(sys.argv[1])
    {"prepare": prepare, "sweep": sweep, "exhaustive": exhaustive}[sys.argv[2]]()
