"""Assign new lyrics to a melody, one syllable per note."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import regex

from lemas_tools.errors import RecordError
from lemas_tools.music.notes import HOLD, NEXT_SYLLABLE, Note, format_time, resolve_slurs, split_into_words
from lemas_tools.phonetics.sung import count_syllables, split_hyphenated_syllables, tokenize_lyrics
from lemas_tools.text.tokens import join_words

_TIE_MARK = "~"
# A hyphen between two letters of an alphabet or digits is part of a word; anywhere else it is a mark.
_LETTER = r"[\p{Latin}\p{Cyrillic}\p{Greek}\d'’]"
_MARKS = regex.compile(rf"(?<![-+])((?<!{_LETTER})[-+]++|[-+]++(?!{_LETTER}))")
_FULLWIDTH_MARKS = str.maketrans("－＋～", "-+~")
_HEADING = regex.compile(r"(?m)^[ \t]*\[[^\]\n]*\][ \t\r]*$")  # `[Chorus]`
_SPLIT_WORD = regex.compile(rf"(?<={_LETTER})- +(?={_LETTER})")  # `twin- kle`


class LyricWord(NamedTuple):
    text: str
    syllable_indices: list[int | None]
    """One per note of the word."""
    has_marks: bool = False
    ends_line: bool = False


def set_lyrics(notes: Sequence[Note], text: str, lang: str) -> list[Note]:
    """Return `notes` with the lyrics `text`. Raises `RecordError` if the syllable and note counts differ.

    `-` holds a syllable for one more note. If a word's marks include `+`, each mark is one note, and
    only `+` advances to the next syllable. `~` assigns a whole word, or two tied words, to one note.
    """
    if not (words := parse_lyrics(text, lang)):
        raise RecordError("no_words", "the lyrics have nothing to sing")
    sung_notes = [note for note in resolve_slurs(notes) if note.type != "rest"]
    if (holds := find_matching_holds(sung_notes, words, lang)) is None:
        lyrics = [word.text for word in words for _ in word.syllable_indices]
        raise _create_mismatch_error(sung_notes, find_holds(sung_notes, lang), lyrics)
    labelled_notes = assign_words(sung_notes, holds, words)
    return [note if note.type == "rest" else next(labelled_notes) for note in notes]


def count_required_notes(words: Iterable[LyricWord]) -> int:
    return sum(len(word.syllable_indices) for word in words)


def find_matching_holds(notes: list[Note], words: Sequence[LyricWord], lang: str) -> list[bool] | None:
    """Return a hold mask under which `words` cover `notes` exactly: no holds, or the melody's own."""
    candidates = [[False] * len(notes), find_holds(notes, None), find_holds(notes, lang)]
    return next((holds for holds in candidates if holds.count(False) == count_required_notes(words)), None)


def assign_words(notes: Sequence[Note], holds: Sequence[bool], words: Sequence[LyricWord]) -> Iterator[Note]:
    """Yield `notes`, which have no rests, with the next syllable of `words` on each that is not a hold."""
    remaining = ((word.text, *entry) for word in words for entry in enumerate(word.syllable_indices))
    lyric, syllable = "", None
    for note, is_hold in zip(notes, holds, strict=True):
        lyric, index, syllable = (lyric, 1, syllable) if is_hold else next(remaining)
        yield Note(note.start, note.end, note.pitch, lyric, "slur" if index else "lyric", syllable)


def find_holds(notes: list[Note], lang: str | None) -> list[bool]:
    """Return whether each note only continues a syllable.

    For notes without syllable indices, the existing word's syllables are counted in `lang`.
    """
    holds = []
    for word in split_into_words(notes):
        if word[0].syllable is None:
            count = max(1, count_syllables(word[0].lyric, lang)) if lang and word[1:] else 1
            holds += [index >= count for index in range(len(word))]
        else:
            holds += [False, *(previous.syllable == note.syllable for previous, note in pairwise(word))]
    return holds


def _create_mismatch_error(notes: list[Note], holds: list[bool], lyrics: list[str]) -> RecordError:
    syllable_notes = [note for note, is_hold in zip(notes, holds, strict=True) if not is_hold]
    counts = f"the lyrics have {len(lyrics)} syllables and marks, but the melody has {len(notes)} notes"
    counts += f", or {len(syllable_notes)} without its holds" if any(holds) else ""
    if len(lyrics) > len(notes):
        end = format_time(notes[-1].end if notes else 0)
        location = f"it ends at {end}, with {lyrics[len(notes)]!r:.40} still to sing"
        hint = f"cut words, or put two on one note with {_TIE_MARK}"
    else:
        first_unassigned = (syllable_notes if len(lyrics) < len(syllable_notes) else notes)[len(lyrics)]
        location = (
            f"they end with {lyrics[-1]!r:.40}, before the note at {format_time(first_unassigned.start)}"
        )
        hint = f"add words, or a {HOLD} for each note that holds a syllable"
    return RecordError("lyrics_mismatch", f"{counts}; {location}; {hint}")


def parse_lyrics(text: str, lang: str) -> list[LyricWord]:
    """Return the words of `text`, with numbers expanded and marks applied. See `set_lyrics`."""
    text = _SPLIT_WORD.sub("-", _HEADING.sub("", text.replace("\ufeff", "")).translate(_FULLWIDTH_MARKS))
    words: list[tuple[str, str]] = []
    line_word_counts = set()
    for line in text.splitlines():
        parts = _MARKS.split(line)
        for text_span, marks in zip(parts[::2], [*parts[1::2], ""], strict=True):
            words += [(word, "") for word in _split_tied_words(text_span, lang)]
            if marks and not words:
                raise RecordError("bad_lyrics", f"the lyrics start with {marks[0]}, which must follow a word")
            if marks:
                words[-1] = words[-1][0], words[-1][1] + marks
        line_word_counts.add(len(words))
    return [
        _parse_word(word, marks, lang)._replace(
            has_marks=bool(marks) or word.endswith(_TIE_MARK), ends_line=number in line_word_counts
        )
        for number, (word, marks) in enumerate(words, 1)
    ]


def _split_tied_words(text: str, lang: str) -> list[str]:
    """Split `text` into words. Words tied by `~` become one word, which ends in `~`."""
    words: list[str] = []
    for index, part in enumerate(text.split(_TIE_MARK)):
        tokens = tokenize_lyrics(part, lang)
        if index and words:
            tied = [words[-1].removesuffix(_TIE_MARK), *(tokens[:1] if part[:1].strip() else [])]
            words[-1], tokens = join_words(tied) + _TIE_MARK, tokens[len(tied) - 1 :]
        words += tokens
    return words


def _parse_word(text: str, marks: str, lang: str) -> LyricWord:
    if text.endswith(_TIE_MARK):
        return LyricWord(text[:-1], [None] * (1 + len(marks)))
    syllables = split_hyphenated_syllables(text, lang)
    text, count = (
        ("".join(syllables), len(syllables)) if syllables else (text, max(1, count_syllables(text, lang)))
    )
    if NEXT_SYLLABLE not in marks:
        marks = NEXT_SYLLABLE * (count - 1) + marks
    syllable_indices = [0]
    for mark in marks:
        syllable_indices.append(min(count - 1, syllable_indices[-1] + (mark == NEXT_SYLLABLE)))
    return LyricWord(text, list(syllable_indices) if count > 1 else [None] * len(syllable_indices))
