"""User pronunciation overrides, from markup or a table, assigned to tokens."""

import re
import unicodedata
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import regex

from lemas_tools.phonetics.markup import MarkupSpan, create_markup_error
from lemas_tools.phonetics.pinyin import HAN
from lemas_tools.text.languages import normalize_lang
from lemas_tools.text.patterns import compile_lazily
from lemas_tools.text.tokens import Token, tokenize

_CORE = compile_lazily(regex.compile, r"(?s)[^\p{P}\p{Z}](?:.*[^\p{P}\p{Z}])?")
_LANG = compile_lazily(re.compile, r"lang\s*=(.*)", re.IGNORECASE | re.DOTALL)
_NUMBERED_PINYIN = compile_lazily(re.compile, r"(?:[a-z]+[0-9] ?)+")
_FINAL_MARKS = compile_lazily(regex.compile, r"(?r)[,!?;:。，！？；：]*\Z")
_WEB_LINK = compile_lazily(re.compile, r"https?://")


@dataclass
class Override:
    """The user's language or pronunciation override for one token."""

    lang: str | None = None
    respelling: str | None = None
    phonemes: str | None = None


def resolve_overrides(
    tokens: Sequence[Token], spans: Sequence[MarkupSpan], pronunciations: Mapping[str, str]
) -> list[Override]:
    """Return one override per token. Markup `spans` take precedence over the `pronunciations` table."""
    result = [Override() for _ in tokens]
    previous = MarkupSpan(0, 0, "")
    for span in [*_find_table_spans(tokens, pronunciations), *spans]:
        first = bisect_right(tokens, span.start, key=lambda token: token.end)
        stop = bisect_left(tokens, span.end, key=lambda token: token.start)
        if first < stop and tokens[first].start < previous.end <= span.start:
            raise create_markup_error(
                tokens[first].text, "expected one pair of brackets per word, found several"
            )
        previous = span
        if first < stop:
            _apply_notation(span, tokens[first:stop], result[first:stop])
    return result


def get_edge_punctuation(word: str) -> tuple[str, str]:
    """Return the leading and trailing punctuation of `word`."""
    core = _CORE.search(word)
    return (word[: core.start()], word[core.end() :]) if core else ("", word)


def _find_table_spans(tokens: Sequence[Token], pronunciations: Mapping[str, str]) -> Iterator[MarkupSpan]:
    """Yield the longest table matches. Punctuation may surround an entry, but not interrupt it."""
    table = {_make_table_key(tokenize(entry)): notation.strip() for entry, notation in pronunciations.items()}
    lengths = sorted({len(key) for key in table} - {0}, reverse=True)
    index = 0
    while table and index < len(tokens):
        candidates = (tokens[index : index + length] for length in lengths)
        matched_tokens = next(
            (candidate for candidate in candidates if _make_table_key(candidate) in table), ()
        )
        if matched_tokens:
            opening, closing = (
                get_edge_punctuation(matched_tokens[0].text)[0],
                get_edge_punctuation(matched_tokens[-1].text)[1],
            )
            yield MarkupSpan(
                matched_tokens[0].start + len(opening),
                matched_tokens[-1].end - len(closing),
                table[_make_table_key(matched_tokens)],
            )
        index += len(matched_tokens) or 1


def _make_table_key(tokens: Sequence[Token]) -> tuple[str, ...]:
    words = [unicodedata.normalize("NFC", token.text).casefold().replace("’", "'") for token in tokens]
    if words:
        words[0] = words[0].removeprefix(get_edge_punctuation(words[0])[0])
        words[-1] = words[-1].removesuffix(get_edge_punctuation(words[-1])[1]) or words[-1]
    return tuple(words)


def _apply_notation(span: MarkupSpan, tokens: Sequence[Token], token_overrides: Sequence[Override]) -> None:
    notation = span.notation
    excerpt = f"[{' '.join(token.text for token in tokens)}]({notation})"
    if lang := _LANG.fullmatch(notation):
        for override in token_overrides:
            override.lang = normalize_lang(lang[1])
        return
    if _WEB_LINK.match(notation):  # a Markdown link is read as its label
        return
    if not any(map(str.isalnum, notation)):
        raise create_markup_error(excerpt, "expected a letter or digit in the pronunciation")
    prefix = tokens[0].text[: max(span.start - tokens[0].start, 0)]
    suffix = tokens[-1].text[span.end - tokens[-1].start :]
    phonemes = _parse_phonemes(notation, tokens, excerpt)
    if phonemes and any(map(str.isalnum, prefix + suffix)):
        raise create_markup_error(excerpt, "the brackets must enclose the whole word")
    for override in token_overrides:
        override.respelling, override.phonemes = "", None
    if len(phonemes) == len(tokens):
        for override, token_phonemes in zip(token_overrides, phonemes, strict=True):
            override.respelling, override.phonemes = None, token_phonemes
    elif phonemes:
        token_overrides[0].respelling, token_overrides[0].phonemes = (
            " ".join(token.text for token in tokens),
            " ".join(phonemes),
        )
    else:
        # A sentence's last mark stays, even if it was written inside the brackets.
        closing = suffix or (_FINAL_MARKS.findall(tokens[-1].text)[0] if notation[-1].isalnum() else "")
        token_overrides[0].respelling = prefix + notation + closing


def _parse_phonemes(notation: str, tokens: Sequence[Token], excerpt: str) -> list[str]:
    """Return the IPA words or pinyin syllables of `notation`, or [] for a respelling."""
    han_count = sum(HAN.search(token.text) is not None for token in tokens)
    if notation.startswith("/") or notation.endswith("/"):
        if notation.count("/") != 2 or notation[0] != notation[-1]:
            raise create_markup_error(excerpt, "expected IPA between exactly two slashes")
        if han_count:
            raise create_markup_error(excerpt, "expected numbered pinyin (hang2) for Han characters, not IPA")
        return notation.strip("/").split()
    pinyin = notation.lower().replace("ü", "v").replace("u:", "v")
    if not (han_count and _NUMBERED_PINYIN.fullmatch(pinyin)):
        return []
    syllables = re.findall("[a-z]+[0-9]", pinyin)
    if not len(syllables) == han_count == len(tokens) or any(
        syllable[-1] not in "12345" for syllable in syllables
    ):
        raise create_markup_error(excerpt, "expected one syllable per character, with a tone from 1 to 5")
    return syllables
