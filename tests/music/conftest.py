import mido
from hypothesis import strategies as st

from lemas_tools.music.notes import Note, make_contiguous, resolve_slurs

TICKS_PER_BEAT = 480


def create_track(notes=(), lyrics=(), *, name="", channel=0, encoding="utf-8", kind="lyrics", tempos=()):
    """Notes are (tick, length, pitch), lyrics (tick, text) and tempos (tick, BPM)."""
    events = [(0, 0, mido.MetaMessage("track_name", name=name))]
    events += [(tick, 0, mido.MetaMessage("set_tempo", tempo=mido.bpm2tempo(bpm))) for tick, bpm in tempos]
    for tick, text in lyrics:
        events.append((tick, 1, mido.MetaMessage(kind, text=text.encode(encoding).decode("latin-1"))))
    for tick, length, pitch in notes:
        events.append((tick, 2, mido.Message("note_on", channel=channel, note=pitch)))
        events.append((tick + length, 0, mido.Message("note_off", channel=channel, note=pitch)))
    result, position = mido.MidiTrack(), 0
    for tick, _, event in sorted(events, key=lambda event: event[:2]):
        result.append(event.copy(time=tick - position))
        position = tick
    return result


def create_scale(count, start_tick=0, pitch=60):
    return [
        (start_tick + index * TICKS_PER_BEAT, TICKS_PER_BEAT, pitch + index % 12) for index in range(count)
    ]


def create_beat_lyrics(*texts, start_tick=0):
    """None leaves a beat without a lyric."""
    return [
        (start_tick + index * TICKS_PER_BEAT, text) for index, text in enumerate(texts) if text is not None
    ]


def save_midi(path, *tracks):
    mido.MidiFile(tracks=list(tracks), ticks_per_beat=TICKS_PER_BEAT).save(path)
    return path


def create_melody(*lyrics):
    """Return one 0.5 s note per lyric; None is a rest."""
    notes = [
        Note(index / 2, index / 2 + 0.5, 60 + index % 12, text)
        for index, text in enumerate(lyrics)
        if text is not None
    ]
    return make_contiguous(resolve_slurs(notes))


def format_lyric_marks(notes):
    """The sung notes as a score shows them: a word, `+` for its next syllable and `-` for a hold."""
    sung_notes = [note for note in notes if note.type != "rest"]
    return [
        note.lyric if note.type == "lyric" else "+" if note.syllable != previous.syllable else "-"
        for previous, note in zip([None, *sung_notes], sung_notes, strict=False)
    ]


@st.composite
def draw_scores(draw):
    lyrics = st.sampled_from(["river", "for", "got", "月", "光，", "naïve", "a/b", "on the", "", "-", "+"])
    step = st.tuples(
        st.sampled_from([0, 0, 0, 30, 150, 900, 2500]), st.integers(30, 3000), st.integers(1, 127), lyrics
    )
    notes, position = [], 0
    for gap, length, pitch, lyric in draw(st.lists(step, min_size=1, max_size=40)):
        notes.append(Note((position + gap) / 1000, (position + gap + length) / 1000, pitch, lyric))
        position += gap + length
    return make_contiguous(resolve_slurs(notes), (position + draw(st.sampled_from([0, 400]))) / 1000)
