"""Streaming light-tier separator. Its STFT window has a fixed duration, so it needs no resampling."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional

from lemas_tools.audio.decoders import Samples
from lemas_tools.models.checkpoint import read_checkpoint, translate_load_errors
from lemas_tools.models.fetch import ModelFiles
from lemas_tools.models.pitch_mask.network import (
    BIN_COUNT,
    HOP_SECONDS,
    PitchMask,
    compute_istft,
    compute_stft,
)
from lemas_tools.models.runtime import Runtime
from lemas_tools.separation.chunks import CHUNK_TO_FADE_RATIO, BlockStream, ChunkPlan, apply_overlap_add

_FRAMES_PER_CHUNK = 600
_TOP_BINS = 64  # their mean mask applies to all bins above the network's input range
_FAST_FFT_HOPS = sorted(
    2**a * 3**b * 5**c * 7**d for a in range(15) for b in range(4) for c in range(3) for d in range(2)
)


class LightPass:
    def __init__(self, files: ModelFiles, runtime: Runtime) -> None:
        self._network = PitchMask().eval().to(memory_format=torch.channels_last)
        with translate_load_errors(files.name, "the light separator"):
            self._network.load_state_dict(read_checkpoint(files.get_weights_path()))
        self._batcher = runtime.create_batcher(self._extract_batch, len, 0)

    def __call__(self, blocks: BlockStream, sample_rate: int, channel_count: int) -> BlockStream:
        length = _FRAMES_PER_CHUNK * min(_FAST_FFT_HOPS, key=lambda hop: abs(hop - HOP_SECONDS * sample_rate))
        return apply_overlap_add(
            blocks, ChunkPlan(length, length - length // CHUNK_TO_FADE_RATIO), self._batcher.map
        )

    def _extract_batch(self, chunks: Sequence[Samples]) -> list[Samples]:
        return [self._extract_vocals(torch.from_numpy(chunk.T)).T.numpy() for chunk in chunks]

    def _extract_vocals(self, waveforms: Tensor) -> Tensor:
        hop = waveforms.shape[1] // _FRAMES_PER_CHUNK
        waveforms = waveforms - waveforms.mean(1, keepdim=True)  # masking would modulate a DC offset audibly
        spectrum = compute_stft(functional.pad(waveforms, (0, hop)), hop)  # for an even number of frames
        mask = self._predict_mask(spectrum.mean(0, keepdim=True))
        vocals = spectrum * mask if len(waveforms) == 1 else _apply_wiener_filter(spectrum, mask)
        return compute_istft(vocals, hop, waveforms.shape[1])

    def _predict_mask(self, spectrum: Tensor) -> Tensor:
        extra_bin_count = spectrum.shape[2] - BIN_COUNT
        mask, _ = self._network(functional.pad(spectrum, (0, -extra_bin_count)))
        top_mask = mask[..., -_TOP_BINS:].mean(2, keepdim=True).expand(-1, -1, max(0, extra_bin_count))
        return torch.cat([mask, top_mask], 2)[..., : spectrum.shape[2]]


def _apply_wiener_filter(spectrum: Tensor, mask: Tensor) -> Tensor:
    """Multichannel Wiener filter, with the spatial covariances of both stems estimated from `mask`."""
    mixture, mask = spectrum.permute(2, 1, 0).contiguous(), mask.permute(2, 1, 0)  # [bins, frames, channels]
    vocal_covariance = _compute_spatial_covariance(mixture * mask**2)
    accompaniment_covariance = _compute_spatial_covariance(mixture * (1 - mask) ** 2)
    # In the basis that makes both covariances diagonal, the filter is one gain for each component.
    whitening = torch.linalg.inv(torch.linalg.cholesky(accompaniment_covariance))
    eigenvalues, eigenvectors = torch.linalg.eigh(whitening @ vocal_covariance @ whitening.mH)
    basis, weighted_mask = (eigenvectors.mH @ whitening).mT, mask * eigenvalues[:, None]
    return (
        mixture @ basis * (weighted_mask / (weighted_mask + (1 - mask))) @ torch.linalg.inv(basis)
    ).permute(2, 1, 0)


def _compute_spatial_covariance(x: Tensor) -> Tensor:
    """Return [bins, channels, channels], normalized to unit trace and regularized to be invertible."""
    products = x.mT @ x.conj()
    trace = products.diagonal(0, 1, 2).real.sum(1)[:, None, None]
    return products / (trace + 1e-20) + 1e-3 * torch.eye(x.shape[2])
