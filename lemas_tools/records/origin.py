"""The source of a record, as the provenance index identifies it."""

from collections.abc import Sequence
from pathlib import Path

from lemas_tools.files.provenance import OutputOrigin
from lemas_tools.records.arrays import AudioArray
from lemas_tools.records.schema import Record

_SCORE_FIELDS = ("notes", "soulx", "text")


def get_origin(command: str, record: Record, input_paths: Sequence[Path] = ()) -> OutputOrigin:
    """Return the record's audio or MIDI file as its origin, or else its score and `input_paths`."""
    for name in ("audio", "midi"):
        if isinstance(source := record.get(name), str | AudioArray) and source:
            offset = record.get("offset")
            kind = [command, f"{offset if isinstance(offset, int | float) else 0:.3f}"]
            if isinstance(source, AudioArray):
                return OutputOrigin(kind, (), source.digest)
            return OutputOrigin.from_file(kind, source)
    phrases = record.get("phrases")
    parts = [part for part in phrases if isinstance(part, dict)] if isinstance(phrases, list) else [record]
    return OutputOrigin(command, input_paths, [[part.get(name) for name in _SCORE_FIELDS] for part in parts])
