"""`--replace OLD NEW`: build the new text from phrase replacements."""

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise

from lemas_tools.editing.diff import IndexPair, join_units
from lemas_tools.errors import RecordError, UsageError
from lemas_tools.evaluation.metrics import normalizers
from lemas_tools.phonetics.overrides import get_edge_punctuation
from lemas_tools.text.tokens import Token, join_words, tokenize

_CONTEXT_TOKENS, _MAX_LISTED_OCCURRENCES = 3, 5


@dataclass(frozen=True)
class Replacements:
    phrases: Sequence[tuple[str, str]] = ()
    occurrence: int | str | None = None
    """Which occurrence of a repeated phrase to replace: a 1-based index, or `all`."""

    def __post_init__(self) -> None:
        if not all(any(map(str.isalnum, old)) for old, _ in self.phrases):
            raise UsageError("--replace OLD has no words; to insert, put an adjacent word in OLD and NEW")
        if self.occurrence is not None and not self.phrases:
            raise UsageError("--occurrence requires --replace")
        occurrence = str(self.occurrence)
        if self.occurrence not in (None, "all") and not (occurrence.isdecimal() and int(occurrence)):
            raise UsageError(f"--occurrence is {occurrence!r}; expected a positive integer or `all`")

    def apply(self, text: str, lang: str) -> tuple[str, list[IndexPair]]:
        """Return the new text, and the token boundaries of each replacement in both texts.

        The boundaries make the diff change the selected occurrence among equal words.
        """
        tokens = tokenize(text)
        matches = [
            (span, new)
            for old, new in self.phrases
            for span in self._select_occurrences(old, text, tokens, lang)
        ]
        matches.sort(key=lambda match: match[0].start)
        if any(first.stop > second.start for (first, _), (second, _) in pairwise(matches)):
            raise RecordError("ambiguous", "two --replace phrases include the same word; merge them")
        segments, offset = [], 0
        for span, new in matches:
            first, last = tokens[span[0]], tokens[span[-1]]
            preceding, opening, closing = (
                text[offset : first.start],
                get_edge_punctuation(first.text)[0],
                get_edge_punctuation(last.text)[1],
            )
            if new := new.strip():
                new_opening, new_closing = get_edge_punctuation(new)
                segments += [preceding, opening * (not new_opening) + new + closing * (not new_closing)]
            else:
                segments += [_append_closing_punctuation(preceding, "" if opening else closing), ""]
            offset = last.end
        new_text = "".join([*segments, text[offset:]])
        starts = [token.start for token in tokenize(new_text)]
        old_indices = (index for span, _ in matches for index in (span.start, span.stop))
        new_indices = (bisect_left(starts, end) for end in accumulate(map(len, segments)))
        return new_text.strip(), list(zip(old_indices, new_indices, strict=True))

    def _select_occurrences(self, phrase: str, text: str, tokens: Sequence[Token], lang: str) -> list[range]:
        spans = _find_occurrences(
            _normalize_written_forms(tokens), "".join(_normalize_written_forms(tokenize(phrase)))
        )
        spans = spans or _find_occurrences(
            _normalize_spoken_forms(text, lang), "".join(_normalize_spoken_forms(phrase, lang))
        )
        if self.occurrence == "all":
            return spans
        if not spans:
            raise RecordError("not_found", f"{phrase!r} is not in the text, which is {text!r:.200}")
        if len(spans) == 1:
            return spans
        if 1 <= (number := int(self.occurrence or 0)) <= len(spans):
            return [spans[number - 1]]
        listing = "; ".join(
            f"{n}: {_format_context(tokens, span)!r}"
            for n, span in enumerate(spans[:_MAX_LISTED_OCCURRENCES], 1)
        )
        raise RecordError(
            "ambiguous",
            f"{phrase!r} occurs {len(spans)} times ({listing}); "
            f"add a neighbouring word, or give --occurrence with 1 to {len(spans)} or all",
        )


def _normalize_written_forms(tokens: Sequence[Token]) -> list[str]:
    decorated = ((token.text, *get_edge_punctuation(token.text)) for token in tokens)
    return [
        word.removeprefix(opening).removesuffix(closing).casefold() for word, opening, closing in decorated
    ]


def _normalize_spoken_forms(text: str, lang: str) -> list[str]:
    return [join_units(spellings[:1]) for spellings in normalizers.normalize_lemas(text, lang)]


def _find_occurrences(words: Sequence[str], phrase: str) -> list[range]:
    """Return the non-overlapping ranges of whole `words` that spell `phrase`."""
    ends = list(accumulate(map(len, words), initial=0))
    index_by_start = {ends[index]: index for index, word in enumerate(words) if word}
    index_by_end = {ends[index + 1]: index + 1 for index, word in enumerate(words) if word}
    spans: list[range] = []
    joined = "".join(words)
    for offset, first in index_by_start.items():
        is_free = not spans or first >= spans[-1].stop
        if is_free and phrase and joined.startswith(phrase, offset) and offset + len(phrase) in index_by_end:
            spans.append(range(first, index_by_end[offset + len(phrase)]))
    return spans


def _append_closing_punctuation(before: str, closing: str) -> str:
    """Return the text before a deletion, with the deleted words' `closing` punctuation if it has none."""
    before = before.rstrip()
    return before + closing if before[-1:].isalnum() else before


def _format_context(tokens: Sequence[Token], span: range) -> str:
    context = tokens[max(0, span.start - _CONTEXT_TOKENS) : span.stop + _CONTEXT_TOKENS]
    return join_words(token.text for token in context)
