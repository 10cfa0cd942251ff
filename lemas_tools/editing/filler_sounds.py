"""Find audible fillers, whether or not the transcript has them.

A filler is a syllable of its own that no word of the transcript needs, and that is a sustained, voiced
sound. The aligner's letters for it are arbitrary, so they are not used.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from lemas_tools.alignment import bands
from lemas_tools.alignment.align import Alignment, align_text
from lemas_tools.alignment.ctc_graph import BLANK, INSERTION, PAUSE, count_required_frames
from lemas_tools.alignment.emissions import Emissions
from lemas_tools.alignment.search import find_word_spans
from lemas_tools.alignment.viterbi import Float32Array
from lemas_tools.audio.decoders import Samples
from lemas_tools.audio.spans import cut_spans
from lemas_tools.audio.time_conversion import SPEECH_SAMPLE_RATE
from lemas_tools.editing.filler_words import find_filler_words
from lemas_tools.editing.recording import Recording
from lemas_tools.models.silero import detector as silero

TimeSpan = tuple[float, float]

# Steps are those of `bands`, and levels are in dB.
_SMOOTHING_STEPS = 5
_SHALLOW_VALLEY_DB, _DEEP_VALLEY_DB = 3, 8
_SYLLABLE_RANGE_DB, _QUIET_DB, _MIN_PAUSE_STEPS = 18, 22, 20
_MIN_SECONDS, _MAX_SECONDS = 0.2, 2.0
_MAX_BELOW_SPEECH_DB, _LEVEL_CONTEXT_STEPS = 15, 3 * bands.FRAME_RATE
_MAX_WORD_DISTANCE_SECONDS = 2.5  # a held note in an interlude is not a filler
_MAX_DECAY_STEPS, _MAX_RISE_DB = 50, 6
_MAX_DELETED_PAUSE_STEPS = bands.FRAME_RATE

_CONTEXT_WORD_COUNT = 3
_MAX_DISPLACEMENT_COST = 5.0  # nats
_IMPOSSIBLE_LOG_PROB = -30.0
_CONFIDENT_MEDIAN_SCORE, _MAX_DOUBTFUL_SCORE, _WORD_TOLERANCE_SECONDS = 0.85, 0.3, 0.15

_FRAME_LENGTH, _FRAME_HOP, _FFT_SIZE = 640, 160, 1024
_PERIOD_LAGS = slice(SPEECH_SAMPLE_RATE // 500, SPEECH_SAMPLE_RATE // 60)
_ENVELOPE_BINS, _CEPSTRAL_COEFFICIENTS = _FFT_SIZE // 4 + 1, slice(1, 11)  # up to 4 kHz
_FLUX_LAG_FRAMES = 5
_MIN_PERIODICITY = 0.75
_TYPICAL_FLUX, _MIN_TYPICAL_FLUX = 0.65, 0.4

# Words change faster than fillers, cost more to displace, and are shorter. The score adds up the three.
_COST_WEIGHT, _DURATION_WEIGHT, _TYPICAL_SECONDS = 0.1, 0.5, 0.5
_MAX_WORD_SCORE = 0.65
_MAX_ATTACHED_WORD_SCORE = 0.4  # for a syllable that may well be part of the adjacent word


class _Syllable(NamedTuple):
    span: TimeSpan
    has_deep_valleys: bool
    periodicity: float
    flux: float


def find_filler_sounds(
    alignment: Alignment, is_recognized: bool, recording: Recording, detector: silero.SpeechDetector
) -> tuple[list[TimeSpan], Alignment]:
    """Return the spans to remove, in seconds, and an alignment that has no words of the speech in them.

    `is_recognized` says that the text is from speech recognition, which may have taken a filler for a word.
    """
    emissions, targets = alignment.emissions, alignment.targets
    if not (syllables := _analyze_syllables(alignment, recording, detector)):
        return [], alignment
    is_written = np.zeros(len(targets.tokens), bool)
    is_written[find_filler_words([token.text for token in targets.tokens], targets.lang)] = True
    knows_language = bool(np.nanmedian(alignment.scores) >= _CONFIDENT_MEDIAN_SCORE)
    is_doubtful = (alignment.scores < _MAX_DOUBTFUL_SCORE) & (is_recognized and knows_language)
    # Noise and reverberation flatten the spectrum of all syllables.
    flux_scale = max(
        1.0, _TYPICAL_FLUX / max(np.median([syllable.flux for syllable in syllables]), _MIN_TYPICAL_FLUX)
    )
    levels = np.stack([_sum_levels(emissions.band_levels[:, first_band:]) for first_band in (0, 2)], 1)
    search, (word_starts, word_ends) = _DisplacementSearch(alignment), alignment.times.T
    spans, unwritten_spans = [], []
    for (start, end), has_deep_valleys, periodicity, flux in syllables:
        # An aligner that does not know the language protects the words less, so a pause must.
        is_separate = has_deep_valleys and (knows_language or _has_adjacent_pause((start, end), levels[:, 0]))
        max_word_score = _MAX_WORD_SCORE if is_separate else _MAX_ATTACHED_WORD_SCORE
        word_score = flux_scale * flux - _DURATION_WEIGHT * min(end - start, _TYPICAL_SECONDS)
        if periodicity < _MIN_PERIODICITY or word_score > max_word_score:
            continue
        is_inside = (word_starts > start - _WORD_TOLERANCE_SECONDS) & (
            word_ends < end + _WORD_TOLERANCE_SECONDS
        )
        is_ignored = is_written | (is_doubtful & is_inside)
        cost = search.compute_cost((start, end), is_ignored)
        if cost <= _MAX_DISPLACEMENT_COST and word_score + _COST_WEIGHT * cost <= max_word_score:
            search.remove_span((start, end))
            span = _widen_span((start, end), levels)
            # The decay may run into a short, weak word.
            spans.append(
                span if search.compute_cost(span, is_ignored) <= _MAX_DISPLACEMENT_COST else (start, end)
            )
            if not (is_ignored & (word_starts < end) & (start < word_ends)).any():
                unwritten_spans.append(spans[-1])
    if unwritten_spans:
        alignment = align_text(_silence_spans(emissions, unwritten_spans), targets)
    return sorted(spans), alignment


class _DisplacementSearch:
    """Measures how much the words need a span. A removed span is no longer available to any word."""

    def __init__(self, alignment: Alignment) -> None:
        self._emissions = replace(alignment.emissions, log_probs=alignment.emissions.log_probs.copy())
        # Otherwise an unexplained letter, as in the next filler, is a free position for any displaced letter.
        self._emissions.log_probs[:, [BLANK, PAUSE]] = alignment.emissions.log_probs[:, [INSERTION]]
        self._alignment, self._indices = alignment, np.array(list(alignment.spellings))

    def remove_span(self, span: TimeSpan) -> None:
        _force_pause(self._emissions.log_probs[_to_frames(span, self._emissions)])

    def compute_cost(self, span: TimeSpan, is_ignored: NDArray[np.bool_]) -> float:
        """Return the log-likelihood that the nearby words lose if `span` must be a pause between two."""
        indices, frames = self._indices[~is_ignored[self._indices]], _to_frames(span, self._emissions)
        first_frames = self._alignment.first_frames[indices]
        first = max(0, int(first_frames.searchsorted(frames.start)) - _CONTEXT_WORD_COUNT)
        stop = int(first_frames.searchsorted(frames.stop)) + _CONTEXT_WORD_COUNT - 1
        if not (words := [self._alignment.spellings[index] for index in indices[first:stop]]):
            return 0.0
        offset = first_frames[first] if first else 0
        log_probs = self._emissions.log_probs[
            offset : first_frames[stop] if stop < len(indices) else None
        ].copy()
        inside = log_probs[frames.start - offset : frames.stop - offset]
        if count_required_frames(words) > len(log_probs) - len(inside):
            return math.inf
        inside -= inside.max(1, keepdims=True)
        inside[:, [BLANK, PAUSE]] = 0
        free_score = find_word_spans(log_probs, words, lenient=False).path_score
        _force_pause(inside)
        return free_score - find_word_spans(log_probs, words, lenient=False).path_score


def _analyze_syllables(
    alignment: Alignment, recording: Recording, detector: silero.SpeechDetector
) -> list[_Syllable]:
    """Return the long syllables of speech near the words, sorted by start. They may overlap."""
    levels, word_edges = _sum_levels(alignment.emissions.band_levels[:, :2]), alignment.times.ravel()
    probabilities = detector.compute_probabilities(recording.stream_mono(SPEECH_SAMPLE_RATE))
    has_deep_valleys = {
        span: valley_db == _DEEP_VALLEY_DB
        for valley_db in (_SHALLOW_VALLEY_DB, _DEEP_VALLEY_DB)
        for span in _find_long_syllables(levels, valley_db)
        if np.abs(word_edges - np.mean(span)).min() <= _MAX_WORD_DISTANCE_SECONDS
        and probabilities[_to_slice(span, 1 / silero.FRAME_SECONDS)].mean() >= silero.SPEECH_PROBABILITY
    }
    spans = sorted(has_deep_valleys)
    excerpts = cut_spans(recording.stream_mono(SPEECH_SAMPLE_RATE), spans)
    return [
        _Syllable(span, has_deep_valleys[span], *_measure_voicing(samples))
        for span, samples in zip(spans, excerpts, strict=True)
    ]


def _has_adjacent_pause(span: TimeSpan, levels: Float32Array) -> bool:
    steps = _to_slice(span, bands.FRAME_RATE)
    is_quiet = (
        side[: 2 * _MIN_PAUSE_STEPS] < levels[steps].max() - _QUIET_DB for side in _get_sides(levels, steps)
    )
    return any(side.sum() >= _MIN_PAUSE_STEPS for side in is_quiet)


def _get_sides(levels: Float32Array, steps: slice) -> tuple[Float32Array, Float32Array]:
    """Return `levels` before and after `steps`, each running outward from its edge."""
    return levels[: steps.start + 1][::-1], levels[steps.stop - 1 :]


def _silence_spans(emissions: Emissions, spans: Sequence[TimeSpan]) -> Emissions:
    log_probs, levels = emissions.log_probs.copy(), emissions.band_levels.copy()
    floor = np.quantile(levels, 0.02, axis=0)
    for span in spans:
        _force_pause(log_probs[_to_frames(span, emissions)])
        levels[_to_slice(span, bands.FRAME_RATE)] = floor
    return replace(emissions, log_probs=log_probs, band_levels=levels)


def _sum_levels(band_levels: Float32Array) -> Float32Array:
    power = np.convolve((10 ** (band_levels / 10)).sum(1), np.ones(_SMOOTHING_STEPS), "same")
    return (10 * np.log10(power)).astype(np.float32)


def _find_long_syllables(levels: Float32Array, valley_db: float) -> Iterator[TimeSpan]:
    """Yield the loud spans between two valleys of `levels` that are as long as a filler."""
    from scipy.signal import find_peaks

    valleys = find_peaks(-levels, prominence=valley_db, wlen=2 * _LEVEL_CONTEXT_STEPS)[0].tolist()
    for start, stop in pairwise([0, *valleys, len(levels)]):
        peak = levels[start:stop].max()
        steps = start + np.flatnonzero(levels[start:stop] > peak - _SYLLABLE_RANGE_DB)
        first, last = int(steps[0]), int(steps[-1])
        if _MIN_SECONDS <= (last + 1 - first) / bands.FRAME_RATE <= _MAX_SECONDS:
            context = levels[max(0, first - _LEVEL_CONTEXT_STEPS) : last + _LEVEL_CONTEXT_STEPS]
            if peak >= np.quantile(context, 0.95) - _MAX_BELOW_SPEECH_DB:
                yield first / bands.FRAME_RATE, (last + 1) / bands.FRAME_RATE


def _force_pause(log_probs: Float32Array) -> None:
    log_probs[:] = _IMPOSSIBLE_LOG_PROB
    log_probs[:, [PAUSE, INSERTION]] = 0


def _measure_voicing(samples: Samples) -> tuple[float, float]:
    """Return the medians of the periodicity (0 to 1), and of the change of the spectral envelope in 50 ms."""
    taper = np.hanning(_FRAME_LENGTH)
    frames = sliding_window_view(samples - samples.mean(), _FRAME_LENGTH)[::_FRAME_HOP] * taper
    power = np.abs(np.fft.rfft(frames, _FFT_SIZE)) ** 2 + 1e-20
    correlation = np.fft.irfft(power)[:, : _PERIOD_LAGS.stop]
    correlation /= np.correlate(taper, taper, "full")[_FRAME_LENGTH - 1 :][: _PERIOD_LAGS.stop]
    periodicity = correlation[:, _PERIOD_LAGS].max(1) / correlation[:, 0]
    envelope = np.log(power[:, :_ENVELOPE_BINS] + 1e-5 * power.max(1, keepdims=True))
    cepstra = np.fft.irfft(envelope)[:, _CEPSTRAL_COEFFICIENTS]
    flux = np.linalg.norm(cepstra[_FLUX_LAG_FRAMES:] - cepstra[:-_FLUX_LAG_FRAMES], axis=1)
    return float(np.median(periodicity)), float(np.median(flux))


def _widen_span(span: TimeSpan, levels: Float32Array) -> TimeSpan:
    """Add the filler's onset and decay, and the shorter of its two pauses, half on each side.

    `levels` is [steps, 2]: the total level and that of frication.
    """
    steps = _to_slice(span, bands.FRAME_RATE)
    threshold = levels[steps, 0].max() - _QUIET_DB
    decay_lengths, pause_lengths = [], []
    for side in _get_sides(levels, steps):
        decay = side[:_MAX_DECAY_STEPS]
        decay = decay[: _find_first_true((decay > np.minimum.accumulate(decay) + _MAX_RISE_DB).any(1)), 0]
        decay_lengths.append(length := _find_first_true(decay <= decay.min() + _MAX_RISE_DB / 2))
        pause_lengths.append(_find_first_true(side[length:, 0][:_MAX_DELETED_PAUSE_STEPS] > threshold))
    before, after = ((length + min(pause_lengths) / 2) / bands.FRAME_RATE for length in decay_lengths)
    return span[0] - before, span[1] + after


def _find_first_true(mask: NDArray[np.bool_]) -> int:
    """Return the index of the first True, or the length of `mask`."""
    return int(np.append(mask, True).argmax())


def _to_slice(span: TimeSpan, frame_rate: float) -> slice:
    return slice(round(span[0] * frame_rate), round(span[1] * frame_rate))


def _to_frames(span: TimeSpan, emissions: Emissions) -> slice:
    return _to_slice(span, SPEECH_SAMPLE_RATE / emissions.hop_length)
