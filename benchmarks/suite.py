"""Real architectures at full depth, from torchvision and transformers, with seeded random weights.

    python benchmarks/suite.py FOLDER [NAME...]     writes FOLDER/NAME.onnx

Each function is also a factory for the PyTorch backend, as in benchmarks/suite.py:resnet50. The
ONNX files have an open batch dimension; `SHAPES` has the shapes at which the suite is measured.
"""

import sys
from pathlib import Path

BATCH, TOKENS = 8, 128
SHAPES = {
    "resnet50": f"images:{BATCH}x3x224x224",
    "mobilenet_v2": f"images:{BATCH}x3x224x224",
    "bert_base": f"input_ids:{BATCH}x{TOKENS},attention_mask:{BATCH}x{TOKENS}",
}
# The newest without LayerNormalization, which TensorRT 8.5 cannot parse.
OPSET = 16


def resnet50():
    return _classifier("resnet50")


def mobilenet_v2():
    return _classifier("mobilenet_v2")


def _classifier(name):
    """Set the batch norms so that activations stay near 1 and rounding errors stay small.

    With the default statistics, MobileNetV2's outputs underflow to 0 in FP16. With measured
    statistics alone, a random network enlarges each rounding error in every layer. A positive
    bias keeps most activations in the linear range, which prevents that.
    """
    import torch
    import torchvision

    torch.manual_seed(0)
    model, images = torchvision.models.get_model(name), torch.rand(BATCH, 3, 224, 224) * 2 - 1
    for layer in model.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.momentum = 1.0
            torch.nn.init.uniform_(layer.weight, 0.4, 0.6)
            torch.nn.init.uniform_(layer.bias, 0.6, 1.0)
    with torch.no_grad():
        model.train()(images)
    return model.eval(), images


def bert_base():
    import torch
    from transformers import BertConfig, BertModel

    torch.manual_seed(0)
    config = BertConfig(attn_implementation="eager")
    ids = torch.randint(config.vocab_size, (BATCH, TOKENS))
    return BertModel(config).eval(), {"input_ids": ids, "attention_mask": torch.ones_like(ids)}


def export(name, path):
    import torch

    model, example = globals()[name]()
    inputs = example if isinstance(example, dict) else {"images": example}

    class Positional(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.model = model

        def forward(self, *values):
            if isinstance(example, dict):
                return tuple(self.model(**dict(zip(example, values, strict=True))).values())
            return self.model(*values)

    outputs = ["last_hidden_state", "pooler_output"] if isinstance(example, dict) else ["logits"]
    torch.onnx.export(
        Positional().eval(),
        tuple(value[:2] for value in inputs.values()),
        path,
        input_names=list(inputs),
        output_names=outputs,
        dynamic_axes={tensor: {0: "batch"} for tensor in (*inputs, *outputs)},
        opset_version=OPSET,
        dynamo=False,
    )


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    folder.mkdir(parents=True, exist_ok=True)
    for name in sys.argv[2:] or SHAPES:
        export(name, folder / f"{name}.onnx")
