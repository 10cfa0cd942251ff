"""Score formats: MusicXML against an independent reader, and the speed of every reader and writer."""

import json
import logging
import random
import tempfile
import timeit
import zipfile
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import soundfile

from benchmarks.common import LEMAS, Table, install_peer_environment, measure_command, run_command
from lemas_tools.errors import RecordError
from lemas_tools.formats.inputs import ReadOptions
from lemas_tools.music.midi_read import read_score
from lemas_tools.music.notes import Note, make_contiguous, resolve_slurs, serialize_notes
from lemas_tools.stages.export import export_records
from lemas_tools.stages.import_ import import_records

_SAMPLE_SIZE = 100
_FORMATS = ("midi", "musicxml", "ustx", "ultrastar", "ds", "ass", "diffsinger")
_LINE = ["paper", "+", "boats", "are", "drifting", "+", "-", "down", "the", "river", "+", "-", "tonight", "+"]


def list_vocal_scores():
    """Return the MusicXML files of music21's corpus that have lyrics."""
    corpus = Path(find_spec("music21").origin).parent / "corpus"

    def has_lyrics(path):
        if path.suffix != ".mxl":
            return path.suffix in (".xml", ".musicxml") and b"</lyric>" in path.read_bytes().replace(
                b"\0", b""
            )
        with zipfile.ZipFile(path) as archive:
            return any(b"</lyric>" in archive.read(name).replace(b"\0", b"") for name in archive.namelist())

    return list(filter(has_lyrics, sorted(corpus.rglob("*.*"))))


def compare_with_peer(path, expected):
    try:
        actual = [(note.start, note.pitch) for note in read_score(path).notes if note.type != "rest"]
    except RecordError:
        return "Not read"
    if isinstance(expected, str):
        return "Read, but partitura fails"
    is_equal = len(actual) == len(expected) and np.allclose(actual, expected, rtol=0, atol=1e-3)
    return "Equal" if is_equal else "Different"


def measure_musicxml_agreement(seed=0) -> Table:
    paths = random.Random(seed).sample(list_vocal_scores(), _SAMPLE_SIZE)
    python = install_peer_environment("partitura", "partitura")
    readings, _ = run_command(python, Path(__file__).with_name("peer_musicxml.py"), *paths)
    logging.disable(logging.WARNING)
    results = list(map(compare_with_peer, paths, readings))
    logging.disable(logging.NOTSET)
    rows = [("Every pitch, and every onset to 1 ms", "Scores", "Files")]
    for result in sorted(set(results)):
        names = [path.name for path, other in zip(paths, results, strict=True) if other == result]
        rows.append((result, str(len(names)), "" if result == "Equal" else ", ".join(sorted(names))))
    return rows


def create_song(directory, line_count):
    """Return the record of a song of 5 s per line, with a silent recording."""
    notes = [
        Note(start := 0.5 + 5 * line + index / 4, start + 0.25, 60 + index % 8, lyric)
        for line in range(line_count)
        for index, lyric in enumerate(_LINE)
    ]
    soundfile.write(audio := directory / "song.wav", np.zeros(5 * line_count * 44100, np.int16), 44100)
    notes = serialize_notes(make_contiguous(resolve_slurs(notes), 5 * line_count))
    return {"id": "song", "audio": str(audio), "duration": 5 * line_count, "lang": "en", "notes": notes}


def measure_format_speed(directory, record, name):
    """Return seconds: export and import through the library, then through the command."""
    output_directory, manifest = directory / name, directory / "song.jsonl"
    manifest.write_text(json.dumps(record))
    export = partial(export_records, [record], name, folder=output_directory, force=True)
    export()
    path = output_directory if name == "diffsinger" else next(output_directory.glob("song.*"))
    audio = None if name == "diffsinger" else Path(record["audio"])
    calls = (export, lambda: list(import_records([path], None, ReadOptions(audio=audio))))
    commands = (
        ["export", manifest, "--to", name, "-d", directory / f"{name}-command"],
        ["import", path, *(["--audio", audio] if audio else [])],
    )
    return [
        *(min(timeit.repeat(call, number=1, repeat=3)) for call in calls),
        *(measure_command([*LEMAS, *command], directory / "stdout").seconds for command in commands),
    ]


def measure_score_speed(line_counts=(1, 48)) -> Table:
    """Time each format on a phrase and on a four-minute song. The baseline is MIDI."""
    rows = [("Song", "Format", "Export, library", "Import, library", "Export, command", "Import, command")]
    for line_count in line_counts:
        with tempfile.TemporaryDirectory() as name:
            record = create_song(Path(name), line_count)
            timings = {format_: measure_format_speed(Path(name), record, format_) for format_ in _FORMATS}
        for format_, seconds in timings.items():
            pairs = zip(seconds, timings["midi"], strict=True)
            cells = (f"{1000 * actual:,.1f} ms ({actual / baseline:.1f}x)" for actual, baseline in pairs)
            rows.append((f"{record['duration']} s, {len(_LINE) * line_count} notes", format_, *cells))
    return rows
