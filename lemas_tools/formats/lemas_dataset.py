"""LEMAS-Dataset's JSONL: `key`, `audio` (`file_name` in the evaluation set), `dur`, `txt` and `align`."""

from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

import msgspec
import regex

from lemas_tools.errors import RecordError
from lemas_tools.formats.fields import finalize_record, rename_columns
from lemas_tools.formats.inputs import InputFile, ReadOptions, convert_row
from lemas_tools.formats.names import UniqueNames
from lemas_tools.formats.utterance import Utterance
from lemas_tools.formats.words import (
    WordInterval,
    build_alignment_fields,
    normalize_to_alphanumeric,
    parse_words,
)
from lemas_tools.records.paths import create_relative_rewriter
from lemas_tools.records.schema import Record, get_text_field

_OUTER_PUNCTUATION = regex.compile(r"^[\p{P}--[%&#@]]+|[\p{P}--[%&#@]]+$", regex.V1)


def read_lemas_dataset(inputs: Sequence[InputFile], options: ReadOptions) -> Iterator[Record]:
    for source in inputs:
        convert = partial(_create_record, source.base_directory, options)
        yield from (convert_row(location, row, convert) for location, row in source.read_json_rows())


def _create_record(base_directory: Path, options: ReadOptions, row: Record) -> Record:
    if not (key := get_text_field(row, "key")):
        raise RecordError("bad_field", "the row has no `key`")
    columns = {
        "id": "key",
        "audio": "audio" if "audio" in row else "file_name",
        "duration": "dur",
        "text": "txt",
    }
    columns |= {name: name for name in ("lang", "speaker", "source") if name in row}
    fields = rename_columns(row, columns)
    align = msgspec.convert(fields.pop("align", None) or {}, Record)
    fields.setdefault("lang", key[:2])
    fields["normalized_text"] = align.get("txt")
    fields |= build_alignment_fields(get_text_field(fields, "text"), parse_words(align.get("words")))
    return finalize_record(fields, None, base_directory, options)


class LemasDatasetEncoder:
    def __init__(self, output_directory: Path | None) -> None:
        self._format_path = create_relative_rewriter(output_directory) if output_directory else str
        self._keys = UniqueNames()

    def __call__(self, utterance: Utterance) -> bytes:
        if len(lang := utterance.lang or "") != 2:
            raise RecordError("bad_language", "a LEMAS-Dataset key needs a `lang` with a two-letter code")
        if not utterance.is_whole_file():
            raise RecordError(
                "needs_clip",
                "the record is part of a file, and LEMAS-Dataset has no offset;"
                " pipe it through `lemas export --to clips -d DIR` first",
            )
        words = [
            word for word in map(_normalize_word, utterance.words) if word.word and word.end > word.start
        ]
        row = {
            "key": self._keys.claim(f"{lang}_{utterance.id.removeprefix(f'{lang}_')}"),
            "audio": self._format_path(utterance.audio),
            "dur": utterance.duration,
            "txt": utterance.text,
            "align": {"txt": " ".join(word.word for word in words), "words": words},
        }
        return msgspec.json.encode(row) + b"\n"


def _normalize_word(word: WordInterval) -> WordInterval:
    stripped = _OUTER_PUNCTUATION.sub("", word.word.lower())
    return msgspec.structs.replace(
        word, word=stripped if normalize_to_alphanumeric(stripped) or not stripped else word.word
    )
