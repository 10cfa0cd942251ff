"""`lemas sing --cover` on a whole song, and the peak memory of `lemas sing` by song duration."""

import json
import tempfile
from collections import defaultdict
from pathlib import Path

import numpy as np
from scipy.signal import correlate

from benchmarks.common import DATA, LEMAS, Table, load_records, measure_command
from lemas_tools.audio.activity import compute_frame_power
from lemas_tools.audio.f0 import F0, read_f0
from lemas_tools.audio.read import read_audio, stream_mono
from lemas_tools.audio.time_conversion import SPEECH_SAMPLE_RATE
from lemas_tools.evaluation.metrics.ffe import count_frame_errors
from lemas_tools.models.runtime import Runtime
from lemas_tools.models.swift_f0.loader import PitchTracker

_PROMPT = DATA / "singing" / "audio" / "gtsinger-en-alto-1-my-love.flac"
_SECTION_COUNT = 4


def _estimate_lag(generated, original):
    return (
        int(correlate(generated - generated.mean(), original - original.mean()).argmax()) - len(original) + 1
    )


def _estimate_section_lags(generated, original):
    """Return the lag of each section in samples. Unequal lags indicate drift."""
    return [
        _estimate_lag(*sections)
        for sections in zip(
            np.array_split(generated, _SECTION_COUNT), np.array_split(original, _SECTION_COUNT), strict=True
        )
    ]


def _build_span_mask(spans, frame_count):
    mask = np.zeros(frame_count, bool)
    for span in spans:
        mask[round(100 * span["start"]) : round(100 * span["end"])] = True
    return mask


def _run_sing(directory, *arguments):
    usage = measure_command(
        [*LEMAS, "sing", "--tier", "light", *map(str, arguments)], directory / "record.json"
    )
    return json.loads((directory / "record.json").read_text()), usage


def measure_cover(name="jamendo-veraenderung") -> Table:
    """Cover a song given only its audio and a prompt. Lags are estimated by cross-correlation."""
    song = next(record for record in load_records("stems") if record["id"] == name)
    with tempfile.TemporaryDirectory() as directory:
        command = "--cover", song["audio"], "--prompt", _PROMPT, "-o", Path(directory, "cover.wav")
        cover_record, first_usage = _run_sing(Path(directory), *command)
        stem = next(Path(directory, "cover.parts").glob("vocals.*"))
        original, generated, separated_vocal, vocal = map(
            read_audio, (song["audio"], cover_record["audio"], stem, cover_record["vocals"])
        )
        word = max(cover_record["text"].split(), key=len)
        usages = {"First run": first_usage} | {
            label: _run_sing(Path(directory), *command, *arguments)[1]
            for label, arguments in (
                ("Second run, with `--redo 3`", ("--redo", 3)),
                ("Then with `--replace`", ("--replace", word, "Musik")),
                ("A 15 s excerpt with `--transpose 2`", ("--start", 20, "--end", 35, "--transpose", 2)),
            )
        }
    return [
        ("Measure", "Result"),
        *_format_quality_rows(song, cover_record, original, generated, separated_vocal, vocal),
        *((label, f"{usage.seconds:.0f} s, {usage.megabytes:,.0f} MB") for label, usage in usages.items()),
    ]


