"""Write notes as MIDI: tempo and UTF-8 lyrics in the first track, and the voice in the second."""

import io
from collections.abc import Iterable
from pathlib import Path

import pretty_midi

from lemas_tools.errors import UsageError
from lemas_tools.files import open_atomic_file
from lemas_tools.music.notes import END_MARK, HOLD, NEXT_SYLLABLE, Note, make_contiguous

_TICKS_PER_BEAT = 500  # one tick is 1 ms at 120 BPM, as in SoulX-Singer's files
MIN_TEMPO, MAX_TEMPO = 10, 1000
_VOICE_OOHS_PROGRAM = 53
_VELOCITY = 90


def write_midi(path: str | Path, notes: Iterable[Note], tempo: float = 120) -> None:
    """Write `notes` to `path`. Their times in seconds are kept to within a tick at any `tempo` (BPM)."""
    content = encode_midi(notes, tempo)
    with open_atomic_file(Path(path)) as file:
        file.write(content)


def check_tempo(tempo: float) -> float:
    """Return `tempo` (BPM), or raise `UsageError` if it is out of range."""
    if not MIN_TEMPO <= tempo <= MAX_TEMPO:
        raise UsageError(
            f"--tempo must be in beats per minute, from {MIN_TEMPO} to {MAX_TEMPO}, not {tempo:g}"
        )
    return tempo


def encode_midi(notes: Iterable[Note], tempo: float = 120) -> bytes:
    """Return the content of the file that `write_midi` writes."""
    # MIDI stores integer microseconds per beat, and pretty_midi truncates to them.
    microseconds_per_beat = round(60e6 / check_tempo(tempo))
    midi = pretty_midi.PrettyMIDI(
        resolution=_TICKS_PER_BEAT, initial_tempo=60e6 / (microseconds_per_beat + 1e-6)
    )
    tick_seconds = microseconds_per_beat / 1e6 / _TICKS_PER_BEAT
    voice = pretty_midi.Instrument(_VOICE_OOHS_PROGRAM, name="Vocal")
    end, syllable = 0, None
    for note in make_contiguous(notes):
        start = max(end, round(note.start / tick_seconds))
        end = max(start + (note.type != "rest"), round(note.end / tick_seconds))
        if note.type == "rest":
            continue
        voice.notes.append(
            pretty_midi.Note(_VELOCITY, round(note.pitch), start * tick_seconds, end * tick_seconds)
        )
        starts_syllable = note.syllable is not None and note.syllable != syllable
        if lyric := note.lyric if note.type == "lyric" else NEXT_SYLLABLE if starts_syllable else HOLD:
            # pretty_midi writes Latin-1, which passes any bytes through.
            midi.lyrics.append(pretty_midi.Lyric(lyric.encode().decode("latin-1"), start * tick_seconds))
        syllable = note.syllable
    midi.instruments.append(voice)
    midi.text_events.append(pretty_midi.Text(END_MARK, end * tick_seconds))
    content = io.BytesIO()
    midi.write(content)
    return content.getvalue()
