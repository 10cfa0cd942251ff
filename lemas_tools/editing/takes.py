"""Generate the audio for one change: cut it out, copy it, or generate and check candidates."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import count
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from lemas_tools.audio.time_conversion import to_samples
from lemas_tools.editing.cut import delete_by_cutting
from lemas_tools.editing.patch import Editor, Patch, build_copy_splice
from lemas_tools.editing.plan import MovedSpan
from lemas_tools.editing.recognition import are_new_words_recognized
from lemas_tools.editing.recording import Recording, Splice
from lemas_tools.editing.timing import distribute_times
from lemas_tools.editing.window import EditWindow
from lemas_tools.formats.words import WordInterval
from lemas_tools.records.schema import Record
from lemas_tools.takes.check_result import CheckResult, Fault
from lemas_tools.takes.checker import TakeChecker
from lemas_tools.takes.selector import CandidateSelector, SelectedTake
from lemas_tools.takes.words import compute_token_offsets, format_word_fields, join_spoken_forms

if TYPE_CHECKING:
    from lemas_tools.models.whisper.recognizer import WhisperRecognizer

_MIN_CONFIRMED_SCORE = 0.85
_UNRECOGNIZED = Fault("garbled", None, 0.0, 0.0)
"""Causes a retake, but is not reported: a recognizer misspells names that are spoken correctly."""


class ChangeResult(NamedTuple):
    splice: Splice
    """Frames are relative to the recording."""
    words: list[WordInterval]
    """Word and fault times ignore the shifts that other changes cause."""
    word_span: tuple[float, float]
    """Start of the first new word and end of the last. For a deletion, the time of the join."""
    faults: list[Fault]
    unknown_symbols: Sequence[str]
    take_count: int
    models: Record | None = None
    """The `models` entries of the models that only some changes need."""


def cut_change(window: EditWindow) -> ChangeResult:
    """Cut out the span of `window.change`. A cut is deterministic, so it is not checked."""
    return _build_result(window, SelectedTake(delete_by_cutting(window), None, 0, 0))


def copy_change(window: EditWindow, recording: Recording, source: MovedSpan) -> ChangeResult:
    """Insert the `source` span of `recording` at `window.change`."""
    frames = range(*(to_samples(time, window.sample_rate) for time in (source.start, source.end)))
    splice = build_copy_splice(window, recording, frames)
    splice = splice._replace(start=window.start_frame + splice.start, stop=window.start_frame + splice.stop)
    shift = (splice.start + len(splice.samples) // 2 - splice.copied_frames.start) / window.sample_rate
    start, end = (frame / window.sample_rate for frame in (splice.start, splice.stop + splice.length_change))
    words = [
        WordInterval(word.word, max(start, word.start + shift), min(end, word.end + shift), word.score)
        for word in source.words
    ]
    return ChangeResult(splice, words, (start, end), [], (), 0)


def generate_change(
    window: EditWindow,
    editor: Editor,
    selector: CandidateSelector,
    seed: int,
    load_recognizer: "Callable[[], WhisperRecognizer] | None" = None,
) -> ChangeResult:
    """Return the selected candidate for `window.change`.

    With `load_recognizer`, a take whose new words neither the aligner nor the recognizer confirms is retaken.
    """
    words, old = window.new_words, window.change.old
    starts = compute_token_offsets(words)
    focus = range(starts[old.start], starts[old.start + len(window.change.new)])
    generate_first_patch, take_numbers = editor.prepare(window), count(1)

    def generate_patch(take_seed: int) -> Patch:
        retake_number = next(take_numbers) - selector.options.best_of  # retakes run one after another
        if load_recognizer and retake_number > 0:
            return editor.prepare(replace(window, retake_number=retake_number))(take_seed)
        return generate_first_patch(take_seed)

    def check_patch(checker: TakeChecker, patch: Patch) -> CheckResult:
        start, stop, samples, _ = patch.splice
        edited = window.mix(np.concatenate([window.samples[:start], samples, window.samples[stop:]]))
        result = checker.check(edited, window.sample_rate, join_spoken_forms(words), window.lang, focus=focus)
        result = replace(result, faults=result.faults or _get_editor_faults(window, patch))
        if result.faults or not load_recognizer or not (result.scores[focus] < _MIN_CONFIRMED_SCORE).any():
            return result
        if are_new_words_recognized(window, edited, load_recognizer()):
            return result
        # It outranks any take with a real fault. Of several, the first is kept: it is closest to the voice.
        return replace(result, faults=[_UNRECOGNIZED], intelligibility=math.inf)

    similarity = selector.create_similarity_scorer(window.mono, window.sample_rate)
    selection = selector.select_candidate(
        generate_patch, check_patch, seed, lambda patch: similarity(window.mix(patch.splice.samples))
    )
    return _build_result(window, selection)


def _build_result(window: EditWindow, selection: SelectedTake[Patch]) -> ChangeResult:
    patch, origin = selection.take, window.start_frame / window.sample_rate
    start, stop, samples, _ = patch.splice
    limits = _get_splice_times(window, patch)

    def to_recording_time(time: float) -> float:
        return origin + float(np.clip(time, *limits))

    words = [
        WordInterval(word.word, to_recording_time(word.start), to_recording_time(word.end), word.score)
        for word in _get_timed_new_words(window, selection)
    ]
    middle = origin + sum(limits) / 2
    faults = selection.check_result.faults if selection.check_result else _get_editor_faults(window, patch)
    return ChangeResult(
        Splice(window.start_frame + start, window.start_frame + stop + window.skipped_frame_count, samples),
        words,
        (words[0].start, words[-1].end) if words else (middle, middle),
        [
            fault._replace(start=origin + fault.start, end=origin + fault.end)
            for fault in faults
            if fault is not _UNRECOGNIZED
        ],
        patch.unknown_symbols,
        selection.take_count,
    )


def _get_timed_new_words(window: EditWindow, selection: SelectedTake[Patch]) -> list[WordInterval]:
    """Return the new words, timed by the editor, else by the check, else in proportion to their letters."""
    change, patch = window.change, selection.take
    end = max(change.start, change.end + patch.splice.length_change / window.sample_rate)
    words = distribute_times([word.text for word in change.new], change.start, end)
    if selection.check_result:
        checked = format_word_fields(window.new_words, selection.check_result, 0.0)[change.old.start :][
            : len(words)
        ]
        words = [WordInterval(**word) for word in checked]
    if patch.word_times:
        words = [
            WordInterval(word.word, *span, word.score)
            for word, span in zip(words, patch.word_times, strict=True)
        ]
    return words


def _get_editor_faults(window: EditWindow, patch: Patch) -> list[Fault]:
    return [Fault("garbled", None, *_get_splice_times(window, patch))] if patch.failed else []


def _get_splice_times(window: EditWindow, patch: Patch) -> tuple[float, float]:
    return patch.splice.start / window.sample_rate, (
        patch.splice.start + len(patch.splice.samples)
    ) / window.sample_rate
