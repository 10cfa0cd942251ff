"""Forced alignment of known lyrics with singing."""

from collections.abc import Iterator, Sequence
from itertools import pairwise

import numpy as np

from lemas_tools.alignment.align import Alignment
from lemas_tools.alignment.alphabet import CtcAlphabet
from lemas_tools.alignment.ctc_graph import Spelling
from lemas_tools.alignment.emissions import Emissions
from lemas_tools.alignment.search import find_word_spans
from lemas_tools.alignment.targets import prepare_targets
from lemas_tools.alignment.timeline import fill_missing_times
from lemas_tools.alignment.viterbi import Float32Array, IndexArray
from lemas_tools.audio.activity import find_true_runs
from lemas_tools.audio.f0 import to_f0_frame
from lemas_tools.audio.spans import TimeSpans
from lemas_tools.audio.time_conversion import SPEECH_SAMPLE_RATE
from lemas_tools.errors import RecordError
from lemas_tools.transcription.contour import Contour
from lemas_tools.transcription.lyrics_graph import LyricsGraph, LyricsModel
from lemas_tools.transcription.posterior import compute_median_states
from lemas_tools.transcription.spectral_features import FRAME_RATE, HOP_LENGTH
from lemas_tools.transcription.words import Lyrics, LyricsAnchor, SungWord

_MAX_TRELLIS_CELLS = 1 << 26  # 270 MB: four minutes and 400 words
_ONSET_OFFSET_SECONDS = 0.03  # the path enters a word this long before its acoustic onset
_ANCHOR_TOLERANCE_SECONDS = 0.5
_MIN_REST_FRAMES = 10


def align_lyrics(
    emissions: Emissions, contour: Contour, lyrics: Lyrics, lang: str, alphabet: CtcAlphabet
) -> Alignment:
    """Return the alignment of `lyrics`. Raises `RecordError` if the audio has too few frames."""
    targets = prepare_targets(lyrics.text, lang, alphabet)
    tokens, sung_indices = targets.tokens, list(targets.readings)
    words = [readings[0].letters for readings in targets.readings.values()]
    gaps = (targets.text[tokens[left].end : tokens[right].start] for left, right in pairwise(sung_indices))
    ends_line = [*("\n" in gap for gap in gaps), False]
    frame_seconds = emissions.hop_length / SPEECH_SAMPLE_RATE
    anchors = (
        _compute_anchor_times(lyrics.anchors, sung_indices, emissions.duration) / frame_seconds
    ).astype(np.int64)
    lyrics_model = LyricsModel(alphabet)
    full_graph = lyrics_model.build_graph(words, ends_line)
    if (required_frames := int((full_graph.step_scores[1, 2:] < -1e8).sum())) > len(emissions.log_probs):
        raise RecordError(
            "text_too_long",
            f"the lyrics need {required_frames} frames and the audio has {len(emissions.log_probs)}",
        )

    spans = np.zeros((len(words), 2), np.int64)
    for word_range, frames in _split_passages(
        emissions.log_probs, words, full_graph, anchors[:, 0] if lyrics.anchors else None
    ):
        graph = lyrics_model.build_graph(words[word_range], ends_line[word_range])
        centers = (
            np.arange(frames.start, frames.stop) * emissions.hop_length + emissions.hop_length // 2
        ) // HOP_LENGTH
        scores = lyrics_model.compute_frame_scores(
            emissions.log_probs[frames], contour, centers.clip(max=len(contour.hz) - 1)
        )
        windows = (
            _compute_state_windows(
                graph, anchors[word_range], round(_ANCHOR_TOLERANCE_SECONDS / frame_seconds)
            )
            - frames.start
        )
        states = np.maximum.accumulate(compute_median_states(scores, *graph[:3], windows))
        spans[word_range] = frames.start + np.searchsorted(states, graph.word_states)

    times, word_scores = np.full((len(tokens), 2), np.nan), np.full(len(tokens), np.nan)
    times[sung_indices] = _extend_to_rests(spans * frame_seconds + _ONSET_OFFSET_SECONDS, contour)
    fill_missing_times(times, tokens, np.zeros((0, 2)), emissions.duration)
    for index, letters, (first, stop) in zip(sung_indices, words, spans, strict=True):
        word_scores[index] = np.exp(
            emissions.log_probs[first : stop + 2, letters].max(0, initial=-np.inf)
        ).mean()
    first_frames = np.zeros(len(tokens), np.int64)
    first_frames[sung_indices] = spans[:, 0]
    spellings = dict(zip(sung_indices, words, strict=True))
    return Alignment(emissions, targets, times, word_scores, np.zeros((0, 2)), spellings, first_frames)


