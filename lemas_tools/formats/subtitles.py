"""SubRip and WebVTT. On import, each cue becomes a record that refers to a span of the recording."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

from lemas_tools.errors import RecordError, UsageError
from lemas_tools.formats.cues import Cue, build_cues
from lemas_tools.formats.fields import finalize_record
from lemas_tools.formats.inputs import InputFile, ReadOptions, convert_row, find_audio_by_stem
from lemas_tools.formats.rolling_captions import remove_repeated_text
from lemas_tools.formats.subtitle_cues import TIMING_LINE, SourceCue, parse_cues
from lemas_tools.formats.subtitle_markup import WORD_JOINER, escape_srt, escape_vtt, extract_speaker
from lemas_tools.formats.utterance import Utterance, normalize_whitespace
from lemas_tools.records.schema import Record
from lemas_tools.text.languages import normalize_lang
from lemas_tools.text.tokens import join_words


def read_subtitles(inputs: Sequence[InputFile], options: ReadOptions) -> Iterator[Record]:
    if options.audio and len(inputs) > 1:
        raise UsageError("--audio names the recording of one subtitle file, but there are several")
    for source in inputs:
        source_cues, is_vtt = read_source_cues(source, options.encoding)
        audio, lang = (options.audio.absolute(), None) if options.audio else find_media_file(source)
        stem, common_fields = audio.stem, {"audio": str(audio), "lang": options.lang or lang}
        for cue in source_cues:
            fields = {"id": f"{stem}-{cue.number:04d}", **common_fields}
            location = f"{source.name}, {'cue' if cue.timing else 'after cue'} {cue.number}"
            row = {"timing": cue.timing, "text": cue.text}
            yield convert_row(location, row, partial(_create_record, fields, cue, is_vtt, options))


def read_source_cues(source: InputFile, encoding: str | None) -> tuple[list[SourceCue], bool]:
    """Return the cues, and whether the file is WebVTT."""
    content = source.read_text(encoding).lstrip()
    is_vtt = content[:6].upper() == "WEBVTT" or source.path.suffix.lower() == ".vtt"
    cues = remove_repeated_text(list(parse_cues(content, is_vtt)))
    if content and not is_vtt and not any(cue.timing for cue in cues):
        raise UsageError(f"{source.name} has no cue with a line such as 00:00:01,000 --> 00:00:02,500")
    return cues, is_vtt


def find_media_file(source: InputFile) -> tuple[Path, str | None]:
    """Return the recording that `source` belongs to, and the language in its name, if any.

    `talk.srt` and `talk.en.srt` both belong to `talk.mp4` in the same directory.
    """
    name, lang = Path(Path(source.name).stem), None
    candidates = list(find_audio_by_stem(source.base_directory / name))
    if not candidates and name.suffix:
        candidates = list(find_audio_by_stem(source.base_directory / name.stem))
        with suppress(RecordError):
            lang = normalize_lang(name.suffix[1:])
    if not candidates or not all(map(candidates[0].samefile, candidates)):
        problem = (
            f"could belong to {' or '.join(path.name for path in candidates)}"
            if candidates
            else "has no recording"
        )
        raise UsageError(f"{source.name} {problem} beside it; name the recording with --audio")
    return candidates[0], lang


def check_cue_timing(cue: SourceCue) -> None:
    if not cue.timing:
        raise RecordError("bad_cue", f"the text {cue.text!r:.80} has no timing line START --> END")
    if not cue.start:
        raise RecordError("bad_cue", f"the timing {cue.timing!r:.80} is not START --> END")


def _create_record(fields: Record, cue: SourceCue, is_vtt: bool, options: ReadOptions, row: Record) -> Record:
    check_cue_timing(cue)
    if not cue.lines:
        raise RecordError("bad_cue", "the cue has no text")
    text, speaker = unwrap_lines(cue.lines), extract_speaker(cue.text, is_vtt)
    fields = fields | {"offset": cue.start, "end": cue.end, "text": text, "speaker": speaker}
    return finalize_record(fields, None, Path(), options)


def unwrap_lines(lines: list[str]) -> str:
    """Join `lines` with spaces, except within a script that is written without them."""
    text = ""
    for line in filter(None, lines):
        text = text[:-1] + join_words([text[-1:], line[0]]) + line[1:]
    return text


def encode_srt(utterances: Sequence[Utterance]) -> bytes:
    blocks = (
        "\n".join([str(number), _format_timing(cue, ","), *map(_escape_srt_line, cue.lines)])
        for number, cue in enumerate(build_cues(utterances), 1)
    )
    return "".join(f"{block}\n\n" for block in blocks).encode()


def encode_vtt(utterances: Sequence[Utterance]) -> bytes:
    blocks = ["WEBVTT"]
    for cue in build_cues(utterances):
        voice = f"<v {escape_vtt(normalize_whitespace(cue.speaker))}>" if cue.speaker else ""
        blocks.append(f"{_format_timing(cue, '.')}\n{voice}" + "\n".join(map(_escape_vtt_line, cue.lines)))
    return "".join(f"{block}\n\n" for block in blocks).encode()


def _escape_srt_line(line: str) -> str:
    line = escape_srt(line)
    return WORD_JOINER + line.replace(">", f"{WORD_JOINER}>") if TIMING_LINE.match(line) else line


def _escape_vtt_line(line: str) -> str:
    line = escape_vtt(line)
    return line.replace(":", "&#58;") if TIMING_LINE.match(line) else line


def _format_timing(cue: Cue, decimal_mark: str) -> str:
    start = round(cue.start * 1000)
    return " --> ".join(
        f"{ms // 3_600_000:02d}:{ms // 60_000 % 60:02d}:{ms // 1000 % 60:02d}{decimal_mark}{ms % 1000:03d}"
        for ms in (start, max(round(cue.end * 1000), start + 1))
    )
