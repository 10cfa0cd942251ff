"""ROSVOT: a U-Net around a conformer that predicts note boundaries, and a pitch for each note.

Tensors are [1, frames, channels]. Phrases share a pass by packing.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import torch
from torch import Tensor, nn
from torch.nn import functional

from lemas_tools.kernels.hardware import Hardware
from lemas_tools.models.rosvot.features import USED_BAND_COUNT, RosvotInputs
from lemas_tools.networks.batch_norm import FrozenBatchNorm
from lemas_tools.networks.layers import Linear, LinearGroup, create_sequential
from lemas_tools.networks.loading import StateDict, create_parameter, keep_float32, load_weights
from lemas_tools.networks.packing import UNPACKED, PackedModule, Packing, apply_layers

_LEVEL_COUNT, _HEAD_COUNT = 4, 4
_COARSE_PITCH_COUNT, _FLAG_COUNT = 300, 3
_DEPTHWISE_KERNEL_SIZE = 9
GAP_LENGTH = _DEPTHWISE_KERNEL_SIZE // 2 * 2**_LEVEL_COUNT
_UNET_EPS = 1e-6
_LAST_POSITION = 4999
_MAX_LOGIT = 16

type _NamedModules = dict[str, nn.Module]


@dataclass(frozen=True)
class RosvotConfig:
    hidden_size: int
    conformer_layer_count: int
    pitch_class_count: int
    boundary_temperature: float
    pitch_temperature: float

    @classmethod
    def from_tensors(cls, tensors: StateDict, options: Mapping[str, Any]) -> Self:
        """`options` is the content of the checkpoint's config.yaml."""
        pitch_class_count, hidden_size = tensors["pitch_decoder.pitch_out.weight"].shape
        temperatures = (float(options[f"note_{head}_temperature"]) for head in ("bd", "pitch"))
        return cls(hidden_size, options["bkb_layers"], pitch_class_count, *temperatures)


class Rosvot(nn.Module):
    def __init__(self, config: RosvotConfig) -> None:
        super().__init__()
        self.config, size = config, config.hidden_size
        self.mel_proj = Linear(USED_BAND_COUNT, size, 3)
        self.mel_encoder, self.cond_encoder = _create_encoder(size, depth=2), _create_encoder(size)
        self.pitch_embed = nn.Embedding(_COARSE_PITCH_COUNT, size)
        self.uv_embed, self.word_bd_embed = nn.Embedding(_FLAG_COUNT, size), nn.Embedding(_FLAG_COUNT, size)
        self.net = create_sequential({"net": _UNet1d(size, config.conformer_layer_count)})
        # The heads are small, and the temperatures amplify their errors up to a hundredfold.
        self.note_bd_out = keep_float32(nn.Linear(size, 1))
        self.pitch_decoder = keep_float32(_PitchDecoder(size, config.pitch_class_count))

    def forward(self, inputs: RosvotInputs, packing: Packing = UNPACKED) -> Tensor:
        """Return the float32 features [1, frames, hidden_size] that both heads take."""
        return apply_layers(self.net, self.embed_inputs(inputs, packing), packing).float()

    def embed_inputs(self, inputs: RosvotInputs, packing: Packing = UNPACKED) -> Tensor:
        mel = functional.pad(inputs.mel[None].to(self.pitch_embed.weight), (0, 0, 1, 1))
        x = apply_layers(self.mel_encoder, self.mel_proj(mel), packing)
        for embedding, ids in zip(
            (self.pitch_embed, self.uv_embed, self.word_bd_embed), inputs[1:], strict=True
        ):
            x += embedding(ids.to(x.device))
        return apply_layers(self.cond_encoder, x, packing)

    def compute_boundary_logits(self, features: Tensor) -> Tensor:
        """Return [frames]."""
        logits = self.note_bd_out(features).flatten() / self.config.boundary_temperature
        return logits.clamp(-_MAX_LOGIT, _MAX_LOGIT)

    def compute_pitch_logits(self, features: Tensor, boundaries: list[int]) -> Tensor:
        """Return [notes, MIDI numbers]. `boundaries` holds the first frame of each note but the first."""
        frames = torch.arange(features.shape[1], device=features.device)
        note_indices = torch.bucketize(frames, frames.new_tensor(boundaries), right=True)
        return self.pitch_decoder(features, note_indices) / self.config.pitch_temperature


class _PitchDecoder(nn.Module):
    def __init__(self, size: int, class_count: int) -> None:
        super().__init__()
        self.multihead_dot_attn = nn.Linear(size, _HEAD_COUNT)
        self.post, self.pitch_out = _create_encoder(size), nn.Linear(size, class_count)

    def forward(self, features: Tensor, note_indices: Tensor) -> Tensor:
        weights = functional.one_hot(note_indices).T * self.multihead_dot_attn(features)[0].sigmoid().mean(1)
        return self.pitch_out(self.post(weights @ features / (weights.sum(1, keepdim=True) + 1e-5)))[0]


