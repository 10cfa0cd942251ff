"""Tests that need no download: symbols, phrases, durations, filters, kernels and weight conversion."""

from functools import partial
from unittest import mock

import numpy as np
import onnx
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn import functional

from lemas_tools.kernels.hardware import choose_hardware
from lemas_tools.kernels.int8_convolution import apply_norm_and_snake
from lemas_tools.models.kokoro.blocks import Convolution, Upsampling
from lemas_tools.models.kokoro.loader import MAX_SYMBOL_COUNT
from lemas_tools.models.kokoro.voices import DEFAULT_VOICES, list_stock_voices
from lemas_tools.models.kokoro.weights import read_weights
from lemas_tools.networks.loading import load_network, load_weights, optimize_module
from lemas_tools.phonetics.kokoro import to_kokoro_tokens
from lemas_tools.phonetics.reading import read_words
from lemas_tools.phonetics.sentence import Sentence, Word
from lemas_tools.synthesis.light_phrases import split_into_phrases
from lemas_tools.synthesis.light_prosody import measure_speech_level, sample_durations, set_speech_level
from lemas_tools.synthesis.spectrum import apply_equalizer, compute_long_term_spectrum, match_spectrum
from tests.conftest import load_or_skip


class AlphabetWithoutClicks:
    def __contains__(self, symbol):
        return symbol != "ʘ"


def create_sentence(text, lang="en"):
    return Sentence(tuple(read_words(text, lang)), lang)


def convert_to_symbols(utterance):
    units, unknown = to_kokoro_tokens(utterance, AlphabetWithoutClicks())
    return "".join(unit.symbols for unit in units), unknown


@pytest.mark.parametrize(
    ("text", "lang", "symbols"),
    [
        ("“Go,” I said", "en", "ɡˈO, I sˈɛd."),
        ("Les amis ?", "fr", "lez amˈi?"),
        ("银行，是吗？", "zh", "i↗nxa↗ŋ, ʂɨ↘ ma?"),
        ("[行](hang2)", "zh", "xa↗ŋ."),
        ("[tomato](/təˈmɑː.toʊ/)!", "en", "təmˈɑtO!"),
        ("Go 好", "en", "ɡˈO xau↓."),
        ("* * *", "en", ""),
    ],
)
def test_symbols(text, lang, symbols):
    assert convert_to_symbols(create_sentence(text, lang)) == (symbols, [])


def test_pitfall_28_unknown_phones_are_reported():
    assert convert_to_symbols(Sentence((Word("x", "x", "en", "ʘa"),), "en")) == ("a.", ["ʘ"])
    assert convert_to_symbols(Sentence((Word("好", "好", "zh", "blorp3"),), "zh")) == ("", ["blorp3"])


def test_words_that_espeak_merges_keep_separate_phones():
    units, _ = to_kokoro_tokens(create_sentence("There was a bird in the tree."), AlphabetWithoutClicks())
    word_symbols = ["".join(unit.symbols for unit in units if unit.word_index == word) for word in range(7)]
    assert word_symbols == ["ðɛɹ", "wˌʌz", "ɐ", "bˈɜɹd", "ɪn", "ðə", "tɹˈi"]


_WORDS = st.builds(
    lambda text, pause: Word(text, text, "en", pause=pause),
    st.sampled_from(["a", "the", "river,", "…", "extraordinarily " * 20, "bada" * 150]),
    st.sampled_from([0, 0, 0, 2]),
)


@given(st.lists(_WORDS, max_size=6))
def test_pitfall_26_phrases_fit_the_model_and_hold_every_phone_once(words):
    units, _ = to_kokoro_tokens(Sentence(tuple(words), "en"), AlphabetWithoutClicks())
    actual_phrases = list(split_into_phrases(units, words))
    kept = [unit for phrase in actual_phrases for unit in phrase.units if unit.word_index is not None]
    assert kept == [unit for unit in units if unit.word_index is not None]
    for phrase in actual_phrases:
        assert len(phrase.symbols) <= MAX_SYMBOL_COUNT
        assert [unit.word_index is None for unit in (phrase.units[0], *phrase.units[-2:])] == [
            False,
            False,
            True,
        ]


@given(st.lists(st.floats(0.25, 20, width=32), min_size=1, max_size=80), st.integers(-5, 2000))
def test_sampled_durations_sum_to_the_frame_count(natural_durations, frame_count):
    durations = sample_durations(np.float32(natural_durations), frame_count, np.random.default_rng(0))
    assert durations.min() >= 1
    assert 0 <= max(frame_count, len(natural_durations)) - durations.sum() <= 1


def test_setting_the_level_never_clips():
    samples = np.random.default_rng(0).normal(0, 1e-3, 24_000).astype(np.float32)
    assert measure_speech_level(set_speech_level(samples, -16)) == pytest.approx(-16, abs=0.1)
    samples[100] = 0.05
    assert np.abs(set_speech_level(samples, -16)).max() < 1


