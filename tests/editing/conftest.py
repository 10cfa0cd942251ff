"""Recordings in which each word is a distinct tone, so that a test can identify the remaining words."""

import numpy as np
import pytest
import soundfile

from lemas_tools.stages.edit import Edit
from lemas_tools.synthesis.full import FullOptions
from lemas_tools.synthesis.schedules import FlowSampling
from lemas_tools.takes.selector import TakeOptions
from lemas_tools.text.tokens import tokenize
from support.standins.editing import write_editor
from support.standins.synthesis import write_tiny

TEXT = "The quick brown fox jumps over the lazy dog."
WORD_SECONDS, GAP_SECONDS = 0.4, 0.05


def get_word_hz(index):
    return 200 + 50 * index


def write_tone_record(
    path, text=TEXT, sample_rate=16_000, channel_gains=(1.0,), subtype="PCM_16", lead=0.3, lang="en"
):
    """Write one tone per token of `text` to `path`, and return its record with `words`."""
    tokens = [token.text for token in tokenize(text)]
    starts = lead + (WORD_SECONDS + GAP_SECONDS) * np.arange(len(tokens))
    times = np.arange(round((starts[-1] + WORD_SECONDS + lead) * sample_rate)) / sample_rate
    signal = np.zeros(len(times))
    for index, start in enumerate(starts):
        envelope = (np.minimum(times - start, start + WORD_SECONDS - times) / 0.01).clip(0, 1)
        signal += 0.3 * envelope * np.sin(2 * np.pi * get_word_hz(index) * times)
    noise = np.random.default_rng(0).normal(0, 0.001, (len(times), len(channel_gains)))
    soundfile.write(path, signal[:, None] * channel_gains + noise, sample_rate, subtype)
    words = [
        {"word": word, "start": round(start, 3), "end": round(start + WORD_SECONDS, 3), "score": 0.9}
        for word, start in zip(tokens, starts.tolist(), strict=True)
    ]
    return {"id": path.stem, "audio": str(path), "text": text, "lang": lang, "words": words}


def read_float64(path):
    return soundfile.read(path, dtype="float64", always_2d=True)


def detect_word_indices(result):
    """Return the index of the original word that is audible at the middle of each result word."""
    samples, sample_rate = read_float64(result["audio"])
    middles = (round((word["start"] + word["end"]) / 2 * sample_rate) for word in result["words"])
    spectra = (
        np.abs(np.fft.rfft(samples[middle - sample_rate // 20 : middle + sample_rate // 20, 0], sample_rate))
        for middle in middles
    )
    return [round((spectrum.argmax() - get_word_hz(0)) / 50) for spectrum in spectra]


def assert_untouched_outside_edits(result):
    (old, rate), (new, new_rate) = read_float64(result["original"]), read_float64(result["audio"])
    old = old[round(result.get("original_offset", 0) * rate) :]
    assert (new_rate, new.shape[1]) == (rate, old.shape[1])
    assert len(new) == round(result["duration"] * rate)
    old_position = new_position = 0
    for edit in result["edits"]:
        start, end, new_start, new_end = (
            round(edit[key] * rate) for key in ("start", "end", "new_start", "new_end")
        )
        assert old_position <= start <= end and new_position <= new_start <= new_end
        assert np.array_equal(old[old_position:start], new[new_position:new_start])
        old_position, new_position = end, new_end
    if "original_offset" in result:
        old = old[: old_position + len(new) - new_position]
    assert np.array_equal(old[old_position:], new[new_position:])


@pytest.fixture(scope="package")
def models(tmp_path_factory):
    root = tmp_path_factory.mktemp("editors")
    letters = [" ", *"abcdefghijklmnopqrstuvwxyzTAG.,"]
    return {
        "codec": write_editor(root / "codec"),
        "voicecraft": write_editor(root / "voicecraft", "voicecraft-tiny"),
        "infill": write_tiny(root / "infill"),
        "f5": write_tiny(root / "F5TTS_v1_Base", tokens=letters),
    }


@pytest.fixture
def edit(models, tmp_path):
    """Edits one record, unchecked, with a stand-in model or else by cutting."""

    def run(record, new_text=None, model=None, **options):
        options = {"takes": TakeOptions(check=False), "full": FullOptions(FlowSampling(steps=2)), **options}
        stage = Edit(tmp_path / "out", tier="light", model=model and str(models[model]), **options)
        [result] = stage([record if new_text is None else record | {"new_text": new_text}])
        return result

    return run
