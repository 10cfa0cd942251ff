"""Whisper, for inference, under the tensor names of transformers' checkpoints."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from lemas_tools.audio.time_conversion import SPEECH_SAMPLE_RATE
from lemas_tools.networks.attention import Attention, KeyRange
from lemas_tools.networks.layers import Linear, LinearGroup, ModuleList
from lemas_tools.networks.mel import create_mel_filters

WINDOW_SAMPLES = 30 * SPEECH_SAMPLE_RATE

_FFT_SIZE, _HOP = 400, 160
_FRAME_COUNT = WINDOW_SAMPLES // (2 * _HOP)
_DENSE_PADDING_FRAMES = 25
_PADDING_STRIDE = 4
_RESCORED_TOKEN_COUNT = 16


@dataclass(frozen=True)
class WhisperConfig:
    """The keys of transformers' `config.json`."""

    d_model: int
    num_mel_bins: int
    encoder_layers: int
    encoder_attention_heads: int
    encoder_ffn_dim: int
    decoder_layers: int = 0
    decoder_attention_heads: int = 0
    decoder_ffn_dim: int = 0
    vocab_size: int = 0
    max_target_positions: int = 448


class DecoderCache(NamedTuple):
    """For each layer, keys and values side by side: [rows, positions, 2 * d_model]."""

    audio: list[Tensor]
    text: list[Tensor]
    audio_log_weights: Tensor | None
    """See `WhisperEncoder.forward`."""


class WhisperEncoder(nn.Module):
    def __init__(self, config: WhisperConfig) -> None:
        super().__init__()
        filters = create_mel_filters(config.num_mel_bins, _FFT_SIZE, SPEECH_SAMPLE_RATE)
        self.mel_filters = nn.Buffer(torch.from_numpy(filters), persistent=False)
        self.conv1 = Linear(config.num_mel_bins, config.d_model, 3)
        self.conv2 = Linear(config.d_model, config.d_model, 3, stride=2)
        self.embed_positions = nn.Embedding(_FRAME_COUNT, config.d_model)
        self.layers = ModuleList[EncoderBlock](
            EncoderBlock(config.d_model, config.encoder_attention_heads, config.encoder_ffn_dim)
            for _ in range(config.encoder_layers)
        )
        self.layer_norm = nn.LayerNorm(config.d_model)

    def compute_log_mel(self, waveforms: Tensor) -> Tensor:
        """Turn [batch, samples] at 16 kHz into [batch, frames, bands]."""
        waveforms = waveforms.to(self.mel_filters.device, non_blocking=True)
        window = torch.hann_window(_FFT_SIZE, device=waveforms.device)
        power = (
            torch.stft(waveforms, _FFT_SIZE, _HOP, window=window, return_complex=True)[..., :-1]
            .abs()
            .square()
        )
        mel = (power.mT @ self.mel_filters).clamp(min=1e-10).log10()
        return (torch.maximum(mel, mel.amax((1, 2), keepdim=True) - 8) + 4) / 4

    def forward(self, mel: Tensor, sample_count: int = WINDOW_SAMPLES) -> tuple[Tensor, Tensor | None]:
        """Encode a whole window of `compute_log_mel`, subsampling the padding after `sample_count` samples.

        Returns:
            The states [batch, frames, d_model] and, if subsampled, each frame's log-weight in attention.
        """
        x = mel.to(self.layer_norm.weight.dtype)
        for convolution in (self.conv1, self.conv2):
            x = functional.gelu(convolution(functional.pad(x, (0, 0, 1, 1))))
        dense_count = sample_count // (2 * _HOP) + _DENSE_PADDING_FRAMES
        x, log_weights = _reduce_padding(x + self.embed_positions.weight, dense_count)
        keys = None if log_weights is None else KeyRange(log_weights, None)
        for block in self.layers:
            x = block(x, keys)
        return self.layer_norm(x), log_weights


class WhisperDecoder(nn.Module):
    def __init__(self, config: WhisperConfig, audio_norm: nn.Module) -> None:
        super().__init__()
        self.embed_tokens = nn.Embedding(config.vocab_size, config.d_model)
        self.embed_positions = nn.Embedding(config.max_target_positions, config.d_model)
        self.layers = ModuleList[DecoderBlock](
            DecoderBlock(config.d_model, config.decoder_attention_heads, config.decoder_ffn_dim, audio_norm)
            for _ in range(config.decoder_layers)
        )
        self.layer_norm = nn.LayerNorm(config.d_model)
        self.head = Linear(config.d_model, config.vocab_size, bias=False, input_norm=self.layer_norm)

    def create_cache(self, row_count: int, audio_states: Tensor, log_weights: Tensor | None) -> DecoderCache:
        """Allocate a cache for audio of as many frames as `audio_states`."""
        _, frame_count, hidden_size = audio_states.shape
        audio, text = (
            [audio_states.new_zeros(row_count, length, 2 * hidden_size) for _ in self.layers]
            for length in (frame_count, self.embed_positions.num_embeddings)
        )
        return DecoderCache(audio, text, log_weights)

    def store_audio(self, cache: DecoderCache, rows: Tensor, audio_states: Tensor) -> None:
        """Write the keys and values of `audio_states` into the `rows` of `cache`."""
        for block, memory in zip(self.layers, cache.audio, strict=True):
            for part, projected in zip(
                memory.chunk(2, 2), block.encoder_attn.compute_projections(audio_states), strict=True
            ):
                part[rows] = projected

    def forward(self, tokens: Tensor, positions: Tensor, cache: DecoderCache, key_count: int) -> Tensor:
        """Feed one token to each row and return the float32 logits [rows, vocab_size] of the next.

        Args:
            tokens: [rows].
            positions: [rows]. A row with a negative position is idle: its attention reads a single key.
            key_count: An upper bound of `positions + 1`.
        """
        frame_counts = torch.where(positions < 0, 1, cache.audio[0].shape[1])
        positions = positions.clamp(min=0)
        text_keys = KeyRange.from_lengths(positions + 1, key_count)
        audio_keys = KeyRange(cache.audio_log_weights, KeyRange.from_lengths(frame_counts, 0).bounds)
        x = (self.embed_tokens(tokens) + self.embed_positions(positions))[:, None]
        for block, audio, text in zip(self.layers, cache.audio, cache.text, strict=True):
            x = block(x, positions, text, key_count, text_keys, audio, audio_keys)
        x = self.layer_norm(x)
        logits = self.head(x)[:, 0].float()
        # The likeliest tokens are scored again in float32, so that rounding never decides among them.
        candidates = logits.topk(_RESCORED_TOKEN_COUNT, sorted=False).indices
        return logits.scatter(1, candidates, (self.embed_tokens(candidates).float() @ x.float().mT)[:, :, 0])


