"""The format registry: a format is a module and an entry here. Modules load lazily, for a fast `--help`."""

import pkgutil
from dataclasses import dataclass
from typing import Any, Literal

from lemas_tools.errors import UsageError
from lemas_tools.formats.splits import SPLIT_BY_NAME, SPLIT_PREFIXES
from lemas_tools.music.score_formats import SCORE_FORMATS


@dataclass(frozen=True)
class Format:
    entry_point: str
    """`module:name` within this package."""

    aliases: tuple[str, ...] = ()

    def load(self) -> Any:
        return pkgutil.resolve_name(f"{__package__}.{self.entry_point}")


@dataclass(frozen=True)
class Reader(Format):
    """The entry point takes a list of `InputFile` and `ReadOptions`, and yields records."""

    signature: str | None = None
    """A regular expression searched in the head of a file. The first matching reader is used."""

    suffixes: tuple[str, ...] = ()
    """File suffixes that select this reader regardless of the content."""

    supported_options: tuple[str, ...] = ()
    """Which of the options `audio`, `track`, `encoding` and `verse` the reader accepts."""

    file_patterns: tuple[str, ...] = ()
    """Glob patterns of the files that identify a directory as this format, and that are read from it."""

    is_single_pass: bool = False
    """It only calls `read_json_rows` once, so a pipe is converted as it arrives."""


@dataclass(frozen=True)
class Writer(Format):
    kind: Literal["lines", "document", "clips", "dataset"] = "lines"
    """`lines`: the entry point is a class that takes the output directory and encodes each `Utterance`.
    If it has a method `finish`, that yields the remaining bytes.
    `document`: it is a function that encodes all utterances of one recording as one file.
    `dataset`: it is a subclass of `DatasetWriter`."""

    suffix: str | None = None
    """Set only if the suffix identifies the format, or is needed to name output files."""

    needs_words: bool = False
    record_parser: str = "utterance:Utterance.from_record"
    """`module:name` of the function that converts a record to the `Utterance` for the entry point."""

    is_timed_text: bool = False
    supported_options: tuple[str, ...] = ()
    """`tempo` and `directory` (of the output) are passed to a document's entry point. Or `shard_size`."""

    directory_writer: "Writer | None" = None
    """Replaces this writer if there is an output directory."""

    def load_record_parser(self) -> Any:
        return Format(self.record_parser).load()


def _list_audio_folder_patterns(name: str) -> tuple[str, ...]:
    return (name, *(f"{split_name}/{name}" for split_name in SPLIT_BY_NAME))


# A supervision is the one kind of row with a `recording_id` and no audio.
_LHOTSE = r'^ *\{(.*"(supervisions|sources|tracks)": *\[|(?!.*"audio\w*":).*"recording_id":)'
_SOULX = r'(?s)\A\s*(\[\s*)?\{(?=.*"note_(pitch|type)"\s*:\s*").*"time"\s*:'

_LABEL_OPTIONS = ("audio", "encoding")

READERS = {
    "folder": Reader("audio_directory:read_audio_files"),
    "parquet": Reader(
        "parquet:read_parquet_shards", ("hf",), r"\APAR1", (".parquet",), file_patterns=("data/*.parquet",)
    ),
    "webdataset": Reader(
        "webdataset:read_webdataset_shards",
        ("emilia", "tar"),
        r"(?s)\A[^\0]{1,100}\0.{100,160}ustar",
        (".tar", ".tgz"),
        file_patterns=tuple(f"{prefix}*/*-B[0-9]*.tar" for prefix in SPLIT_PREFIXES),
    ),
    "f5": Reader(
        "f5:read_f5_datasets",
        ("f5-tts",),
        suffixes=(".arrow",),
        file_patterns=tuple(f"{prefix}raw.arrow" for prefix in SPLIT_PREFIXES),
    ),
    "kaldi": Reader(
        "kaldi:read_kaldi_directories", suffixes=(".scp",), file_patterns=("wav.scp", "*/wav.scp")
    ),
    "textgrid": Reader(
        "textgrid_read:read_textgrids",
        ("praat",),
        r'\A\s*(File type = "ooText|ooBinary)',
        (".textgrid",),
        _LABEL_OPTIONS,
    ),
    "rttm": Reader(
        "rttm:read_rttm_files", (), r"\A(\s*;.*\n)*\s*(SPEAKER|SPKR-INFO)\s.*<NA>", (".rttm",), _LABEL_OPTIONS
    ),
    **{
        name: Reader(
            "scores:read_score_files",
            entry.aliases,
            entry.signature,
            entry.suffixes,
            (*_LABEL_OPTIONS, "track", "verse"),
        )
        for name, entry in SCORE_FORMATS.items()
    },
    "ass": Reader("ass:read_ass_files", ("ssa",), r"\A\s*\[Script Info\]", (".ass", ".ssa"), _LABEL_OPTIONS),
    "diffsinger": Reader(
        "diffsinger:read_diffsinger_datasets",
        signature=r"\A\W*name\W.*\bph_seq\W.*\bph_dur\b",
        file_patterns=("transcriptions.csv",),
    ),
    "soulx": Reader(
        "soulx:read_soulx_metadata", ("soulx-singer",), _SOULX, supported_options=("audio", "encoding")
    ),
    "lhotse": Reader("lhotse:read_lhotse_manifests", signature=_LHOTSE),
    "nemo": Reader(
        "nemo:read_nemo_manifests", signature=r'^ *\{.*"audio_file(path|name)"\s*:', is_single_pass=True
    ),
    "lemas": Reader(
        "lemas_dataset:read_lemas_dataset",
        ("lemas-dataset",),
        r'^ *\{(?=.*"key"\s*:).*"(align|dur)"\s*:',
        is_single_pass=True,
    ),
    "jsonl": Reader(
        "nemo:read_nemo_manifests",
        signature=r'\A\s*(\[\s*)?\{\s*"',
        file_patterns=_list_audio_folder_patterns("metadata.jsonl"),
        is_single_pass=True,
    ),
    "subtitles": Reader(
        "subtitles:read_subtitles",
        ("srt", "vtt"),
        r"\AWEBVTT|^ *\d+:[\d:.,]+\s*-->",
        (".srt", ".vtt"),
        ("audio", "encoding"),
    ),
    "lrc": Reader(
        "lrc:read_lrc_files",
        (),
        r"\A\s*(\[\w+:.*\]\s*\n\s*)*\[\d+:\d\d[\d.:]*\]",
        (".lrc",),
        ("audio", "encoding"),
    ),
    "seed-tts": Reader(
        "seed_tts:read_seed_tts_lists", ("seed-tts-eval",), r"\A\s*[^|\n]+\|[^|\n]*\|[^|\n]+\.wav *\|"
    ),
    "table": Reader(
        "table:read_tables",
        ("csv", "tsv", "ljspeech", "commonvoice", "common-voice"),
        "",
        file_patterns=_list_audio_folder_patterns("metadata.csv"),
    ),
}

