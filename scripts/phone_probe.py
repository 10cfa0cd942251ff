"""Fit the take checker's phone probe on Kokoro's speech of shuffled words. Takes four minutes."""

import random
import re
import tomllib
from pathlib import Path

import numpy as np
import soxr
import torch
from safetensors.torch import save_file
from scipy.signal import fftconvolve
from torch.nn import functional

from lemas_tools.audio.time_conversion import SPEECH_SAMPLE_RATE
from lemas_tools.models.runtime import Runtime
from lemas_tools.models.wav2vec2.loader import load_ctc
from lemas_tools.phonetics.reading import read_words
from lemas_tools.phonetics.sentence import Sentence
from lemas_tools.synthesis.engine import SYNTH_SAMPLE_RATE
from lemas_tools.synthesis.light import LightEngine, list_stock_voices
from lemas_tools.takes.omissions import SILENCE
from lemas_tools.takes.phones import LAYERS, MODEL, PHONE_CLASS_BY_SYMBOL, PROBE_PATH, get_phone_class

TEXTS_PATH = Path(__file__).parents[1] / "benchmarks" / "light_speech.toml"
VOICE_PREFIXES = {
    "en": "ab",
    "es": "ei",
    "pt": "pe",
    "fr": "fab",
    "de": "ibh",
    "it": "ie",
    "id": "he",
    "zh": "z",
}
ROUND_COUNT, STEP_COUNT = 18, 800
MARGIN_SECONDS, IGNORE_INDEX = 0.15, -100


def generate_utterances(runtime):
    """Yield the samples and the timed phones of each utterance."""
    engine, generator = LightEngine(runtime.fetch("synth", "kokoro"), runtime), random.Random(0)
    for seed in range(ROUND_COUNT):
        for lang, text in tomllib.loads(TEXTS_PATH.read_text("utf-8")).items():
            words = re.findall(r"\w" if lang == "zh" else r"[\w']+", text.lower())
            shuffled = (
                "".join(generator.sample(words, 14))
                if lang == "zh"
                else " ".join(generator.sample(words, 10))
            )
            name = generator.choice([name for name in list_stock_voices() if name[0] in VOICE_PREFIXES[lang]])
            voice, sentence = (
                engine.stock_voice(name, lang),
                Sentence(tuple(read_words(shuffled, lang)), lang),
            )
            seconds = engine.plan(voice, sentence).seconds * generator.uniform(0.8, 1.05)
            samples, _, phones = engine.speak_timed(voice, sentence, seconds, seed)
            yield samples, phones


def add_reverb_and_noise(samples, generator):
    impulse_response = generator.normal(size=3000) * np.exp(-np.arange(3000) / generator.uniform(150, 700))
    samples = samples + fftconvolve(samples, generator.uniform(0.01, 0.05) * impulse_response)[: len(samples)]
    return samples + generator.normal(size=len(samples)) * samples.std() * 10 ** (
        -generator.uniform(15, 35) / 20
    )


def build_examples(runtime):
    """Return the features and class of every frame, and (class, frame count) of every phone."""
    model, generator = load_ctc(runtime.fetch("align", MODEL), runtime.hardware), np.random.default_rng(0)
    features, labels, lengths = [], [], []
    for samples, phones in generate_utterances(runtime):
        stretch_factor = generator.uniform(0.92, 1.08)
        waveform = np.pad(
            soxr.resample(samples, SYNTH_SAMPLE_RATE, SPEECH_SAMPLE_RATE * stretch_factor),
            round(MARGIN_SECONDS * SPEECH_SAMPLE_RATE),
        )
        waveform = add_reverb_and_noise(waveform, generator) if generator.random() < 0.5 else waveform
        features.append(model.compute_states(waveform.astype(np.float32), LAYERS))
        times = (
            (np.arange(len(features[-1])) * model.hop + 200) / SPEECH_SAMPLE_RATE - MARGIN_SECONDS
        ) / stretch_factor
        labels.append(np.full(len(times), SILENCE))
        for phone in phones:
            frame_mask, phone_class = (
                (phone.start <= times) & (times < phone.end),
                get_phone_class(phone.symbol),
            )
            labels[-1][frame_mask] = phone_class or IGNORE_INDEX
            lengths += [(phone_class, frame_mask.sum())] if phone_class else []
    return *(torch.from_numpy(np.concatenate(parts)) for parts in (features, labels)), torch.tensor(lengths)


def fit_probe(features, labels, class_count):
    mean, deviation = features.mean(0), features.std(0)
    torch.manual_seed(0)
    probe = torch.nn.Linear(len(mean), class_count)
    optimizer = torch.optim.AdamW(probe.parameters(), weight_decay=0.5)
    for step in range(STEP_COUNT):
        optimizer.param_groups[0]["lr"] = 1e-3 * (1 - step / STEP_COUNT)
        rows = torch.randint(len(features), (256,))
        logits = probe(functional.dropout((features[rows] - mean) / deviation, 0.5))
        optimizer.zero_grad()
        functional.cross_entropy(
            logits, labels[rows], ignore_index=IGNORE_INDEX, label_smoothing=0.05
        ).backward()
        optimizer.step()
    weight = (probe.weight.detach() / deviation).half()
    return {"weight": weight, "bias": probe.bias.detach() - weight.float() @ mean}


if __name__ == "__main__":
    features, labels, lengths = build_examples(Runtime.choose("light", "cpu"))
    class_count = max(PHONE_CLASS_BY_SYMBOL.values()) + 1
    counts = torch.bincount(labels[labels != IGNORE_INDEX], minlength=class_count) + 20
    phone_classes, frame_counts = lengths.T
    mean_frame_counts = (torch.bincount(phone_classes, frame_counts, class_count) + 3) / (
        torch.bincount(phone_classes, minlength=class_count) + 1
    )
    save_file(
        fit_probe(features, labels, class_count)
        | {"shares": counts / counts.sum(), "frames": mean_frame_counts.float()},
        PROBE_PATH,
    )
