"""Print partitura's reading of MusicXML files: one JSON line each, with the top line as [seconds, pitch]."""

import json
import sys
import warnings
import zipfile
from xml.etree import ElementTree

import numpy as np
import partitura
from partitura import score


def find_vocal_part(path):
    """Return the first part that has lyrics. partitura reads neither lyrics nor transpositions."""
    if zipfile.is_zipfile(path):
        archive = zipfile.ZipFile(path)
        container = ElementTree.fromstring(archive.read("META-INF/container.xml"))
        path = archive.open(container.find(".//{*}rootfile").get("full-path"))
    return next(
        part for part in ElementTree.parse(path).iterfind("part") if part.find(".//lyric/text") is not None
    )


def read_top_line(path):
    element, parts = find_vocal_part(path), partitura.load_musicxml(path).parts
    part = next(part for part in parts if part.id == element.get("id"))
    for other in parts:  # a score prints its tempos in one part
        for tempo in other.iter_all(score.Tempo) if other is not part else ():
            position = part.inv_quarter_map(other.quarter_map(tempo.start.t))
            part.add(score.Tempo(tempo.bpm, tempo.unit), round(float(position)))
    part = score.unfold_part_maximal(part, ignore_leaps=False)
    origin = float(part.quarter_map(0))
    tempos = {0.0: 120} | {
        float(part.quarter_map(tempo.start.t)) - origin: 60e6 / tempo.microseconds_per_quarter
        for tempo in part.iter_all(score.Tempo)
    }
    positions = [*tempos, 1e6]
    seconds = [0, *np.cumsum(np.diff(positions) * 60 / list(tempos.values()))]
    semitones, octaves = (
        int(element.findtext(f".//transpose/{tag}", "0")) for tag in ("chromatic", "octave-change")
    )
    pitch_by_tick = {}
    for note in part.notes_tied:
        if not isinstance(note, score.GraceNote):
            pitch_by_tick[note.start.t] = max(note.midi_pitch, pitch_by_tick.get(note.start.t, 0))
    return [
        (np.interp(part.quarter_map(tick) - origin, positions, seconds), pitch + semitones + 12 * octaves)
        for tick, pitch in sorted(pitch_by_tick.items())
    ]


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for path in sys.argv[1:]:
        try:
            print(json.dumps(read_top_line(path)))
        except Exception as error:
            print(json.dumps(repr(error)))
