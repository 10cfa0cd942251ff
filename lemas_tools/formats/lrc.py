"""LRC lyrics. On import, each line becomes a record that refers to a span of the recording."""

from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

from lemas_tools.audio.read import read_audio_info
from lemas_tools.errors import RecordError, UsageError
from lemas_tools.formats.fields import finalize_record
from lemas_tools.formats.inputs import InputFile, ReadOptions, convert_row
from lemas_tools.formats.lyric_lines import build_lyric_lines
from lemas_tools.formats.subtitles import find_media_file
from lemas_tools.formats.utterance import Utterance
from lemas_tools.formats.words import WordInterval, build_alignment_fields
from lemas_tools.music.lrc import LrcLine, format_lrc, parse_lrc
from lemas_tools.records.schema import Record


def read_lrc_files(inputs: Sequence[InputFile], options: ReadOptions) -> Iterator[Record]:
    for source in inputs:
        content = source.read_text(options.encoding)
        try:
            lines = parse_lrc(content)
        except RecordError as error:
            raise UsageError(f"{source.name}: {error}") from None
        if not lines and content.strip():
            raise UsageError(f"{source.name} has no line such as [01:02.50]words")
        yield from create_line_records(lines, source, options)


def create_line_records(
    lines: Sequence[LrcLine], source: InputFile, options: ReadOptions
) -> Iterator[Record]:
    """Yield a record for each timed line of lyrics."""
    audio, lang = (options.audio.absolute(), None) if options.audio else find_media_file(source)
    for number, line in enumerate(lines, 1):
        common_fields = {
            "id": f"{audio.stem}-{number:04d}",
            "audio": str(audio),
            "lang": options.lang or lang,
        }
        row = {"offset": line.start, "end": line.end, "text": line.text, "line": number}
        yield convert_row(
            f"{source.name}, line {number}", row, partial(_create_record, common_fields, line, options)
        )


def _create_record(common_fields: Record, line: LrcLine, options: ReadOptions, row: Record) -> Record:
    end = line.end or (read_audio_info(common_fields["audio"]).duration if line.words else None)
    words = [
        WordInterval(
            word.text,
            round(max(0, word.start - line.start), 6),
            round(max(0, (word.end or end or 0) - line.start), 6),
        )
        for word in line.words
    ]
    alignment_fields = (
        build_alignment_fields(line.text, words) if all(word.start <= word.end for word in words) else {}
    )
    return finalize_record(common_fields | row | alignment_fields, None, Path(), options)


def encode_lrc(utterances: Sequence[Utterance]) -> bytes:
    return format_lrc(line._replace(words=()) for line in build_lyric_lines(utterances)).encode()


def encode_enhanced_lrc(utterances: Sequence[Utterance]) -> bytes:
    return format_lrc(build_lyric_lines(utterances)).encode()