class Whisper(nn.Module):
    """Its tensors are those under `model.`, with `decoder.head` tied to `decoder.embed_tokens`."""

    def __init__(self, config: WhisperConfig) -> None:
        super().__init__()
        self.config = config
        self.encoder = WhisperEncoder(config)
        self.decoder = WhisperDecoder(config, self.encoder.layer_norm)


def _reduce_padding(x: Tensor, dense_count: int) -> tuple[Tensor, Tensor | None]:
    """Keep one in every few frames after the first `dense_count`, with the weight of all those in attention.

    Whisper needs its 30 s of padding, and loops without it. But neighbouring frames of padding are nearly
    equal, so a sample of them has the same effect for a fraction of the work.
    """
    if dense_count >= x.shape[1]:
        return x, None
    kept = torch.cat([x[:, :dense_count], x[:, dense_count:].flip(1)[:, ::_PADDING_STRIDE]], 1)
    log_weights = x.new_zeros(1, kept.shape[1])
    log_weights[:, dense_count:] = math.log(_PADDING_STRIDE)
    return kept, log_weights


class _Attention(LinearGroup):
    """`grouped` lists which of q, k and v are projected from the output of `input_norm`."""

    def __init__(self, size: int, head_count: int, grouped: str, input_norm: nn.Module) -> None:
        super().__init__(
            {f"{name}_proj": Linear(size, size, bias=name != "k", input_norm=input_norm) for name in grouped}
        )
        self.attention = Attention(head_count, size // head_count)
        self.out_proj = Linear(size, size)

    def forward(self, query: Tensor, key: Tensor, value: Tensor, keys: KeyRange | None) -> Tensor:
        return self.out_proj(self.attention(query, key, value, keys))


class _Block(nn.Module):
    def __init__(self, hidden_size: int, head_count: int, inner_size: int) -> None:
        super().__init__()
        self.self_attn_layer_norm, self.final_layer_norm = (
            nn.LayerNorm(hidden_size),
            nn.LayerNorm(hidden_size),
        )
        self.self_attn = _Attention(hidden_size, head_count, "qkv", self.self_attn_layer_norm)
        self.fc1 = Linear(hidden_size, inner_size, input_norm=self.final_layer_norm)
        self.fc2 = Linear(inner_size, hidden_size, input_activation="gelu")

    def apply_feed_forward(self, x: Tensor) -> Tensor:
        return x + self.fc2(self.fc1(self.final_layer_norm(x)))


class EncoderBlock(_Block):
    def forward(self, x: Tensor, keys: KeyRange | None) -> Tensor:
        return self.apply_feed_forward(
            x + self.self_attn(*self.self_attn.compute_projections(self.self_attn_layer_norm(x)), keys)
        )


class DecoderBlock(_Block):
    def __init__(self, hidden_size: int, head_count: int, inner_size: int, audio_norm: nn.Module) -> None:
        super().__init__(hidden_size, head_count, inner_size)
        self.encoder_attn_layer_norm = nn.LayerNorm(hidden_size)
        self.encoder_attn = _Attention(hidden_size, head_count, "kv", audio_norm)
        self.encoder_attn.q_proj = Linear(hidden_size, hidden_size, input_norm=self.encoder_attn_layer_norm)

    def forward(
        self,
        x: Tensor,
        positions: Tensor,
        text: Tensor,
        key_count: int,
        text_keys: KeyRange,
        audio: Tensor,
        audio_keys: KeyRange,
    ) -> Tensor:
        """`text` and `audio` are this layer's caches. The new key and value go to `positions`."""
        query, key, value = self.self_attn.compute_projections(self.self_attn_layer_norm(x))
        text[torch.arange(len(x), device=x.device), positions] = torch.cat([key, value], 2)[:, 0]
        x = x + self.self_attn(query, *text[:, :key_count].chunk(2, 2), text_keys)
        query = self.encoder_attn.get_submodule("q_proj")(self.encoder_attn_layer_norm(x))
        return self.apply_feed_forward(x + self.encoder_attn(query, *audio.chunk(2, 2), audio_keys))
