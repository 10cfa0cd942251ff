"""Convert notes to SoulX-Singer's input: one word per note, its phonemes, and times on a 10 ms grid."""

import logging
import math
from collections.abc import Collection, Iterator, Sequence
from itertools import accumulate, pairwise

import numpy as np

from lemas_tools.audio.f0 import F0
from lemas_tools.errors import RecordError
from lemas_tools.music.notes import (
    Note,
    format_time,
    infer_language_from_script,
    join_lyrics,
    make_contiguous,
    split_into_words,
)
from lemas_tools.music.soulx import FRAME_SECONDS, LANGUAGES, SoulxSegment
from lemas_tools.phonetics.sung import REST, count_syllables, phonemize_lyrics, tokenize_lyrics

log = logging.getLogger(__name__)

_HUMMED_WORD, _HUMMED_PHONEME = "啦", "zh_la1"
_STEPS_PER_SECOND = 100
_STEPS_PER_FRAME = 2


def resolve_soulx_language(lang: str | None, notes: Sequence[Note]) -> str:
    """Return a language code that the model supports, or raise `RecordError`.

    Without `lang`, Han characters imply Mandarin and Latin letters English.
    """
    text = join_lyrics(notes)
    lang = lang or infer_language_from_script(text) or "en"
    if lang not in LANGUAGES and text:
        raise RecordError("bad_language", f"SoulX-Singer sings Mandarin, Cantonese and English, not `{lang}`")
    return lang if lang in LANGUAGES else "zh"


def build_soulx_segment(
    notes: Sequence[Note],
    lang: str,
    name: str = "",
    f0: F0 | None = None,
    phone_set: Collection[str] | None = None,
) -> SoulxSegment:
    """Convert one segment from `cut_score`. `notes` and `f0` are in song time.

    `phone_set` is the model's phone inventory. A note without a lyric is sung on `la`, as is a word
    without a pronunciation, which is logged.
    """
    start, end = round(notes[0].start, 3), notes[-1].end
    single_word_notes = [
        note for word in split_into_words(notes) for note in _split_multiword_lyric(word, lang)
    ]
    single_word_notes += [note for note in notes if note.type == "rest"]
    shifted = (
        note._replace(start=max(0.0, note.start - start), end=note.end - start) for note in single_word_notes
    )
    quantized = list(_quantize_notes(make_contiguous(shifted, end - start, keep_rest_pitch=True)))
    words = [word[0] for word in split_into_words(quantized)]
    pronunciations = phonemize_lyrics([word.lyric for word in words], lang, phone_set)
    if unpronounceable := [
        word
        for word, pronunciation in zip(words, pronunciations, strict=True)
        if word.lyric and not pronunciation
    ]:
        examples = ", ".join(
            f"{word.lyric!r} at {format_time(start + word.start)}" for word in unpronounceable[:5]
        )
        log.warning(
            "%s: words that cannot be pronounced and are sung as la: %d, such as %s",
            name,
            len(unpronounceable),
            examples,
        )
    phoneme_by_start = {
        word.start: pronunciation or _HUMMED_PHONEME
        for word, pronunciation in zip(words, pronunciations, strict=True)
    }
    phonemes, phoneme = [], REST
    for note in quantized:
        phoneme = phoneme_by_start.get(note.start, phoneme)
        phonemes.append(REST if note.type == "rest" else phoneme)
    lyric_notes = [
        note if note.lyric or note.type == "rest" else note._replace(lyric=_HUMMED_WORD) for note in quantized
    ]
    frame_count = math.ceil((end - start) / FRAME_SECONDS - 1e-6) if f0 else 0
    hz = f0.sample_at(start + np.arange(frame_count) * FRAME_SECONDS) if f0 else np.zeros(0)
    return SoulxSegment(name, lang, start, end, lyric_notes, phonemes, hz)


def _split_multiword_lyric(notes: list[Note], lang: str) -> list[Note]:
    """Distribute a lyric such as `on the` over its notes by syllable count, splitting notes if needed."""
    words = tokenize_lyrics(notes[0].lyric, lang)
    if len(words) < 2:
        return [note._replace(lyric=words[0] if words else "") for note in notes]
    split_count = math.ceil(len(words) / len(notes))
    notes = [
        note._replace(start=float(start), end=float(end))
        for note in notes
        for start, end in pairwise(np.linspace(note.start, note.end, split_count + 1))
    ]
    cumulative_syllables = [0, *accumulate(max(1, count_syllables(word, lang)) for word in words)]
    first_indices = [0]
    for word_index in range(1, len(words)):
        target_index = round(cumulative_syllables[word_index] / cumulative_syllables[-1] * len(notes))
        first_indices.append(
            min(max(target_index, first_indices[-1] + 1), len(notes) - len(words) + word_index)
        )
    return [
        note._replace(
            lyric=word, type="slur" if index else notes[0].type if not first_index else "lyric", syllable=None
        )
        for word, first_index, stop_index in zip(
            words, first_indices, [*first_indices[1:], None], strict=True
        )
        for index, note in enumerate(notes[first_index:stop_index])
    ]


def _quantize_notes(notes: list[Note]) -> Iterator[Note]:
    """Round boundaries, not durations, so that no error accumulates. Each note gets at least one frame."""
    note_ends: list[tuple[Note, int]] = []
    for note in notes:
        previous_end, end = note_ends[-1][1] if note_ends else 0, round(note.end * _STEPS_PER_SECOND)
        if note.type != "rest" or end - previous_end >= _STEPS_PER_FRAME:
            note_ends.append((note, max(end, previous_end + _STEPS_PER_FRAME)))
        elif note_ends:
            note_ends[-1] = note_ends[-1][0], max(end, previous_end)
    previous_end = 0
    for note, end in note_ends:
        yield note._replace(start=previous_end / _STEPS_PER_SECOND, end=end / _STEPS_PER_SECOND)
        previous_end = end
