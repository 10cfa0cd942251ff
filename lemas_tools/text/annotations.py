"""Detection of the parts of a transcript that are not speech: sound tags and speaker labels."""

import re
import tomllib
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

import regex

from lemas_tools.text.tokens import Token

_MAX_SOUND_WORDS = 4
_MAX_SOUND_HAN_CHARACTERS = 6
_POSSIBLE_ANNOTATION = re.compile(r"[\[(<{*:（【［：]")


class _Patterns(NamedTuple):
    tag: regex.Pattern[str]
    group: regex.Pattern[str]
    label: regex.Pattern[str]
    sound: regex.Pattern[str]
    prose_words: frozenset[str]
    headings: frozenset[str]


def find_annotations(text: str) -> list[tuple[int, int]]:
    """Return the sorted start and end offsets of `[Anna]`, `(laughs)`, `JOHN:`, `<unk>` and the like."""
    if not _POSSIBLE_ANNOTATION.search(text):
        return []
    patterns = _load_patterns()
    spans = [match.span() for match in patterns.tag.finditer(text)]
    spans += (match.span() for match in patterns.group.finditer(text) if _is_non_speech(match, patterns))
    return sorted([*spans, *_find_speaker_labels(_replace_spans_with_spaces(text, spans), patterns)])


def mask_annotations(text: str) -> str:
    """Return `text` with spaces in place of its annotations. Character offsets are unchanged."""
    return _replace_spans_with_spaces(text, find_annotations(text))


def select_speech(text: str, tokens: Sequence[Token]) -> list[str]:
    """Return each token of `text` without annotations: `(laughs)` is "", and `(laughs).` is "."."""
    masked = mask_annotations(text)
    return [masked[token.start : token.end].replace(" ", "") for token in tokens]


def _replace_spans_with_spaces(text: str, spans: Sequence[tuple[int, int]]) -> str:
    if not spans:
        return text
    characters = list(text)
    for start, end in spans:
        characters[start:end] = " " * (end - start)
    return "".join(characters)


def _is_non_speech(group: regex.Match[str], patterns: _Patterns) -> bool:
    content = group["content"].strip()
    words = regex.findall(r"[\p{L}\p{M}]+", content.lower())
    if not words or not (content[0].isalpha() or content[0] in "♪♫<*_"):
        return False
    names_sound = patterns.sound.search(content.lower()) is not None
    if group[0][0] in "[［":
        # An editor's insertion in a quotation is read aloud: `he said [the plan] failed`.
        return names_sound or not (group["inside"] is not None and words[0] in patterns.prose_words)
    han_count = len(regex.findall(r"\p{Han}", content))
    if len(words) > _MAX_SOUND_WORDS or han_count > _MAX_SOUND_HAN_CHARACTERS or regex.search(r"\d", content):
        return False
    if not patterns.prose_words.isdisjoint(words):
        return False
    # A stage direction opens a line: `(softly) Come here.` List markers such as `(iv)` do not count.
    is_direction = group["direction"] is not None and not regex.fullmatch(r"(?i)..?|[ivx]+", content)
    return names_sound or (is_direction and (content.islower() or content.isupper()))


def _find_speaker_labels(text: str, patterns: _Patterns) -> Iterator[tuple[int, int]]:
    for label in patterns.label.finditer(text):
        names = regex.findall(r"\p{L}{2,}", label["name"].lower())
        # In upper-case text, capitals do not tell `JOHN SMITH:` from `HE SAID:`.
        is_ambiguous = len(names) > 1 and "." not in label["name"] and text.isupper()
        if patterns.headings.isdisjoint(names) and not is_ambiguous:
            yield label.span()


@cache
def _load_patterns() -> _Patterns:
    tables = tomllib.loads(Path(__file__).with_suffix(".toml").read_text(encoding="utf-8"))
    words = {name: " ".join(table.values()).split() for name, table in tables.items()}
    return _Patterns(
        tag=regex.compile(r"</?\p{L}[\w\-']{0,30}/?>|\{[A-Z_]{2,20}\}|(?m:^)\s*>>+"),
        group=regex.compile(
            r"""
              (?P<inside>(?<=[\p{L}\p{N},][ ]))? (?<![\p{Latin}\p{Cyrillic}\\])
              [\[［](?P<content>[^\[\]［］]{1,120})[\]］](?![(\p{Ll}])
            | (?P<direction>(?<=(?m:^)[\- ]{0,3})(?=\([^()]{1,60}\)[ ]+[¿¡"“]?\p{Lu}))?
              (?<!\])[(（【{](?P<content>[^()（）【】{}]{1,60})[)）】}]
            | (?<![\w*])\*(?P<content>\p{L}+(?:s|ing))\*(?![\w*])
            """,
            regex.VERBOSE,
        ),
        label=regex.compile(
            r"""
            (?<=(?m:^)[\s\-–—]{0,80} | [.!?…。！？]["”]?[ ][\s\-–—]{0,80})
            (?P<name>\p{Lu}[\p{Lu}'’\-]{0,20}(?:\.?[ ]\p{Lu}[\p{Lu}'’\-]{0,20}){0,2}(?:[ _]?\#?\d{1,2})?
            | (?:Speaker|Sprecher|Locuteur|Hablante|Спикер|说话人|发言人)[ _]?(?:\d{1,2}|\p{Lu}))
            [ ]{0,60}(?::(?=\s+\S|\p{Han})|：)
            """,
            regex.VERBOSE,
        ),
        sound=regex.compile(rf"\b(?:{'|'.join(words['sounds'])})\b|(?:{'|'.join(words['han_sounds'])})\Z"),
        prose_words=frozenset(words["prose_words"]),
        headings=frozenset(words["headings"]),
    )
