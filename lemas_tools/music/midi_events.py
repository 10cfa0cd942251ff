"""Parse a MIDI file into the notes of each part and the undecoded lyrics of each track, timed in seconds."""

import io
import re
from collections import defaultdict, deque
from collections.abc import Iterator
from itertools import accumulate
from typing import NamedTuple

import mido

from lemas_tools.errors import RecordError
from lemas_tools.music.notes import Note
from lemas_tools.music.voice import DEFAULT_TEMPO, TempoMap

_MAX_FILE_BYTES = 4 << 20
_MAX_TRACK_COUNT = 256
_DRUM_CHANNEL = 9
# mido would read such a run, as erased flash memory leaves it, as one number, in quadratic time.
_OVERLONG_VARINT = re.compile(rb"(?<![\x80-\xff])[\x80-\xff]{20000}")


class MidiPart(NamedTuple):
    """The notes of one channel of one track."""

    track: int
    channel: int
    name: bytes
    notes: list[Note]


class LyricEvent(NamedTuple):
    time: float
    text: bytes
    tolerance: float
    """The maximum distance from its note in seconds: 0.01 beat, as in SoulX-Singer."""


class MidiContent(NamedTuple):
    parts: list[MidiPart]
    lyrics: dict[int, list[LyricEvent]]
    texts: dict[int, list[LyricEvent]]
    """Text events by track: comments, or the lyrics of a Soft Karaoke file."""

    tempo_map: TempoMap | None
    """None if ticks count SMPTE frames."""


def read_midi(content: bytes) -> MidiContent:
    """Return the parts, lyric events and text events of a MIDI file."""
    file = _parse_file(content)
    tracks = [
        list(zip(accumulate(event.time for event in track), track, strict=True)) for track in file.tracks
    ]
    tempo_map = _build_tempo_map(file.ticks_per_beat, tracks)
    tolerance_ticks = max(file.ticks_per_beat, 0) // 100 + 0.5
    midi = MidiContent([], {}, {}, tempo_map if file.ticks_per_beat > 0 else None)
    for track_index, events in enumerate(tracks):
        name = file.tracks[track_index].name.encode("latin-1").strip(b" \0")
        midi.parts.extend(
            MidiPart(track_index, channel, name, notes)
            for channel, notes in _extract_notes(events, tempo_map)
        )
        for event_type, events_by_track in (("lyrics", midi.lyrics), ("text", midi.texts)):
            # Merging tracks that each carry the lyrics leaves the same event twice at one tick.
            for tick, text in dict.fromkeys(
                (tick, event.text) for tick, event in events if event.type == event_type
            ):
                time = tempo_map.to_seconds(tick)
                lyric = LyricEvent(
                    time, text.encode("latin-1"), tempo_map.to_seconds(tick + tolerance_ticks) - time
                )
                events_by_track.setdefault(track_index, []).append(lyric)
    return midi


def _parse_file(content: bytes) -> mido.MidiFile:
    if not content.startswith(b"MThd"):
        raise RecordError("bad_midi", "is not a MIDI file; export the score as a standard MIDI file")
    if len(content) > _MAX_FILE_BYTES or int.from_bytes(content[10:12]) > _MAX_TRACK_COUNT:
        limits = f"{_MAX_FILE_BYTES >> 20} MB or {_MAX_TRACK_COUNT} tracks"
        raise RecordError("too_long", f"is over the limit of {limits}; export the vocal track alone")
    try:
        if _OVERLONG_VARINT.search(content):
            raise ValueError("a long byte range contains no events")
        return mido.MidiFile(file=io.BytesIO(content), clip=True)
    except (OSError, EOFError, ValueError, LookupError, TypeError, mido.KeySignatureError) as error:
        raise _create_corruption_error(str(error) or "it ends too soon") from None


def _create_corruption_error(cause: str) -> RecordError:
    return RecordError("bad_midi", f"is damaged ({cause}); export or download it again")


_Events = list[tuple[int, mido.Message]]


def _build_tempo_map(division: int, tracks: list[_Events]) -> TempoMap:
    """Return the map from ticks to seconds, with the tempo changes of all tracks."""
    if not division or (division < 0 and not division & 0xFF):
        raise _create_corruption_error("the tick duration is zero")
    if any(events and events[-1][0] >> 40 for events in tracks):
        raise _create_corruption_error("its times are out of range")
    if division < 0:  # SMPTE frames per second and ticks per frame, independent of the tempo
        frame_rate = -(division >> 8)
        return TempoMap({0: 60}, (30_000 / 1001 if frame_rate == 29 else frame_rate) * (division & 0xFF))
    changes: dict[float, float] = {
        tick: 60e6 / event.tempo
        for events in tracks
        for tick, event in events
        if event.type == "set_tempo" and event.tempo
    }
    return TempoMap({0: DEFAULT_TEMPO} | changes, division)


def _extract_notes(events: _Events, tempo_map: TempoMap) -> Iterator[tuple[int, list[Note]]]:
    """Yield each channel with its notes.

    Overlapping notes of one pitch end in FIFO order. A note without a note-off lasts to the end of the
    track.
    """
    onsets_by_key: defaultdict[tuple[int, int], deque[int]] = defaultdict(deque)
    spans = []
    for tick, event in events:
        if event.type in ("note_on", "note_off") and event.channel != _DRUM_CHANNEL:
            key = event.channel, event.note
            if event.type == "note_on" and event.velocity:
                onsets_by_key[key].append(tick)
            elif onsets_by_key[key]:
                spans.append((onsets_by_key[key].popleft(), tick, *key))
    spans += [(start, events[-1][0], *key) for key, starts in onsets_by_key.items() for start in starts]
    notes_by_channel = defaultdict(list)
    for start, end, channel, pitch in sorted(spans):
        note = Note(tempo_map.to_seconds(start), tempo_map.to_seconds(end), pitch)
        if note.end > note.start:
            notes_by_channel[channel].append(note)
    yield from sorted(notes_by_channel.items())
