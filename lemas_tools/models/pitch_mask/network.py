"""The light separator: a small network that tracks the singer's pitch and predicts a spectrogram mask.

Convolutions encode each bin's level and frequency modulation, which distinguish a voice from most
instruments. These features are gathered at the harmonics of every candidate pitch, and the harmonic comb
of the most probable pitch conditions the mask. `scripts/separator` trains it.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

HOP_SECONDS = 0.016
HOPS_PER_WINDOW = 4
BIN_COUNT = 512
"""The bins that the network takes: up to 8 kHz."""

MIN_PITCH_HZ, STEPS_PER_OCTAVE, PITCH_COUNT = 70.0, 48, 184

_BIN_HZ = 1 / (HOP_SECONDS * HOPS_PER_WINDOW)
_PITCH_BINS = MIN_PITCH_HZ / _BIN_HZ * 2 ** (torch.arange(PITCH_COUNT) / STEPS_PER_OCTAVE)
_FINE_BIN_COUNT, _POOL_SIZE = 256, 4  # above 4 kHz, four bins share a row
_ROW_COUNT = _FINE_BIN_COUNT + (BIN_COUNT - _FINE_BIN_COUNT) // _POOL_SIZE
_ZONE_COUNT = 20
_HARMONICS = (0.5, 1.5, 2.5, *range(1, 14))
_FEATURE_COUNT, HIDDEN_SIZE, _HARMONIC_SIZE, CONTEXT_SIZE = 6, 16, 3, 96
_POWER_FLOOR = 1e-4  # of the mean power nearby


def compute_stft(waveforms: Tensor, hop: int) -> Tensor:
    """[batch, samples] to complex [batch, frames, bins]."""
    window = torch.hann_window(HOPS_PER_WINDOW * hop, device=waveforms.device)
    return torch.stft(waveforms, len(window), hop, window=window, return_complex=True).mT


def compute_istft(spectrum: Tensor, hop: int, length: int) -> Tensor:
    window = torch.hann_window(HOPS_PER_WINDOW * hop, device=spectrum.device)
    return torch.istft(spectrum.mT, len(window), hop, window=window, length=length)


class PitchEncoder(nn.Module):
    """The layers that the separator shares with the interference detector."""

    def __init__(self) -> None:
        super().__init__()
        self.enter = nn.Conv2d(2 * _FEATURE_COUNT, HIDDEN_SIZE, 3, padding=1)
        self.row_bias = nn.Parameter(torch.zeros(HIDDEN_SIZE, 1, _ROW_COUNT))
        self.local = _Residual(2)
        self.to_context = nn.Conv1d(HIDDEN_SIZE * _ZONE_COUNT, CONTEXT_SIZE, 1)
        self.context = nn.ModuleList(
            nn.Conv1d(CONTEXT_SIZE, CONTEXT_SIZE, 3, 1, dilation, dilation) for dilation in (1, 3, 9)
        )
        self.to_harmonics = nn.Linear(HIDDEN_SIZE, _HARMONIC_SIZE)
        self.to_pitches = nn.Linear(_HARMONIC_SIZE * len(_HARMONICS), HIDDEN_SIZE)
        self.pitch_bias = nn.Parameter(torch.zeros(HIDDEN_SIZE, 1, PITCH_COUNT))
        self.contour = nn.ModuleList(_Residual(dilation) for dilation in (1, 2, 5))
        self.pitches_to_context = nn.Conv1d(HIDDEN_SIZE, CONTEXT_SIZE, 1)

        harmonics = (_PITCH_BINS[:, None] * torch.tensor(_HARMONICS)).round().clamp(max=_FINE_BIN_COUNT)
        self.harmonic_rows = nn.Buffer(harmonics.long().flatten(), persistent=False)

    def encode(self, spectrum: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Return, for each pair of frames, the features of each row, of each candidate pitch, and overall."""
        x = self.local(
            self.enter(_compute_features(spectrum)) + self.row_bias
        )  # [batch, hidden_size, pairs, rows]
        candidates = self._encode_candidates(x)

        zones = functional.avg_pool2d(x.relu(), (1, _ROW_COUNT // _ZONE_COUNT)).mT.flatten(1, 2)
        pooled_candidates = functional.max_pool2d(candidates, (1, PITCH_COUNT))[..., 0]
        context = self.to_context(zones) + self.pitches_to_context(pooled_candidates)
        for layer in self.context:
            context = context + layer(context.relu())
        return x, candidates, context

    def _encode_candidates(self, x: Tensor) -> Tensor:
        """[batch, hidden_size, pairs, PITCH_COUNT]"""
        rows = self.to_harmonics(x.movedim(1, 3))[:, :, :_FINE_BIN_COUNT].movedim(2, 0)
        rows = torch.cat([rows, torch.zeros_like(rows[:1])])  # for harmonics above the last fine bin
        gathered = rows.index_select(0, self.harmonic_rows).unflatten(0, (PITCH_COUNT, -1))
        candidates = (
            self.to_pitches(gathered.permute(2, 3, 0, 1, 4).flatten(3)).movedim(3, 1) + self.pitch_bias
        )
        for layer in self.contour:
            candidates = layer(candidates)
        return candidates


class PitchMask(PitchEncoder):
    def __init__(self) -> None:
        super().__init__()
        self.salience = nn.Linear(HIDDEN_SIZE, 1)
        self.unvoiced = nn.Conv1d(CONTEXT_SIZE, 1, 1)
        self.from_combs = nn.Linear(4, HIDDEN_SIZE)
        self.from_context = nn.Conv1d(CONTEXT_SIZE, HIDDEN_SIZE * _ZONE_COUNT, 1)
        self.refine = nn.ModuleList(_Residual(1) for _ in range(2))
        self.leave = nn.Linear(HIDDEN_SIZE, 2)
        self.combs = nn.Buffer(_create_combs(_PITCH_BINS), persistent=False)

    def forward(self, spectrum: Tensor) -> tuple[Tensor, Tensor]:
        """Complex [batch, frames, BIN_COUNT], with an even number of frames, to a mask of that shape.

        Also returns logits for the pitch of every pair of frames; the last means unvoiced.
        """
        x, candidates, context = self.encode(spectrum)
        salience = self.salience(candidates.movedim(1, 3))[..., 0]
        logits = torch.cat([salience, self.unvoiced(context).mT], 2)
        combs = (logits.softmax(2)[..., :-1] @ self.combs).unflatten(2, (_ROW_COUNT, -1))
        by_zone = self.from_context(context).mT.unflatten(2, (_ZONE_COUNT, 1, HIDDEN_SIZE))
        conditioning = (self.from_combs(combs).unflatten(2, (_ZONE_COUNT, -1)) + by_zone).flatten(2, 3)
        x = x + conditioning.movedim(3, 1)
        for layer in self.refine:
            x = layer(x)

        mask = self.leave(x.movedim(1, 3)).sigmoid().mT.flatten(1, 2)
        return torch.cat(
            [mask[..., :_FINE_BIN_COUNT], mask[..., _FINE_BIN_COUNT:].repeat_interleave(_POOL_SIZE, 2)], 2
        ), logits


class _Residual(nn.Conv2d):
    def __init__(self, dilation: int) -> None:
        super().__init__(HIDDEN_SIZE, HIDDEN_SIZE, 3, padding=dilation, dilation=dilation)

    def forward(self, x: Tensor) -> Tensor:
        return x + super().forward(x.relu())


def _create_combs(pitches: Tensor) -> Tensor:
    """For each pitch and row: a narrow comb, a wide one, a step at the fundamental, and a constant."""
    multiple = torch.arange(_ROW_COUNT) / pitches[:, None]
    distance = (multiple - multiple.round().clamp(min=1)) * pitches[:, None]
    is_fine = torch.arange(_ROW_COUNT) < _FINE_BIN_COUNT
    narrow, wide = (torch.exp(-((distance / width) ** 2)) * is_fine for width in (1.3, 3.0))
    return 2 * torch.stack(
        [narrow, wide, torch.sigmoid(8 * (1.4 - multiple)), torch.ones_like(wide)], 2
    ).flatten(1)


@torch.no_grad()
def _compute_features(spectrum: Tensor) -> Tensor:
    """[batch, 2 * _FEATURE_COUNT, pairs of frames, rows]. None depends on the level of the recording."""
    power = spectrum.real.square() + spectrum.imag.square()
    mean_power = _compute_moving_average(power.mean(2, keepdim=True), 125) + 1e-20
    level = _merge_high_bins(power / mean_power + _POWER_FLOOR).log() / 4
    peakiness = level - _compute_moving_average(level.mT, 9).mT
    novelty = level - _compute_moving_average(level, 63)

    # A steady tone advances its phase by the same angle every hop; the remainder is its change of pitch.
    cycles = spectrum[..., :_FINE_BIN_COUNT].angle() / (2 * torch.pi)
    detuning = (
        cycles.diff(dim=1, prepend=cycles[:, :1]) - torch.arange(_FINE_BIN_COUNT).to(cycles) / HOPS_PER_WINDOW
    )
    glide = detuning.diff(dim=1, append=detuning[:, -1:])
    detuning, glide = detuning - detuning.round(), glide - glide.round()
    phases = functional.pad(
        torch.stack([3 * detuning, 4 * glide, (glide.abs() + 0.002).log() / 2 + 1.3], 3),
        (0, 0, 0, _ROW_COUNT - _FINE_BIN_COUNT),
    )
    audible_mask = (level > -2.1)[..., None]
    features = torch.cat([torch.stack([level + 1, 2 * peakiness, 2 * novelty], 3), phases * audible_mask], 3)
    return features.unflatten(1, (-1, 2)).transpose(2, 3).flatten(3).movedim(3, 1)


def _merge_high_bins(x: Tensor) -> Tensor:
    return torch.cat(
        [x[..., :_FINE_BIN_COUNT], x[..., _FINE_BIN_COUNT:].unflatten(2, (-1, _POOL_SIZE)).mean(3)], 2
    )


def _compute_moving_average(x: Tensor, window_size: int) -> Tensor:
    """A moving average along the middle axis."""
    indices = torch.arange(x.shape[1], device=x.device)
    weights = ((indices[:, None] - indices).abs() <= window_size // 2).float()
    return weights / weights.sum(1, keepdim=True) @ x