class _UNet1d(PackedModule):
    def __init__(self, size: int, conformer_layer_count: int) -> None:
        super().__init__()
        conformer: _NamedModules = {"net.scale": _Scale(math.sqrt(size))}
        for index in range(conformer_layer_count):
            conformer[f"net.encoder_layers.{index}"] = _ConformerLayer(size)
        conformer["net.layer_norm"] = nn.LayerNorm(size)
        pre, post = (_create_convolution(name, size, size) for name in ("pre", "post"))
        self.down, self.mid, self.up = (
            _DownPath(size),
            create_sequential(pre | conformer | post),
            _UpPath(size),
        )

    def forward(self, x: Tensor, packing: Packing) -> Tensor:
        x, skips = self.down(x, packing)
        return self.up(apply_layers(self.mid, x, packing), skips, packing)


class _UNetPath(nn.Module):
    def __init__(self, size: int) -> None:
        super().__init__()
        self.layers = nn.ModuleList()
        self.last_norm, self.post_net = nn.LayerNorm(size, _UNET_EPS), Linear(size, size, 3)

    def compute_output(self, x: Tensor, packing: Packing) -> Tensor:
        return self.post_net(functional.pad(packing.clear_gaps(self.last_norm(x)), (0, 0, 1, 1)))


class _DownPath(_UNetPath):
    def __init__(self, size: int) -> None:
        super().__init__(size)
        for _ in range(_LEVEL_COUNT):
            first, last = ({f"{index}.blocks.0": _ResidualBlock1d(size)} for index in (0, 2))
            self.layers.append(create_sequential({**first, **_create_convolution("1", size, size), **last}))

    def forward(self, x: Tensor, packing: Packing = UNPACKED) -> tuple[Tensor, list[Tensor]]:
        skips = []
        for layer in self.layers:
            skips.append(skip := apply_layers(layer, x, packing))
            x = torch.lerp(skip[:, ::2], skip[:, 1::2], 0.5)
        return self.compute_output(x, packing), skips


class _UpPath(_UNetPath):
    def __init__(self, size: int) -> None:
        super().__init__(size)
        self.ups = nn.ModuleList()
        for _ in range(_LEVEL_COUNT):
            self.ups.append(nn.Sequential(_Upsampling1d(size), nn.LayerNorm(size, _UNET_EPS)))
            layers = _create_convolution("0", 2 * size, size) | {"1.blocks.0": _ResidualBlock1d(size)}
            self.layers.append(create_sequential(layers))

    def forward(self, x: Tensor, skips: list[Tensor], packing: Packing) -> Tensor:
        for upsampling, layer, skip in zip(self.ups, self.layers, reversed(skips), strict=True):
            upsampled = functional.leaky_relu_(upsampling(packing.clear_gaps(x)))
            x = apply_layers(layer, torch.cat([upsampled, skip], 2), packing)
        return self.compute_output(x, packing)


def _create_convolution(name: str, input_size: int, output_size: int) -> _NamedModules:
    """Return a padding and a convolution with a kernel size of 3, for `create_sequential`."""
    return {f"{name}_padding": _Padding(), name: Linear(input_size, output_size, 3)}


def _create_encoder(size: int, depth: int = 1) -> nn.Sequential:
    layers: _NamedModules = {f"res_blocks.0.blocks.{index}": _ResidualBlock1d(size) for index in range(depth)}
    layers["last_norm"] = nn.LayerNorm(size)
    return create_sequential(layers | _create_convolution("post_net1", size, size))


class _Padding(PackedModule):
    def forward(self, x: Tensor, packing: Packing = UNPACKED) -> Tensor:
        return functional.pad(packing.clear_gaps(x), (0, 0, 1, 1))


class _Scale(nn.Module):
    def __init__(self, factor: float) -> None:
        super().__init__()
        self.factor = factor

    def forward(self, x: Tensor) -> Tensor:
        return x * self.factor


class _ResidualBlock1d(PackedModule):
    def __init__(self, size: int) -> None:
        super().__init__()
        layers = {"0": nn.LayerNorm(size), **_create_convolution("1", size, size), "2": _Scale(3**-0.5)}
        for name, layer in (layers | {"3": nn.LeakyReLU(inplace=True), "4": Linear(size, size, 1)}).items():
            self.add_module(name, layer)

    def forward(self, x: Tensor, packing: Packing = UNPACKED) -> Tensor:
        output = x
        for layer in self.children():
            output = apply_layers(layer, output, packing)
        return output.add_(x)

    def optimize(self, hardware: Hardware) -> nn.Module:
        """Fold the scale into the convolution."""
        convolution, scale = self.get_submodule("1"), self.get_submodule("2")
        for name, parameter in list(convolution.named_parameters()):
            setattr(convolution, name, create_parameter(scale(parameter)))
        delattr(self, "2")
        return self


