"""Data sets whose audio is embedded in shards: streaming them out, resuming, and extracting their audio.

Each complete shard gets a journal with the digests of its records. After a kill, a shard is kept if the
same records arrive again with the same options. The journals are deleted when the export is complete.
"""

import hashlib
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory
from typing import BinaryIO, NamedTuple, Protocol

import msgspec

from lemas_tools import __version__
from lemas_tools.errors import RecordError
from lemas_tools.files import to_safe_stem
from lemas_tools.files.overwrite import OutputGuard
from lemas_tools.files.provenance import OutputOrigin
from lemas_tools.formats.clips import write_clips
from lemas_tools.formats.dataset import DatasetOptions, DatasetWriter
from lemas_tools.formats.fields import rename_columns, rename_row
from lemas_tools.formats.inputs import InputFile, ReadOptions
from lemas_tools.formats.names import DiskUniqueNames, UniqueNames
from lemas_tools.formats.splits import SPLIT_BY_NAME
from lemas_tools.formats.utterance import Utterance
from lemas_tools.records.nesting import decode_records
from lemas_tools.records.paths import PATH_FIELDS
from lemas_tools.records.read import MEDIA_SUFFIXES
from lemas_tools.records.schema import Record
from lemas_tools.runner.journal import hash_input_record

DEFAULT_SHARD_SIZE = 500
"""In megabytes: the limit of Hugging Face's own shards."""

_LOCAL_FIELDS = PATH_FIELDS | {"offset", "ref"}  # these refer to files that are not in the shard
_LABEL_FIELDS = ("id", "text", "lang", "speaker", "source")
_SUFFIX_BY_MAGIC = {b"RIF": ".wav", b"fLa": ".flac", b"Ogg": ".ogg"}


class EncodedClip(NamedTuple):
    content: bytes
    suffix: str
    duration: float


class ShardEncoder(Protocol):
    def add(self, utterance: Utterance, clip: EncodedClip) -> None: ...

    def close(self) -> None: ...


@dataclass
class _Shard:
    name: str
    index: int
    journal_digests: list[bytes]
    """Of the records in the complete shard of a killed run."""

    digests: list[bytes] = field(default_factory=list)
    skipped: list[Utterance] = field(default_factory=list)
    """The records that matched the journal. They are encoded only if a later one does not match."""

    encoder: ShardEncoder | None = None
    byte_count: int = 0


class ShardWriter(DatasetWriter):
    """Writes one series of shards for each group of records, such as a split."""

    def __init__(self, options: DatasetOptions) -> None:
        super().__init__(options)
        self._max_bytes = (options.shard_size or DEFAULT_SHARD_SIZE) * 1e6
        self._shards: dict[str, _Shard] = {}
        self._clip_directory = TemporaryDirectory()

    def __exit__(self, *exception: object) -> None:
        for shard in self._shards.values():
            if shard.encoder:
                with suppress(OSError):  # its draft is about to be discarded
                    shard.encoder.close()
        self._clip_directory.cleanup()
        super().__exit__(*exception)

    @abstractmethod
    def get_name_pattern(self, utterance: Utterance) -> str:
        """Return the name of the record's shards, with a format field for their index."""

    @abstractmethod
    def create_encoder(self, file: BinaryIO, index: int) -> ShardEncoder: ...

    def add(self, utterance: Utterance) -> Record:
        pattern = self.get_name_pattern(utterance)
        shard = self._shards.get(pattern) or self._start_shard(pattern, 0)
        digest = hash_input_record(dict(utterance.record))
        if not shard.encoder and shard.journal_digests[len(shard.digests) :][:1] == [digest]:
            shard.skipped.append(utterance)
        else:
            clip = self._encode_clip(utterance)
            self._encode_skipped(shard)
            self._append(shard, utterance, clip)
        shard.digests.append(digest)
        if not shard.encoder and len(shard.digests) == len(shard.journal_digests):
            self.keep_file(shard.name)
            self._start_shard(pattern, shard.index + 1)
        elif shard.byte_count >= self._max_bytes:
            self._close_shard(shard)
            journal = [self._get_journal_header(shard.name), *shard.digests]
            self._get_journal_path(shard.name).write_bytes(msgspec.msgpack.encode(journal))
            self._start_shard(pattern, shard.index + 1)
        return utterance.record

    def finish(self) -> None:
        for shard in self._shards.values():
            self._encode_skipped(shard)
            self._close_shard(shard)
        for pattern in self.file_patterns:
            for path in self.directory.glob(str(_get_journal_name(pattern))):
                path.unlink()

    def _start_shard(self, pattern: str, index: int) -> _Shard:
        name, digests = pattern.format(index), []
        with suppress(OSError, msgspec.DecodeError):
            journal = msgspec.msgpack.decode(self._get_journal_path(name).read_bytes(), type=list[bytes])
            digests = journal[1:] if journal[:1] == [self._get_journal_header(name)] else []
        self._shards[pattern] = _Shard(name, index, digests)
        return self._shards[pattern]

    def _encode_clip(self, utterance: Utterance) -> EncodedClip:
        path = Path(self._clip_directory.name, f"clip{self.clip_options.suffix}")
        duration = write_clips(utterance.record, {"audio": path}, self.clip_options)
        return EncodedClip(path.read_bytes(), path.suffix, duration)

    def _encode_skipped(self, shard: _Shard) -> None:
        for utterance in shard.skipped:
            self._append(shard, utterance, self._encode_clip(utterance))
        shard.skipped.clear()

    def _append(self, shard: _Shard, utterance: Utterance, clip: EncodedClip) -> None:
        shard.encoder = shard.encoder or self.create_encoder(self.get_file(shard.name), shard.index)
        shard.encoder.add(utterance, clip)
        shard.byte_count += len(clip.content)

    def _close_shard(self, shard: _Shard) -> None:
        if encoder := shard.encoder:
            shard.encoder = None
            encoder.close()
            self.close_file(shard.name)

    def _get_journal_path(self, name: str) -> Path:
        return self.directory / _get_journal_name(name)

    def _get_journal_header(self, name: str) -> bytes:
        status = (self.directory / name).stat()
        key = [__version__, self.clip_options, self._max_bytes, status.st_size, status.st_mtime_ns]
        return hashlib.blake2b(msgspec.json.encode(key)).digest()


