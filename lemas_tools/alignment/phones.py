"""Phone times for an alignment of words.

The phone model searches near each word's span, and each boundary then moves toward the nearest spectral
change. Its word boundaries err independently of the CTC model's, so their mean is better than either.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np

from lemas_tools.alignment import phone_model
from lemas_tools.alignment.align import Alignment, TimedPhones
from lemas_tools.alignment.bands import FRAME_RATE
from lemas_tools.alignment.phone_model import PAUSE, PhoneGraph
from lemas_tools.alignment.viterbi import Float32Array, Float64Array
from lemas_tools.audio.decoders import Samples
from lemas_tools.audio.spans import TimeSpans, cut_spans
from lemas_tools.phonetics.reading import read_words
from lemas_tools.phonetics.word_phones import to_ipa_phones

_MAX_CHUNK_SECONDS = 12
_MARGIN_SECONDS = 0.4
_MIN_PHONE_SECONDS = 0.015

# In nats per step. Adjacent steps overlap, so their likelihoods are scaled down.
_ACOUSTIC_SCALE, _MAX_ACOUSTIC_COST = 0.2, 4.0
_OUTSIDE_WORD_COST, _DISTANCE_COST = 0.45, 0.05
_PAUSE_COST = 5.0
_SNAP_DEVIATION_STEPS = 3


def add_phones(alignment: Alignment, blocks: Iterable[Samples], moves_words: bool = True) -> Alignment:
    """Return `alignment` with phones. `blocks` is its audio, in mono at 16 kHz."""
    symbols, times = _phonemize_tokens(alignment), alignment.times.copy()
    edges = {
        index: np.linspace(times[index, 0], times[index, 1], len(phones) + 1)
        for index, phones in symbols.items()
    }
    # A word that is too short for its phones was not spoken, and keeps evenly spaced ones.
    spoken = [
        index for index, phones in symbols.items() if np.ptp(times[index]) >= _MIN_PHONE_SECONDS * len(phones)
    ]
    chunks = list(_split_into_chunks(times, np.array(spoken))) if spoken else []
    spans = [(max(0, times[x[0], 0] - _MARGIN_SECONDS), times[x[-1], 1] + _MARGIN_SECONDS) for x in chunks]
    for chunk, (start, _), samples in zip(chunks, spans, cut_spans(blocks, spans), strict=True):
        found = _find_phone_edges(samples, [symbols[index] for index in chunk], times[chunk] - start)
        edges |= {index: start + word_edges for index, word_edges in zip(chunk, found, strict=False)}
        if moves_words and found:
            _move_words(times, chunk, np.array([edges[index][[0, -1]] for index in chunk]), alignment)
    phones = {
        index: TimedPhones(symbols[index], _fit_into_word(edges[index], *times[index])) for index in symbols
    }
    return replace(alignment, times=times, phones=phones)


def _phonemize_tokens(alignment: Alignment) -> dict[int, list[str]]:
    """Return the phones of each aligned token, in the reading that the aligner selected."""
    targets = alignment.targets
    words = read_words(targets.text, targets.lang, markup=False)
    for index, letters in alignment.spellings.items():
        default, *_ = readings = targets.readings[index]
        if letters != default.letters:
            words[index] = replace(
                words[index], spoken=next(x.spoken for x in readings if x.letters == letters)
            )
    # In groups, since matching phones to words takes quadratic time.
    phones = [x for start in range(0, len(words), 200) for x in to_ipa_phones(words[start : start + 200])]
    return {index: phones[index] for index in alignment.spellings if phones[index]}


def _split_into_chunks(times: TimeSpans, indices: np.ndarray) -> Iterator[list[int]]:
    """Yield runs of `indices` of bounded duration, each ending at the longest pause of its second half."""
    starts, ends = times[indices].T
    first = 0
    while first < len(indices):
        stop = max(first + 1, int(np.searchsorted(ends, starts[first] + _MAX_CHUNK_SECONDS)))
        if stop < len(indices):
            middle = (first + stop + 1) // 2
            stop = middle + int(np.argmax(starts[middle : stop + 1] - ends[middle - 1 : stop]))
        yield indices[first:stop].tolist()
        first = stop


def _find_phone_edges(
    samples: Samples, words: Sequence[list[str]], word_times: TimeSpans
) -> list[Float64Array]:
    """Return the phones' edges in seconds for each word, or [] if the audio is too short for them."""
    features, graph = phone_model.compute_features(samples), PhoneGraph.from_words(words)
    acoustic = _ACOUSTIC_SCALE * phone_model.compute_log_likelihoods(features)
    scores = np.maximum(acoustic, -_MAX_ACOUSTIC_COST)[:, graph.columns]
    scores -= _compute_position_costs(graph, word_times * FRAME_RATE, len(features))
    if (states := graph.find_best_states(scores, _PAUSE_COST)) is None:
        return []
    indices = graph.phone_indices[states]
    steps = np.flatnonzero(indices != PAUSE)
    offsets = np.cumsum([0, *map(len, words)])
    first_steps = np.searchsorted(indices[steps], np.arange(offsets[-1] + 1))
    starts, ends = (
        _move_to_spectral_change(features, x) / FRAME_RATE
        for x in (steps[first_steps[:-1]] - 1, steps[first_steps[1:] - 1])
    )
    return [np.append(starts[first:stop], ends[stop - 1]) for first, stop in pairwise(offsets)]


