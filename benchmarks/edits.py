"""The light editor against the authors' two systems on their edits, and one edit in an hour of audio."""

import tempfile
from pathlib import Path
from statistics import fmean

import numpy as np

from benchmarks.common import LEMAS, Table, load_records, measure_command
from lemas_tools.audio.read import stream_mono
from lemas_tools.audio.time_conversion import SPEECH_SAMPLE_RATE
from lemas_tools.audio.write import open_audio_writer
from lemas_tools.editing.diff import diff_tokens
from lemas_tools.records.write import write_records
from lemas_tools.stages.edit import Edit
from lemas_tools.stages.eval import Eval

_BLOCK_SIZE = SPEECH_SAMPLE_RATE // 50
_MAX_ERROR_ENERGY = 0.05  # the fraction of a block's energy that MP3 coding may change
_HOUR_SECONDS = 3600

# Old and new words by the end of a record's ID. They were chosen before any of them was run.
_HELD_OUT_EDITS = {
    "00022872-00023236": ("immer", "ewig"),
    "00010212-00010832": ("etwas", "deutlich"),
    "fleurs-en-004": ("feathers", "wings"),
    "AUD0000000198_S0001350": ("ENEMY", "RIVAL"),
    "AUD0000000564_S0001656": ("SMALL", "LONELY"),
    "00005256-00005868": ("dependencias", "oficinas"),
    "00023684-00024022": ("casa", "puerta"),
    "fleurs-es-003": ("tierra", "superficie"),
    "00000124-00000462": ("rédiger", "modifier"),
    "00000847-00001339": ("après", "ensuite"),
    "idasr-11_001": ("kucing", "anjing"),
    "idasr-11_002": ("rumput", "pantai"),
    "00019084-00019662": ("riconoscere", "garantire"),
    "00125759-00126204": ("metodi", "sistemi"),
    "00016773-00017320": ("práticas", "ideias"),
    "00016200-00016932": ("dizer", "afirmar"),
    "S0150W0355": ("现在", "今天"),
    "S0150W0471": ("追踪", "寻找"),
    "zh_0000143834": ("东西", "衣服"),
    "zh_0004342372": ("游戏室", "图书馆"),
}


def measure_edit_quality() -> Table:
    """Score each system. `Unchanged` has a tolerance, because the published files are MP3."""
    published_records = [record for record in load_records("anchors") if record["task"] == "edit"]
    systems = {
        name: [record for record in published_records if record["system"] == name]
        for name in ("lemas-edit", "lemas-tts")
    }
    requests = [
        {
            "id": record["id"],
            "audio": record["prompt"],
            "text": record["prompt_text"],
            "new_text": record["text"],
            "lang": record["lang"],
        }
        | {"prompt": record["prompt"], "prompt_text": record["prompt_text"]}
        for record in systems["lemas-edit"]
    ]
    evaluator = Eval("wer,sim,mos", tier="light")
    rows = [("System", "WER, pooled", "New words recognized", "SIM", "MOS", "Unchanged")]
    with tempfile.TemporaryDirectory() as directory:
        systems["lemas, light"] = list(Edit(directory, tier="light")(requests))
        for name, results in systems.items():
            rows.append((name, *format_metrics(list(evaluator(results)))))
    return rows


def measure_held_out_edits() -> Table:
    """Score the light editor on 20 substitutions in eight languages that nothing was tuned on."""
    requests = [
        {name: record[name] for name in ("id", "audio", "text", "lang")}
        | {
            "new_text": record["text"].replace(*words),
            "prompt": record["audio"],
            "prompt_text": record["text"],
        }
        for record in load_records("speech")
        for id_suffix, words in _HELD_OUT_EDITS.items()
        if record["id"].endswith(id_suffix)
    ]
    with tempfile.TemporaryDirectory() as directory:
        results = list(Eval("wer", tier="light")(Edit(directory, tier="light")(requests)))
    first_takes = [result for result in results if all(edit["takes"] == 1 for edit in result["edits"])]
    return [
        ("New words recognized", "Without a retake"),
        tuple(
            f"{sum(map(are_new_words_recognized, part))} of {len(results)}" for part in (results, first_takes)
        ),
    ]


