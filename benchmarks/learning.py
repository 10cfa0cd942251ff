"""Train the `tiny` preset of `lemas train edit`, `sing` and `vocoder`, and evaluate it on unseen data."""

import json
import resource
import shutil
from itertools import cycle
from statistics import fmean, median

import numpy as np
import soxr
import torch

from benchmarks import guide_vocal
from benchmarks import learning_corpora as corpora
from benchmarks.common import Table
from benchmarks.learning_corpora import BUILD_DIRECTORY, read_waveform, run_lemas
from lemas_tools.audio.f0 import F0, convert_notes_to_f0
from lemas_tools.audio.read import read_audio
from lemas_tools.audio.time_conversion import SPEECH_SAMPLE_RATE
from lemas_tools.audio.write import write_audio
from lemas_tools.editing.codec.editor import get_special_tokens
from lemas_tools.editing.codec.layout import build_layout
from lemas_tools.formats.f0 import encode_f0_csv
from lemas_tools.models.codec_editor.loader import read_codec_checkpoint
from lemas_tools.models.codec_editor.network import load_codec_transformer
from lemas_tools.models.distill_mos.loader import QualityModel
from lemas_tools.models.encodec.loader import load_encodec
from lemas_tools.models.fetch import fetch_model
from lemas_tools.models.runtime import Runtime
from lemas_tools.models.swift_f0.loader import PitchTracker
from lemas_tools.models.vocos.loader import create_griffin_lim, load_vocoder
from lemas_tools.music.notes import serialize_notes
from lemas_tools.networks.griffin_lim import GriffinLim
from lemas_tools.networks.tts_mel import HOP, SAMPLE_RATE, compute_log_mel, get_mel_filters
from lemas_tools.records.schema import get_audio_span
from lemas_tools.training.edit.features import compute_edit_features
from lemas_tools.training.edit.loss import compute_cross_entropies, count_target_frames
from lemas_tools.training.edit.spans import draw_spans

_FLOAT32_RUNTIME = Runtime.choose("light", "cpu", "float32")
_UNTRAINED_CONFIG = {"steps": 1, "learning_rate": 0, "samples": 0}


def train_model(kind, name, records, **overrides):
    """Train a new run. Return its directory and the command's CPU minutes, as text."""
    run_directory, config = BUILD_DIRECTORY / f"{kind}-{name}", BUILD_DIRECTORY / f"{kind}-{name}.yaml"
    shutil.rmtree(run_directory, ignore_errors=True)
    config.write_text(json.dumps({"preset": "tiny", **overrides}))
    start_cpu_seconds = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    run_lemas(
        "train",
        kind,
        "-d",
        run_directory,
        "--config",
        config,
        "--cache",
        BUILD_DIRECTORY / kind,
        "--device",
        "cpu",
        stdin=records,
    )
    return (
        run_directory,
        f"{(sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - start_cpu_seconds) / 60:.1f}",
    )


@torch.no_grad()
def measure_editor() -> Table:
    """Return the cross-entropy in nats of each codebook."""
    training, test = corpora.prepare_speech_corpus()
    codec_path = corpora.fit_stand_in_codec(training)
    untrained, _ = train_model("edit", "untrained", training, codec=str(codec_path), **_UNTRAINED_CONFIG)
    trained, minutes = train_model("edit", "trained", training, codec=str(codec_path))
    codec = load_encodec(codec_path, _FLOAT32_RUNTIME.hardware.device)
    training_examples, test_examples = (
        [compute_edit_features(record, codec) for record in part] for part in (training, test)
    )
    unigram, bigram = _compute_ngram_losses(training_examples, test_examples, codec.vectors.shape[1])
    rows = {
        "Untrained": ("", _compute_editor_loss(untrained, test_examples)),
        "Unigram": ("", unigram),
        "Bigram": ("", bigram),
        "`tiny`": (minutes, _compute_editor_loss(trained, test_examples)),
    }
    header = ("Model", "CPU minutes", "Codebook 1", "2", "3", "4", "Mean")
    return [
        header,
        *(
            (name, cpu_minutes, *(f"{x:.2f}" for x in (*row, fmean(row))))
            for name, (cpu_minutes, row) in rows.items()
        ),
    ]


def _compute_editor_loss(run_directory, examples):
    model, generator, rows = (
        read_codec_checkpoint(fetch_model(str(run_directory))),
        np.random.default_rng(0),
        [],
    )
    for example in examples:
        codes = torch.tensor(example.arrays["codes"]).long()
        spans = draw_spans(example.arrays["words"], codes.shape[1], 3, generator)
        text = torch.tensor(
            [model.vocabulary[symbol] for symbol in example.symbols if symbol in model.vocabulary]
        )
        rows.append((text, build_layout(codes, spans, get_special_tokens(model))))
    network = load_codec_transformer(model.tensors, model.head_count, _FLOAT32_RUNTIME.hardware)
    return (compute_cross_entropies(network, rows) / count_target_frames(rows)).tolist()


def _compute_ngram_losses(training_examples, test_examples, code_count):
    """Return the unigram and bigram losses per codebook. The bigram's smoothing is tuned on the test set."""
    training_codes, codes = (
        np.concatenate([example.arrays["codes"] for example in part], 1)
        for part in (training_examples, test_examples)
    )
    unigram, bigram = [], []
    for training_row, row in zip(training_codes, codes, strict=True):
        bigram_counts = np.zeros((code_count, code_count))
        np.add.at(bigram_counts, (training_row[:-1], training_row[1:]), 1)
        unigram_probabilities = (bigram_counts.sum(0) + 1) / (bigram_counts.sum() + code_count)
        tables = (
            (bigram_counts + prior * unigram_probabilities) / (bigram_counts.sum(1, keepdims=True) + prior)
            for prior in 2.0 ** np.arange(12)
        )
        unigram.append(-np.log(unigram_probabilities[row]).mean())
        bigram.append(min(-np.log(table[row[:-1], row[1:]]).mean() for table in tables))
    return unigram, bigram


