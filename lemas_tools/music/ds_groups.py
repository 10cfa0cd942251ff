"""Derive DiffSinger's phoneme groups and their times from notes and syllables.

A group starts at a vowel, as a note does, and ends with the consonants that open the next syllable.
"""

import logging
from bisect import bisect_left
from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby, pairwise
from typing import NamedTuple

from lemas_tools.music.ds_phonemes import SungSyllable, get_hummed_pronunciation, pronounce_words
from lemas_tools.music.ds_read import LEAD_IN_SECONDS, PITCH_CLASSES, REST_NAME, SILENCE, SPACE_MARK
from lemas_tools.music.notes import (
    HOLD,
    MAX_LEGATO_GAP_SECONDS,
    Note,
    create_rest,
    format_time,
    split_into_words,
)
from lemas_tools.music.score_text import index_syllables, list_lyric_marks
from lemas_tools.music.voice import HUM_MARK

log = logging.getLogger(__name__)

_CONSONANT_SECONDS = 0.08
_MAX_ONSET_SECONDS = 0.3
_BOUNDARY_TOLERANCE_SECONDS = 0.005
_MIN_CUT_REST_SECONDS, _MIN_BREATH_SECONDS = 1.0, 0.2
_TARGET_PHRASE_SECONDS = 12
_MARGIN_SECONDS = 0.5


class TimedPhoneme(NamedTuple):
    name: str
    start: float


class PhonemeGroup(NamedTuple):
    text: str
    notes: list[Note]
    phonemes: list[TimedPhoneme]

    @property
    def start(self) -> float:
        return self.notes[0].start

    @property
    def end(self) -> float:
        return self.notes[-1].end


class SyllableSpan(NamedTuple):
    """Adjacent notes on one syllable, or a rest."""

    text: str
    notes: list[Note]
    onset: tuple[str, ...] = ()
    body: tuple[tuple[str, bool], ...] = ((SILENCE, True),)
    """The phonemes from the vowel on, each with whether it can be held."""
    onset_start: float | None = None
    """Where the consonants of `onset` were measured to start."""


def assign_phonemes(notes: Sequence[Note], lang: str, dictionary: dict[str, str]) -> list[SyllableSpan]:
    """Return the sung spans of `notes`, and add the pronunciations that they use to `dictionary`."""
    words = split_into_words(index_syllables(notes, lang))
    spans: list[SyllableSpan] = []
    for word, pronunciations in zip(
        words, pronounce_words([word[0].lyric for word in words], lang), strict=True
    ):
        if word[0].lyric and not pronunciations:
            log.warning(
                "%r at %s has no pronunciation, and is sung as la", word[0].lyric, format_time(word[0].start)
            )
        pronunciations = pronunciations or [get_hummed_pronunciation(lang)]
        for entry, syllables in pronunciations:
            dictionary[entry] = " ".join(name for syllable in syllables for name in syllable.phonemes)
        spans += _distribute_syllables(word, [syllable for _, part in pronunciations for syllable in part])
    return spans


def _distribute_syllables(word: list[Note], syllables: list[SungSyllable]) -> Iterator[SyllableSpan]:
    """A span beyond the last syllable, or after a rest, repeats its vowel. The last takes any remainder."""
    runs: list[tuple[str, list[Note], int]] = []
    for note, mark in zip(word, list_lyric_marks(word), strict=True):
        if runs and mark == HOLD and note.start - runs[-1][1][-1].end < 1e-6:
            runs[-1][1].append(note)
        else:
            index = min(runs[-1][2] + (mark != HOLD), len(syllables) - 1) if runs else 0
            runs.append((SPACE_MARK.join(mark.split()) or HUM_MARK, [note], index))
    for index, group in groupby(runs, lambda run: run[2]):
        (onset, vowel, coda), syllable_runs = syllables[index], list(group)
        for run in syllable_runs:
            body = [(vowel, True), *((name, False) for name in (coda if run is syllable_runs[-1] else ()))]
            for extra in syllables[index + 1 :] if run is runs[-1] else ():
                body += [(name, name == extra.vowel) for name in extra.phonemes]
            yield SyllableSpan(run[0], run[1], onset if run is syllable_runs[0] else (), tuple(body))


def fit_to_recording(
    spans: Sequence[SyllableSpan], word_starts: Sequence[float], has_consonant_onsets: bool
) -> list[SyllableSpan]:
    """Return `spans` with the consonants where the recording has them.

    They start at the word's start, which is one of `word_starts`. With `has_consonant_onsets` the
    notes start there too, and are moved to the vowel. A note lasts through the consonants that follow it.
    """
    fitted: list[SyllableSpan] = []
    for span in spans:
        first, index = span.notes[0], bisect_left(word_starts, span.notes[0].start + 1e-4) - 1
        if span.onset and first.type == "lyric" and has_consonant_onsets:
            delay = min(_CONSONANT_SECONDS * len(span.onset), (first.end - first.start) / 2)
            notes = [first._replace(start=first.start + delay), *span.notes[1:]]
            span = span._replace(notes=notes, onset_start=first.start)
        elif span.onset and first.type == "lyric" and index >= 0 and word_starts[index] < first.start - 0.01:
            span = span._replace(onset_start=max(word_starts[index], first.start - _MAX_ONSET_SECONDS))
        if fitted and _get_onset_start(span) - (last := fitted[-1].notes[-1]).end <= MAX_LEGATO_GAP_SECONDS:
            notes = [*fitted[-1].notes[:-1], last._replace(end=span.notes[0].start)]
            fitted[-1] = fitted[-1]._replace(notes=notes)
        fitted.append(span)
    return fitted


def _get_onset_start(span: SyllableSpan) -> float:
    estimate = span.notes[0].start - _CONSONANT_SECONDS * len(span.onset)
    return estimate if span.onset_start is None else span.onset_start


