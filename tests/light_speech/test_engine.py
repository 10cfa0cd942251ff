"""The engine on Kokoro's released weights."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import onnxruntime
import pytest
import soxr
import torch

from lemas_tools.audio.read import stream_mono
from lemas_tools.errors import RecordError
from lemas_tools.kernels.hardware import choose_hardware
from lemas_tools.models.kokoro.blocks import STYLE_SIZE
from lemas_tools.models.kokoro.loader import Kokoro
from lemas_tools.models.kokoro.voices import get_stock_styles, interpolate_style
from lemas_tools.models.runtime import Runtime
from lemas_tools.models.speaker.encoder import SpeakerEncoder
from lemas_tools.records.read import read_records
from lemas_tools.synthesis.engine import SYNTH_SAMPLE_RATE, SpeechPrompt
from lemas_tools.synthesis.light import LightEngine
from lemas_tools.synthesis.light_prosody import measure_speech_level
from support.shared_data import get_shared_path
from tests.conftest import load_or_skip
from tests.light_speech.test_parts import create_sentence

RUNTIME = Runtime.choose("light", "cpu")


@pytest.fixture(scope="module")
def files():
    return load_or_skip(RUNTIME.fetch, "synth", "kokoro")


@pytest.fixture(scope="module")
def engine(files):
    return LightEngine(files, RUNTIME)


@pytest.fixture(scope="module")
def encoder():
    return load_or_skip(SpeakerEncoder, None, RUNTIME)


@pytest.fixture(scope="module")
def prompt():
    record = next(
        row for row in read_records(get_shared_path("data/timing/manifest.jsonl")) if row["duration"] > 3
    )
    return np.concatenate(list(stream_mono(record["audio"], SYNTH_SAMPLE_RATE)))


class NoNoise:
    """A generator of zeros, because the ONNX export omits the source noise."""

    standard_normal = staticmethod(np.zeros)


def test_the_network_matches_the_onnx_graph(files):
    symbols = "ɡˈʊd mˈɔɹnɪŋ."
    style = interpolate_style(get_stock_styles()["af_heart"], len(symbols))
    takes = []
    for precision in ("float32", "auto"):
        model = Kokoro(files, choose_hardware("cpu", precision))
        encoded = model.encode_phrase(symbols, style[STYLE_SIZE:])
        durations = encoded.durations.round().clip(1).astype(np.int64)
        takes.append(
            model.render_waveform(
                encoded, durations, model.predict_curves(encoded, durations), style[:STYLE_SIZE], NoNoise()
            )
        )
    session = onnxruntime.InferenceSession(files.directory / "onnx" / "model.onnx")
    inputs = {"input_ids": encoded.ids[None].numpy(), "style": style[None], "speed": np.ones(1, np.float32)}
    takes.append(session.run(None, inputs)[0][0])
    window = torch.hann_window(512)
    exact, fast, reference = (
        torch.stft(torch.tensor(take / take.std()), 512, window=window, return_complex=True).abs()
        for take in takes
    )
    assert (exact - reference).norm() < 0.1 * reference.norm()
    assert (fast - exact).norm() < 0.1 * exact.norm()


def test_a_seeded_take_is_independent_of_concurrent_calls(engine):
    voice, utterance = engine.stock_voice(None, "en"), create_sentence("See you soon.")
    with ThreadPoolExecutor() as pool:
        first, other, again = pool.map(lambda seed: engine.speak(voice, utterance, 1.0, seed), [1, -2, 1])
    np.testing.assert_array_equal(first, again)
    assert np.corrcoef(first[:20_000], other[:20_000])[0, 1] < 0.5


def test_pitfall_29_pause_length_and_times(engine):
    voice, utterance = engine.stock_voice("AM_MICHAEL", "en"), create_sentence("Wait — now go.")
    utterance = replace(
        utterance, words=(utterance.words[0], replace(utterance.words[1], pause=2), *utterance.words[2:])
    )
    seconds = engine.plan(voice, utterance).seconds
    samples, words, phones = engine.speak_timed(voice, utterance, seconds, 0)
    assert len(samples) / SYNTH_SAMPLE_RATE == pytest.approx(seconds, abs=0.1)
    assert words[1] == (words[0][1], words[0][1])
    assert words[2][0] - words[0][1] == pytest.approx(1.15, abs=0.15)
    assert not samples[round(words[0][1] * SYNTH_SAMPLE_RATE) + 1 :][:SYNTH_SAMPLE_RATE].any()
    assert [phone.word for phone in phones] == [0, 0, 0, 2, 2, 3, 3]
    assert np.all(np.diff([time for phone in phones for time in phone[2:]]) >= 0)
    assert phones[-1].end == pytest.approx(len(samples) / SYNTH_SAMPLE_RATE)


@pytest.mark.parametrize("time_scale", [0.75, 1.5])
def test_the_requested_duration_is_met(engine, time_scale):
    voice, utterance = engine.stock_voice(None, "es"), create_sentence("Hasta mañana, amigo.", "es")
    seconds = time_scale * engine.plan(voice, utterance).seconds
    assert len(engine.speak(voice, utterance, seconds, 0)) / SYNTH_SAMPLE_RATE == pytest.approx(
        seconds, abs=0.075
    )


def test_invalid_requests_raise_descriptive_errors(engine):
    voice = engine.stock_voice(None, "en")
    for call, message in [
        (lambda: engine.plan(voice, create_sentence("Привет.", "ru")), "--tier full"),
        (lambda: engine.plan(voice, create_sentence("Say привет.")), "--tier full"),
        (lambda: engine.stock_voice(None, "vi"), "--tier full"),
        (lambda: engine.stock_voice("nobody", "en"), "af_heart"),
        (lambda: engine.speak(voice, create_sentence("Yes."), 3600, 0), "shorter"),
        (lambda: engine.speak(voice, create_sentence("..."), 1, 0), "no pronounceable words"),
        (lambda: engine.create_voice(SpeechPrompt(np.zeros(SYNTH_SAMPLE_RATE, np.float32), None)), "silent"),
    ]:
        with pytest.raises(RecordError, match=message):
            call()


def test_an_adapted_voice_is_more_similar_than_stock_voices(engine, encoder, prompt):
    def embed(samples):
        return encoder.embed(soxr.resample(samples, SYNTH_SAMPLE_RATE, 16_000))

    utterance = create_sentence("The weather turned colder that night.")
    voices = (
        engine.create_voice(SpeechPrompt(prompt, None)),
        *(engine.stock_voice(name, "en") for name in ("af_heart", "am_michael")),
    )
    adapted, *stock = (embed(engine.speak(voice, utterance, 2.0, 0)) @ embed(prompt) for voice in voices)
    assert adapted > max(stock) + 0.05


_PROMPT_DEGRADATIONS = {
    "quiet": lambda x: x * np.float32(0.002 / np.abs(x).max()),
    "clipped": lambda x: (1000 * x).clip(-1, 1),
    "short": lambda x: x[SYNTH_SAMPLE_RATE // 2 :][:SYNTH_SAMPLE_RATE],
    "late in ten minutes": lambda x: np.pad(x, (600 * SYNTH_SAMPLE_RATE, 0)),
    "telephone": lambda x: soxr.resample(soxr.resample(x, SYNTH_SAMPLE_RATE, 7000), 7000, SYNTH_SAMPLE_RATE),
    "only noise": lambda x: np.random.default_rng(0).normal(0.2, 0.1, len(x)).astype(np.float32),
}


@pytest.mark.parametrize("kind", _PROMPT_DEGRADATIONS)
def test_degraded_prompts_give_a_level_within_range(engine, encoder, prompt, kind):
    samples = engine.speak(
        engine.create_voice(SpeechPrompt(_PROMPT_DEGRADATIONS[kind](prompt), None)),
        create_sentence("Yes."),
        0.5,
        0,
    )
    assert samples.dtype == np.float32
    assert np.abs(samples).max() < 1
    assert -28.5 < measure_speech_level(samples) < -15.5
