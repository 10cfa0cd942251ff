"""Transpose polyphonic audio without changing its timing, in constant memory."""

from collections.abc import Iterable, Iterator

import numpy as np
import soxr

from lemas_tools.audio.decoders import Samples
from lemas_tools.audio.time_conversion import to_samples

_WINDOW_SECONDS, _CONTEXT_SECONDS, _FADE_SECONDS = 30, 0.5, 0.02


def shift_pitch(blocks: Iterable[Samples], sample_rate: int, semitones: float) -> Iterator[Samples]:
    """Yield `blocks` ([frames, channels]) transposed by `semitones`, with as many frames.

    The library has no streaming interface, so overlapping windows are joined by short crossfades.
    """
    length, context, fade_length = (
        to_samples(seconds, sample_rate) for seconds in (_WINDOW_SECONDS, _CONTEXT_SECONDS, _FADE_SECONDS)
    )
    # Equal power, since the phases of two windows are unrelated.
    fade_in = np.sqrt(np.linspace(0, 1, fade_length, dtype=np.float32))[:, None]
    overlap = None
    for window, is_last in _cut_windows(blocks, length, context):
        shifted = _shift_window(window, sample_rate, 2 ** (semitones / 12))[context:-context]
        if overlap is not None:
            shifted[:fade_length] = shifted[:fade_length] * fade_in + overlap * fade_in[::-1]
        overlap = shifted[length:][:fade_length]
        yield shifted if is_last else shifted[:length]


def _cut_windows(blocks: Iterable[Samples], step: int, context: int) -> Iterator[tuple[Samples, bool]]:
    """Yield windows `step` apart with `context` before and after, and whether each is the last."""
    pending: list[Samples] = []
    size = step + 3 * context  # the crossfade lies in the first of the two trailing contexts
    for block in blocks:
        pending += [block] if pending else [np.zeros((context, block.shape[1]), np.float32), block]
        while sum(map(len, pending)) >= size:
            samples = np.concatenate(pending)
            yield samples[:size], False
            pending = [samples[step:]]
    if pending:
        yield np.pad(np.concatenate(pending), ((0, context), (0, 0))), True


def _shift_window(samples: Samples, sample_rate: int, ratio: float) -> Samples:
    """Stretch and resample: the library's own transposition detunes a bass note by up to 30 cents."""
    from python_stretch import Signalsmith

    stretched = []
    for index in range(0, samples.shape[1], 2):  # it takes mono or stereo
        channels, stretcher = np.ascontiguousarray(samples.T[index : index + 2]), Signalsmith.Stretch(0)
        stretcher.preset(len(channels), sample_rate)
        stretcher.setTimeFactor(1 / ratio)
        stretched.append(stretcher.process(channels))
    shifted: Samples = soxr.resample(np.concatenate(stretched).T, sample_rate * ratio, sample_rate)
    return np.pad(shifted[: len(samples)], ((0, max(0, len(samples) - len(shifted))), (0, 0)))
