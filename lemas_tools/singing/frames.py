"""Tokenize a segment for SoulX-Singer, and assign a token to each 20 ms frame."""

import logging
import math
from collections.abc import Mapping, Sequence
from itertools import pairwise
from statistics import median_low
from typing import Literal, NamedTuple

from lemas_tools.audio.f0 import Series
from lemas_tools.errors import RecordError
from lemas_tools.models.soulx.audio import HOP, SAMPLE_RATE
from lemas_tools.music.notes import REST_MARKS, Note, format_time
from lemas_tools.music.soulx import SoulxSegment
from lemas_tools.phonetics.sung import REST, map_to_vocabulary

log = logging.getLogger(__name__)

Control = Literal["score", "melody"]

MAX_INPUT_SECONDS = 90

_CODE_BY_NOTE_TYPE = {"rest": 1, "lyric": 2, "slur": 3}


class FrameTokens(NamedTuple):
    tokens: list[tuple[int, int, int]]
    """(phone ID, MIDI pitch, note type code) for each token."""
    token_indices: list[int]
    """For each frame, an index into `tokens`."""


class _PhonemizedNote(NamedTuple):
    note: Note
    phones: list[str]

    @property
    def min_frame_count(self) -> int:
        """One frame per phone, plus one each for <BOW> and <EOW>. A rest needs one in all."""
        return 1 if self.note.type == "rest" else len(self.phones) + 2


def tokenize_segment(segment: SoulxSegment, phone_table: Mapping[str, int]) -> FrameTokens:
    """Return the tokens and frame assignment as upstream computes them.

    No note boundary moves, so a prompt stays aligned with its audio.
    """
    notes = _phonemize_notes(segment, phone_table)
    return _assign_tokens_to_frames(notes, _compute_note_boundaries(segment), segment, phone_table)


def tokenize_target_segment(segment: SoulxSegment, phone_table: Mapping[str, int]) -> FrameTokens:
    """Like `tokenize_segment`, but extend a note that is too short for its phones into its neighbours.

    Logs a warning for notes that remain too short or are truncated.
    """
    notes = _phonemize_notes(segment, phone_table)
    boundaries = _extend_short_notes(
        _compute_note_boundaries(segment), [note.min_frame_count for note in notes]
    )
    frames = _assign_tokens_to_frames(notes, boundaries, segment, phone_table)
    output_frame_count = min(
        len(frames.token_indices), math.ceil((segment.end - segment.start) * SAMPLE_RATE / HOP)
    )
    sung_spans = [
        (phonemized, span)
        for phonemized, span in zip(notes, pairwise(boundaries), strict=True)
        if phonemized.note.type != "rest"
    ]
    short_notes = [
        phonemized.note for phonemized, (start, end) in sung_spans if end - start < phonemized.min_frame_count
    ]
    truncated_notes = [
        phonemized.note
        for phonemized, (start, end) in sung_spans
        if output_frame_count < min(end, start + phonemized.min_frame_count)
    ]
    for affected_notes, cause in (
        (short_notes, "too short for their phones"),
        (truncated_notes, "past the end of its `time` or `f0`"),
    ):
        if affected_notes:
            examples = ", ".join(
                f"{note.lyric!r} at {format_time(segment.start + note.start)}" for note in affected_notes[:5]
            )
            log.warning(
                "%s: notes %s, which may go unsung: %d, such as %s",
                segment.name,
                cause,
                len(affected_notes),
                examples,
            )
    return frames


def compute_score_interval(
    prompt: SoulxSegment, song: Sequence[SoulxSegment], phone_table: Mapping[str, int]
) -> int:
    """Return the prompt's median note pitch minus the song's, in semitones. 0 if either has no notes."""
    song_pitches, prompt_pitches = (
        [
            pitch
            for segment in segments
            for _, pitch, note_type in tokenize_segment(segment, phone_table).tokens
            if pitch and note_type != _CODE_BY_NOTE_TYPE["rest"]
        ]
        for segments in (song, [prompt])
    )
    return median_low(prompt_pitches) - median_low(song_pitches) if song_pitches and prompt_pitches else 0


def compute_f0_interval(prompt_hz: Series, song_hz: Series) -> int:
    """Return the prompt's median F0 relative to the song's, in semitones. 0 if either is unvoiced."""
    song_voiced_hz, prompt_voiced_hz = (hz[hz > 0].tolist() for hz in (song_hz, prompt_hz))
    return (
        round(12 * math.log2(median_low(prompt_voiced_hz) / median_low(song_voiced_hz)))
        if song_voiced_hz and prompt_voiced_hz
        else 0
    )


