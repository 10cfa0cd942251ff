"""Clause, sentence and paragraph boundary detection."""

import re
from collections.abc import Sequence
from enum import IntEnum

import regex

from lemas_tools.text.context import TokenContext
from lemas_tools.text.lexicon import Lexicon, load_lexicon
from lemas_tools.text.patterns import compile_lazily
from lemas_tools.text.tokens import Token

_BLANK_LINE = compile_lazily(re.compile, r"\n[^\S\n]*\n|\r[^\S\r\n]*\r|[\u2029\f]")
_TRAILING_MARKS = compile_lazily(regex.compile, r"(?r)[^\p{L}\p{N}\p{M}]*\Z")  # searched from the end
_SENTENCE_MARK = compile_lazily(regex.compile, r"[\p{Sentence_Terminal}…།។]")
_CLAUSE_MARK = compile_lazily(regex.compile, r"[\p{Terminal_Punctuation}–—―]|--|^-$")
_CLOSING_TOKEN = compile_lazily(regex.compile, r"[\p{Pe}\p{Pf}\p{Terminal_Punctuation}…]+")
_FIRST_LETTER = compile_lazily(regex.compile, r"[\p{L}\p{N}]")


class Break(IntEnum):
    NONE = 0
    CLAUSE = 1
    SENTENCE = 2
    PARAGRAPH = 3


def breaks(text: str, tokens: Sequence[Token], lang: str) -> list[Break]:
    """Return the boundary strength after each token. The last token always ends a sentence."""
    lexicon = load_lexicon(lang)
    words = [token.text for token in tokens]
    uses_capitals = text != text.lower()
    result = []
    deferred = Break.NONE
    for index, token in enumerate(tokens[:-1]):
        following = tokens[index + 1]
        strength = max(deferred, _detect_punctuation_break(words, index, lexicon))
        deferred = Break.NONE
        if _BLANK_LINE.search(text, token.end, following.start):
            strength = Break.PARAGRAPH
        elif _CLOSING_TOKEN.fullmatch(following.text):  # French puts a space before `!` and `»`
            deferred, strength = strength, Break.NONE
        elif strength is Break.SENTENCE and uses_capitals and _is_continuation(token, following):
            strength = Break.CLAUSE
        result.append(strength)
    return [*result, Break.SENTENCE] if tokens else []


def _detect_punctuation_break(words: Sequence[str], index: int, lexicon: Lexicon) -> Break:
    trailing = _TRAILING_MARKS.search(words[index])
    marks = trailing.group() if trailing else ""
    if marks.startswith(".") and TokenContext.from_tokens(words, index, lexicon).has_non_terminal_full_stop():
        marks = marks[1:]
    if _SENTENCE_MARK.search(marks) and not marks.endswith((",", "，")):
        return Break.SENTENCE
    is_hyphenated = marks == "-" and words[index] != "-"
    return Break.CLAUSE if _CLAUSE_MARK.search(marks) and not is_hyphenated else Break.NONE


def _is_continuation(token: Token, following: Token) -> bool:
    """Return whether a sentence continues: `"Why?" she asked` is one sentence, but `好。iPhone` is two."""
    letter = _FIRST_LETTER.search(following.text)
    return token.end < following.start and letter is not None and letter.group().islower()
