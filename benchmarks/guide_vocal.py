"""Intelligibility, pitch accuracy and speed of the guide vocal of `lemas sing`."""

import time
import tomllib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import median
from typing import NamedTuple

import numpy as np
import soxr

from benchmarks.common import Table
from lemas_tools.audio.f0 import convert_notes_to_f0
from lemas_tools.audio.time_conversion import SPEECH_SAMPLE_RATE
from lemas_tools.evaluation.metrics.ffe import count_frame_errors
from lemas_tools.evaluation.metrics.wer import count_word_errors
from lemas_tools.models.runtime import Runtime
from lemas_tools.models.swift_f0.loader import PitchTracker
from lemas_tools.models.whisper.recognizer import WhisperRecognizer
from lemas_tools.music.lyrics import set_lyrics
from lemas_tools.music.notes import Note, join_lyrics, serialize_notes
from lemas_tools.singing.guide import GuideSinger
from lemas_tools.synthesis.engine import SYNTH_SAMPLE_RATE

_MARGIN_SECONDS = 0.3


class BenchmarkSong(NamedTuple):
    notes: list[Note]
    lang: str

    @property
    def seconds(self):
        return self.notes[-1].end + _MARGIN_SECONDS


def read_songs(split, lang):
    for song in tomllib.loads(Path(__file__).with_suffix(".toml").read_text("utf-8"))[split]:
        notes, start = [], _MARGIN_SECONDS
        for interval, _, beats in (token.partition(":") for token in song["tune"].split()):
            end = start + float(beats or 1) * 60 / song["tempo"]
            notes += [] if interval == "r" else [Note(start, end, song["key"] + int(interval))]
            start = end
        yield BenchmarkSong(set_lyrics(notes, song[lang].replace("/", "\n"), lang), lang)


def sing_song(singer, song, seed=0):
    voice = singer.get_stock_voice(song.lang, median(note.pitch for note in song.notes))
    return singer.sing(voice, song.notes, song.lang, song.seconds, seed=seed)


def count_pitch_errors(tracker, song, samples):
    """Return four frame counts: errors as in `eval`, total, within 50 cents, and voiced in both tracks."""
    estimate, score = tracker.track(samples), convert_notes_to_f0(serialize_notes(song.notes))
    counts, hz = count_frame_errors(estimate, score), estimate.sample_at(score.times)
    voiced_mask = (hz > 0) & (score.hz > 0)
    in_tune_mask = np.abs(1200 * np.log2(hz[voiced_mask] / score.hz[voiced_mask])) <= 50
    return np.array(
        [
            counts.pitch_errors + counts.voicing_errors,
            counts.frame_count,
            in_tune_mask.sum(),
            voiced_mask.sum(),
        ]
    )


def measure_guide_vocal(split="test") -> Table:
    """Score the stock voices with Whisper-small and SwiftF0, pooled. Chinese errors count characters."""
    runtime = Runtime.choose("light")
    singer = GuideSinger(runtime.fetch("synth", "kokoro"), runtime)
    recognizer, tracker = WhisperRecognizer(runtime.fetch("asr", None), runtime), PitchTracker(runtime)
    table = [("Language", "Songs", "WER", "FFE", "Within 50 cents", "CPU s per audio s", "Times real time")]
    for lang in ("en", "zh"):
        test_songs = list(read_songs(split, lang))
        sing_song(
            singer, test_songs[0]._replace(notes=test_songs[0].notes[:3])
        )  # warm-up: dictionaries and kernels
        with ThreadPoolExecutor(runtime.concurrency) as pool:
            start_time, start_cpu_time = time.perf_counter(), time.process_time()
            takes = list(pool.map(lambda song: sing_song(singer, song), test_songs))
            wall_seconds, cpu_seconds = time.perf_counter() - start_time, time.process_time() - start_cpu_time
        word_counts, frame_counts = np.zeros(2), np.zeros(4)
        for song, take in zip(test_songs, takes, strict=True):
            samples = soxr.resample(take, SYNTH_SAMPLE_RATE, SPEECH_SAMPLE_RATE)
            counts = count_word_errors(
                join_lyrics(song.notes), recognizer.transcribe([samples], lang)[0], lang
            )
            word_counts += counts.errors, counts.units
            frame_counts += count_pitch_errors(tracker, song, samples)
        seconds = sum(song.seconds for song in test_songs)
        quality = (
            f"{word_counts[0] / word_counts[1]:.1%}",
            f"{frame_counts[0] / frame_counts[1]:.3f}",
            f"{frame_counts[2] / frame_counts[3]:.1%}",
        )
        table.append(
            (
                lang,
                str(len(test_songs)),
                *quality,
                f"{cpu_seconds / seconds:.2f}",
                f"{seconds / wall_seconds:.1f}",
            )
        )
    return table