def _merge_rests(segment: SoulxSegment) -> list[tuple[Note, str]]:
    """Return (note, phoneme) pairs, with adjacent rests of equal pitch merged."""
    if len(segment.phonemes) != len(segment.notes):
        raise RecordError("bad_field", "the segment needs a `phoneme` for each note")
    merged: list[tuple[Note, str]] = []
    for note, phoneme in zip(segment.notes, segment.phonemes, strict=True):
        if phoneme in REST_MARKS:
            note, phoneme = note._replace(type="rest"), REST
            if merged and merged[-1][1] == REST and merged[-1][0].pitch == note.pitch:
                note = note._replace(start=merged.pop()[0].start)
        merged.append((note, phoneme))
    return merged


def _phonemize_notes(segment: SoulxSegment, phone_table: Mapping[str, int]) -> list[_PhonemizedNote]:
    notes = []
    for note, phoneme in _merge_rests(segment):
        if not (table_phoneme := map_to_vocabulary(phoneme, phone_table)):
            timestamp = format_time(segment.start + note.start)
            raise RecordError(
                "bad_phoneme", f"the model has no phoneme {phoneme!r:.60}, at {timestamp}; respell it"
            )
        is_english = table_phoneme.startswith("en_")
        phones = (
            [*(f"en_{phone}" for phone in table_phoneme[3:].split("-")), "<SEP>"]
            if is_english
            else [table_phoneme]
        )
        notes.append(_PhonemizedNote(note, phones))
    return notes


def _compute_note_boundaries(segment: SoulxSegment) -> list[int]:
    """Return the start frame of each note, followed by the total frame count."""
    seconds = segment.notes[-1].end if segment.notes else 0
    if (duration := max(seconds, segment.end - segment.start)) > MAX_INPUT_SECONDS:
        raise RecordError(
            "too_long", f"a segment lasts {duration:.0f} s, over {MAX_INPUT_SECONDS}; cut it at a rest"
        )
    # Keep upstream's order of operations: it affects the rounding.
    if not (frame_count := math.floor(seconds * SAMPLE_RATE / HOP)):
        raise RecordError("too_short", "the notes of a segment must last at least 20 ms")
    return [
        *(min(round(note.start * SAMPLE_RATE / HOP), frame_count - 1) for note, _ in _merge_rests(segment)),
        frame_count,
    ]


def _extend_short_notes(boundaries: list[int], min_frame_counts: list[int]) -> list[int]:
    """Take frames from the previous note first, since singers place consonants before the beat."""
    boundaries = boundaries.copy()

    def count_spare_frames(index: int) -> int:
        return (
            boundaries[index + 1] - boundaries[index] - min_frame_counts[index]
            if 0 <= index < len(min_frame_counts)
            else 0
        )

    for index, min_frame_count in enumerate(min_frame_counts):
        deficit, spare_before, spare_after = (
            -count_spare_frames(index),
            max(0, count_spare_frames(index - 1)),
            max(0, count_spare_frames(index + 1)),
        )
        if min_frame_count > 1 and 0 < deficit <= spare_before + spare_after:
            boundaries[index] -= min(deficit, spare_before)
            boundaries[index + 1] += max(0, deficit - spare_before)
    return boundaries


def _assign_tokens_to_frames(
    notes: list[_PhonemizedNote], boundaries: list[int], segment: SoulxSegment, phone_table: Mapping[str, int]
) -> FrameTokens:
    """The model expects a word's phones to cycle, one per frame, with padding in the remaining frames."""
    tokens, token_indices = [(phone_table["<PAD>"], 0, _CODE_BY_NOTE_TYPE["rest"])], [0] * boundaries[-1]
    for (note, phones), (start, end) in zip(notes, pairwise(boundaries), strict=True):
        begin_token_index = len(tokens)
        tokens += [
            (phone_table[name], round(note.pitch), _CODE_BY_NOTE_TYPE[note.type])
            for name in ("<BOW>", *phones, "<EOW>")
        ]
        first_frame = next(
            (frame for frame in range(start, len(token_indices)) if not token_indices[frame]), start
        )
        cycle_count = max(0, (end - first_frame - 2) // len(phones))
        note_token_indices = [
            begin_token_index,
            *cycle_count * list(range(begin_token_index + 1, len(tokens) - 1)),
        ]
        token_indices[first_frame : first_frame + len(note_token_indices)] = note_token_indices
        if end:
            token_indices[end - 1] = len(tokens) - 1
    return FrameTokens(tokens, token_indices[: len(segment.hz) or None])