def _format_quality_rows(song, cover_record, original, generated, separated_vocal, vocal):
    envelopes = [
        np.sqrt(compute_frame_power(audio.samples.mean(1), audio.sample_rate // 100))
        for audio in (vocal, separated_vocal)
    ]
    word_mask = _build_span_mask(song["ref"]["words"], len(envelopes[0]))
    active_mask = _detect_activity(envelopes[0])
    near_word_mask = np.convolve(word_mask, np.ones(101), "same") > 0
    in_tune = [segment["in_tune"] for segment in cover_record["pieces"]]
    return [
        ("Language: labelled, detected", f"{song['lang']}, {cover_record['lang']}"),
        (
            "Frames: song, cover, dry vocal",
            ", ".join(f"{len(audio.samples):,}" for audio in (original, generated, vocal)),
        ),
        (
            "Lag of the mix in each quarter, samples",
            str(_estimate_section_lags(generated.samples.mean(1), original.samples.mean(1)))[1:-1],
        ),
        (
            "Lag of the vocal's envelope in each quarter, ms",
            str([10 * lag for lag in _estimate_section_lags(*envelopes)])[1:-1],
        ),
        ("Labelled word time with an active vocal", f"{active_mask[word_mask].mean():.0%}"),
        (
            "Active vocal time over 0.5 s from any word",
            f"{1 - near_word_mask[active_mask].mean():.0%}",
        ),
        ("Segments; median fraction of frames within 50 cents", f"{len(in_tune)}; {np.median(in_tune):.0%}"),
        (
            "Peak: song, cover",
            ", ".join(f"{np.abs(audio.samples).max():.2f}" for audio in (original, generated)),
        ),
        (
            "Level relative to the song",
            f"{10 * np.log10(generated.samples.var() / original.samples.var()):+.1f} dB",
        ),
    ]


def measure_cover_coverage(pattern="") -> Table:
    """Cover each clip with lyrics whose id has `pattern`, given its language. Pool by source."""
    from lemas_tools import Cover, Eval
    from lemas_tools.takes.selector import TakeOptions

    songs = [song for song in load_records("stems") if song["text"] and pattern in song["id"]]
    counts = defaultdict(lambda: np.zeros(6))
    with tempfile.TemporaryDirectory() as directory:
        cover = Cover(directory, prompt=_PROMPT, tier="light", takes=TakeOptions(tries=1, best_of=1))
        records = list(cover({name: song[name] for name in ("id", "audio", "lang")} for song in songs))
        outputs = [
            {"audio": record["vocals"], "text": song["text"], "lang": song["lang"]}
            for song, record in zip(songs, records, strict=True)
        ]
        tracker = PitchTracker(Runtime.choose("light"))
        for song, record, scored in zip(songs, records, Eval("wer", tier="light")(outputs), strict=True):
            samples = np.concatenate(list(stream_mono(record["vocals"], SPEECH_SAMPLE_RATE)))
            active_mask = _detect_activity(np.sqrt(compute_frame_power(samples, SPEECH_SAMPLE_RATE // 100)))
            word_mask = _build_span_mask(song["ref"]["words"], len(active_mask))
            word_errors = scored["metrics"]["wer_errors"], scored["metrics"]["wer_units"]
            counts[song["source"]][:4] += (active_mask & word_mask).sum(), word_mask.sum(), *word_errors
            if "f0" in song["ref"]:
                times, hz = read_f0(song["ref"]["f0"])
                errors = count_frame_errors(
                    tracker.track(samples), F0(times, hz * 2 ** (record["shift"] / 12))
                )
                counts[song["source"]][4:] += errors.pitch_errors + errors.voicing_errors, errors.frame_count
    return [
        ("Source", "Word time with an active vocal", "WER", "FFE"),
        *(
            (source, *(f"{part / total:.1%}" if total else "" for part, total in totals.reshape(-1, 2)))
            for source, totals in counts.items()
        ),
    ]


def _detect_activity(envelope):
    return envelope > envelope.max() / 100


def measure_sing_memory() -> Table:
    """Measure the stage's memory with the tiny SoulX-Singer stand-in, whose own memory is negligible."""
    from support.standins.singing import write_tiny

    table = [("Minutes", "Peak MB")]
    with tempfile.TemporaryDirectory() as temporary_directory:
        directory = Path(temporary_directory)
        model, prompt_notes = write_tiny(directory / "model"), _write_score(directory / "prompt.jsonl", 8)
        for minutes in (10, 60):
            score = _write_score(directory / "song.jsonl", 60 * minutes)
            prompt_arguments = (
                "--prompt",
                _PROMPT,
                "--prompt-notes",
                prompt_notes,
                "--model",
                model,
                "--steps",
                1,
            )
            _, usage = _run_sing(directory, score, *prompt_arguments, "-o", directory / "vocal.wav")
            table.append((str(minutes), f"{usage.megabytes:,.0f}"))
    return table


def _write_score(path, seconds):
    notes = [
        {"start": second, "end": second + 0.8, "pitch": 60 + second % 7, "lyric": "la"}
        for second in range(seconds)
    ]
    path.write_text(json.dumps({"lang": "en", "notes": notes}))
    return path
