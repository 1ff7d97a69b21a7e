"""The real architectures on which Inductor's locks are measured, in FP16, with random weights.

steadyrt lock benchmarks/torch_suite.py:bert_base --lock bert_base.lock --builds 4 \
    --compile max-autotune --cuda-graph --no-transfers
"""

import suite
import torch
from torch import nn

NAMES = ("bert_base", "resnet50", "whisper_encoder", "llama_decode")
CACHED_TOKENS = 512


def bert_base():
    from transformers import BertConfig, BertModel

    config = BertConfig()
    ids = torch.randint(config.vocab_size, (suite.BATCH, suite.TOKENS))
    return BertModel(config).half(), {"input_ids": ids}


def bert_base_edited():
    """BERT-base with a wider feed-forward block in one layer, for `lock --update`."""
    model, example = bert_base()
    layer, hidden = model.encoder.layer[6], model.config.hidden_size
    layer.intermediate.dense, layer.output.dense = nn.Linear(hidden, 4096), nn.Linear(4096, hidden)
    return model.half(), example


def resnet50():
    model, images = suite.resnet50()
    layout = {"dtype": torch.float16, "memory_format": torch.channels_last}
    return model.to(**layout), images.to(**layout)


def whisper_encoder():
    """Whisper-tiny's encoder, on 30 seconds of sound for each item of the batch."""
    from transformers import WhisperConfig
    from transformers.models.whisper.modeling_whisper import WhisperEncoder

    config = WhisperConfig()
    features = torch.randn(suite.BATCH, config.num_mel_bins, 2 * config.max_source_positions)
    return WhisperEncoder(config).half(), {"input_features": features.half()}


class DecodeStep(nn.Module):
    """Predicts one token. Every query writes the same last position of a full cache."""

    def __init__(self, model):
        super().__init__()
        self.model, config = model, model.config
        shape = 1, config.num_key_value_heads, CACHED_TOKENS + 1, config.head_dim
        for index in range(config.num_hidden_layers):
            self.register_buffer(f"keys{index}", torch.randn(shape))
            self.register_buffer(f"values{index}", torch.randn(shape))
            for name in ("keys", "values"):
                getattr(self, f"{name}{index}")[:, :, -1] = 0
        self.register_buffer("position", torch.tensor([[CACHED_TOKENS]]))
        self.register_buffer("mask", torch.zeros(1, 1, 1, CACHED_TOKENS + 1))

    def update(self, key, value, index, *_):
        """The one method of a cache that the attention layers call."""
        keys, values = getattr(self, f"keys{index}"), getattr(self, f"values{index}")
        position = self.position[0]
        return keys.index_copy_(2, position, key), values.index_copy_(2, position, value)

    def forward(self, input_ids):
        given = {"attention_mask": self.mask, "position_ids": self.position}
        return self.model(input_ids, past_key_values=self, use_cache=False, **given).logits


def llama_decode():
    """Six layers of TinyLlama's size. A step reads 660 MB of weights."""
    from transformers import LlamaConfig, LlamaForCausalLM

    sizes = {"hidden_size": 2048, "intermediate_size": 5632, "num_key_value_heads": 4}
    config = LlamaConfig(num_hidden_layers=6, num_attention_heads=32, **sizes)
    return DecodeStep(LlamaForCausalLM(config)).half(), {"input_ids": torch.tensor([[7]])}
