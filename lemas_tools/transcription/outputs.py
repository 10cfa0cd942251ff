"""The output files of a transcription."""

import re
from contextlib import suppress
from itertools import groupby
from pathlib import Path

from lemas_tools.errors import LemasError
from lemas_tools.files.provenance import hash_file, read_entry, write_entry
from lemas_tools.music.midi_read import read_score
from lemas_tools.music.notes import END_MARK, parse_notes
from lemas_tools.records.origin import get_origin
from lemas_tools.records.read import read_records
from lemas_tools.records.schema import Record, get_number_field, has_failed

OUTPUT_SUFFIXES = (".mid", ".f0.csv", ".svg")

_SIGNATURES = {".mid": END_MARK.encode(), ".csv": b"time,hz", ".svg": b"<svg"}
_ONSET_TOLERANCE_SECONDS = 0.02  # MIDI rounds to ticks
_PHRASE_NUMBER = re.compile(r"-(\d{4,})$")


def has_lemas_signature(path: Path) -> bool:
    """Return False if lemas cannot have written `path`. True does not rule out later edits."""
    return _SIGNATURES.get(path.suffix, b"") in path.read_bytes()


def get_song_midi(phrase: Record) -> Path | None:
    """Return the whole song's MIDI path for a phrase record (`ID.mid` for `ID.0001.mid`), or None."""
    midi, number = phrase.get("midi"), _PHRASE_NUMBER.search(str(phrase.get("id")))
    if isinstance(midi, str) and number and midi.endswith(suffix := f".{number[1]}.mid"):
        return Path(midi.removesuffix(suffix) + ".mid")
    return None


def list_outputs(result: Record, has_picture: bool) -> list[Path]:
    """Return the files written with `result`, including those that no field refers to."""
    if has_failed(result) or not isinstance(midi := result.get("midi"), str):
        return []
    paths = [
        Path(midi.removesuffix(".mid") + suffix) for suffix in OUTPUT_SUFFIXES[: 3 if has_picture else 2]
    ]
    return paths + ([song_midi] if (song_midi := get_song_midi(result)) else [])


def index_transcriptions(manifest: Path, directory: Path, command: str) -> None:
    """Add the unmodified outputs listed in `manifest` to the provenance index, if it lacks them."""
    with suppress(LemasError):  # the file is not such a manifest
        results = (result for result in read_records(manifest) if list_outputs(result, False))
        for _, group in groupby(results, lambda result: get_song_midi(result) or result["midi"]):
            phrases = list(group)
            if read_entry(Path(phrases[0]["midi"]).resolve()):
                return
            _index_song(phrases, manifest.stat().st_mtime_ns, directory, command)


def _index_song(phrases: list[Record], manifest_time: int, directory: Path, command: str) -> None:
    song_midi = get_song_midi(phrases[0])
    origin = get_origin(command, phrases[0] | {"offset": 0} if song_midi else phrases[0])
    expected_onsets = {Path(phrase["midi"]): _list_onsets(phrase, 0) for phrase in phrases}
    if song_midi:
        expected_onsets[song_midi] = [
            onset
            for phrase in phrases
            for onset in _list_onsets(phrase, get_number_field(phrase, "offset") or 0)
        ]
    for path in {path for phrase in phrases for path in list_outputs(phrase, True)}:
        target = path.resolve()
        if not (target.is_relative_to(directory) and target.is_file()) or read_entry(target):
            continue
        # Copying can reset times, so the notes of a MIDI file are compared as well.
        is_older = target.stat().st_mtime_ns <= manifest_time
        if is_older and (path not in expected_onsets or _has_onsets(path, expected_onsets[path])):
            digest = hash_file(target)
            write_entry(target, origin.create_entry(target.parent, digest, digest))


def _list_onsets(record: Record, offset: float) -> list[tuple[float, float]]:
    return [(offset + note.start, note.pitch) for note in parse_notes(record) if note.type != "rest"]


def _has_onsets(midi: Path, expected: list[tuple[float, float]]) -> bool:
    try:
        actual = [note for note in read_score(midi).notes if note.type != "rest"]
    except LemasError:
        return False
    return len(actual) == len(expected) and all(
        abs(note.start - start) <= _ONSET_TOLERANCE_SECONDS and abs(note.pitch - pitch) <= 0.5
        for note, (start, pitch) in zip(actual, expected, strict=True)
    )
