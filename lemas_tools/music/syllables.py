"""Merge the lyric fragments of a MIDI file into words. Word boundary conventions differ by program."""

import re
from collections.abc import Collection, Iterator
from itertools import pairwise
from typing import Literal, NamedTuple

from lemas_tools.errors import RecordError
from lemas_tools.music.notes import HOLD, NEXT_SYLLABLE, Note, format_time, resolve_slurs
from lemas_tools.phonetics.sung_english import find_syllable_joins
from lemas_tools.text.tokens import is_unspaced

LyricStyle = Literal["words", "syllables"] | None
"""The unit of text per note, if the program that wrote the file is known."""

_LINE_MARK = re.compile(r"[/\\\r\n]")
_HOLD_MARKS = re.compile(r"[-_~–—―ー－]+")
_MAX_HOLD_GAP_SECONDS = 2.0
_MAX_LYRIC_LENGTH = 300


class _LyricFragment(NamedTuple):
    note_index: int
    raw: str
    text: str


def merge_syllables(
    notes: list[Note], style: LyricStyle, lang: str | None, uncertain_indices: Collection[int] = ()
) -> list[Note]:
    """Convert notes with raw `lyric` fragments to notes with words, slurs and syllable indices.

    A note without a lyric holds the previous syllable, unless the file marks holds explicitly or the
    note's index is in `uncertain_indices`.
    """
    texts = [_normalize_lyric(note.lyric) if style != "words" else note.lyric for note in notes]
    has_explicit_holds = style == "words" or HOLD in texts or any(note.type == "rest" for note in notes)
    fragments = [
        _LyricFragment(note_index, notes[note_index].lyric, text)
        for note_index, text in enumerate(texts)
        if text not in ("", HOLD, NEXT_SYLLABLE)
    ]
    continuations = (
        [False] * len(fragments[1:])
        if style == "words"
        else _detect_word_continuations(fragments, style, lang)
    )
    inside_words = set[int]()
    for word in _split_into_words(fragments, continuations):
        word_text = "".join(fragment.text.strip("-") for fragment in word) if word[1:] else word[0].text
        if len(word_text) > _MAX_LYRIC_LENGTH:
            location = format_time(notes[word[0].note_index].start)
            raise RecordError(
                "bad_lyrics", f"has a lyric of over {_MAX_LYRIC_LENGTH} characters at {location}"
            )
        texts[word[0].note_index] = word_text
        inside_words.update(range(word[0].note_index, word[-1].note_index))
        for fragment in word[1:]:
            # Where two words share a note, as in `lin|da a|mi|ga`, the notes do not count syllables.
            texts[fragment.note_index] = HOLD if " " in word_text else NEXT_SYLLABLE
    for index, (previous, note) in enumerate(pairwise(notes), 1):
        follows = texts[index - 1] and note.start - previous.end <= _MAX_HOLD_GAP_SECONDS
        if not texts[index] and (
            index in inside_words or (follows and not has_explicit_holds and index not in uncertain_indices)
        ):
            texts[index] = HOLD
    marked = (
        note if note.type == "rest" else note._replace(lyric=text)
        for note, text in zip(notes, texts, strict=True)
    )
    return list(resolve_slurs(marked))


def _normalize_lyric(raw: str) -> str:
    text = " ".join(_LINE_MARK.sub(" ", raw).split())
    if _HOLD_MARKS.fullmatch(text):
        return HOLD
    return re.sub(r" *-+$", "-", " ".join(re.sub("[_~‿]", " ", text).split()))


def _split_into_words(
    fragments: list[_LyricFragment], continuations: list[bool]
) -> Iterator[list[_LyricFragment]]:
    first_index = 0
    for index, joined in enumerate([*continuations, False] if fragments else [], 1):
        if not joined:
            yield fragments[first_index:index]
            first_index = index


def _detect_word_continuations(
    fragments: list[_LyricFragment], style: LyricStyle, lang: str | None
) -> list[bool]:
    """Return, for each fragment except the last, whether the next one continues its word."""
    pairs = list(pairwise(fragments))
    hyphenated = [left.text.endswith("-") or right.text.startswith("-") for left, right in pairs]
    joinable = [_can_join(left, right) for left, right in pairs]
    space_count = sum(
        left.raw.rstrip("/\\\r\n").endswith(" ") or right.raw.startswith(" ") for left, right in pairs
    )
    alphabetic = [not is_unspaced(left.text + right.text) for left, right in pairs]
    if style is None and 5 * space_count >= len(pairs) and sum(joinable) > sum(hyphenated):
        inferred = joinable  # Soft Karaoke: spaces separate the words
    elif not any(hyphenated) and any(joinable) and lang in (None, "en"):
        inferred = find_syllable_joins(
            [fragment.text for fragment in fragments], joinable, are_syllables=bool(style)
        )
    else:
        inferred = hyphenated
    return [
        is_alphabetic and (marked or is_inferred)
        for is_alphabetic, marked, is_inferred in zip(alphabetic, hyphenated, inferred, strict=True)
    ]


def _can_join(left: _LyricFragment, right: _LyricFragment) -> bool:
    boundary = left.raw[-1] + right.raw[0]
    return all(
        character.isalpha() or character in "'’" or "\u0300" <= character <= "\u0dff"
        for character in boundary
    ) and not is_unspaced(boundary)
