"""ONNX's own evaluator, which computes in NumPy, as a backend of steadyrt."""

import onnx
from onnx.reference import ReferenceEvaluator

from steadyrt.extend import Backend, Built, Task


class Reference(Backend):
    def build(self, task: Task) -> Built:
        onnx.save(onnx.load(task.model), task.folder / "whole.onnx")
        return Built(library="ONNX reference", version=onnx.__version__, tunes=False)

    def load(self, task: Task):
        evaluator = ReferenceEvaluator(onnx.load(task.folder / "whole.onnx"))

        def query(inputs):
            return dict(zip(evaluator.output_names, evaluator.run(None, inputs), strict=True))

        return query
