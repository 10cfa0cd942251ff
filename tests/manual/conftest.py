"""The input files that the manual's Python examples name, synthesized once."""

import mido
import numpy as np
import pytest
import soxr

from lemas_tools import write_records
from lemas_tools.audio.read import Audio
from lemas_tools.audio.write import write_audio
from lemas_tools.model_check import espeak
from scripts import demo_song

CORPUS_TEXTS = {"talk": "See you on Monday.", "me": "Nobody knew why the lights went out."}
MELODY = [("Down ", 60), ("by ", 62), ("the ", 64), ("old ", 62), ("mill ", 64), ("stream ", 60)]


def write_speech(path, text):
    samples = soxr.resample(np.pad(espeak.synthesize_speech(text), 4000), espeak.SAMPLE_RATE, 24_000)
    write_audio(path, Audio(samples[:, None], 24_000))


def write_melody(path):
    """Write one track named Melody, with a lyric event on each note."""
    track = mido.MidiTrack([mido.MetaMessage("track_name", name="Melody")])
    for lyric, pitch in MELODY:
        track.append(mido.MetaMessage("lyrics", text=lyric))
        track.append(mido.Message("note_on", note=pitch, velocity=80))
        track.append(mido.Message("note_off", note=pitch, time=360))
    mido.MidiFile(tracks=[track]).save(path)


@pytest.fixture(scope="module")
def input_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("inputs")
    for name, text in CORPUS_TEXTS.items():
        write_speech(directory / f"{name}.wav", text)
    records = [
        {"id": name, "audio": str(directory / f"{name}.wav"), "text": text, "lang": "en"}
        for name, text in CORPUS_TEXTS.items()
    ]
    mislabelled = records[1] | {"id": "mislabelled", "text": "Please bring two loaves of bread today."}
    for name in ("corpus.jsonl", "corpus.jsonl.gz"):
        write_records([*records, mislabelled], directory / name)

    # `train` needs word times, and no example checks their accuracy.
    for record in records:
        record["words"] = [
            {"word": word, "start": 0.2 * index, "end": 0.2 * (index + 1)}
            for index, word in enumerate(record["text"].split(), 1)
        ]
    write_records(records, directory / "clean.jsonl")
    aligned = [
        {"id": "kept", "lang": "en", "confidence": 0.45},
        {"id": "low-confidence", "lang": "en", "confidence": 0.45, "source": "yodas"},
        {"id": "german", "lang": "de", "confidence": 0.9},
    ]
    write_records(aligned, directory / "aligned.jsonl")
    rows = [f"{name}|{text}|{text}\n" for name, text in CORPUS_TEXTS.items()]
    (directory / "metadata.csv").write_text("".join(rows))

    for name in ("tune.mid", "tune.kar"):
        write_melody(directory / name)
    write_speech(directory / "vocal.wav", "Row your boat")
    demo_song.mix_accompaniment(directory / "vocal.wav", directory / "song.mp3")
    return directory
