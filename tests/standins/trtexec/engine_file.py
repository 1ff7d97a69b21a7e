"""An engine as bytes, and the two ways in which trtexec shows its layers."""

import json

from console import GPU, RELEASE, VERSION, Failed, export, info, log

_MAGIC = b"ptrt" if RELEASE < (8, 6) else b"ftrt"
_TYPE_NAMES = {"fp32": "Float", "fp16": "Half"}


def serialize(engine, model):
    return _MAGIC + json.dumps(engine).encode() + b"\0" + model


def deserialize(content):
    """Return the engine's description and its ONNX model."""
    size = len(content) // 2**20
    info(f"[TRT] Loaded engine size: {size} {'MB' if RELEASE < (8, 2) else 'MiB'}")
    header, end, model = content[len(_MAGIC) :].partition(b"\0")
    try:
        engine = json.loads(header)
        wrong = None if engine["version"] == VERSION else "Version tag does not match"
    except (ValueError, KeyError, TypeError):
        end = None
    if not end:
        wrong = "Magic tag does not match"
    if wrong:
        text = f"[TRT] 1: Error Code 1: Serialization (Serialization assertion failed.{wrong})"
        raise Failed(text, "Engine deserialization failed")
    if engine["gpu"] != GPU:
        log(
            "W",
            "[TRT] Using an engine plan file across different models of devices is not recommended",
        )
    if RELEASE >= (8, 4):
        info("Engine deserialized in 0.01 sec.")
    return engine, model


def _dims(tensor, dynamic=-1):
    return [size if isinstance(size, int) else dynamic for size in tensor["dims"]]


def _type_name(tensor):
    return _TYPE_NAMES.get(tensor["type"], tensor["type"].title())


def _tensor_text(tensor):
    name, kind = tensor["name"], _type_name(tensor)
    if RELEASE < (8, 5):
        return f"{name}[{kind}({','.join(map(str, _dims(tensor, -2)))})]"
    return f"{name} ({kind}[{','.join(map(str, _dims(tensor)))}])"


def log_layers(engine):
    lines = ["[TRT] Engine Layer Information:"]
    for layer in engine["layers"]:
        tactic = f"0x{layer['tactic']}"
        if RELEASE < (8, 4):
            tactic = int.from_bytes(bytes.fromhex(layer["tactic"]), "big", signed=True)
        ends = " -> ".join(", ".join(map(_tensor_text, layer[k])) for k in ("inputs", "outputs"))
        lines.append(f"Layer({layer['type']}): {layer['name']}, Tactic: {tactic}, {ends}")
    log("V", "[TRT] Engine generation completed in 1.5 seconds.", "\n".join(lines))


def _tensor_details(tensor):
    form = f"Row major linear {tensor['type'].upper()}" if RELEASE < (10, 0) else _type_name(tensor)
    return {
        "Name": tensor["name"],
        "Location": "Device",
        "Dimensions": _dims(tensor),
        "Format/Datatype": form,
    }


def _layer_details(layer):
    return {
        "Name": layer["name"],
        "LayerType": layer["type"],
        "Inputs": list(map(_tensor_details, layer["inputs"])),
        "Outputs": list(map(_tensor_details, layer["outputs"])),
        "TacticValue": f"0x{layer['tactic']}",
    }


def report_layers(options, engine):
    bindings = [tensor["name"] for tensor in engine["inputs"] + engine["outputs"]]
    names = [layer["name"] for layer in engine["layers"]]
    if options.get("dumpLayerInfo"):
        info("Layer Information:", "\n".join(["Layers:", *names, "", "Bindings:", *bindings]))
    if path := options.get("exportLayerInfo"):
        layers = list(map(_layer_details, engine["layers"])) if engine["detailed"] else names
        export(path, json.dumps({"Layers": layers, "Bindings": bindings}, indent=2) + "\n")