class _Upsampling1d(nn.ConvTranspose1d):
    def __init__(self, size: int) -> None:
        super().__init__(size, size, 3, stride=2, padding=1, output_padding=1)

    def forward(self, input: Tensor, output_size: list[int] | None = None) -> Tensor:
        return super().forward(input.mT).mT

    def optimize(self, hardware: Hardware) -> nn.Module:
        return _EvenOddUpsampling(dict(self.named_parameters()))


class _EvenOddUpsampling(nn.Module):
    """`_Upsampling1d` as one linear layer for the even output frames and one for the odd."""

    def __init__(self, tensors: dict[str, Tensor]) -> None:
        super().__init__()
        weight = tensors["weight"].transpose(0, 1)
        self.even, self.odd = (
            load_weights(partial(Linear, len(x), *x.shape[1:]), tensors | {"weight": x})
            for x in (weight[:, :, [1]], weight[:, :, [2, 0]])
        )

    def forward(self, x: Tensor) -> Tensor:
        return torch.stack([self.even(x), self.odd(functional.pad(x, (0, 0, 0, 1)))], 2).flatten(1, 2)


class _ConformerLayer(PackedModule):
    def __init__(self, size: int) -> None:
        super().__init__()
        self.norm_ff_macaron, self.feed_forward_macaron = nn.LayerNorm(size), _create_feed_forward(size)
        self.norm_mha, self.self_attn = nn.LayerNorm(size), _RelativeAttention(size)
        self.norm_conv, self.conv_module = nn.LayerNorm(size), _ConvolutionModule(size)
        self.norm_ff, self.feed_forward = nn.LayerNorm(size), _create_feed_forward(size)
        self.norm_final = nn.LayerNorm(size)

    def forward(self, x: Tensor, packing: Packing = UNPACKED) -> Tensor:
        x = x.add(self.feed_forward_macaron(self.norm_ff_macaron(x)), alpha=0.5)
        x = x + packing.pack([self.self_attn(phrase) for phrase in packing.split(self.norm_mha(x))])
        x = x + self.conv_module(self.norm_conv(x), packing)
        return self.norm_final(x.add(self.feed_forward(self.norm_ff(x)), alpha=0.5))


def _create_feed_forward(size: int) -> nn.Sequential:
    expand, contract = Linear(size, 4 * size, 1), Linear(4 * size, size, 1)
    return create_sequential({"w_1": expand, "relu": nn.ReLU(inplace=True), "w_2": contract})


class _ConvolutionModule(nn.Module):
    def __init__(self, size: int) -> None:
        super().__init__()
        self.pointwise_conv1, self.pointwise_conv2 = Linear(size, 2 * size, 1), Linear(size, size, 1)
        self.depthwise_conv = nn.Conv1d(size, size, _DEPTHWISE_KERNEL_SIZE, padding="same", groups=size)
        self.norm = FrozenBatchNorm(size)

    def forward(self, x: Tensor, packing: Packing) -> Tensor:
        x = self.depthwise_conv(packing.clear_gaps(functional.glu(self.pointwise_conv1(x))).mT).mT
        return self.pointwise_conv2(functional.silu(self.norm(x)))


class _RelativeAttention(LinearGroup):
    def __init__(self, size: int) -> None:
        super().__init__({f"linear_{name}": Linear(size, size, quantize=False) for name in "qkv"})
        self.linear_pos, self.linear_out = keep_float32(nn.Linear(size, size, bias=False)), Linear(size, size)
        self.pos_bias_u, self.pos_bias_v = (
            nn.Parameter(torch.zeros(_HEAD_COUNT, size // _HEAD_COUNT)) for _ in "uv"
        )
        frequencies = (torch.arange(0, size, 2, device="cpu") * (-math.log(10_000) / size)).exp()
        self.frequencies = nn.Buffer(frequencies, persistent=False)

    def forward(self, x: Tensor) -> Tensor:
        query, key, value = (_split_heads(part[0]) for part in self.compute_projections(x))
        frame_count = x.shape[1]
        angles = (_LAST_POSITION - torch.arange(frame_count, device=x.device))[:, None] * self.frequencies
        positions = self.linear_pos(torch.stack([angles.sin(), angles.cos()], 2).flatten(1)).to(x.dtype)
        # ESPnet's legacy relative shift. The weights were trained with its wrap-around above the diagonal.
        scores = functional.pad((query + self.pos_bias_v[:, None]) @ _split_heads(positions).mT, (1, 0))
        scores = scores.view(_HEAD_COUNT, frame_count + 1, frame_count)[:, 1:] / math.sqrt(query.shape[2])
        output = functional.scaled_dot_product_attention(query + self.pos_bias_u[:, None], key, value, scores)
        return self.linear_out(output.transpose(0, 1).flatten(1)[None])


def _split_heads(x: Tensor) -> Tensor:
    return x.unflatten(1, (_HEAD_COUNT, -1)).transpose(0, 1)
