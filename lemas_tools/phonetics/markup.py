"""Markup parser: extracts pauses, silences and pronunciations from a text, with their offsets."""

from dataclasses import dataclass, field
from typing import NamedTuple

import regex

from lemas_tools.errors import RecordError
from lemas_tools.text.patterns import compile_lazily
from lemas_tools.text.tokens import is_unspaced

MAX_SILENCE_SECONDS = 60.0

_MARKUP = compile_lazily(
    regex.compile,
    r"""
      \\(?P<escaped>[\#\[\]])
    | \[\#(?P<pause>[1-4])\](?!\()
    | (?P<bare>\#)(?P<pause>[1-4])(?![.,]?[0-9])
    | \[(?P<label>[^\[\]]*+)\]\((?P<notation>[^()\[\]]*+)\)
    | \[(?P<amount>[0-9]++(?:[.,][0-9]++)?|\.[0-9]++)[ ]?(?P<unit>m?s)\](?!\()
    | (?P<broken>\]\()
    """,
    regex.VERBOSE,
)
_CLOSING = compile_lazily(regex.compile, r"[\p{Pe}\p{Pf}\p{Terminal_Punctuation}…\r\n]|\"(?!\w)")
_OPENING = compile_lazily(regex.compile, r"[\p{Ps}\p{Pi}¿¡\r\n]")


class MarkupSpan(NamedTuple):
    """A character range of the plain text, and the notation in the parentheses after it."""

    start: int
    end: int
    notation: str


@dataclass
class ParsedMarkup:
    """A text without its markup. All offsets are character indices into `text`."""

    text: str
    spans: list[MarkupSpan] = field(default_factory=list)
    pauses: list[tuple[int, int]] = field(default_factory=list)
    silences: list[tuple[int, float]] = field(default_factory=list)
    escapes: list[int] = field(default_factory=list)


def parse_markup(text: str) -> ParsedMarkup:
    parser = _MarkupParser()
    parser.read(text)
    parser.result.text = "".join(parser.chunks)
    return parser.result


def create_markup_error(excerpt: str, problem: str) -> RecordError:
    return RecordError("bad_markup", f"in {excerpt[:80]!r}: {problem}")


class _MarkupParser:
    def __init__(self) -> None:
        self.result = ParsedMarkup("")
        self.chunks: list[str] = []
        self.length = 0
        self.pending_gap: str | None = None  # white space around markup, held until the next text

    def read(self, text: str) -> None:
        position, pause_offsets = 0, _find_bare_pauses(text)
        for match in _MARKUP.finditer(text):
            if match["bare"] and match.start() not in pause_offsets:
                continue
            self._write(text[position : match.start()])
            position = match.end()
            if match["escaped"]:
                self._write(match["escaped"])
                self.result.escapes.append(self.length - 1)
            elif match["pause"]:
                self.result.pauses.append((self._open_gap(), int(match["pause"])))
            elif match["amount"]:
                self.result.silences.append((self._open_gap(), _parse_silence_seconds(match)))
            elif match["broken"] or not (match["label"].strip() and match["notation"].strip()):
                excerpt = text[max(match.start() - 20, 0) : position + 20]
                raise create_markup_error(
                    excerpt, r"expected [word](pronunciation), not nested; \] is a literal ]"
                )
            else:
                start = self.length
                self.read(match["label"])
                self.result.spans.append(MarkupSpan(start, self.length, match["notation"].strip()))
        self._write(text[position:])

    def _open_gap(self) -> int:
        self.pending_gap = self.pending_gap or ""
        if self.chunks and self.chunks[-1][-1] in " \t":
            last_chunk = self.chunks.pop()
            stripped = last_chunk.rstrip(" \t")
            self.chunks += [stripped] if stripped else []
            self.length -= len(last_chunk) - len(stripped)
            self.pending_gap = " "
        return self.length

    def _write(self, text: str) -> None:
        """Append plain text. Markup separates two words, but not a word from its punctuation."""
        if self.pending_gap is not None:
            if text.startswith((" ", "\t")):
                text, self.pending_gap = text.lstrip(" \t"), " "
            if not text:
                return
            previous_character = self.chunks[-1][-1] if self.chunks else "\n"
            is_attached = _OPENING.match(previous_character) or _CLOSING.match(text)
            if not is_attached and (self.pending_gap or not is_unspaced(previous_character + text[0])):
                text = " " + text
            self.pending_gap = None
        if text:
            self.chunks.append(text)
            self.length += len(text)


def _find_bare_pauses(text: str) -> set[int]:
    if "#" not in text:
        return set()
    from lemas_tools.phonetics.pause_marks import find_pause_marks  # compiles many patterns

    return find_pause_marks(text)


def _parse_silence_seconds(match: regex.Match[str]) -> float:
    seconds = float(match["amount"].replace(",", ".")) / (1000 if match["unit"] == "ms" else 1)
    if seconds > MAX_SILENCE_SECONDS:
        raise create_markup_error(
            match[0], rf"expected a silence of at most {MAX_SILENCE_SECONDS:g} s; \[ is a literal ["
        )
    return seconds
