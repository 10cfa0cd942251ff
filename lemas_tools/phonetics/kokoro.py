"""Kokoro tokenization, with the word index of each phone."""

import re
import unicodedata
from collections.abc import Container
from typing import NamedTuple

from lemas_tools.phonetics.espeak import GAP
from lemas_tools.phonetics.kokoro_phones import respell_phone
from lemas_tools.phonetics.sentence import Sentence, Word
from lemas_tools.phonetics.word_phones import phonemize_words
from lemas_tools.text.sentences import Break

_CLOSING = re.compile(r"(?<!\W)\W*\Z")
_PROSODIC_MARK = re.compile("[?!…—;:.,]")
_MARK_REPLACEMENTS = str.maketrans("。、–―", ".,——")


class KokoroToken(NamedTuple):
    """A phone, a punctuation mark or a gap."""

    symbols: str
    word_index: int | None = None
    """For a phone, the index of its word in the sentence."""


def to_kokoro_tokens(sentence: Sentence, alphabet: Container[str]) -> tuple[list[KokoroToken], list[str]]:
    """Return the tokens, and the symbols omitted as unknown. A non-empty token list ends with a mark."""
    words, unknown = sentence.words, list[str]()
    phones = phonemize_words(words, respell_phone, unknown)
    tokens: list[KokoroToken] = []
    for index, (word, word_phones) in enumerate(zip(words, phones, strict=True)):
        for phone in word_phones:
            unknown += [symbol for symbol in phone if symbol not in alphabet]
            if known := "".join(symbol for symbol in phone if symbol in alphabet):
                _append_token(tokens, KokoroToken(known, None if known == GAP else index))
        if mark := _get_closing_mark(word):
            _append_token(tokens, KokoroToken(mark))
    _append_token(tokens, KokoroToken("."))  # without a mark the model truncates the last phone
    return tokens[:-1], unknown


def _append_token(tokens: list[KokoroToken], token: KokoroToken) -> None:
    """Append `token`, so that the list starts with a phone and has at most one mark and gap in a row."""
    if token.word_index is not None:
        tokens.append(token)
    elif token.symbols == GAP:
        tokens += [token] if tokens and tokens[-1].symbols != GAP else []
    else:
        if tokens and tokens[-1].symbols == GAP:
            tokens.pop()
        if tokens:
            tokens += [token, KokoroToken(GAP)] if tokens[-1].word_index is not None else [KokoroToken(GAP)]


def _get_closing_mark(word: Word) -> str:
    closing = _CLOSING.findall(word.spoken)[0] if word.break_after else ""
    marks = _PROSODIC_MARK.findall(
        unicodedata.normalize("NFKC", closing).translate(_MARK_REPLACEMENTS).replace("...", "…")
    )
    if marks:
        return marks[0]
    return "." if word.break_after >= Break.SENTENCE else "," if word.break_after or word.pause else ""
