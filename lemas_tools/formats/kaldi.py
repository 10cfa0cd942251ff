"""Kaldi data directories: `wav.scp`, `segments`, `text`, `utt2spk` and other files of keyed lines."""

import re
import shlex
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

from lemas_tools.errors import RecordError, UsageError
from lemas_tools.files import read_text
from lemas_tools.formats.clips import ClipOptions
from lemas_tools.formats.dataset import DatasetOptions, DatasetWriter
from lemas_tools.formats.fields import finalize_record
from lemas_tools.formats.inputs import InputFile, ReadOptions, convert_row, locate_file
from lemas_tools.formats.names import UniqueNames
from lemas_tools.formats.splits import SPLIT_BY_NAME, SPLIT_PREFIXES, get_split_prefix
from lemas_tools.formats.utterance import (
    RecordingNames,
    Utterance,
    escape_field,
    format_seconds,
    normalize_whitespace,
)
from lemas_tools.records.read import is_audio
from lemas_tools.records.schema import Record

_FILE_BY_FIELD = {"id": "utt2id", "text": "text", "speaker": "utt2spk", "lang": "utt2lang"}
_FILE_NAMES = ("wav.scp", "segments", "spk2utt", "utt2dur", "reco2dur", *_FILE_BY_FIELD.values())
_RESERVED_WORDS = frozenset({"<s>", "</s>", "#0"})
_SEPARATORS = "-+#!"
_ROUNDING_SECONDS = 0.5
# Commands that only decode or resample a whole file, with FILE in place of its path.
_DECODING_COMMAND = re.compile(
    r"(\S*/)?(cat FILE|flac( -[cds]+| --silent)+ FILE( -[cds]+)*|sph2pipe( -f wav| -p)* FILE"
    r"|sox( -t \w+)? FILE( -[trbe] [\w-]+| -c 1)* -"
    r"|ffmpeg( -nostdin| -(v|loglevel) \w+)* -i FILE( -(ar|ab|f|acodec) \w+| -ac 1)* (-|pipe:1?))"
)


class _Segment(NamedTuple):
    id: str
    text: str
    speaker: str | None
    lang: str | None
    recording: str
    start: float
    end: float


class KaldiWriter(DatasetWriter):
    """Writes a data directory for each split. Audio that Kaldi can read is referred to, not copied."""

    file_patterns = tuple(prefix + name for prefix in SPLIT_PREFIXES for name in _FILE_NAMES)
    clip_defaults = ClipOptions("wav", mono=True, subtype="PCM_16")
    requires_wav = True

    def __init__(self, options: DatasetOptions) -> None:
        super().__init__(options)
        self._segments: dict[str, list[_Segment]] = defaultdict(list)
        self._recording_names = RecordingNames(escape_field)
        self._recordings: dict[str, tuple[str, str]] = {}
        """The name and the duration of each audio file."""

    def add(self, utterance: Utterance) -> Record:
        record, prefix = utterance.record, get_split_prefix(utterance.record)
        text = normalize_whitespace(utterance.text)
        if reserved := _RESERVED_WORDS.intersection(text.split()):
            raise RecordError("bad_text", f"`text` contains {min(reserved)}, which Kaldi reserves")
        if self._is_readable(utterance):
            audio, file_duration = utterance.audio, utterance.get_audio_info().duration
            start, end = utterance.offset, min(utterance.end, file_duration)
            if end <= start or utterance.end - end > _ROUNDING_SECONDS:
                raise RecordError("short_audio", f"{audio} ends before the record does")
        else:
            record = self.write_clip(record, f"wavs/{self.claim_name(escape_field(utterance.id))}")
            audio, start, end = record["audio"], 0, (file_duration := record["duration"])
        if audio not in self._recordings:
            self._recordings[audio] = (
                self._recording_names.claim(Path(audio).stem),
                format_seconds(file_duration),
            )
        labels = (utterance.id, text, utterance.speaker, utterance.lang)
        self._segments[prefix].append(_Segment(*labels, audio, start, end))
        return record

    def finish(self) -> None:
        for prefix, segments in self._segments.items():
            for name, values in self._build_files(segments).items():
                # Code point order is the byte order of UTF-8, which Kaldi requires.
                lines = (f"{key} {values[key]}".rstrip() + "\n" for key in sorted(values))
                self.get_file(prefix + name).write("".join(lines).encode())

    def _is_readable(self, utterance: Utterance) -> bool:
        info, options, path = utterance.get_audio_info(), self.clip_options, utterance.audio
        is_plain_wav = path.lower().endswith(".wav") and path.isprintable() and not info.is_truncated
        expected = (1, "PCM_16", options.sample_rate or info.sample_rate, None)
        return (
            is_plain_wav
            and (info.channel_count, info.subtype, info.sample_rate, options.loudness) == expected
        )

    def _build_files(self, segments: list[_Segment]) -> dict[str, dict[str, str]]:
        files: dict[str, dict[str, str]] = defaultdict(dict)
        keys_by_speaker = defaultdict(list)
        for segment, (key, speaker) in zip(segments, _assign_keys(segments), strict=True):
            recording, recording_duration = self._recordings[segment.recording]
            files["wav.scp"][recording], files["reco2dur"][recording] = segment.recording, recording_duration
            files["segments"][key] = (
                f"{recording} {format_seconds(segment.start)} {format_seconds(segment.end)}"
            )
            files["utt2dur"][key] = format_seconds(segment.end - segment.start)
            files["text"][key], files["utt2spk"][key] = segment.text, speaker
            files["utt2id"][key], files["utt2lang"][key] = (
                normalize_whitespace(segment.id),
                segment.lang or "",
            )
            keys_by_speaker[speaker].append(key)
        files["spk2utt"] = {speaker: " ".join(sorted(keys)) for speaker, keys in keys_by_speaker.items()}
        if not all(files["utt2lang"].values()):  # every file must list all utterances
            del files["utt2lang"]
        return files


