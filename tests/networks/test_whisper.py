import numpy as np
import pytest
import soxr
import torch
import transformers

from lemas_tools.audio.time_conversion import SPEECH_SAMPLE_RATE
from lemas_tools.model_check import espeak
from lemas_tools.models.fetch import fetch_model
from lemas_tools.models.runtime import Runtime
from lemas_tools.models.whisper.decoding import truncate_loop
from lemas_tools.models.whisper.network import WINDOW_SAMPLES
from lemas_tools.models.whisper.recognizer import WhisperRecognizer, load_whisper
from tests.conftest import load_or_skip

FLOAT32 = Runtime.choose("light", "cpu", "float32")
TOKENS = torch.tensor([[50258, 50259, 50359, 50363, 502, 11]])  # the prompt for English, then " 1,"


@pytest.fixture(scope="module")
def files():
    return load_or_skip(fetch_model, "whisper-tiny")


@pytest.fixture(scope="module")
def waveform():
    return soxr.resample(
        espeak.synthesize_speech("One, two, three, four, five."), espeak.SAMPLE_RATE, SPEECH_SAMPLE_RATE
    )


@torch.inference_mode()
def compute_logits(files, runtime, waveform, sample_count=WINDOW_SAMPLES):
    network = load_whisper(files.directory, runtime.hardware)
    encoder, decoder = network.encoder, network.decoder
    padded = torch.from_numpy(np.pad(waveform, (0, WINDOW_SAMPLES - len(waveform))))[None]
    states, log_weights = encoder(encoder.compute_log_mel(padded), sample_count)
    cache = decoder.create_cache(1, states, log_weights)
    decoder.store_audio(cache, torch.tensor([0]), states)
    steps = [decoder(token, torch.tensor([index]), cache, index + 1) for index, token in enumerate(TOKENS.T)]
    return torch.stack(steps, 1)


@torch.inference_mode()
def test_logits_match_transformers(files, waveform):
    features = transformers.WhisperFeatureExtractor()(
        waveform, sampling_rate=SPEECH_SAMPLE_RATE, return_tensors="pt"
    )
    reference = transformers.WhisperForConditionalGeneration.from_pretrained(files.directory)
    expected = reference(features.input_features, decoder_input_ids=TOKENS).logits
    torch.testing.assert_close(compute_logits(files, FLOAT32, waveform), expected, atol=2e-3, rtol=0)


def test_the_default_with_subsampled_padding_matches_float32(waveform):
    small = load_or_skip(fetch_model, "whisper-small")
    expected, actual = (
        compute_logits(small, FLOAT32, waveform),
        compute_logits(small, Runtime.choose("light", "cpu"), waveform, len(waveform)),
    )
    assert (expected.softmax(2) - actual.softmax(2)).abs().sum(2).mean() / 2 < 0.05


def test_long_audio_is_transcribed_to_its_end_and_silence_adds_nothing(files, waveform):
    recognizer = WhisperRecognizer(files, Runtime.choose("light"))
    once, lang = recognizer.transcribe([waveform], "en")
    twice, _ = recognizer.transcribe(
        [waveform, np.zeros(70 * SPEECH_SAMPLE_RATE, np.float32), waveform], "en"
    )
    assert lang == "en" and ("3" in once or "three" in once)
    assert len(twice.split()) == 2 * len(once.split())


def test_a_loop_is_truncated_but_a_short_repeat_is_not():
    repeat, loop = [1, 2, 3] * 5, [9] + [1, 2, 3] * 16
    assert not truncate_loop(repeat) and len(repeat) == 15
    assert truncate_loop(loop) and loop == [9, 1, 2, 3]
