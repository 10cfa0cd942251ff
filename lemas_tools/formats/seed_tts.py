"""Seed-TTS-eval lists: a line for each utterance, whose generated audio is NAME.wav in the root directory."""

import os
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

from lemas_tools.errors import RecordError
from lemas_tools.formats.fields import finalize_record
from lemas_tools.formats.inputs import (
    InputFile,
    ReadOptions,
    convert_row,
    create_failed_record,
    find_audio_by_stem,
    locate_file,
)
from lemas_tools.records.read import is_audio
from lemas_tools.records.schema import Record

_COLUMNS_BY_COUNT = {
    2: ("id", "text"),
    3: ("id", "text", "prompt"),
    4: ("id", "prompt_text", "prompt", "text"),
    5: ("id", "prompt_text", "prompt", "text", "recording"),
}
_LAYOUT_ERROR = "expected name|prompt text|prompt audio|text, optionally |recording; a text cannot contain |"


def read_seed_tts_lists(inputs: Sequence[InputFile], options: ReadOptions) -> Iterator[Record]:
    for source in inputs:
        convert = partial(_create_record, source, options)
        with source.open() as file:
            for line_number, raw_line in enumerate(
                (line for block in file for line in block.splitlines()), 1
            ):
                location = f"{source.name}:{line_number}"
                try:
                    line = raw_line.decode("utf-8-sig")
                except UnicodeDecodeError:
                    error = RecordError("bad_row", "the line is not UTF-8; save the list as UTF-8")
                    yield create_failed_record(location, raw_line.decode(errors="backslashreplace"), error)
                    continue
                if line.replace("|", "").strip():
                    yield convert_row(location, {"line": line}, convert)


def _create_record(source: InputFile, options: ReadOptions, row: Record) -> Record:
    cells = [cell.strip() for cell in row["line"].strip().rstrip("|").split("|")]
    fields: Record = dict(zip(_COLUMNS_BY_COUNT.get(len(cells), ()), cells, strict=False))
    path_fields = [name for name in ("prompt", "recording") if fields.get(name)]
    if (
        not fields.get("id")
        or "\0" in row["line"]
        or not all(is_audio(Path(fields[name])) for name in path_fields)
    ):
        raise RecordError("bad_row", _LAYOUT_ERROR)
    list_directory = Path(source.name).parent.resolve()
    for name in path_fields:
        fields[name] = os.path.normpath(
            locate_file(fields[name], [list_directory, source.base_directory])
            or list_directory / fields[name]
        )
    if recording := fields.pop("recording", None):
        fields["ref"] = {"audio": recording}
    name = fields["id"].removesuffix(".wav")
    generated = next(find_audio_by_stem(source.base_directory / name), None)
    return finalize_record(
        fields | {"id": name, "audio": f"{name}.wav"}, generated, source.base_directory, options
    )
