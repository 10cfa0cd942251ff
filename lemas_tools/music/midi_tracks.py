"""Select the vocal part of a MIDI file, and the track that contains its lyrics."""

from collections import Counter
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from lemas_tools.errors import RecordError
from lemas_tools.music.midi_events import LyricEvent, MidiContent, MidiPart
from lemas_tools.music.voice import VOCAL_NAME, format_track_choices

_ONSET_TOLERANCE_SECONDS = 0.04


class _LyricMatch(NamedTuple):
    part: MidiPart
    track: int
    """The track of the lyrics."""

    lyric_coverage: float
    """The fraction of lyrics that coincide with a note onset."""

    note_coverage: float
    """The fraction of note onsets that coincide with a lyric."""


def choose_voice(
    midi: MidiContent, track: int | str | None, is_karaoke: bool, encoding: str | None
) -> tuple[MidiPart, list[LyricEvent]]:
    """Return the part that `track` names, or else that best matches the lyrics, and those lyrics.

    Raises `RecordError` if several parts match about equally well.
    """
    if not midi.parts:
        raise RecordError("no_notes", "contains no notes, other than drums")
    labels = _PartLabels(midi.parts, encoding)
    parts = midi.parts if track is None else labels.find_parts(str(track).strip())
    streams = _find_lyric_streams(midi, is_karaoke)
    matches = [
        [_match_lyrics(part, track_index, lyrics) for part in parts]
        for track_index, lyrics in streams.items()
    ]
    if track is not None and matches:
        matches = [max(matches, key=lambda row: max(map(_get_rank_key, row)))]
    chosen = [_select_best_matches(row, labels) for row in matches]
    candidates = [
        part for part in parts if any(match.part is part for row in chosen for match in row)
    ] or parts
    if not streams:
        candidates = [part for part in parts if labels.is_vocal(part)] or parts
    if len(candidates) > 1:
        raise RecordError(
            "ambiguous_track", f"has several candidate vocal tracks; {labels.format_choices(candidates)}"
        )
    best = max((match for row in chosen for match in row), key=_get_rank_key, default=None)
    return candidates[0], streams[best.track] if best else []


def _find_lyric_streams(midi: MidiContent, is_karaoke: bool) -> dict[int, list[LyricEvent]]:
    """Return lyric events by track, or the longest Soft Karaoke text track if it has many more events."""
    streams = {
        track: lyrics for track, lyrics in midi.lyrics.items() if any(event.text.strip() for event in lyrics)
    }
    has_karaoke_header = any(
        text.text.startswith((b"@K", b"@L", b"@T")) for texts in midi.texts.values() for text in texts
    )
    if midi.texts and (is_karaoke or has_karaoke_header):
        words = {
            track: [event for event in texts if event.text[:1] != b"@"] for track, texts in midi.texts.items()
        }
        longest_track = max(words, key=lambda track: len(words[track]))
        if len(words[longest_track]) > 2 * max(map(len, streams.values()), default=0.5):
            return {longest_track: words[longest_track]}
    return streams


def compute_onset_offsets(times: NDArray[np.float64], onsets: NDArray[np.float64]) -> NDArray[np.float64]:
    """Return each of `times` minus its nearest onset, in seconds. `onsets` must be sorted."""
    return times - onsets[np.searchsorted((onsets[:-1] + onsets[1:]) / 2, times)]


def _match_lyrics(part: MidiPart, track: int, lyrics: list[LyricEvent]) -> _LyricMatch:
    times = np.unique([lyric.time for lyric in lyrics if lyric.text.strip()] or [0.0])
    onsets = np.unique([note.start for note in part.notes])
    median_offset = np.clip(
        np.median(compute_onset_offsets(times, onsets)), -0.25, 0.25
    )  # karaoke lyrics are slightly early
    match_count = int(
        (np.abs(compute_onset_offsets(times - median_offset, onsets)) <= _ONSET_TOLERANCE_SECONDS).sum()
    )
    return _LyricMatch(part, track, match_count / len(times), match_count / len(onsets))


def _get_rank_key(match: _LyricMatch) -> tuple[bool, float, int]:
    """Notation programs put lyrics in the track of their notes, or in the one after it."""
    track_distance = match.track - match.part.track
    return (
        not track_distance,
        match.lyric_coverage + match.note_coverage,
        -track_distance if track_distance > 0 else track_distance - 1000,
    )


def _select_best_matches(matches: list[_LyricMatch], labels: "_PartLabels") -> list[_LyricMatch]:
    """Return the parts that match one track's lyrics best, and about equally well."""
    max_lyric_coverage = max(match.lyric_coverage for match in matches)
    same_track = [
        match
        for match in matches
        if match.part.track == match.track and match.lyric_coverage >= 0.7 * max_lyric_coverage
    ]
    if same_track:
        matches, max_lyric_coverage = same_track, max(match.lyric_coverage for match in same_track)
    matches = [match for match in matches if match.lyric_coverage >= 0.9 * max_lyric_coverage]
    matches = [match for match in matches if labels.is_vocal(match.part)] or matches
    max_note_coverage = max(match.note_coverage for match in matches)
    return [match for match in matches if match.note_coverage >= 0.6 * max_note_coverage]


class _PartLabels:
    """Parts as `--track` names them: `3`, or `3:2` for channel 2 of a track that has several."""

    def __init__(self, parts: list[MidiPart], encoding: str | None) -> None:
        self._parts = parts
        self._encoding = encoding or "utf-8"
        self._channel_counts = Counter(part.track for part in parts)

    def find_parts(self, label: str) -> list[MidiPart]:
        by_number = [
            part for part in self._parts if label in (str(part.track), f"{part.track}:{part.channel + 1}")
        ]
        parts = by_number or [
            part for part in self._parts if self._decode_name(part).casefold() == label.casefold()
        ]
        if not parts:
            raise RecordError(
                "bad_track", f"has no notes in track {label!r:.40}; {self.format_choices(self._parts)}"
            )
        return parts

    def is_vocal(self, part: MidiPart) -> bool:
        return self._channel_counts[part.track] == 1 and bool(VOCAL_NAME.search(self._decode_name(part)))

    def format_choices(self, parts: list[MidiPart]) -> str:
        return format_track_choices([self._describe(part) for part in parts])

    def _describe(self, part: MidiPart) -> str:
        label = (
            f"{part.track}:{part.channel + 1}" if self._channel_counts[part.track] > 1 else str(part.track)
        )
        name = f"{self._decode_name(part)!r:.40}, " if part.name else ""
        return f"{label} ({name}{len(part.notes)} notes)"

    def _decode_name(self, part: MidiPart) -> str:
        return part.name.decode(self._encoding, errors="replace")
