"""Podcast edits: fillers planted in real speech, music under new words, and the time of each removal."""

import json
import os
import sys
import tempfile
from pathlib import Path

import numpy as np
import soundfile

from benchmarks.common import LEMAS, Table, load_records, measure_command
from benchmarks.edits import repeat_words
from benchmarks.planted_fillers import PlantedClip, insert_fillers, synthesize_fillers
from lemas_tools.audio.read import stream_mono
from lemas_tools.audio.time_conversion import SPEECH_SAMPLE_RATE, to_samples
from lemas_tools.audio.write import open_audio_writer
from lemas_tools.editing.background import BackgroundSeparator
from lemas_tools.editing.patch import build_replacement_splice
from lemas_tools.editing.plan import WordChange
from lemas_tools.editing.window import EditWindow
from lemas_tools.models.runtime import Runtime
from lemas_tools.records.write import write_records
from lemas_tools.stages.edit import Edit

_MIN_REMOVED_ENERGY = 0.9  # of a filler that counts as removed
_MAX_CUT_FRACTION = 0.5  # of the duration of a word that counts as kept
_UNLABELLED_LANGS = ("de", "fr", "id", "pt", "ru", "vi", "zh")

_BANDS_HZ = ((30, 120), (120, 500), (500, 2000), (2000, 7000))

_LIBRARY_SCRIPT = """
import json, sys
from lemas_tools import Edit, read_records
list(Edit(file=sys.argv[2], tier="light", **json.loads(sys.argv[3]))(read_records(sys.argv[1])))
"""


def measure_filler_removal() -> Table:
    """Count the planted fillers and the words that `--remove-fillers` removes."""
    timing, rng = load_records("timing"), np.random.default_rng(1)
    synthetic_fillers = synthesize_fillers(("af_sarah", "bm_george"))
    records = [record for record in timing if record["source"] == "timit"][1::3]
    records += [record for record in timing if record["source"] != "timit"][3::6]
    clips = [insert_fillers(record, record["ref"]["words"], synthetic_fillers, rng) for record in records]
    rows = [("Transcript", "Fillers removed", "Words removed")]
    with tempfile.TemporaryDirectory() as directory:
        edit, requests = Edit(Path(directory, "out"), tier="light", remove_fillers=True), []
        for index, clip in enumerate(clips):
            soundfile.write(audio := f"{directory}/{index}.wav", clip.samples, SPEECH_SAMPLE_RATE, "FLOAT")
            requests.append({"audio": audio, "lang": clip.record["lang"], "text": clip.record["text"]})
        rows.append(("Given, without the fillers", *_format_counts(clips, edit(requests))))
        untranscribed = [request | {"text": ""} for request in requests[::2]]
        rows.append(("Whisper's", *_format_counts(clips[::2], edit(untranscribed))))

        speech = [record for record in load_records("speech") if record["source"] != "lemas"]
        fluent = [r for lang in _UNLABELLED_LANGS for r in [r for r in speech if r["lang"] == lang][:3]]
        results = list(edit(fluent))
    word_count = sum(len(result["words"]) for result in results)
    cut_count = sum(len(result["edits"]) for result in results)
    return [*rows, ("Given; read speech in seven languages", "", f"{cut_count} cuts in {word_count} words")]


def measure_background_level() -> Table:
    """Compare what is added under new words with the true music, in dB per band, over six mixtures."""
    timing = load_records("timing")
    clips = [
        r for source in ("ljspeech", "timit") for r in [r for r in timing if r["source"] == source][:45:15]
    ]
    songs = [record["ref"]["accompaniment"] for record in load_records("stems") if "vocals" in record["ref"]]
    separator = BackgroundSeparator(Runtime.choose("light", "cpu"))
    rows = [("Music below speech", "Method", *(f"{low} to {high} Hz" for low, high in _BANDS_HZ))]
    for ratio_db in (6, 12, 20):
        errors = {"Room tone only": [], "lemas": []}
        for clip, song in zip(clips, songs[::-2], strict=False):
            speech, music = (_read_mono(path)[: 6 * SPEECH_SAMPLE_RATE] for path in (clip["audio"], song))
            music = np.resize(music, len(speech)) * np.float32(
                speech.std() / music.std() * 10 ** (-ratio_db / 20)
            )
            word = max(clip["ref"]["words"][2:7], key=lambda word: word["end"] - word["start"])
            change, old = (
                WordChange(range(0), [], word["start"], word["end"]),
                _to_slice(word["start"], word["end"]),
            )
            window = EditWindow((speech + music)[:, None], SPEECH_SAMPLE_RATE, "en", [], change)
            for name, variant in zip(errors, (window, separator.add_background(window)), strict=True):
                added = build_replacement_splice(variant, old, np.zeros_like(speech), old, 0).samples[:, 0]
                errors[name].append(_compute_band_levels(added) - _compute_band_levels(music[old]))
        rows += [
            (f"{ratio_db} dB", name, *(f"{db:+.0f}" for db in np.mean(e, 0))) for name, e in errors.items()
        ]
    return rows


