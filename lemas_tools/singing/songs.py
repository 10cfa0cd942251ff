"""Read the inputs of `sing` as one record per song."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from pathlib import Path

from lemas_tools.errors import LemasError, RecordError
from lemas_tools.files import is_stream
from lemas_tools.formats.inputs import InputFile
from lemas_tools.music.score_formats import HEAD_BYTES, SCORE_SUFFIXES, detect_score_format
from lemas_tools.music.soulx import parse_json_rows
from lemas_tools.records.directory import DirectoryListing
from lemas_tools.records.read import Source
from lemas_tools.records.schema import Record, has_failed, mark_failed

_GENERIC_SUFFIXES = {".xml", ".txt"}  # MusicXML and UltraStar, among other content
_PHRASE_NUMBER = re.compile(r"-\d{4,}$")
_MAX_OVERLAP_SECONDS = 0.5  # phrases that overlap more are alternative versions


def read_songs(*paths: str | Path, root: str | Path | None = None) -> Iterator[Record]:
    """Yield one record per song. With no `paths`, read a manifest from stdin.

    A path is a score, a directory of scores, SoulX-Singer's JSON or a manifest. A score's path is in
    `midi`, whatever its format.
    """
    source = Source([Path(path) for path in paths], Path(root) if root else None)
    return merge_phrase_records(
        chain.from_iterable(_read_records(path, source.root) for path in source.paths or [Path("-")])
    )


def read_soulx_rows(path: Path) -> list[object]:
    """Return the unvalidated segment objects of a SoulX-Singer metadata file."""
    try:
        return parse_json_rows(InputFile(path, str(path), path.parent).read_text(None))
    except LemasError as error:
        raise RecordError("bad_json", str(error)) from None


def _read_records(path: Path, root: Path | None) -> Iterator[Record]:
    if path.is_dir():
        listing = DirectoryListing(path, SCORE_SUFFIXES | _GENERIC_SUFFIXES)
        files = sorted(filter(_is_score, listing.list_files()))
        listing.report_skipped()
        if not files:
            yield mark_failed(
                {"id": str(path)},
                "read",
                RecordError("no_notes", "the directory has no MIDI files or other scores"),
            )
        for file in files:
            yield {"id": file.relative_to(path).with_suffix("").as_posix(), "midi": str(file.absolute())}
    elif _is_score(path):
        yield {"id": path.stem, "midi": str(path.absolute())}
    elif path.suffix.lower() == ".json":
        try:
            yield {"id": path.stem, "soulx": read_soulx_rows(path)}
        except RecordError as error:
            yield mark_failed({"id": path.stem}, "read", error)
    else:
        yield from chain.from_iterable(Source([path], root))


def _is_score(path: Path) -> bool:
    if path.suffix.lower() in SCORE_SUFFIXES:
        return True
    if path.suffix.lower() == ".jsonl" or path == Path("-") or is_stream(path):
        return False
    try:
        with path.open("rb") as file:
            return detect_score_format(path, file.read(HEAD_BYTES)) is not None
    except OSError:  # the reader of manifests reports it
        return False


def merge_phrase_records(records: Iterable[Record]) -> Iterator[Record]:
    """Merge consecutive phrases of one recording or imported file into a record with `phrases`."""
    phrases: list[Record] = []
    for record in records:
        if phrases and not has_failed(record) and not _is_next_phrase(phrases[-1], record):
            yield _build_song_record(phrases)
            phrases = []
        if _is_phrase(record):
            phrases.append(record)
        else:
            yield record
    if phrases:
        yield _build_song_record(phrases)


def _is_phrase(record: Record) -> bool:
    """A record with `ref` labels is never merged, since their times are relative to its start."""
    has_source_offset = type(record.get("offset")) in (int, float) and (
        record.get("audio") or record.get("song")
    )
    return bool(has_source_offset and isinstance(record.get("notes"), list)) and not record.keys() & {
        "ref",
        "error",
    }


def _is_next_phrase(previous: Record, record: Record) -> bool:
    if not _is_phrase(record) or any(
        previous.get(name) != record.get(name) for name in ("audio", "song", "prompt")
    ):
        return False
    duration = previous["duration"] if type(previous.get("duration")) in (int, float) else 0
    return record["offset"] > max(previous["offset"], previous["offset"] + duration - _MAX_OVERLAP_SECONDS)


def _build_song_record(phrases: Sequence[Record]) -> Record:
    first = phrases[0]
    common_fields = {
        name: value for name, value in first.items() if all(phrase.get(name) == value for phrase in phrases)
    }
    name = first.get("song") or _PHRASE_NUMBER.sub("", str(first.get("id", "")))
    song = common_fields | {"id": name if phrases[1:] else first.get("id"), "phrases": list(phrases)}
    langs = Counter(phrase["lang"] for phrase in phrases if isinstance(phrase.get("lang"), str)).most_common(
        1
    )
    return song | ({"lang": langs[0][0]} if langs else {})
