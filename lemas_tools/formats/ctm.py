"""NIST CTM: a line for each word or phone, `recording channel start duration token confidence type`."""

from functools import lru_cache
from pathlib import Path

from lemas_tools.errors import RecordError
from lemas_tools.formats.utterance import RecordingNames, Utterance, escape_field, is_plain_field
from lemas_tools.formats.words import WordInterval


class WordCtmEncoder:
    def __init__(self, output_directory: Path | None) -> None:
        self._recordings = RecordingNames(_escape_recording_name)

    def __call__(self, utterance: Utterance) -> bytes:
        return self._format_lines(self._recordings.get_name(utterance), utterance).encode()

    def _format_lines(self, recording: str, utterance: Utterance) -> str:
        return _format_tokens(recording, utterance.offset, utterance.words)


class PhoneCtmEncoder(WordCtmEncoder):
    def _format_lines(self, recording: str, utterance: Utterance) -> str:
        if not (phones := utterance.get_phones()):
            raise RecordError("no_phones", "this format needs phone times; run `lemas align --phones` first")
        return _format_tokens(recording, utterance.offset, phones)


class CtmEncoder(WordCtmEncoder):
    """A record's words, and then its phones, which have no confidence and the type `phone`."""

    def _format_lines(self, recording: str, utterance: Utterance) -> str:
        lines = _format_tokens(recording, utterance.offset, utterance.words)
        if phones := utterance.get_phones():
            lines += _format_tokens(recording, utterance.offset, phones).replace("\n", " NA phone\n")
        return lines


def _format_tokens(recording: str, offset: float, tokens: list[WordInterval]) -> str:
    lines, has_plain_tokens = [], is_plain_field("".join([token.word for token in tokens]))
    for token in tokens:
        start = int((offset + token.start) * 1000 + 0.5)
        duration = int((offset + token.end) * 1000 + 0.5) - start
        label = token.word if has_plain_tokens else escape_field(token.word)
        lines.append(
            f"{recording} 1 {_format_milliseconds(start)} {_format_milliseconds(duration)} {label}"
            f"{_format_score(token.score)}"
        )
    return "".join(lines)


# Formatting a float takes several times as long as a cache lookup.
@lru_cache(maxsize=1 << 15)
def _format_milliseconds(milliseconds: int) -> str:
    return f"{milliseconds / 1000:.3f}"


@lru_cache(maxsize=1 << 14)
def _format_score(score: float | None) -> str:
    return "\n" if score is None else f" {score:.3f}\n"


def _escape_recording_name(name: str) -> str:
    name = escape_field(name)
    return f"_{name[1:]}" if name[0] == ";" else name  # a line that starts with ;; would be a comment
