"""Accuracy, time and memory of dubbing; the latency of a warm process; and the cost of arrays."""

import json
import subprocess
import tempfile
import time
from itertools import cycle, islice, pairwise
from pathlib import Path
from statistics import median

import numpy as np

from benchmarks.common import LEMAS, Table, run_command
from lemas_tools import Eval, Synth
from lemas_tools.audio.array import read_audio_array
from lemas_tools.audio.read import read_audio
from lemas_tools.audio.write import open_audio_writer
from lemas_tools.formats.dub_script import read_dub_script
from lemas_tools.models.runtime import Runtime
from lemas_tools.phonetics.reading import read_words
from lemas_tools.phonetics.sentence import Sentence
from lemas_tools.records.arrays import wrap_array
from lemas_tools.synthesis.engine import SYNTH_SAMPLE_RATE
from lemas_tools.synthesis.light import LightEngine
from lemas_tools.takes.checker import TakeChecker

SYNTH = [*LEMAS, "synth", "--tier", "light", "--lang", "en"]
SUBJECTS = ["The doctor", "My sister", "Our driver", "The old man", "Her friend"]
PREDICATES = [
    *("is here.", "left early.", "lost the key.", "will call you.", "wants some tea.", "missed the train."),
    *("never came back.", "opened the door.", "knows the answer.", "is waiting outside."),
]
TEXTS = [f"{subject} {predicate}" for predicate in PREDICATES for subject in SUBJECTS]
CUE_INTERVALS = (2.2, 1.5, 1.8, 1.1, 3.0, 1.3, 1.6)
ONSET_AMPLITUDE = 0.01  # -40 dBFS


def write_subtitles(path, starts):
    """Show each cue for 1 s, which is shorter than most take to say."""

    def format_time(seconds):
        return f"{int(seconds) // 3600:02d}:{int(seconds) // 60 % 60:02d}:{seconds % 60:06.3f}".replace(
            ".", ","
        )

    cues = enumerate(zip(starts, cycle(TEXTS), strict=False), 1)
    path.write_text(
        "".join(
            f"{n}\n{format_time(start)} --> {format_time(start + 1)}\n{text}\n\n" for n, (start, text) in cues
        )
    )
    return path


def write_backing(path, seconds, sample_rate=16_000):
    times = np.arange(10 * sample_rate) / sample_rate
    chord = sum(0.05 * np.sin(2 * np.pi * hz * times) for hz in (110, 165, 277))
    with open_audio_writer(path, sample_rate, 1) as write:
        for _ in range(seconds // 10):
            write(chord[:, None])
    return path


def measure_dub_accuracy(cue_count=50) -> Table:
    """Onsets are measured in the audio. Whisper transcribes the whole track."""
    starts = np.cumsum(list(islice(cycle(CUE_INTERVALS), cue_count)))
    with tempfile.TemporaryDirectory() as directory:
        script = read_dub_script(write_subtitles(Path(directory, "dub.srt"), starts))
        [dub] = Synth(directory, lang="en", tier="light")([script])
        is_audible = np.abs(read_audio(dub["audio"]).samples[:, 0]) > ONSET_AMPLITUDE
        [scored] = Eval("wer", tier="light")([dub])
    audible_times, sentences = np.flatnonzero(is_audible) / SYNTH_SAMPLE_RATE, dub["sentences"]
    errors = audible_times[audible_times.searchsorted(starts - 0.03)] - starts
    speeds = [sentence["speed"] for sentence in sentences]
    return [
        ("Cues", "Sped up", "Highest speed", "Worst onset error", "Overlaps", "Faults", "WER"),
        (
            str(cue_count),
            str(sum(speed > 1 for speed in speeds)),
            f"{max(speeds):.2f}",
            f"{1000 * np.abs(errors).max():.0f} ms",
            str(sum(before["end"] > after["start"] for before, after in pairwise(sentences))),
            str(len(dub.get("faults", []))),
            f"{scored['metrics']['wer']:.1%}",
        ),
    ]


def measure_dub_scaling(track_seconds=(10, 3600)) -> Table:
    """Spread three cues over a backing, so that only the length of the track differs."""
    rows = [("Track", "Command", "Peak memory", "Library")]
    for seconds in track_seconds:
        with tempfile.TemporaryDirectory() as name:
            subtitles = write_subtitles(Path(name, "dub.srt"), np.linspace(0, seconds - 2, 3))
            backing, output = write_backing(Path(name, "backing.wav"), seconds), Path(name, "dub.wav")
            _, usage = run_command(*SYNTH, subtitles, "--backing", backing, "-o", output)
            stage = Synth(file=output, backing=backing, lang="en", tier="light")
            library_seconds = _measure_seconds(list, stage([read_dub_script(subtitles)]))
        rows += [
            (
                f"{seconds} s",
                f"{usage.seconds:.1f} s",
                f"{usage.megabytes:.0f} MB",
                f"{library_seconds:.1f} s",
            )
        ]
    return rows


def measure_warm_requests(request_count=5) -> Table:
    """Compare a request with the calls of its models alone. The first request of each process is excluded."""
    runtime, texts = Runtime.choose("light"), iter(reversed(TEXTS))  # a repeated text would be cached
    engine, checker = LightEngine(runtime.fetch("synth", None), runtime), TakeChecker(runtime)
    voice = engine.stock_voice(None, "en")

    def run_models(text, is_checked):
        sentence = Sentence(tuple(read_words(text, "en")), "en")
        samples = engine.speak(voice, sentence, engine.plan(voice, sentence).seconds, 0)
        return is_checked and checker.check(samples, SYNTH_SAMPLE_RATE, text, "en")

    def send_request(process, text):
        process.stdin.write(json.dumps({"text": text}).encode() + b"\n")
        assert "audio" in json.loads(process.stdout.readline())

    rows = [("Request", "Models alone", "Coprocess", "Ratio")]
    for is_checked in (True, False):
        with tempfile.TemporaryDirectory() as directory:
            command = [*SYNTH, "-q", "-d", directory, "--check" if is_checked else "--no-check"]
            with subprocess.Popen(command, 0, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
                _, *pairs = [
                    (
                        _measure_seconds(run_models, text, is_checked),
                        _measure_seconds(send_request, process, text),
                    )
                    for text in islice(texts, 1 + request_count)
                ]
        model_seconds, request_seconds = map(median, zip(*pairs, strict=True))
        ratio = f"{request_seconds / model_seconds:.2f}"
        rows += [
            (
                "Default" if is_checked else "`--no-check`",
                f"{model_seconds:.2f} s",
                f"{request_seconds:.2f} s",
                ratio,
            )
        ]
    return rows


def measure_array_overhead(track_seconds=(10, 3600)) -> Table:
    """Time what a stage adds for an array: its temporary file, and reading a result back."""
    rows = [("Audio at 16 kHz", "Array in and out", "Reading a file")]
    for seconds in track_seconds:
        with tempfile.TemporaryDirectory() as directory:
            audio = read_audio_array(path := write_backing(Path(directory, "a.wav"), seconds))
            timings = (
                _measure_seconds(read_audio_array, wrap_array(audio)),
                _measure_seconds(read_audio, path),
            )
        rows += [(f"{seconds} s", *(f"{1000 * timing:.0f} ms" for timing in timings))]
    return rows


def _measure_seconds(function, *arguments):
    start_time = time.perf_counter()
    function(*arguments)
    return time.perf_counter() - start_time