@pytest.mark.parametrize("sample_rate", [8000, 24_000, 44_100])
def test_matching_recovers_a_known_filter(sample_rate):
    unfiltered, other = np.random.default_rng(0).normal(0, 0.1, (2, 4 * sample_rate)).astype(np.float32)
    reference = apply_equalizer(other, sample_rate, np.linspace(6, -6, 24, dtype=np.float32))
    matched = match_spectrum(unfiltered, reference, sample_rate)
    assert (matched.shape, matched.dtype) == (unfiltered.shape, np.float32)
    assert matched.std() == pytest.approx(unfiltered.std(), rel=0.01)
    assert (
        np.abs(
            compute_long_term_spectrum(matched, sample_rate)
            - compute_long_term_spectrum(reference, sample_rate)
        ).max()
        < 1.5
    )


@pytest.mark.parametrize("length", [1, 5000])
def test_matching_silence_stays_finite(length):
    silence, noise = np.zeros(length, np.float32), np.random.default_rng(0).random(length, np.float32)
    assert not match_spectrum(silence, noise, 24_000).any()
    assert np.isfinite(match_spectrum(noise, silence, 24_000)).all()


def test_default_voices_are_in_the_table():
    assert {name for pair in DEFAULT_VOICES.values() for name in pair} <= set(list_stock_voices())


@pytest.mark.parametrize("precision", ["float32", "int8"])
@pytest.mark.parametrize(
    ("input_size", "kernel_size", "dilation"), [(128, 11, 5), (128, 3, 1), (256, 7, 3), (514, 3, 1)]
)
def test_convolutions_equal_torch(precision, input_size, kernel_size, dilation):
    torch.manual_seed(0)
    weight, bias, x = torch.randn(32, input_size, kernel_size), torch.randn(32), torch.randn(61, input_size)
    build = partial(Convolution, input_size, 32, kernel_size, dilation=dilation, quantize=True)
    layer = load_network(
        build, {"weight": weight, "bias": bias}, load_or_skip(choose_hardware, "cpu", precision)
    )
    expected = functional.conv1d(x.T, weight, bias, padding="same", dilation=dilation).T
    assert (layer(x) - expected).norm() / expected.norm() < (0.04 if precision == "int8" else 1e-5)


def test_upsampling_equals_torch():
    torch.manual_seed(0)
    weight, bias, x = torch.randn(8, 4, 12), torch.randn(4), torch.randn(9, 8)
    layer = load_weights(partial(Upsampling, 8, 4, 6), {"weight": weight, "bias": bias})
    expected = functional.conv_transpose1d(x.T, weight, bias, stride=6, padding=3).T
    torch.testing.assert_close(layer(x), expected)
    torch.testing.assert_close(optimize_module(layer, choose_hardware("cpu", "float32"))(x), expected)


def test_the_fused_activation_equals_its_formula():
    torch.manual_seed(0)
    x, (gain, shift, alpha) = 3 * torch.randn(700, 16) + 2, torch.rand(3, 16) * 4 + 0.1
    y = functional.instance_norm(x.T[None], weight=gain, bias=shift)[0].T
    fused = apply_norm_and_snake(x.numpy(), gain.numpy(), shift.numpy(), alpha.numpy(), 1e-5)
    np.testing.assert_allclose(fused, y + torch.sin(alpha * y) ** 2 / alpha, atol=5e-4)


def test_a_truncated_file_is_rejected(tmp_path):
    (tmp_path / "model.onnx").write_bytes(b"\x3a\x7f too short")
    with pytest.raises(ValueError, match="truncated or corrupt"):
        read_weights(tmp_path / "model.onnx")


@pytest.fixture
def cache_directory(tmp_path, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_ASSETS_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


def write_onnx(file, weight):
    node = onnx.helper.make_node("MatMul", ["x", "constant"], ["y"], "/encoder/cnn.0/cnn.0.1/MatMul")
    initializer = onnx.numpy_helper.from_array(weight.T.numpy(), "constant")
    onnx.save(onnx.helper.make_model(onnx.helper.make_graph([node], "graph", [], [], [initializer])), file)
    return {"cnn.0.1.weight": weight}


def test_converted_weights_are_cached_until_the_source_changes(tmp_path, cache_directory):
    file = tmp_path / "model.onnx"
    for row_count in (2, 3):
        expected = write_onnx(file, torch.arange(6.0 * row_count).reshape(row_count, 6))
        torch.testing.assert_close(read_weights(file), expected)
        with mock.patch("onnx.load", side_effect=AssertionError):
            torch.testing.assert_close(read_weights(file), expected)
    [cache_file] = cache_directory.rglob("*.safetensors")
    cache_file.write_bytes(cache_file.read_bytes()[:-4])
    torch.testing.assert_close(read_weights(file), expected)


def test_weights_load_without_a_writable_cache(tmp_path, cache_directory):
    cache_directory.touch()
    expected = write_onnx(tmp_path / "model.onnx", torch.ones(2, 3))
    torch.testing.assert_close(read_weights(tmp_path / "model.onnx"), expected)
