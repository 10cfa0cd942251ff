"""WebDataset tars in Emilia's layout: a sample is the adjacent members `KEY.mp3` and `KEY.json`."""

import io
import tarfile
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import groupby
from typing import BinaryIO

import msgspec

from lemas_tools.errors import RecordError, UsageError
from lemas_tools.formats.clips import ClipOptions
from lemas_tools.formats.fields import finalize_record
from lemas_tools.formats.inputs import InputFile, ReadOptions, convert_row
from lemas_tools.formats.shards import (
    AudioExtractor,
    EncodedClip,
    ShardWriter,
    convert_shard_row,
    encode_extra_fields,
    iterate_shards,
)
from lemas_tools.formats.splits import SPLIT_PREFIXES, get_split_prefix
from lemas_tools.formats.utterance import Utterance
from lemas_tools.records.nesting import decode_records
from lemas_tools.records.read import MEDIA_SUFFIXES
from lemas_tools.records.schema import Record

_NATIVE_FIELDS = frozenset({"id", "text", "duration", "speaker", "lang"})
_UNDETERMINED_LANGUAGE = "und"
_MAX_MEMBER_BYTES = 1 << 31


class WebDatasetWriter(ShardWriter):
    file_patterns = tuple(f"{prefix}*/*-B[0-9]*.tar" for prefix in SPLIT_PREFIXES)
    clip_defaults = ClipOptions("mp3", 24000, mono=True)

    def get_name_pattern(self, utterance: Utterance) -> str:
        language = _get_language_code(utterance)
        return f"{get_split_prefix(utterance.record)}{language}/{language}-B{{:06d}}.tar"

    def create_encoder(self, file: BinaryIO, index: int) -> "_TarEncoder":
        return _TarEncoder(file, index)


class _TarEncoder:
    def __init__(self, file: BinaryIO, index: int) -> None:
        self._archive = tarfile.TarFile(fileobj=file, mode="w", format=tarfile.USTAR_FORMAT)
        self._index = index
        self._counters: dict[str | None, list[int]] = {}
        """For each speaker, its index and its clip count."""

    def add(self, utterance: Utterance, clip: EncodedClip) -> None:
        counters = [len(self._counters), 0]
        # Clips of unknown speakers must not appear to share one.
        counters = self._counters.setdefault(utterance.speaker or f"\0{counters[0]}", counters)
        speaker_key = f"{_get_language_code(utterance)}_B{self._index:05d}_S{counters[0]:05d}"
        key = f"{speaker_key}_W{counters[1]:06d}"
        counters[1] += 1
        quality = utterance.record.get("quality")
        dnsmos = quality.get("dnsmos") if isinstance(quality, dict) else None
        # Readers infer types from the first samples, so no value is null.
        metadata = {
            "id": utterance.id,
            "wav": key + clip.suffix,
            "text": utterance.text,
            "duration": float(clip.duration),
            "speaker": utterance.speaker or "",
            "language": utterance.lang or "",
            "dnsmos": float(dnsmos) if isinstance(dnsmos, int | float) else 0.0,
            "extra": encode_extra_fields(utterance.record, _NATIVE_FIELDS),
        }
        for suffix, content in ((clip.suffix, clip.content), (".json", msgspec.json.encode(metadata))):
            member = tarfile.TarInfo(key + suffix)
            member.size = len(content)
            self._archive.addfile(member, io.BytesIO(content))

    def close(self) -> None:
        self._archive.close()


def _get_language_code(utterance: Utterance) -> str:
    return (utterance.lang or _UNDETERMINED_LANGUAGE).upper()


def read_webdataset_shards(inputs: Sequence[InputFile], options: ReadOptions) -> Iterator[Record]:
    for source, split, extractor in iterate_shards(inputs, options):
        for key, members in groupby(_read_members(source), lambda member: member[0]):
            contents = {suffix: content for _, suffix, content in members}
            convert = partial(_create_record, source, split, contents, extractor, options)
            yield convert_row(f"{source.name}, sample {key}", {"key": key}, convert)


def _read_members(source: InputFile) -> Iterator[tuple[str, str, bytes]]:
    """Yield the key, suffix and content of each regular file. The key ends at the name's first dot."""
    try:
        with source.open() as file, tarfile.open(fileobj=file, mode="r|", errors="replace") as archive:
            while member := archive.next():
                archive.members.clear()  # type: ignore[attr-defined]  # it would keep every header
                directory, slash, name = member.name.removeprefix("./").rpartition("/")
                stem, dot, suffix = name.partition(".")
                if not (stem and member.isfile()) or member.issparse():
                    continue
                if member.size > _MAX_MEMBER_BYTES:
                    raise UsageError(f"{source.name} has a member over 2 GB: {member.name!r:.80}")
                content = archive.extractfile(member).read()  # type: ignore[union-attr]
                yield directory + slash + stem, dot + suffix.lower(), content
            if archive.fileobj.tell() < archive.offset + tarfile.BLOCKSIZE:
                raise tarfile.ReadError("it is truncated")
    except tarfile.TarError as error:
        raise UsageError(f"{source.name} cannot be read as a tar archive: {error}") from None


def _create_record(
    source: InputFile,
    split: str | None,
    contents: dict[str, bytes],
    extractor: AudioExtractor,
    options: ReadOptions,
    row: Record,
) -> Record:
    key = row["key"]
    if not (suffix := next(filter(MEDIA_SUFFIXES.__contains__, contents), None)):
        raise RecordError("no_audio", f"the sample has no audio member, only {', '.join(contents):.80}")
    try:
        metadata = decode_records([contents.get(".json", b"{}")])[0]
        text = contents.get(".txt", b"").decode("utf-8-sig")
    except (ValueError, RecursionError) as error:
        raise RecordError("bad_json", f"the sample's .json or .txt member is invalid: {error}") from None
    metadata.pop("wav", None)  # in Emilia, a path that names nothing in the tar
    dnsmos = metadata.pop("dnsmos", None)
    defaults = {"id": metadata.pop("_id", key), "text": text.strip(), "split": split}
    if "extra" in metadata:  # an export has `split` there, if its records had one
        del defaults["split"]
    fields = convert_shard_row(metadata, options)
    fields |= {name: value for name, value in defaults.items() if fields.get(name) in (None, "")}
    if dnsmos:
        fields.setdefault("quality", {"dnsmos": dnsmos})
    if "extra" not in metadata and isinstance(fields["text"], str):
        fields["text"] = fields["text"].strip()  # Emilia's start with a space
    fields["audio"] = key + suffix
    path = extractor.extract(key + suffix, contents[suffix])
    return finalize_record(fields, path, source.base_directory, options)
