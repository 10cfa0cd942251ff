"""NeMo manifests. The reader also accepts any JSONL with common field names."""

from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

import msgspec

from lemas_tools.errors import RecordError, UsageError
from lemas_tools.files import read_text
from lemas_tools.formats.fields import finalize_record, rename_row
from lemas_tools.formats.inputs import InputFile, ReadOptions, convert_row, locate_file
from lemas_tools.formats.utterance import Utterance
from lemas_tools.records.schema import Record, get_text_field


def read_nemo_manifests(inputs: Sequence[InputFile], options: ReadOptions) -> Iterator[Record]:
    for source in inputs:
        directories = [str(source.base_directory), str(Path.cwd())]  # as NeMo searches
        convert = partial(_create_record, source.base_directory, directories, options)
        yield from (convert_row(location, row, convert) for location, row in source.read_json_rows())


def _create_record(base_directory: Path, directories: list[str], options: ReadOptions, row: Record) -> Record:
    fields = rename_row(row, options.columns)
    if "text" not in fields and (name := get_text_field(fields, "text_filepath")):
        try:
            fields["text"] = read_text(Path(locate_file(name, directories) or base_directory / name)).strip()
        except (UsageError, OSError, ValueError) as error:
            raise RecordError("bad_text", str(error)) from None
    return finalize_record(
        fields, locate_file(get_text_field(fields, "audio") or "", directories), base_directory, options
    )


class NemoEncoder:
    """Paths stay absolute, since NeMo tries a relative one in its working directory first."""

    def __init__(self, output_directory: Path | None) -> None:
        pass

    def __call__(self, utterance: Utterance) -> bytes:
        row = {"audio_filepath": utterance.audio, "duration": utterance.duration, "text": utterance.text}
        extra_fields = {
            name: value for name, value in utterance.record.items() if name not in ("audio", *row)
        }
        return msgspec.json.encode(row | extra_fields) + b"\n"