def build_groups(spans: Sequence[SyllableSpan], end: float) -> list[PhonemeGroup]:
    """Return contiguous groups from 0 to at least `end` seconds, with estimated phoneme times."""
    spans = list(spans)
    if spans and spans[0].onset and (first := spans[0].notes[0]).start < 1e-3:
        delayed = first._replace(start=min(LEAD_IN_SECONDS, first.end / 2))
        spans[0] = spans[0]._replace(notes=[delayed, *spans[0].notes[1:]])
    spans = list(_insert_rests(spans, end))
    groups = []
    for span, following in zip(spans, [*spans[1:], None], strict=True):
        start, stop = span.notes[0].start, span.notes[-1].end
        onset = following.onset if following else ()
        onset_seconds = (stop - _get_onset_start(following)) / len(onset) if following and onset else 0
        durations = [0 if is_held else _CONSONANT_SECONDS for _, is_held in span.body] + [
            onset_seconds
        ] * len(onset)
        max_consonant_seconds = (stop - start) * (0.75 if span.notes[0].type == "rest" else 0.5)
        scale = min(1, max_consonant_seconds / max(sum(durations), 1e-9))
        held_seconds = (stop - start - scale * sum(durations)) / sum(is_held for _, is_held in span.body)
        phonemes = []
        for name, duration in zip([*(name for name, _ in span.body), *onset], durations, strict=True):
            phonemes.append(TimedPhoneme(name, start))
            start += scale * duration or held_seconds
        groups.append(PhonemeGroup(span.text, span.notes, phonemes))
    return groups


def group_labeled_phonemes(
    spans: Sequence[SyllableSpan], phonemes: Sequence[TimedPhoneme], end: float
) -> list[PhonemeGroup] | None:
    """Return groups of `phonemes`, or None unless one of them starts with every syllable and rest."""
    spans, starts = list(_insert_rests(spans, end)), [phoneme.start for phoneme in phonemes]
    cuts = [bisect_left(starts, span.notes[0].start - _BOUNDARY_TOLERANCE_SECONDS) for span in spans]
    groups = []
    for span, (first, stop) in zip(spans, pairwise([*cuts, len(phonemes)]), strict=True):
        if first == stop or starts[first] - span.notes[0].start > _BOUNDARY_TOLERANCE_SECONDS:
            return None
        members = [phonemes[first]._replace(start=span.notes[0].start), *phonemes[first + 1 : stop]]
        groups.append(PhonemeGroup(span.text, span.notes, members))
    return groups


def _insert_rests(spans: Sequence[SyllableSpan], end: float) -> Iterator[SyllableSpan]:
    time = 0.0
    for span in spans:
        if span.notes[0].start - time > 1e-6:
            yield SyllableSpan(SILENCE, [create_rest(time, span.notes[0].start)])
        yield span
        time = span.notes[-1].end
    if end - time > 1e-3:
        yield SyllableSpan(SILENCE, [create_rest(time, end)])


def cut_phrases(groups: Sequence[PhonemeGroup]) -> list[list[PhonemeGroup]]:
    """Cut at long rests, and at a short one if a phrase grows long. Each keeps a margin of silence."""
    phrases: list[list[PhonemeGroup]] = [[]]
    for group in groups:
        phrase = phrases[-1]
        is_long = phrase and group.start - phrase[0].start > _TARGET_PHRASE_SECONDS
        min_seconds = _MIN_BREATH_SECONDS if is_long else _MIN_CUT_REST_SECONDS
        if group.notes[0].type != "rest" or group.end - group.start < min_seconds:
            phrase.append(group)
            continue
        silence_end = group.phonemes[1].start if group.phonemes[1:] else group.end
        margin = min(_MARGIN_SECONDS, (silence_end - group.start) / 2)
        tail, head = (
            create_rest(group.start, group.start + margin),
            create_rest(silence_end - margin, group.end),
        )
        phrase.append(PhonemeGroup(SILENCE, [tail], group.phonemes[:1]))
        phrases.append(
            [PhonemeGroup(SILENCE, [head], [TimedPhoneme(SILENCE, head.start), *group.phonemes[1:]])]
        )
    return [phrase for phrase in phrases if any(group.notes[0].type != "rest" for group in phrase)]


def format_sequences(groups: Sequence[PhonemeGroup]) -> Mapping[str, str]:
    """Return the columns of a data set's row, which are also the fields of a `.ds` phrase."""
    phonemes = [phoneme for group in groups for phoneme in group.phonemes]
    notes = [note for group in groups for note in group.notes]

    def format_durations(starts: list[float]) -> Iterator[str]:
        boundaries = (round(time, 6) for time in (*starts, groups[-1].end))
        return (f"{end - start:.6f}".rstrip("0").rstrip(".") for start, end in pairwise(boundaries))

    sequences = {
        "ph_seq": (phoneme.name for phoneme in phonemes),
        "ph_dur": format_durations([phoneme.start for phoneme in phonemes]),
        "ph_num": (str(len(group.phonemes)) for group in groups),
        "note_seq": map(_format_pitch, notes),
        "note_dur": format_durations([note.start for note in notes]),
        "note_slur": (str(min(index, 1)) for group in groups for index in range(len(group.notes))),
        "text": (group.text for group in groups),
    }
    return {name: " ".join(values) for name, values in sequences.items()}


def _format_pitch(note: Note) -> str:
    if note.type == "rest":
        return REST_NAME
    octave, pitch_class = divmod(round(note.pitch), 12)
    cents = round(100 * (note.pitch - round(note.pitch)))
    return f"{PITCH_CLASSES[pitch_class]}{octave - 1}" + (f"{cents:+d}" if cents else "")