def _compute_position_costs(graph: PhoneGraph, word_steps: TimeSpans, step_count: int) -> Float32Array:
    """Return [steps, states]: the cost of each state outside the span of its word or pause."""
    edges, steps = np.array([-np.inf, *word_steps.ravel(), np.inf]), np.arange(step_count)[:, None] + 0.5
    distances = np.maximum(edges[:-1] - steps, steps - edges[1:]).clip(0).astype(np.float32)
    costs = _OUTSIDE_WORD_COST * np.minimum(distances, 1) + _DISTANCE_COST * distances
    costs[:, ::2] += _OUTSIDE_WORD_COST * np.minimum(distances[:, ::2], 1)
    is_pause = graph.phone_indices == PAUSE
    return costs[:, 2 * np.cumsum(is_pause) - 1 - is_pause]


def _move_to_spectral_change(features: Float32Array, steps: np.ndarray) -> Float64Array:
    """Return the centroid of the spectral change around each step. It preserves the order of `steps`."""
    slopes = phone_model.compute_slopes(features[:, : phone_model.CEPSTRUM_SIZE], 3)
    slopes[:, 0] *= 2  # the level
    offsets = np.arange(-4 * _SNAP_DEVIATION_STEPS, 4 * _SNAP_DEVIATION_STEPS + 1)
    change = np.linalg.norm(slopes, axis=1).take(steps[:, None] + offsets, mode="clip")
    weights = (change**3 + 1e-12) * np.exp(-0.5 * (offsets / _SNAP_DEVIATION_STEPS) ** 2)
    return steps + weights @ offsets / weights.sum(1)


def _move_words(times: TimeSpans, chunk: list[int], estimates: TimeSpans, alignment: Alignment) -> None:
    """Average `times[chunk]` with `estimates` in place, without overlapping any other span."""
    old = times[chunk]
    others = np.setdiff1d(np.arange(max(0, chunk[0] - 1), min(len(times), chunk[-1] + 2)), chunk)
    fixed_edges = np.sort(
        [0, *times[others].ravel(), *alignment.untranscribed.ravel(), alignment.emissions.duration]
    )
    after = np.searchsorted(fixed_edges, old.mean(1)).clip(1, len(fixed_edges) - 1)
    new = ((old + estimates) / 2).clip(fixed_edges[after - 1, None], fixed_edges[after, None])
    # A large disagreement can empty a span. The CTC model is then the more reliable.
    if (np.diff(new) >= _MIN_PHONE_SECONDS / 2).all():
        times[chunk] = new


def _fit_into_word(edges: Float64Array, start: float, end: float) -> TimeSpans:
    """Return spans that tile the word, each of a minimum length."""
    reserved = np.arange(len(edges)) * min(_MIN_PHONE_SECONDS, (end - start) / (len(edges) - 1))
    slack = np.maximum.accumulate(np.r_[start, edges[1:-1], end] - reserved)
    fitted = slack.clip(start, max(start, end - reserved[-1])) + reserved
    return np.stack([fitted[:-1], fitted[1:]], 1)
