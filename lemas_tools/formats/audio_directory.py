"""Audio files, each with its transcript in a .txt or .lab file of the same name."""

import logging
import re
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

from lemas_tools.errors import RecordError, UsageError
from lemas_tools.files import read_text
from lemas_tools.formats.fields import finalize_record
from lemas_tools.formats.inputs import InputFile, ReadOptions, convert_row, is_file
from lemas_tools.records.directory import DirectoryListing
from lemas_tools.records.read import MEDIA_SUFFIXES, create_audio_record, is_audio
from lemas_tools.records.schema import Record

log = logging.getLogger(__name__)

_TRANSCRIPT_SUFFIXES = (".txt", ".lab", ".TXT", ".LAB")
_TIMED_LABELS = re.compile(r"0(\.0+)?\s+\d{3,}\s+\S|0(\.0+)?\s+\d+\.\d+\s+\S")


def read_audio_files(inputs: Sequence[InputFile], options: ReadOptions) -> Iterator[Record]:
    """Yield a record for each audio file in `inputs`, which are files or directories."""
    for source in inputs:
        if is_audio(source.path) and not source.path.is_dir():
            yield _create_record(source.path, source.path.parent, options)
        else:
            yield from _read_directory(source.path, options)


def _read_directory(root_directory: Path, options: ReadOptions) -> Iterator[Record]:
    listing = DirectoryListing(root_directory, MEDIA_SUFFIXES)
    audio_count = untranscribed_count = unused_count = 0
    unused_example = None
    for directory, audio_names, other_names in listing.walk():
        unused_names = {name for name in other_names if name.endswith(_TRANSCRIPT_SUFFIXES)}
        for audio in map(directory.joinpath, audio_names):
            if transcript := _find_transcript(audio):
                unused_names.discard(transcript.name)
            else:
                untranscribed_count += 1
            yield _create_record(audio, root_directory, options)
        audio_count += len(audio_names)
        if unused_names:
            unused_count += len(unused_names)
            unused_example = unused_example or directory / min(unused_names)
    if not audio_count:
        raise UsageError(
            f"{root_directory} contains no audio files; to import a table or a manifest, name that file"
        )
    listing.report_skipped()
    if untranscribed_count:
        log.warning("audio files with no .txt or .lab file, imported without text: %d", untranscribed_count)
    if unused_count:
        log.warning("text files that belong to no audio file: %d, such as %s", unused_count, unused_example)


def _find_transcript(audio: Path) -> Path | None:
    names = (f"{stem}{suffix}" for stem in (audio.stem, audio.name) for suffix in _TRANSCRIPT_SUFFIXES)
    return next(filter(is_file, map(audio.with_name, names)), None)


def _create_record(audio: Path, root_directory: Path, options: ReadOptions) -> Record:
    row = create_audio_record(audio, root_directory)
    return convert_row(row["id"], row, partial(_with_text, audio, options))


def _with_text(audio: Path, options: ReadOptions, row: Record) -> Record:
    transcript = _find_transcript(audio)
    try:
        text = read_text(transcript).strip() if transcript else ""
    except (UsageError, OSError) as error:
        raise RecordError("bad_text", str(error)) from None
    text = "\n".join(line.rstrip() for line in text.split("\n"))
    if "\0" in text:
        raise RecordError("bad_text", f"{transcript} is not UTF-8 text; save it as UTF-8")
    if _TIMED_LABELS.match(text):
        raise RecordError("bad_text", f"{transcript} starts with times; keep only the words")
    return finalize_record({**row, "text": text}, None, audio.parent, options)
