"""wav2vec 2.0 and WavLM as feature extractors, from checkpoints with fairseq's tensor names."""

import math
import re
from collections.abc import Iterator
from functools import partial

import torch
from torch import Tensor, nn
from torch.nn import functional

from lemas_tools.audio.decoders import Samples
from lemas_tools.kernels.hardware import Hardware
from lemas_tools.models.wav2vec2.loader import standardize_waveform
from lemas_tools.models.wav2vec2.network import Wav2Vec2, Wav2Vec2Config, convert_tensors
from lemas_tools.networks.attention import KeyRange
from lemas_tools.networks.layers import ModuleList
from lemas_tools.networks.loading import StateDict, count_modules, load_network

# The checkpoints store no config. Tensor shapes give the rest, and all released backbones share these.
_KERNEL_SIZES = [10, 3, 3, 3, 3, 2, 2]
_STRIDES = [5, 2, 2, 2, 2, 2, 2]
_HEAD_SIZE = 64
_MAX_RELATIVE_DISTANCE = 800

_RENAMES = {
    r"(feature_extractor\.conv_layers\.\d+)\.0\.": r"\1.conv.",
    r"(feature_extractor\.conv_layers\.\d+)\.2\.(?:1\.)?": r"\1.layer_norm.",
    r"layer_norm\.": "feature_projection.layer_norm.",
    r"post_extract_proj\.": "feature_projection.projection.",
    r"encoder\.pos_conv\.0\.": "encoder.pos_conv_embed.conv.",
    r"encoder\.layers\.0\.self_attn\.relative_attention_bias\.weight": "position_bias",
    r"encoder\.layers\.(\d+)\.self_attn\.(grep_)": r"gates.\1.\2",
    r"(encoder\.layers\.\d+)\.self_attn\.": r"\1.attention.",
    r"(encoder\.layers\.\d+)\.self_attn_layer_norm\.": r"\1.layer_norm.",
    r"(encoder\.layers\.\d+)\.fc1\.": r"\1.feed_forward.intermediate_dense.",
    r"(encoder\.layers\.\d+)\.fc2\.": r"\1.feed_forward.output_dense.",
}


class Backbone(Wav2Vec2):
    """`Wav2Vec2` without its CTC head. With `bucket_count` relative positions, it is WavLM."""

    def __init__(self, config: Wav2Vec2Config, bucket_count: int) -> None:
        super().__init__(config)
        del self.lm_head
        self.position_bias: Tensor | None = None
        if bucket_count:
            self.position_bias = nn.Parameter(torch.empty(bucket_count, config.head_count))
            self.gates = ModuleList[_PositionGate](_PositionGate(config) for _ in range(config.block_count))

    def compute_features(self, waveform: Samples) -> Tensor:
        """Return the encoder's output for 16 kHz audio: [frames, hidden_size]."""
        for state in self.iterate_hidden_states(waveform):
            features = state
        return features

    def iterate_hidden_states(self, waveform: Samples) -> Iterator[Tensor]:
        """Yield the input of each block, then the encoder's output. Each is [frames, hidden_size]."""
        is_pre_norm, norm = self.config.is_pre_norm, self.encoder.layer_norm
        samples = torch.tensor(waveform, device=norm.weight.device)
        samples = standardize_waveform(samples) if is_pre_norm else samples
        x = self.feature_projection(self.feature_extractor(samples[None], None))
        x = x + functional.gelu(self.encoder.pos_conv_embed(x))
        x = x if is_pre_norm else norm(x)
        bias = None if self.position_bias is None else _expand_position_bias(self.position_bias, x.shape[1])
        for index, block in enumerate(self.encoder.layers):
            yield x[0]
            keys = None
            if bias is not None:
                keys = KeyRange(self.gates[index](block.layer_norm(x) if is_pre_norm else x) * bias, None)
            x = block(x, keys)
        yield (norm(x) if is_pre_norm else x)[0]


class _PositionGate(nn.Module):
    """WavLM's factor on the position bias, for each head and query frame."""

    def __init__(self, config: Wav2Vec2Config) -> None:
        super().__init__()
        self.grep_linear = nn.Linear(config.hidden_size // config.head_count, 8)
        self.grep_a = nn.Parameter(torch.empty(1, config.head_count, 1, 1))

    def forward(self, x: Tensor) -> Tensor:
        heads = x.unflatten(2, (self.grep_a.shape[1], -1)).transpose(1, 2)
        outer, inner = self.grep_linear(heads).unflatten(3, (2, 4)).sum(4).sigmoid().chunk(2, 3)
        return outer * (inner * self.grep_a - 1) + 2


def _expand_position_bias(table: Tensor, frame_count: int) -> Tensor:
    """Map [buckets, heads] to [heads, queries, keys]. Buckets are linear nearby and logarithmic beyond."""
    side_count = len(table) // 2
    linear_count = side_count // 2
    offsets = torch.arange(1 - frame_count, frame_count, device=table.device)
    distances = offsets.abs()
    fractions = (distances.clamp(min=1) / linear_count).log() / math.log(
        _MAX_RELATIVE_DISTANCE / linear_count
    )
    distant = (linear_count + fractions * (side_count - linear_count)).long().clamp(max=side_count - 1)
    buckets = torch.where(distances < linear_count, distances, distant) + side_count * (offsets > 0)
    return table[buckets].T.unfold(1, frame_count, 1).flip(1)


def load_backbone(stored: StateDict, hardware: Hardware) -> Backbone:
    """Build the backbone from its tensors, named without the checkpoint's prefix, for float32 `hardware`."""
    tensors = convert_tensors({_rename_tensor(name): tensor for name, tensor in stored.items()})
    bias = tensors.get("position_bias")
    # Base models normalize the first convolution only. Large ones normalize each, and are pre-norm.
    is_large = "feature_extractor.conv_layers.1.layer_norm.weight" in tensors
    hidden_size = len(tensors["encoder.layer_norm.weight"])
    settings = {
        "conv_kernel": _KERNEL_SIZES,
        "conv_stride": _STRIDES,
        "feat_extract_norm": "layer" if is_large else "group",
        "do_stable_layer_norm": is_large,
        "num_attention_heads": max(1, hidden_size // _HEAD_SIZE) if bias is None else bias.shape[1],
        "num_hidden_layers": count_modules(tensors, "encoder.layers"),
    }
    config = Wav2Vec2Config.from_tensors(tensors | {"lm_head.weight": torch.empty(0)}, settings)
    return load_network(partial(Backbone, config, 0 if bias is None else len(bias)), tensors, hardware)


def _rename_tensor(name: str) -> str:
    for pattern, replacement in _RENAMES.items():
        if match := re.match(pattern, name):
            return match.expand(replacement) + name[match.end() :]
    return name
