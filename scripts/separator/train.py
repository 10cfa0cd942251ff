"""python -m scripts.separator.train DATA_DIRECTORY STEPS WEIGHTS

DATA_DIRECTORY is the output of `scripts.separator.material`.
"""

import sys
from pathlib import Path

import numpy as np
import torch
from torch.nn import functional

from lemas_tools.models.pitch_mask.network import (
    BIN_COUNT,
    HOP_SECONDS,
    MIN_PITCH_HZ,
    PITCH_COUNT,
    STEPS_PER_OCTAVE,
    PitchMask,
    compute_stft,
)
from scripts.muon import train_network
from scripts.separator import CLIP_SAMPLES, KEY_COUNT, SAMPLE_RATE

_HOP_LENGTH = round(HOP_SECONDS * SAMPLE_RATE)
_FRAME_COUNT, _BATCH_SIZE = 96, 6
_LABEL_HOP = 80  # samples between pitch labels
_LOSS_WEIGHTS = (0.5, 10.0, 0.5)


class MixtureSampler:
    def __init__(self, data_directory, rng):
        self._voices, self._pitches, self._accompaniments = (
            np.load(data_directory / f"{name}.npy", mmap_mode="r") for name in ("voices", "pitches", "bands")
        )
        self._rng = rng

    def sample_batch(self):
        """Return the spectrograms of the mixtures and vocals, and the pitch in Hz of each pair of frames."""
        voices, accompaniments, pitches = map(
            torch.tensor, map(np.stack, zip(*(self._sample_stems() for _ in range(_BATCH_SIZE)), strict=True))
        )
        voices, accompaniments = (
            self._equalize_randomly(voices, tilt=-2),
            self._equalize_randomly(accompaniments, tilt=0),
        )
        voices *= 10 ** ((4 * torch.randn(_BATCH_SIZE, 1, 1) + 0.5) / 20)
        has_voice, has_accompaniment = torch.rand(2, _BATCH_SIZE, 1, 1) > 0.05
        noise = torch.randn_like(accompaniments) * 10 ** (2.5 * torch.rand(_BATCH_SIZE, 1, 1) - 4.3)
        passband_mask = torch.arange(BIN_COUNT) < BIN_COUNT * (0.45 + 3 * torch.rand(_BATCH_SIZE, 1, 1))
        return (
            (voices * has_voice + accompaniments * has_accompaniment + noise) * passband_mask,
            voices * has_voice * passband_mask,
            pitches * has_voice[:, 0],
        )

    def _sample_stems(self):
        rng, length = self._rng, (_FRAME_COUNT + 3) * _HOP_LENGTH
        voice_index = rng.integers(len(self._voices))
        accompaniment_index = (
            rng.integers(len(self._accompaniments) // KEY_COUNT) * KEY_COUNT
            + (voice_index + rng.choice([0, 0, 5, 7])) % KEY_COUNT
        )
        starts = rng.integers(CLIP_SAMPLES - length, size=3)
        accompaniment = self._accompaniments[accompaniment_index, starts[1] :][:length]
        if rng.random() < 0.3:
            accompaniment = (
                accompaniment
                + rng.uniform(0.3, 1)
                * self._accompaniments[accompaniment_index - KEY_COUNT * rng.integers(1, 20), starts[2] :][
                    :length
                ]
            )
        centres = starts[0] + (2.5 + np.arange(0, _FRAME_COUNT, 2)) * _HOP_LENGTH
        pitch = self._pitches[voice_index, (centres / _LABEL_HOP).round().astype(int)]
        return self._voices[voice_index, starts[0] :][:length], accompaniment.astype(np.float32), pitch

    @staticmethod
    def _equalize_randomly(waveforms, tilt):
        """Return randomly equalized spectrograms, scaled to unit power per bin in non-silent frames."""
        spectrum = compute_stft(waveforms, _HOP_LENGTH)[:, 2:-2, :BIN_COUNT]
        octaves = torch.log2(torch.arange(BIN_COUNT) + 2.0)
        bumps = torch.exp(-((octaves - torch.arange(1.0, 10)[:, None]) ** 2))
        ripples = torch.cos(torch.arange(2.0, 14)[:, None] * torch.arange(BIN_COUNT) / 70)
        decibels = (
            4 * torch.randn(_BATCH_SIZE, 1, 9) @ bumps + 1.3 * torch.randn(_BATCH_SIZE, 1, 12) @ ripples
        )
        decibels += (tilt + 1.8 * torch.randn(_BATCH_SIZE, 1, 1)) * octaves.clamp(min=4.5)
        spectrum = spectrum * 10 ** (decibels / 20)
        return (
            spectrum
            * (
                _compute_mean_power(waveforms[..., None]).clamp(max=1)
                / (_compute_mean_power(spectrum) + 1e-9)
            ).sqrt()[:, None, None]
        )


def _compute_mean_power(x):
    return (torch.view_as_real(x) if x.is_complex() else x).square().flatten(1).sum(1) / x[0].numel()


def compute_losses(network, mixture, voice, hz):
    mask, logits = network(mixture)
    power = mixture.real.square() + mixture.imag.square()
    ideal_mask = (voice * mixture.conj()).real / (power + 1e-12)
    error = (power * (mask - ideal_mask).square()).mean((1, 2)) + _compute_mean_power(
        voice - ideal_mask * mixture
    )
    separation_loss = 10 * torch.log10(error / power.mean((1, 2)) + 0.01).mean()
    # Consonants lie in low-power bins, which contribute little to the error energy.
    weight = power**0.3
    detail_loss = (weight * (mask - ideal_mask.clamp(0, 1)).square()).sum() / weight.sum()

    pitch_bins = STEPS_PER_OCTAVE * torch.log2(hz.clamp(min=1) / MIN_PITCH_HZ)
    pitch_weights = torch.exp(-((torch.arange(PITCH_COUNT) - pitch_bins[..., None]) ** 2))
    target = functional.normalize(
        torch.cat([pitch_weights, torch.full_like(pitch_weights[..., :1], 1e-4)], 2), 1, 2
    )
    return separation_loss, detail_loss, -(target * logits.log_softmax(2)).sum(2).mean()


def main(data_directory, step_count, weights_path):
    torch.manual_seed(0)
    sampler, network = (
        MixtureSampler(data_directory, np.random.default_rng(0)),
        PitchMask().to(memory_format=torch.channels_last),
    )
    train_network(
        network,
        lambda: torch.stack(compute_losses(network, *sampler.sample_batch())),
        _LOSS_WEIGHTS,
        step_count,
        weights_path,
    )


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]), sys.argv[3])