def _get_journal_name(name: str) -> Path:
    return Path(name).with_name(f".{Path(name).name}.journal")


def encode_extra_fields(record: Record, excluded: frozenset[str]) -> str:
    """Return the fields that have no column as one JSON string, which keeps the types of all rows equal."""
    fields = {
        name: value for name, value in record.items() if name not in excluded and name not in _LOCAL_FIELDS
    }
    return msgspec.json.encode(fields).decode()


def convert_shard_row(row: Record, options: ReadOptions, embeds_audio: bool = True) -> Record:
    """Match the columns to fields, and expand an `extra` from `encode_extra_fields` under its own names."""
    extra_fields: Record = {}
    if isinstance(extra := row.get("extra"), str):
        with suppress(ValueError, RecursionError):
            extra_fields = decode_records([extra.encode()])[0]
            row = {name: value for name, value in row.items() if name != "extra"}
    # With embedded audio, a start and an end refer to the recording that the clip was cut from.
    columns = ({"offset": "", "end": ""} if embeds_audio else {}) | dict(options.columns)
    fields = rename_row(row, columns)
    extra_fields = rename_columns(
        extra_fields, {name: name for name in _LABEL_FIELDS if name in extra_fields}
    )
    return fields | {name: value for name, value in extra_fields.items() if fields.get(name) in (None, "")}


class AudioExtractor:
    """Writes the audio that one shard embeds to a directory of its own. Names in a shard are untrusted."""

    def __init__(self, source: InputFile, directory: Path, force: bool) -> None:
        self._source, self._directory, self._force = source, directory, force
        self._origin = OutputOrigin.from_file("import", str(source.path))
        self._names = DiskUniqueNames()

    def extract(self, name: str, content: bytes) -> str:
        """Return the absolute path of the file, which is named after `name`."""
        if not content:
            raise RecordError("empty_audio", f"the audio of {name!r:.80} has no bytes")
        stem, suffix = PurePosixPath(name).stem, PurePosixPath(name).suffix.lower()
        if suffix not in MEDIA_SUFFIXES:
            stem, suffix = name, _SUFFIX_BY_MAGIC.get(content[:3], ".mp3")
        path = self._directory / f"{self._names.claim(to_safe_stem(stem))}{suffix}"
        OutputGuard(self._origin, force=self._force).write_all({path: content}, [str(self._source.path)])
        return str(path)


def iterate_shards(
    inputs: Sequence[InputFile], options: ReadOptions
) -> Iterator[tuple[InputFile, str | None, AudioExtractor]]:
    """Yield each shard with the split that its path names, as in `dev-00000.parquet` or `dev/EN/a.tar`."""
    names = UniqueNames(key=str.casefold)
    for source in inputs:
        *parents, name = Path(source.name).absolute().parts[-3:]
        stem = name.partition(".")[0]
        candidates = (stem.replace("_", "-").partition("-")[0], *reversed(parents))
        split = next(filter(None, map(SPLIT_BY_NAME.get, candidates)), None)
        stem = stem if not split or candidates[0] in SPLIT_BY_NAME else f"{split}-{stem}"
        directory = options.audio_directory.resolve() / names.claim(to_safe_stem(stem))
        yield source, split, AudioExtractor(source, directory, options.force)
