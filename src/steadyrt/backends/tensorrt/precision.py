"""The narrowest type that an engine may compute in, which decides what rounding can do."""

from collections.abc import Collection

from steadyrt.backends.probing import narrowest_precision
from steadyrt.backends.tensorrt.dialect import Dialect
from steadyrt.formats.onnx_graph import OnnxGraph
from steadyrt.records.options import Options


def engine_precision(
    dialect: Dialect, options: Options, built: Collection[str] | None, graph: OnnxGraph | None
) -> str:
    """`built` are the precisions of its layers, if it lists them. An engine file has no graph."""
    dtypes = {*(built or ()), *(name for name in ("fp16", "bf16") if getattr(options, name))}
    if "int8" in dtypes or options.int8 or options.best:
        dtypes.add("quantised")
    # TensorRT-RTX multiplies in TF32 regardless of the flag.
    if dialect.rtx or not options.no_tf32:
        dtypes.add("tf32")
    if graph:
        dtypes |= graph.dtypes()
    elif not built:
        dtypes.add("fp16")  # An engine that hides its layers' types may be FP16 throughout.
    return narrowest_precision(dtypes)
