"""Read SubRip or WebVTT subtitles as the script of a dub: one record with `cues`, and no recording."""

import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path

from lemas_tools.errors import RecordError
from lemas_tools.formats.fields import parse_seconds
from lemas_tools.formats.inputs import InputFile
from lemas_tools.formats.subtitle_cues import SourceCue
from lemas_tools.formats.subtitle_markup import extract_lines, extract_speaker
from lemas_tools.formats.subtitles import check_cue_timing, read_source_cues, unwrap_lines
from lemas_tools.records.schema import Record, mark_failed
from lemas_tools.text.annotations import find_annotations
from lemas_tools.text.languages import normalize_lang

_LABEL = re.compile(r"[\s\-–—>]*(?:\[(?P<bracketed>[^\[\]]+)\]:?|(?P<name>[^:：\[\]]{1,40})[:：])\s*")
_LINE_OR_VOICE = re.compile(r"\n|(?=<v[\s.])")


def read_dub_script(path: str | Path, speaker_names: Collection[str] = (), lang: str | None = None) -> Record:
    """Return a record with `cues`. Without `lang`, a name such as `film.de.srt` gives the language.

    A cue's `speaker` is its voice tag, an upper-case label, or a label that is in `speaker_names`.
    """
    path = Path(path)
    source_cues, is_vtt = read_source_cues(InputFile(path, str(path), path.parent), None)
    record: Record = {"id": path.stem}
    if not lang and (suffix := Path(path.stem).suffix):
        with suppress(RecordError):
            lang = normalize_lang(suffix[1:])
    record |= {"lang": lang} if lang else {}
    names, cues = {name.casefold() for name in speaker_names}, list[Record]()
    for cue in source_cues:
        try:
            cues += _split_by_speaker(cue, is_vtt, names)
        except RecordError as error:
            return mark_failed(record, "read", RecordError(error.code, f"cue {cue.number}: {error}"))
    return record | {"cues": cues}


def _split_by_speaker(cue: SourceCue, is_vtt: bool, names: Collection[str]) -> Iterator[Record]:
    """Yield a cue for each speaker's turn. They share the time in proportion to their text."""
    check_cue_timing(cue)
    start, end = parse_seconds(cue.start, "start"), parse_seconds(cue.end, "end")
    # Rolling captions have fewer lines than their text, since the repeated ones were removed.
    is_whole = cue.lines == extract_lines(cue.text, is_vtt)
    parts = _LINE_OR_VOICE.split(cue.text) if is_whole and "<v" in cue.text else [cue.text]
    turns: list[tuple[str, list[str]]] = []
    for part in parts:
        voice = extract_speaker(part, is_vtt)
        for line in extract_lines(part, is_vtt) if is_whole else cue.lines:
            label, line = _split_label(line, names)
            speaker = voice or label
            if not turns or speaker not in ("", turns[-1][0]):
                turns.append((speaker, []))
            turns[-1][1].append(line)
    texts = [(speaker, text) for speaker, lines in turns if (text := unwrap_lines(lines))]
    seconds_per_character = (end - start) / max(1, sum(len(text) for _, text in texts))
    for speaker, text in texts:
        times = {
            "start": round(start, 3),
            "end": round(start := start + seconds_per_character * len(text), 3),
        }
        yield times | {"text": text} | ({"speaker": speaker} if speaker else {})


def _split_label(line: str, names: Collection[str]) -> tuple[str, str]:
    """Return the speaker that `line` starts with, or "", and the text to speak."""
    if label := _LABEL.match(line):
        name = (label["bracketed"] or label["name"]).strip()
        is_annotation = any(start <= label.start("name") < end for start, end in find_annotations(line))
        if name.casefold() in names or is_annotation:
            return name, line[label.end() :]
    return "", line
