"""Lhotse manifests: cuts, or recordings with their supervisions. A supervision is a record.

In a cut, a supervision's start is relative to the cut, but its alignment is relative to the recording.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import msgspec

from lemas_tools.errors import RecordError, UsageError
from lemas_tools.formats.channels import extract_channels
from lemas_tools.formats.fields import finalize_record, rename_columns
from lemas_tools.formats.inputs import InputFile, ReadOptions, convert_row, locate_file
from lemas_tools.formats.names import UniqueNames
from lemas_tools.formats.utterance import RecordingNames, Utterance
from lemas_tools.formats.words import WordInterval, build_alignment_fields, parse_words, serialize_phones
from lemas_tools.records.schema import Record

_MIN_WORD_START_SECONDS = -0.1  # relative to the supervision; allows for rounding only
_NATIVE_FIELDS = frozenset(
    {"id", "audio", "offset", "duration", "text", "lang", "speaker", "words", "phones"}
)
_convert_struct = partial(msgspec.convert, strict=False)


class _AudioSource(msgspec.Struct):
    type: str
    channels: list[int]
    source: str


class _Recording(msgspec.Struct):
    id: str
    sources: list[_AudioSource]
    duration: float
    transforms: list[Record] | None = None


class _AlignmentItem(msgspec.Struct, array_like=True):
    symbol: str
    start: float
    duration: float
    score: float | None = None


class _Supervision(msgspec.Struct):
    id: str
    start: float
    duration: float
    channel: int | list[int] = 0
    text: str | None = None
    language: str | None = None
    speaker: str | int | None = None
    gender: str | None = None
    custom: Record | None = None
    alignment: dict[str, list[list[Any] | Record]] | None = None


class _Cut(msgspec.Struct):
    id: str
    start: float
    duration: float
    channel: int | list[int]
    recording: _Recording
    custom: Record | None = None


def read_lhotse_manifests(inputs: Sequence[InputFile], options: ReadOptions) -> Iterator[Record]:
    """Yield a record for each supervision, and for each cut or given recording that has none."""
    kinds = {source: _detect_manifest_kind(source) for source in inputs}
    if "recordings" not in kinds.values():
        kinds |= {
            _find_recordings_manifest(manifest): "recordings"
            for manifest in inputs
            if kinds[manifest] == "supervisions"
        }
    recordings: dict[str, tuple[str, Record, InputFile]] = {}
    for source in (source for source, kind in kinds.items() if kind == "recordings"):
        for location, row in source.read_json_rows():
            if not isinstance(row.get("id"), str) or "sources" not in row or row["id"] in recordings:
                yield convert_row(
                    location,
                    row,
                    partial(_reject_row, "expected a recording with `sources` and a unique `id`"),
                )
            else:
                recordings[row["id"]] = (location, row, source)
    # A manifest that was not among `inputs` must not add records.
    unused = {name: entry for name, entry in recordings.items() if entry[2] in inputs}
    for source in (source for source in inputs if kinds[source] != "recordings"):
        for location, row in source.read_json_rows():
            if kinds[source] == "cuts":
                yield from _iterate_cut_records(location, row, source, options)
            elif entry := recordings.get(name := str(row.get("recording_id"))):
                unused.pop(name, None)
                yield convert_row(location, row, partial(_convert_supervision, entry[1], entry[2], options))
            else:
                yield convert_row(location, row, partial(_reject_row, f"there is no recording {name!r}"))
    for location, row, source in unused.values():
        yield convert_row(location, row, partial(_convert_recording, source, options))


def _detect_manifest_kind(source: InputFile) -> str:
    for _, row in source.read_json_rows():
        if "error" not in row:
            return "recordings" if "sources" in row else "supervisions" if "recording_id" in row else "cuts"
    return "cuts"


def _find_recordings_manifest(source: InputFile) -> InputFile:
    path = source.path.with_name(source.path.name.replace("supervisions", "recordings"))
    if path == source.path or not path.is_file():
        raise UsageError(f"{source.name} contains supervisions; name the manifest of their recordings too")
    return replace(source, path=path, name=str(path))


def _reject_row(reason: str, row: Record) -> Record:
    raise RecordError("bad_field", reason)


def _iterate_cut_records(
    location: str, row: Record, source: InputFile, options: ReadOptions
) -> Iterator[Record]:
    supervisions = row.pop("supervisions", None) or [None]
    for supervision in supervisions if isinstance(supervisions, list) else [supervisions]:
        yield convert_row(
            location, {**row, "supervision": supervision}, partial(_convert_cut, source, options)
        )


def _convert_cut(source: InputFile, options: ReadOptions, row: Record) -> Record:
    if "recording" not in row:
        raise RecordError("no_audio", f"a {row.get('type', 'cut')} with no recording points at no audio file")
    cut = _convert_struct(row, _Cut)
    default_supervision = _Supervision(cut.id, 0, cut.duration, cut.channel)
    supervision = (
        default_supervision
        if row["supervision"] is None
        else _convert_struct(row["supervision"], _Supervision)
    )
    supervision.start = round(cut.start + supervision.start, 6)
    supervision.custom = (cut.custom or {}) | (supervision.custom or {})
    return _create_record(supervision, cut.recording, source, options)


def _convert_supervision(recording: Record, source: InputFile, options: ReadOptions, row: Record) -> Record:
    return _create_record(
        _convert_struct(row, _Supervision), _convert_struct(recording, _Recording), source, options
    )


def _convert_recording(source: InputFile, options: ReadOptions, row: Record) -> Record:
    recording = _convert_struct(row, _Recording)
    channels = [channel for audio_source in recording.sources for channel in audio_source.channels]
    return _create_record(
        _Supervision(recording.id, 0, recording.duration, channels), recording, source, options
    )


def _create_record(
    supervision: _Supervision, recording: _Recording, source: InputFile, options: ReadOptions
) -> Record:
    channels = set(supervision.channel if isinstance(supervision.channel, list) else [supervision.channel])
    audio_source = next(
        (audio_source for audio_source in recording.sources if channels <= set(audio_source.channels)), None
    )
    if not channels or not audio_source or audio_source.type != "file":
        raise RecordError("no_audio", "the audio is not in one file; save it with Lhotse first")
    if any(transform.get("name") != "Resample" for transform in recording.transforms or ()):
        raise RecordError("no_audio", "the audio is transformed on loading; save it with Lhotse first")
    custom = supervision.custom or {}
    fields = rename_columns(custom, {"source": "source"}) | {
        "id": supervision.id,
        "audio": audio_source.source,
        "offset": supervision.start
        if supervision.start or supervision.duration < recording.duration
        else None,
        "duration": supervision.duration,
        "text": supervision.text,
        "lang": supervision.language,
        "speaker": supervision.speaker,
        "gender": supervision.gender or custom.get("gender"),
        "channel": supervision.channel if channels != set(audio_source.channels) else None,
    }
    fields = build_alignment_fields(supervision.text, _parse_alignment(supervision, "word")) | fields
    if phones := _parse_alignment(supervision, "phone"):
        fields["phones"] = serialize_phones(phones)
    record = finalize_record(
        fields,
        locate_file(audio_source.source, [source.base_directory, Path.cwd()]),
        source.base_directory,
        options,
    )
    if channels != set(audio_source.channels):
        indices = [index for index, channel in enumerate(audio_source.channels) if channel in channels]
        record["audio"] = str(extract_channels(Path(record["audio"]), indices, options.channel_directory))
    return record


def _parse_alignment(supervision: _Supervision, kind: str) -> list[WordInterval]:
    alignment = supervision.alignment or {}
    rows = alignment.get(kind) or alignment.get(f"{kind}s") or []
    # Old manifests have objects where new ones have arrays.
    items = _convert_struct(
        [list(row.values()) if isinstance(row, dict) else row for row in rows], list[_AlignmentItem]
    )
    spans = [(item, item.start - supervision.start) for item in items if item.symbol.strip()]
    if any(start < _MIN_WORD_START_SECONDS for _, start in spans):
        raise RecordError("bad_field", f"{kind}s start before their supervision; expected recording times")
    return parse_words(
        [
            {
                "word": item.symbol,
                "start": round(max(0, start), 6),
                "end": round(max(0, start + item.duration), 6),
                "score": item.score,
            }
            for item, start in spans
        ]
    )


class LhotseCutEncoder:
    """Encodes each record as a cut. Paths stay absolute: Lhotse ignores the manifest's directory."""

    def __init__(self, output_directory: Path | None) -> None:
        self._ids = UniqueNames()
        self._recordings = RecordingNames()

    def __call__(self, utterance: Utterance) -> bytes:
        info = utterance.get_audio_info()
        duration = min(utterance.duration, round(info.duration - utterance.offset, 6))
        if duration <= 0 or utterance.duration - duration > 0.5:
            raise RecordError("short_audio", f"{utterance.audio} ends before the record does")
        channels = list(range(info.channel_count))
        recording = {
            "id": self._recordings.get_name(utterance),
            "sources": [_AudioSource("file", channels, utterance.audio)],
            "sampling_rate": info.sample_rate,
            "num_samples": info.frame_count,
            "duration": info.frame_count / info.sample_rate,
            "channel_ids": channels,
        }
        span = {
            "id": self._ids.claim(utterance.id),
            "duration": duration,
            "channel": channels if channels[1:] else 0,
        }
        alignment = {
            kind: [
                _AlignmentItem(item.word, item.start, round(item.end - item.start, 6), item.score)
                for item in utterance.to_file_times(intervals)
            ]
            for kind, intervals in (("word", utterance.words), ("phone", utterance.get_phones()))
            if intervals
        }
        labels = {
            "text": utterance.text,
            "language": utterance.lang,
            "speaker": utterance.speaker,
            "custom": {name: value for name, value in utterance.record.items() if name not in _NATIVE_FIELDS},
            "alignment": alignment,
        }
        supervision = {**span, "recording_id": recording["id"], "start": 0}
        cut = {
            **span,
            "start": utterance.offset,
            "supervisions": [supervision | {name: value for name, value in labels.items() if value}],
            "recording": recording,
            "type": "MultiCut" if channels[1:] else "MonoCut",
        }
        return msgspec.json.encode(cut) + b"\n"