@torch.no_grad()
def measure_vocoder() -> Table:
    """Return the mean log-mel distance and Distill-MOS of resynthesized recordings."""
    training, test = corpora.prepare_speech_corpus()
    untrained, _ = train_model("vocoder", "untrained", training[::2], **_UNTRAINED_CONFIG)
    trained, minutes = train_model("vocoder", "trained", training[::2])
    mels, quality_model = (
        [compute_log_mel(read_waveform(record, SAMPLE_RATE))[None] for record in test[::2]],
        QualityModel(_FLOAT32_RUNTIME),
    )
    decoders = {
        "Untrained": ("", load_vocoder(fetch_model(str(untrained)), _FLOAT32_RUNTIME.hardware)),
        "Mel magnitudes, random phases": (
            "",
            GriffinLim(get_mel_filters(), HOP, centred=True, iteration_count=0),
        ),
        "`tiny`": (minutes, load_vocoder(fetch_model(str(trained)), _FLOAT32_RUNTIME.hardware)),
        "Griffin-Lim": ("", create_griffin_lim(_FLOAT32_RUNTIME.hardware.device)),
    }
    table = [("Vocoder", "CPU minutes", "Mel distance", "Distill-MOS")]
    for name, (cpu_minutes, decode) in decoders.items():
        waveforms = [decode(mel) for mel in mels]
        distance = fmean(
            (compute_log_mel(waveform) - mel).abs().mean()
            for waveform, mel in zip(waveforms, mels, strict=True)
        )
        score = fmean(
            quality_model.score(soxr.resample(waveform[0].numpy(), SAMPLE_RATE, SPEECH_SAMPLE_RATE))
            for waveform in waveforms[::2]
        )
        table.append((name, cpu_minutes, f"{distance:.3f}", f"{score:.2f}"))
    return table


def measure_singer(split="test") -> Table:
    """Run `lemas sing` on the `guide-vocal` melodies, and compare its SwiftF0 pitch with the scores."""
    phrases = corpora.prepare_singing_corpus()
    untrained, _ = train_model("sing", "untrained", phrases, **_UNTRAINED_CONFIG)
    trained, minutes = train_model("sing", "trained", phrases)
    return [
        ("Singer", "CPU minutes", "FFE", "Within 50 cents"),
        ("Untrained", "", *_sing_and_score(split, phrases, "--model", untrained, "--quality", "draft")),
        ("Constant median pitch, exact timing", "", *_score_monotone_baseline(split)),
        ("`tiny`, from notes", minutes, *_sing_and_score(split, phrases, "--model", trained)),
        (
            "`tiny`, from a pitch curve",
            minutes,
            *_sing_and_score(split, phrases, "--model", trained, "--control", "melody"),
        ),
    ]


def _score_monotone_baseline(split):
    error_flags, in_tune_flags = [], []
    for song in guide_vocal.read_songs(split, "en"):
        hz = convert_notes_to_f0(serialize_notes(song.notes)).hz
        ratios = np.median(hz[hz > 0]) / hz[hz > 0]
        error_flags += [*(abs(ratios - 1) > 0.2), *[False] * (len(hz) - len(ratios))]
        in_tune_flags += [*(abs(1200 * np.log2(ratios)) <= 50)]
    return f"{np.mean(error_flags):.3f}", f"{np.mean(in_tune_flags):.1%}"


def _sing_and_score(split, phrases, *options):
    songs, requests = list(guide_vocal.read_songs(split, "en")), []
    for index, song in enumerate(songs):
        words = zip(song.notes, cycle(corpora.SYLLABLES))
        notes = serialize_notes(
            note._replace(lyric=word, type="lyric", syllable=None) for note, word in words
        )
        voice = "high" if median(note.pitch for note in song.notes) >= 60 else "low"
        phrase = next(phrase for phrase in phrases if phrase["speaker"] == voice)
        write_audio(prompt := BUILD_DIRECTORY / f"{voice}.wav", read_audio(*get_audio_span(phrase)))
        times, curve = np.arange(0, song.seconds, 0.01), BUILD_DIRECTORY / f"curve{index}.csv"
        curve.write_bytes(encode_f0_csv(F0(times, convert_notes_to_f0(notes).sample_at(times))))
        tune = {"id": str(index), "lang": "en", "notes": notes, "f0": str(curve)}
        requests.append(tune | {"prompt": str(prompt), "prompt_notes": phrase["midi"], "prompt_lang": "en"})
    sung_records = run_lemas(
        "sing", "-d", BUILD_DIRECTORY / "sung", "--tier", "light", "--transpose", 0, *options, stdin=requests
    )
    tracker, waveforms = (
        PitchTracker(_FLOAT32_RUNTIME),
        (read_waveform(record, SPEECH_SAMPLE_RATE).numpy() for record in sung_records),
    )
    counts = sum(
        guide_vocal.count_pitch_errors(tracker, song, waveform)
        for song, waveform in zip(songs, waveforms, strict=True)
    )
    return f"{counts[0] / counts[1]:.3f}", f"{counts[2] / max(counts[3], 1):.1%}"