def extract_words(alignment: Alignment, offset: float = 0) -> list[SungWord]:
    # A token without letters gets the mean score, which leaves the mean unchanged.
    """Return one word per token of `alignment`, with `offset` seconds added to its times."""
    scores = np.nan_to_num(alignment.scores, nan=float(np.nanmean(alignment.scores))).round(3).tolist()
    rows = zip(alignment.targets.tokens, (alignment.times + offset).round(3).tolist(), scores, strict=True)
    return [SungWord(token.text, start, end, {"score": score}) for token, (start, end), score in rows]


def _compute_anchor_times(
    anchors: Sequence[LyricsAnchor], token_indices: list[int], duration: float
) -> TimeSpans:
    """Return [words, 3]: each word's earliest start, latest end and latest start, in seconds."""
    times = np.tile([0, duration, duration], (len(token_indices), 1))
    for anchor, next_token in zip(
        anchors,
        [*(next_anchor.token_index for next_anchor in anchors[1:]), token_indices[-1] + 1],
        strict=False,
    ):
        first, stop = np.searchsorted(token_indices, [anchor.token_index, next_token])
        times[first:stop] = anchor.start, anchor.end, anchor.end
        times[first:stop][:1, 2] = anchor.start
    return times


def _compute_state_windows(graph: LyricsGraph, anchors: IndexArray, tolerance_frames: int) -> IndexArray:
    """Return [2, states]: the first and last frame in which each state is not penalized."""
    windows = np.tile([[0], [1 << 40]], len(graph.columns))
    for (first, last), (start, end, latest_start) in zip(graph.word_states, anchors, strict=True):
        windows[:, first : last + 1] = [[start - tolerance_frames], [end + tolerance_frames]]
        windows[1, first - 2 : first] = latest_start + tolerance_frames
    return windows


def _split_passages(
    log_probs: Float32Array, words: list[Spelling], graph: LyricsGraph, anchor_frames: IndexArray | None
) -> Iterator[tuple[slice, slice]]:
    """Yield word and frame ranges, split at a coarse alignment's widest gaps until each fits in memory."""
    pending, coarse_spans = [(0, len(words), 0, len(log_probs))], None
    while pending:
        first, stop, start, end = pending.pop()
        state_count = graph.word_states[stop - 1, 1] - graph.word_states[first, 0]
        if state_count * (end - start) <= _MAX_TRELLIS_CELLS or stop - first == 1:
            yield slice(first, stop), slice(start, end)
            continue
        if coarse_spans is None:
            coarse_spans = (
                find_word_spans(log_probs, words, lenient=True).spans
                if anchor_frames is None
                else anchor_frames[:, None]
            )
        margin = max(1, (stop - first) // 4)
        cuts = np.arange(first + margin, stop - margin + 1)
        cut = cuts[(coarse_spans[cuts, 0] - coarse_spans[cuts - 1, -1]).argmax()]
        frame = int(
            np.clip(
                max(coarse_spans[cut, 0] - 15, (coarse_spans[cut, 0] + coarse_spans[cut - 1, -1]) // 2),
                start,
                end,
            )
        )
        pending += [(cut, stop, frame, end), (first, cut, start, frame)]


def _extend_to_rests(times: TimeSpans, contour: Contour) -> TimeSpans:
    """Extend each word to the next rest or word, since the model emits its letters only at its onset."""
    rests = find_true_runs(~np.pad(contour.voiced, (0, _MIN_REST_FRAMES)))
    rests = rests[np.diff(rests)[:, 0] >= _MIN_REST_FRAMES]
    starts = times[:, 0]
    # Each word gets at least one frame, even if the posterior median skips it.
    min_offsets = np.arange(len(starts)) / FRAME_RATE
    starts = (
        np.minimum(np.maximum.accumulate(starts - min_offsets), contour.duration - min_offsets[-1] - 0.01)
        + min_offsets
    )
    next_rests = np.searchsorted(
        rests[:, 1], [to_f0_frame(end) + _MIN_REST_FRAMES // 2 for end in times[:, 1]]
    )
    ends = np.maximum(times[:, 1], rests[next_rests.clip(max=len(rests) - 1), 0] / FRAME_RATE)
    return np.stack([starts, ends.clip(starts + 0.01, [*starts[1:], contour.duration])], 1)