def measure_removal_speed(long_seconds=3600, long_filler_seconds=100) -> Table:
    """Time each path on a repeated sentence with `words`. The aligner bounds the length for fillers."""
    clip = next(record for record in load_records("timing") if record["source"] == "ljspeech")
    samples = np.pad(_read_mono(clip["audio"]), (0, SPEECH_SAMPLE_RATE))
    clip_seconds, words = len(samples) / SPEECH_SAMPLE_RATE, clip["ref"]["words"]
    rows = [("Edit", "Recording", "Command", "Peak memory", "Library", "Command / plain copy")]
    paths = {
        "Plain copy": (
            {"replace": [["zzz", ""]], "occurrence": "all"},
            ["--replace", "zzz", "", "--occurrence", "all"],
        ),
        "`--cut`": ({"cut": ["2-4"]}, ["--cut", "2-4"]),
        "`--max-pause`": ({"max_pause": 0.5}, ["--max-pause", "0.5"]),
        "`--remove-fillers`": ({"remove_fillers": True}, ["--remove-fillers"]),
    }
    with tempfile.TemporaryDirectory() as directory:
        audio, manifest, output = (Path(directory, name) for name in ("in.wav", "in.jsonl", "out.wav"))
        for seconds, names in (
            (10, list(paths)),
            (long_seconds, list(paths)[:3]),
            (long_filler_seconds, list(paths)[::3]),
        ):
            repeat_count = round(seconds / clip_seconds)
            with open_audio_writer(audio, SPEECH_SAMPLE_RATE, 1) as write:
                for _ in range(repeat_count):
                    write(samples[:, None])
            timed_words = repeat_words(words, repeat_count, clip_seconds)
            write_records([{"audio": str(audio), "lang": "en", "words": timed_words}], manifest)
            copy_seconds = None
            for name in names:
                options, arguments = paths[name]
                command = measure_command(
                    [*LEMAS, "edit", manifest, "--tier", "light", "-o", output, *arguments], os.devnull
                )
                library = measure_command(
                    [sys.executable, "-c", _LIBRARY_SCRIPT, manifest, output, json.dumps(options)], os.devnull
                )
                copy_seconds = copy_seconds or command.seconds
                cells = f"{command.seconds:.1f} s", f"{command.megabytes:.0f} MB", f"{library.seconds:.1f} s"
                rows.append(
                    (
                        name,
                        f"{repeat_count * clip_seconds:.0f} s",
                        *cells,
                        f"{command.seconds / copy_seconds:.1f}x",
                    )
                )
    return rows


def _read_mono(path):
    return np.concatenate(list(stream_mono(path, SPEECH_SAMPLE_RATE)))


def _compute_band_levels(samples):
    samples = samples[300:-300]  # the crossfades hold some of the old word
    power = np.abs(np.fft.rfft(samples * np.hanning(len(samples))) / len(samples)) ** 2
    hz = np.fft.rfftfreq(len(samples), 1 / SPEECH_SAMPLE_RATE)
    return 10 * np.log10([power[(hz >= low) & (hz < high)].sum() for low, high in _BANDS_HZ])


def _format_counts(clips, results) -> tuple[str, str]:
    counts = np.sum([count_removed(c, result["edits"]) for c, result in zip(clips, results, strict=True)], 0)
    totals = sum(len(clip.fillers) for clip in clips), sum(len(clip.words) for clip in clips)
    return f"{counts[0]} of {totals[0]}", f"{counts[1]} of {totals[1]}"


def count_removed(clip: PlantedClip, edits) -> tuple[int, int]:
    """Return the number of fillers and the number of words that `edits` remove."""
    is_cut, energy = np.zeros(len(clip.samples), bool), clip.samples**2
    for edit in edits:
        is_cut[_to_slice(edit["start"], edit["end"])] = True
    fillers, words = ([_to_slice(*span) for span in spans] for spans in (clip.fillers, clip.words))
    return (
        sum(np.average(is_cut[span], weights=energy[span]) >= _MIN_REMOVED_ENERGY for span in fillers),
        sum(is_cut[span].mean() > _MAX_CUT_FRACTION for span in words),
    )


def _to_slice(start, end):
    return slice(to_samples(start, SPEECH_SAMPLE_RATE), to_samples(end, SPEECH_SAMPLE_RATE))
