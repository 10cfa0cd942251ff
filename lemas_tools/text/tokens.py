"""Tokenization into the units of alignment: words, or characters in scripts without spaces."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import regex

from lemas_tools.text.patterns import compile_lazily

_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}"
_WIDE_PUNCTUATION = r"[\p{P}&&[\u3000-\u303f\u30fb\uff00-\uff65]]"
_SPACED_LETTER = rf"[[\p{{L}}\p{{N}}--[{_UNSPACED}]]\p{{Nd}}]"

# The core of a token. Punctuation between two cores is assigned to one of them afterwards.
_CORE = compile_lazily(
    regex.compile,
    rf"""
      [っッ]?[[\p{{Hiragana}}\p{{Katakana}}]&&\p{{L}}]    # a kana syllable; っ doubles the next consonant
      [ぁぃぅぇぉゃゅょゎァィゥェォャュョヮｧ-ｮーｰﾞﾟ\p{{M}}]*
    | [\p{{Tibetan}}&&\p{{L}}][\p{{Tibetan}}&&[\p{{L}}\p{{M}}]]*\p{{M}}*
    | [เ-ไເ-ໄ]?[[{_UNSPACED}]&&[\p{{L}}\p{{Nl}}]]         # a Han character, or a consonant with its vowels
      (?: [\u17d2\u1039]\p{{L}} | \p{{L}}\u1037?\u103a | [\p{{M}}ะาำๅະາຳ] )*
    | {_SPACED_LETTER}                                    # a word or number, with its inner punctuation
      (?: {_SPACED_LETTER} | \p{{M}}
        | [\-.,:/'’`´&+=@_%°~–×÷<>≤≥≠≈^\p{{Sc}}\p{{Cf}}]{{1,3}}{_SPACED_LETTER}
        | (?<=\d)[．：／～－—*]\d )*
    """,
    regex.VERBOSE | regex.V1,
)
_OPENING = compile_lazily(regex.compile, r"[\p{Ps}\p{Pi}¿¡]|[\-−]?[\p{Sc}#@№§\-−±]\Z")
_UNSPACED_CHARACTER = compile_lazily(regex.compile, rf"[{_UNSPACED}{_WIDE_PUNCTUATION}]", regex.V1)
_SHARED_PUNCTUATION = "\"'“”‘’()…—"
_CHUNK = compile_lazily(re.compile, r"\S+")
# An unspaced em dash or `--` between two words. Between two digits it is a range, as in `1941—1945`.
_WORD_DASH = compile_lazily(
    regex.compile,
    r"""(?<=[\p{L}\p{M}\p{N}][^\w\s/]{0,4})(?<![\-—―])(?!(?<=\d)(?:—|--)\d)(?:[—―]++|-{2,3}+)
        (?=[^\w\s]{0,4}[\p{L}\p{N}])""",
    regex.VERBOSE,
)
_DASHES = ("—", "―", "--")


@dataclass(frozen=True, slots=True)
class Token:
    """A substring of the text, and its start and end offsets in characters."""

    text: str
    start: int
    end: int


def tokenize(text: str) -> list[Token]:
    """Return the tokens of `text`. Only white space is omitted, so the text can be rebuilt exactly."""
    tokens = []
    quote_count = 0
    for match in _CHUNK.finditer(text):
        chunk, offset = match.group(), match.start()
        if chunk.isalpha() and chunk.isascii():
            tokens.append(Token(chunk, offset, match.end()))
            continue
        boundaries = _find_token_boundaries(chunk, quote_count) if is_unspaced(chunk) else _find_dashes(chunk)
        start = 0
        for end in (*boundaries, len(chunk)):
            tokens.append(Token(chunk[start:end], offset + start, offset + end))
            start = end
        quote_count += chunk.count('"')
    return tokens


def join_words(words: Iterable[str]) -> str:
    """Join with spaces, except after an attached dash and beside a character of an unspaced script.

    `hello world。` keeps its space, and so does the dash that closes Spanish `—dijo él— y`.
    """
    parts: list[str] = []
    has_opening_dash = False
    for word in filter(None, words):
        if parts and not _is_attached(parts[-1], word, has_opening_dash):
            parts.append(" ")
        parts.append(word)
        has_opening_dash = has_opening_dash or (word.startswith("—") and word != "—")
    return "".join(parts)


def is_unspaced(word: str) -> bool:
    """Return whether `word` contains a letter or mark of a script that has no spaces between words."""
    return not word.isascii() and _UNSPACED_CHARACTER.search(word) is not None


def _is_attached(previous: str, word: str, has_opening_dash: bool) -> bool:
    if previous.endswith(_DASHES) and not has_opening_dash and len(previous) in _find_dashes(previous + word):
        return True
    return is_unspaced(previous.rstrip(_SHARED_PUNCTUATION)[-1:] + word.lstrip(_SHARED_PUNCTUATION)[:1])


def _find_dashes(chunk: str) -> list[int]:
    """Return the offset after each dash that separates two words."""
    has_dash = "—" in chunk or "--" in chunk or "―" in chunk
    return [dash.end() for dash in _WORD_DASH.finditer(chunk)] if has_dash and "://" not in chunk else []


def _find_token_boundaries(chunk: str, quote_count: int) -> Iterator[int]:
    """Yield token boundaries: the offset of the first opening mark between each two cores."""
    previous_end = 0
    for core in _CORE.finditer(chunk):
        gap = chunk[previous_end : core.start()]
        if previous_end:
            yield previous_end + _find_opening_mark(gap, in_quotes=quote_count % 2 == 1)
        quote_count += gap.count('"')
        previous_end = core.end()


def _find_opening_mark(gap: str, in_quotes: bool) -> int:
    if not gap:
        return 0
    mark = _OPENING.search(gap)
    position = mark.start() if mark else len(gap)
    # Straight quotes have no direction, so they alternate between opening and closing.
    quote = gap.find('"', gap.find('"') + 1 if in_quotes else 0)
    return quote if 0 <= quote < position else position
