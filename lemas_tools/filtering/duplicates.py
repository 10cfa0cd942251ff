"""Duplicate detection, using short digests of the records kept so far."""

import unicodedata
from collections.abc import Iterable
from hashlib import blake2b
from typing import Any

import msgspec
import regex

from lemas_tools.filtering.expression import make_field_reader
from lemas_tools.filtering.rules import Rejection
from lemas_tools.filtering.values import Evaluate
from lemas_tools.records.schema import Record, get_number_field

_DIGEST_BYTES = 11  # the collision probability among a billion records is 1 in 600 million
_UNSPOKEN = regex.compile(r"(?:(?!(?<=\d)[.,:]\d)[\p{P}\p{Cf}\s])+")  # keeps 1.5 distinct from 15
_encode = msgspec.json.Encoder(order="deterministic").encode


class DuplicateDetector:
    """Each key is one field or several joined by commas. A record is a duplicate if any key repeats."""

    def __init__(self, keys: Iterable[str]) -> None:
        self.fields: dict[str, Evaluate] = {}
        self._keys: list[tuple[str, list[Evaluate], set[int]]] = []
        for key in keys:
            paths = [path.strip() for path in key.split(",")]
            self.fields |= {path: make_field_reader(path) for path in paths}
            self._keys.append((key, [_NORMALIZERS.get(path, self.fields[path]) for path in paths], set()))

    def check(self, record: Record) -> Rejection | None:
        """Return a rejection for a duplicate. Must run last: a record that passes is stored as kept."""
        new_digests = []
        for key, readers, seen in self._keys:
            parts = [read(record) for read in readers]
            if None in parts:
                continue  # two records that lack a field are not duplicates
            digest = int.from_bytes(blake2b(_encode(parts), digest_size=_DIGEST_BYTES).digest())
            if digest in seen:
                return "duplicate", parts[0] if len(parts) == 1 else parts, key
            new_digests.append((seen, digest))
        for seen, digest in new_digests:
            seen.add(digest)
        return None


def _normalize_text(record: Record) -> str | None:
    text = record.get("text") or ""
    return _UNSPOKEN.sub("", unicodedata.normalize("NFKC", text).casefold()) or None


def _get_audio_span(record: Record) -> list[Any] | None:
    if not record.get("audio"):
        return None
    offset, duration = get_number_field(record, "offset") or 0, get_number_field(record, "duration")
    return [str(record["audio"]), round(float(offset), 3), duration and round(float(duration), 3)]


_NORMALIZERS: dict[str, Evaluate] = {"text": _normalize_text, "audio": _get_audio_span}
