"""Short-time objective intelligibility (Taal, Hendriks, Heusdens and Jensen, 2011), in bounded memory."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from lemas_tools.audio.decoders import Samples
from lemas_tools.errors import RecordError

SAMPLE_RATE = 10_000

_HOP = 128
_FFT_SIZE = 512
_WINDOW = np.hanning(2 * _HOP + 2)[1:-1].astype(np.float32)
_BAND_EDGES = np.rint(150 * 2 ** ((np.arange(16) - 0.5) / 3) * _FFT_SIZE / SAMPLE_RATE).astype(int)
"""The FFT bins at which the 15 third-octave bands start and end."""

_SEGMENT_FRAMES = 30
_SPEECH_RANGE_DB = 40
_MAX_ENVELOPE_RATIO = 1 + 10 ** (15 / 20)  # bounds the distortion at -15 dB
_BATCH_SIZE = 256
_MAX_LENGTH_DIFFERENCE_SECONDS = 0.1
_EPSILON = 1e-15

Envelopes = NDArray[np.float64]
Signal = Callable[[], Iterable[Samples]]
"""Returns the blocks of a mono signal at `SAMPLE_RATE`, from its start."""


def compute_stoi(estimate: Signal, reference: Signal) -> float:
    """Return the STOI of two time-aligned signals."""
    actual_seconds, expected_seconds = (sum(map(len, side())) / SAMPLE_RATE for side in (estimate, reference))
    if abs(actual_seconds - expected_seconds) > _MAX_LENGTH_DIFFERENCE_SECONDS:
        raise RecordError(
            "bad_reference",
            f"the output lasts {actual_seconds:.2f} s and the reference {expected_seconds:.2f} s; "
            "`stoi` needs time-aligned signals",
        )
    envelopes = map(_compute_envelopes, _iterate_frames(_iterate_speech(estimate, reference)))
    correlation_sum, segment_count = 0.0, 0
    for segments in _iterate_windows(envelopes, _SEGMENT_FRAMES, 1):
        correlation_sum += _correlate_segments(segments[:, 0], segments[:, 1]).mean(1).sum()
        segment_count += len(segments)
    if not segment_count:
        raise RecordError("bad_reference", "the reference has under 0.4 s of sound, the minimum for `stoi`")
    return float(correlation_sum / segment_count)


def _iterate_windows(blocks: Iterable[NDArray[Any]], size: int, hop: int) -> Iterator[NDArray[Any]]:
    """Yield sliding windows as [windows, ..., size], `_BATCH_SIZE` at a time whatever the block sizes."""
    buffer, batch_length = None, (_BATCH_SIZE - 1) * hop + size
    for block in blocks:
        buffer = block if buffer is None else np.concatenate([buffer, block])
        while len(buffer) >= batch_length:
            yield sliding_window_view(buffer[:batch_length], size, 0)[::hop]
            buffer = buffer[_BATCH_SIZE * hop :]
    if buffer is not None and len(buffer) >= size:
        yield sliding_window_view(buffer, size, 0)[::hop]


def _iterate_frames(blocks: Iterable[Samples]) -> Iterator[Samples]:
    """Yield windowed frames. As in the authors' code, a frame that ends at the last sample is left out."""
    return (frames[..., :-1] * _WINDOW for frames in _iterate_windows(blocks, len(_WINDOW) + 1, _HOP))


def _iterate_speech(estimate: Signal, reference: Signal) -> Iterator[Samples]:
    """Overlap-add the frames in which the reference has sound. Yields both signals: [samples, 2]."""
    peak = max((np.square(frames).sum(1).max() for frames in _iterate_frames(reference())), default=0)
    overlap = np.zeros((1, _HOP, 2), np.float32)
    for actual, expected in zip(_iterate_frames(estimate()), _iterate_frames(reference()), strict=False):
        energies = np.square(expected[: len(actual)]).sum(1)
        indices = np.flatnonzero(energies > peak * 10 ** (-_SPEECH_RANGE_DB / 10))
        frames = np.stack([actual[indices], expected[indices]], 2)
        second_halves = np.concatenate([overlap, frames[:, _HOP:]])
        yield (frames[:, :_HOP] + second_halves[:-1]).reshape(-1, 2)
        overlap = second_halves[-1:]
    yield overlap[0]


def _compute_envelopes(frames: Samples) -> Envelopes:
    """Reduce the last axis from samples to the magnitudes of the bands."""
    spectra = np.fft.rfft(frames, _FFT_SIZE)[..., : _BAND_EDGES[-1]]
    return np.sqrt(np.add.reduceat(spectra.real**2 + spectra.imag**2, _BAND_EDGES[:-1], -1), dtype=np.float64)


def _correlate_segments(actual: Envelopes, expected: Envelopes) -> Envelopes:
    """Reduce [segments, bands, frames] to [segments, bands]."""
    gains = _compute_norms(expected) / _compute_norms(actual)
    actual = np.minimum(actual * gains[..., None], expected * _MAX_ENVELOPE_RATIO)
    actual, expected = (side - side.mean(2, keepdims=True) for side in (actual, expected))
    return np.einsum("ijk,ijk->ij", actual, expected) / (_compute_norms(actual) * _compute_norms(expected))


def _compute_norms(segments: Envelopes) -> Envelopes:
    return np.sqrt(np.einsum("ijk,ijk->ij", segments, segments)) + _EPSILON
