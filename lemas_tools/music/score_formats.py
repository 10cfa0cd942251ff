"""The score formats and their detection. Readers load lazily, so this module is cheap to import."""

import json
import re
from pathlib import Path
from typing import NamedTuple

MAX_SCORE_BYTES = 32 << 20
HEAD_BYTES = 1 << 16


class ScoreFormat(NamedTuple):
    reader: str
    """`module:name` within this package, of a function from a `ScoreFile` to a `Voice`."""

    signature: str
    """A regular expression that is searched in the head of a file, by line and ignoring case."""

    suffixes: tuple[str, ...] = ()
    aliases: tuple[str, ...] = ()


SCORE_FORMATS = {
    "midi": ScoreFormat("midi_voice:read_midi_voice", r"\AMThd\0", (".mid", ".midi", ".kar"), ("mid", "kar")),
    "musicxml": ScoreFormat(
        "musicxml_read:read_musicxml",
        r"(?s)\A\s*(?=<).*?<score-(part|time)wise\b|\APK\x03\x04.*?(recordare|\.musicxml|META-INF/container)",
        (".musicxml", ".mxl"),
        ("mxl",),
    ),
    "ust": ScoreFormat("utau:read_ust", r"\A\s*\[#(VERSION|SETTING|\d+)\]", (".ust",), ("utau",)),
    "ustx": ScoreFormat("utau:read_ustx", r"^ustx_version:", (".ustx",), ("openutau",)),
    "ds": ScoreFormat("ds_read:read_ds", r'(?s)\A\s*(\[\s*)?\{.*?"note_seq"\s*:\s*"', (".ds",)),
    "ultrastar": ScoreFormat("ultrastar:read_ultrastar", r"\A\s*(#[^\r\n]*[\r\n]+)*?#BPM *:"),
}
SCORE_SUFFIXES = frozenset(suffix for entry in SCORE_FORMATS.values() for suffix in entry.suffixes)


def detect_score_format(path: Path, content: bytes) -> ScoreFormat | None:
    """Return the format that the start of `content` identifies, or else the one that the suffix names."""
    head = content[:HEAD_BYTES].decode(json.detect_encoding(content), errors="replace")
    entries = SCORE_FORMATS.values()
    return next(
        (entry for entry in entries if re.search(entry.signature, head, re.MULTILINE | re.IGNORECASE)), None
    ) or next((entry for entry in entries if path.suffix.lower() in entry.suffixes), None)