def _assign_keys(segments: list[_Segment]) -> Iterator[tuple[str, str]]:
    """Yield each utterance's key and speaker, such that sorting by key also sorts by speaker."""
    keys = UniqueNames()
    if not any(segment.speaker for segment in segments):
        yield from ((key := keys.claim(escape_field(segment.id)), key) for segment in segments)
        return
    names = UniqueNames()
    speakers = {
        name: names.claim(escape_field(name).replace(_SEPARATORS[-1], "_"))
        for name in dict.fromkeys(segment.speaker or segment.id for segment in segments)
    }
    lowest_character = min("".join(speakers.values()))
    separator = next(separator for separator in _SEPARATORS if separator < lowest_character)
    for segment in segments:
        prefix = (speaker := speakers[segment.speaker or segment.id]) + separator
        yield keys.claim(prefix + escape_field(segment.id).removeprefix(prefix)), speaker


def read_kaldi_directories(inputs: Sequence[InputFile], options: ReadOptions) -> Iterator[Record]:
    """Each input is a `wav.scp`. Its commands are never run."""
    for source in inputs:
        directory, base = source.path.absolute().parent, source.base_directory
        # Kaldi's paths are relative to the recipe, which contains `data/NAME`.
        directories = [base, Path.cwd(), base.parent.parent]
        recordings = _read_keyed_lines(source.path)
        files = _FILE_BY_FIELD | {"duration": "utt2dur", "segment": "segments"}
        values = {
            field: _read_keyed_lines(path)
            for field, name in files.items()
            if (path := directory / name).is_file()
        }
        split = SPLIT_BY_NAME.get(directory.name)
        convert = partial(_create_record, recordings, directories, split, options)
        for key in dict.fromkeys([*values.get("segment", recordings), *values.get("text", ())]):
            row = {field: values_by_key.get(key) for field, values_by_key in values.items()}
            yield convert_row(f"{source.name}, utterance {key}", row | {"key": key}, convert)


def _read_keyed_lines(path: Path) -> dict[str, str]:
    values: dict[str, str] = {}
    for number, line in enumerate(read_text(path).split("\n"), 1):
        if cells := line.split(maxsplit=1):
            if cells[0] in values:
                raise UsageError(f"{path}:{number} repeats the key {cells[0]!r:.80}; keys must be unique")
            values[cells[0]] = cells[1].rstrip() if cells[1:] else ""
    return values


def _create_record(
    recordings: dict[str, str], directories: list[Path], split: str | None, options: ReadOptions, row: Record
) -> Record:
    fields = dict(row)
    recording = key = fields.pop("key")
    if "segment" in fields:
        cells = (fields.pop("segment") or "").split()
        if len(cells) != 3:
            raise RecordError("bad_row", f"`segments` needs the line `{key} RECORDING START END`")
        recording, start, end = cells
        fields |= {"offset": start, "end": None if end in ("-1", "-1.0") else end, "duration": None}
    if not (entry := recordings.get(recording)):
        raise RecordError("no_audio", f"wav.scp has no recording {recording!r:.80}")
    fields |= {"id": fields.get("id") or key, "audio": _get_audio_path(entry), "split": split}
    if fields.get("speaker") in (key, fields["id"]):  # the convention for an unknown speaker
        del fields["speaker"]
    return finalize_record(fields, locate_file(fields["audio"], directories), directories[0], options)


def _get_audio_path(entry: str) -> str:
    if re.search(r"\.ark:\d+$", entry):
        raise RecordError(
            "no_audio", f"the audio is inside an archive, {entry:.80}; extract it with wav-copy"
        )
    if not entry.endswith("|"):
        return entry
    with suppress(ValueError):
        arguments = shlex.split(entry[:-1])
        paths = [argument for argument in arguments if is_audio(Path(argument))]
        command = " ".join("FILE" if argument in paths else argument for argument in arguments)
        if len(paths) == 1 and _DECODING_COMMAND.fullmatch(command):
            return paths[0]
    raise RecordError(
        "no_audio", f"wav.scp has the command {entry!r:.80}, which is never run; save its output as a file"
    )