_NOTES = "song_utterance:parse_record_with_notes"
_SONG = "song_utterance:SongUtterance.from_record"
_DIFFSINGER = "diffsinger:parse_diffsinger_record"

WRITERS = {
    "lemas": Writer("lemas_dataset:LemasDatasetEncoder", ("lemas-dataset",), needs_words=True),
    "nemo": Writer("nemo:NemoEncoder"),
    "lhotse": Writer("lhotse:LhotseCutEncoder"),
    "csv": Writer(
        "spreadsheet:CsvEncoder",
        suffix=".csv",
        directory_writer=Writer("spreadsheet:AudioFolderWriter", kind="dataset"),
    ),
    "parquet": Writer("parquet:ParquetWriter", ("hf",), "dataset", supported_options=("shard_size",)),
    "webdataset": Writer(
        "webdataset:WebDatasetWriter", ("emilia",), "dataset", supported_options=("shard_size",)
    ),
    "f5": Writer("f5:F5Writer", ("f5-tts",), "dataset"),
    "ljspeech": Writer("ljspeech:LjSpeechWriter", kind="dataset"),
    "kaldi": Writer("kaldi:KaldiWriter", kind="dataset"),
    "rttm": Writer(
        "rttm:RttmEncoder",
        suffix=".rttm",
        directory_writer=Writer(
            "rttm:encode_rttm", (), "document", ".rttm", False, "rttm:parse_record_with_turns"
        ),
    ),
    "ctm": Writer("ctm:CtmEncoder", suffix=".ctm", needs_words=True, is_timed_text=True),
    "ctm-words": Writer("ctm:WordCtmEncoder", suffix=".ctm", needs_words=True, is_timed_text=True),
    "ctm-phones": Writer("ctm:PhoneCtmEncoder", suffix=".ctm", is_timed_text=True),
    "textgrid": Writer(
        "textgrid:encode_textgrid",
        ("praat",),
        "document",
        ".TextGrid",
        record_parser="utterance:parse_record_with_phones",
        is_timed_text=True,
    ),
    "srt": Writer("subtitles:encode_srt", (), "document", ".srt", is_timed_text=True),
    "vtt": Writer("subtitles:encode_vtt", ("webvtt",), "document", ".vtt", is_timed_text=True),
    "ctc-forced-aligner": Writer(
        "aligner_json:encode_aligner_json", ("cfa",), "document", ".json", True, is_timed_text=True
    ),
    "midi": Writer(
        "scores:encode_midi_document",
        ("mid",),
        "document",
        ".mid",
        False,
        _NOTES,
        supported_options=("tempo",),
    ),
    "musicxml": Writer(
        "scores:encode_musicxml_document",
        (),
        "document",
        ".musicxml",
        False,
        _NOTES,
        supported_options=("tempo",),
    ),
    "ustx": Writer(
        "scores:encode_ustx_document",
        ("openutau",),
        "document",
        ".ustx",
        False,
        _NOTES,
        supported_options=("tempo",),
    ),
    "ultrastar": Writer(
        "scores:encode_ultrastar_document",
        (),
        "document",
        ".txt",
        False,
        _NOTES,
        supported_options=("directory",),
    ),
    "ds": Writer("diffsinger:encode_ds_document", (), "document", ".ds", record_parser=_DIFFSINGER),
    "diffsinger": Writer("diffsinger:DiffSingerWriter", kind="dataset", record_parser=_DIFFSINGER),
    "soulx": Writer(
        "soulx:encode_soulx_metadata",
        ("soulx-singer",),
        "document",
        ".json",
        record_parser="soulx:parse_soulx_record",
    ),
    "lrc": Writer("lrc:encode_lrc", (), "document", ".lrc", False, _SONG, is_timed_text=True),
    "lrc-words": Writer(
        "lrc:encode_enhanced_lrc", ("enhanced-lrc",), "document", ".lrc", True, _SONG, is_timed_text=True
    ),
    "ass": Writer("ass:encode_ass", ("karaoke",), "document", ".ass", True, _SONG, is_timed_text=True),
    "clips": Writer("clips:ClipWriter", ("audio",), "clips"),
}


def get_format[Row: Format](formats: dict[str, Row], name: str) -> Row:
    """Return the entry of `formats` with this name or alias, or raise `UsageError`."""
    for canonical_name, entry in formats.items():
        if name.lower() in (canonical_name, *entry.aliases):
            return entry
    raise UsageError(f"unknown format {name!r}; choose from {', '.join(formats)}")
