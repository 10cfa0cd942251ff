"""Scores. A file is imported as one record, and a song's phrases are exported as one file."""

import os
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from itertools import groupby, pairwise
from pathlib import Path

from lemas_tools.errors import RecordError
from lemas_tools.formats.inputs import InputFile, ReadOptions, create_failed_record, locate_file
from lemas_tools.formats.lyric_lines import build_lyric_lines, has_written_lines
from lemas_tools.formats.song_utterance import (
    SongUtterance,
    collect_song_notes,
    create_score_record,
    get_song_language,
    get_song_name,
)
from lemas_tools.music.midi_read import read_score
from lemas_tools.music.midi_write import MAX_TEMPO, MIN_TEMPO, encode_midi
from lemas_tools.music.musicxml_write import encode_musicxml
from lemas_tools.music.notes import Note, split_into_words
from lemas_tools.music.score_text import index_syllables
from lemas_tools.music.ultrastar import encode_ultrastar, parse_headers
from lemas_tools.music.utau import encode_ustx
from lemas_tools.music.voice import DEFAULT_TEMPO
from lemas_tools.records.schema import Record
from lemas_tools.text.languages import parse_lang_option

_MIN_LINE_BREAK_REST_SECONDS = 1.0


def read_score_files(inputs: Sequence[InputFile], options: ReadOptions) -> Iterator[Record]:
    lang = parse_lang_option(options.lang)
    for source in inputs:
        try:
            score = read_score(source.path, options.track, options.encoding, lang, options.verse)
        except RecordError as error:
            message = error.message.replace(source.path.name, "the file", 1)  # the id has the file name
            yield create_failed_record(source.name, source.name, RecordError(error.code, message))
            continue
        fields = {"id": Path(source.name).stem, "duration": round(score.notes[-1].end, 6), "lang": score.lang}
        head, is_copy = source.read_head(), source.name != str(source.path)
        fields["midi"] = str(source.path.absolute()) if head.startswith("MThd") and not is_copy else None
        fields |= {"tempo": score.tempo, "text": score.text}
        audio = options.audio or _find_ultrastar_audio(head, source.base_directory)
        yield create_score_record(fields, score.notes, audio, options)


def _find_ultrastar_audio(head: str, directory: Path) -> Path | None:
    headers = parse_headers(head) if head.lstrip().startswith("#") else {}
    paths = (locate_file(headers[key], [directory]) for key in ("VOCALS", "AUDIO", "MP3") if headers.get(key))
    return next((Path(path).resolve() for path in paths if path), None)


def encode_midi_document(utterances: Sequence[SongUtterance], tempo: float = DEFAULT_TEMPO) -> bytes:
    return encode_midi(collect_song_notes(utterances), tempo)


def encode_musicxml_document(utterances: Sequence[SongUtterance], tempo: float | None = None) -> bytes:
    if not utterances:
        return b""
    notes = _collect_indexed_notes(utterances)
    lines = _split_into_lines(notes, utterances) if has_written_lines(utterances) else [notes]
    return encode_musicxml(lines, get_song_name(utterances), tempo or _get_song_tempo(utterances))


def encode_ustx_document(utterances: Sequence[SongUtterance], tempo: float | None = None) -> bytes:
    if not utterances:
        return b""
    notes = _collect_indexed_notes(utterances)
    return encode_ustx(notes, get_song_name(utterances), tempo or _get_song_tempo(utterances))


def encode_ultrastar_document(utterances: Sequence[SongUtterance], directory: Path) -> bytes:
    """`directory` is that of the file, which names its recordings by relative paths."""
    if not utterances:
        return b""
    name, record = get_song_name(utterances), utterances[0].record
    paths = {
        field: Path(os.path.relpath(path, directory)).as_posix()
        for field in ("audio", "mixture", "accompaniment")
        if isinstance(path := record.get(field), str) and path
    }
    headers = {"TITLE": name, "ARTIST": utterances[0].speaker or "Unknown"}
    headers["MP3"] = paths.get("mixture") or paths.get("audio") or f"{name}.mp3"
    if len(paths) == 3:
        headers |= {"VOCALS": paths["audio"], "INSTRUMENTAL": paths["accompaniment"]}
    return encode_ultrastar(_split_into_lines(_collect_indexed_notes(utterances), utterances), headers)


def _collect_indexed_notes(utterances: Sequence[SongUtterance]) -> list[Note]:
    return index_syllables(collect_song_notes(utterances), get_song_language(utterances))


def _get_song_tempo(utterances: Sequence[SongUtterance]) -> float:
    tempo = utterances[0].record.get("tempo")
    return tempo if isinstance(tempo, int | float) and MIN_TEMPO <= tempo <= MAX_TEMPO else DEFAULT_TEMPO


def _split_into_lines(notes: list[Note], utterances: Sequence[SongUtterance]) -> list[list[Note]]:
    """Return the notes of each line of the lyrics. Humming starts a line after a long rest."""
    starts = [line.start - 1e-4 for line in build_lyric_lines(utterances)]
    words = split_into_words(notes)
    starts += [
        word[0].start
        for previous, word in pairwise(words)
        if not word[0].lyric and word[0].start - previous[-1].end >= _MIN_LINE_BREAK_REST_SECONDS
    ]
    starts.sort()
    lines = groupby(words, lambda word: bisect_right(starts, word[0].start))
    return [[note for word in line for note in word] for _, line in lines]