def format_metrics(scored_records):
    scores = [record["metrics"] for record in scored_records]
    error_count, unit_count = (sum(score[name] for score in scores) for name in ("wer_errors", "wer_units"))
    return (
        f"{error_count / unit_count:.1%}",
        f"{sum(map(are_new_words_recognized, scored_records))} of {len(scored_records)}",
        f"{fmean(score['sim'] for score in scores):.3f}",
        f"{fmean(score['mos'] for score in scores):.2f}",
        format(
            fmean(compute_unchanged_fraction(record["prompt"], record["audio"]) for record in scored_records),
            ".0%",
        ),
    )


def are_new_words_recognized(record) -> bool:
    """Return whether the recognized text has every new word at its position."""
    text, lang = record["text"], record["lang"]
    new_indices = {
        index for pair in diff_tokens(record["prompt_text"], text, lang) if pair.differs for index in pair.new
    }
    return not any(
        new_indices & set(pair.new) for pair in diff_tokens(record["hyp"], text, lang) if pair.differs
    )


def compute_unchanged_fraction(original, edited) -> float:
    """Return the fraction of the original's 20 ms blocks found in the edited file, at any lag and gain."""
    original_samples, edited_samples = (
        np.concatenate(list(stream_mono(path, SPEECH_SAMPLE_RATE))) for path in (original, edited)
    )
    blocks = original_samples[: len(original_samples) // _BLOCK_SIZE * _BLOCK_SIZE].reshape(-1, _BLOCK_SIZE)
    windows = np.lib.stride_tricks.sliding_window_view(edited_samples, _BLOCK_SIZE)
    similarities = (_normalize_rows(blocks) @ _normalize_rows(windows).T).max(1)
    return float(np.mean((similarities >= np.sqrt(1 - _MAX_ERROR_ENERGY)) | ~blocks.any(1)))


def _normalize_rows(rows):
    return rows / (np.linalg.norm(rows, axis=1, keepdims=True) + 1e-20)


def measure_edit_length() -> Table:
    """Time one edit by recording duration, with `words` given. `No edit` is start-up plus copying."""
    clip = next(record for record in load_records("timing") if record["source"] == "ljspeech")
    samples = np.concatenate(list(stream_mono(clip["audio"], SPEECH_SAMPLE_RATE)))
    seconds, words = len(samples) / SPEECH_SAMPLE_RATE, clip["ref"]["words"]
    rows = [("Recording", "Words", "No edit", "A deletion", "A new word", "Peak memory")]
    with tempfile.TemporaryDirectory() as directory:
        audio, manifest, output = (Path(directory, name) for name in ("in.wav", "in.jsonl", "out.wav"))
        for repeat_count in (1, round(_HOUR_SECONDS / seconds)):
            with open_audio_writer(audio, SPEECH_SAMPLE_RATE, 1) as write:
                for _ in range(repeat_count):
                    write(samples[:, None])
            timed_words = repeat_words(words, repeat_count, seconds)
            texts, index, usages = (
                [word["word"] for word in timed_words],
                repeat_count // 2 * len(words) + len(words) // 2,
                [],
            )
            for replacement in (texts[index], "", "window"):
                record = {"audio": str(audio), "lang": "en", "text": " ".join(texts), "words": timed_words}
                write_records(
                    [record | {"new_text": " ".join([*texts[:index], replacement, *texts[index + 1 :]])}],
                    manifest,
                )
                usages.append(
                    measure_command([*LEMAS, "edit", manifest, "--tier", "light", "-o", output], "/dev/null")
                )
            cells = (f"{usage.seconds:.1f} s" for usage in usages)
            rows.append(
                (
                    f"{repeat_count * seconds:.0f} s",
                    str(len(timed_words)),
                    *cells,
                    f"{usages[-1].megabytes:.0f} MB",
                )
            )
    return rows


def repeat_words(words, repeat_count, period_seconds):
    return [
        word | {edge: word[edge] + repetition * period_seconds for edge in ("start", "end")}
        for repetition in range(repeat_count)
        for word in words
    ]
