"""The built-in wav2vec 2.0 against transformers', and other architectures through the same loader."""

import json
import string

import numpy as np
import pytest
import torch
import transformers

from lemas_tools import Align
from lemas_tools.alignment.alphabet import CtcAlphabet
from lemas_tools.errors import UnavailableError
from lemas_tools.kernels.hardware import choose_hardware
from lemas_tools.models.fetch import fetch_model
from lemas_tools.models.wav2vec2.loader import load_ctc, standardize_waveform
from tests.alignment import tones

WAVEFORMS = [np.random.default_rng(n).normal(0.1, 0.3, n).astype(np.float32) for n in (400, 9_001, 52_000)]
TOKENS = ["<pad>", "<unk>", "|", *string.ascii_uppercase]


def save_model(directory, family="Wav2Vec2", **options):
    torch.manual_seed(0)
    sizes = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 4, "intermediate_size": 48}
    config = getattr(transformers, f"{family}Config")(
        vocab_size=len(TOKENS), conv_dim=[16] * 7, **sizes, **options
    )
    model = getattr(transformers, f"{family}ForCTC")(config).eval()
    with torch.no_grad():
        for parameter in model.parameters():
            parameter.add_(0.1 * torch.randn_like(parameter))
    model.save_pretrained(directory)
    transformers.Wav2Vec2FeatureExtractor().save_pretrained(directory)
    (directory / "vocab.json").write_text(json.dumps({token: id_ for id_, token in enumerate(TOKENS)}))
    return model


def load_model(directory, precision="float32"):
    return load_ctc(fetch_model(str(directory)), choose_hardware("cpu", precision))


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"conv_bias": True, "num_conv_pos_embeddings": 15},
        {"feat_extract_norm": "layer", "do_stable_layer_norm": True, "conv_bias": True},
    ],
)
@torch.inference_mode()
def test_a_padded_batch_matches_transformers_on_each_clip(tmp_path, options):
    with torch.inference_mode(False):
        reference = save_model(tmp_path, **options)
    for waveform, logits in zip(WAVEFORMS, load_model(tmp_path).compute_logits(WAVEFORMS), strict=True):
        expected = reference(standardize_waveform(torch.from_numpy(waveform))[None]).logits[0]
        torch.testing.assert_close(logits, expected, atol=1e-4, rtol=0)


@pytest.mark.parametrize(("precision", "tolerance"), [("bfloat16", 0.05), ("float16", 0.01)])
def test_half_precision_matches_float32(tmp_path, precision, tolerance):
    save_model(tmp_path)
    exact, fast = (
        torch.cat(load_model(tmp_path, name).compute_logits(WAVEFORMS)) for name in ("float32", precision)
    )
    assert (fast - exact).norm() / exact.norm() < tolerance


@pytest.mark.parametrize("family", ["Hubert", "WavLM"])
def test_other_architectures_align(tmp_path, family):
    save_model(tmp_path, family)
    assert load_model(tmp_path).hop == 320
    (aligned,) = Align(model=str(tmp_path))(
        [tones.write_record(tmp_path, tones.synthesize_text("one two")[0], "One, two.")]
    )
    assert [word["word"] for word in aligned["words"]] == ["One,", "two."]


def test_an_encoder_without_a_ctc_head_is_rejected(tmp_path):
    save_model(tmp_path).wav2vec2.save_pretrained(tmp_path)
    with pytest.raises(UnavailableError, match="not a CTC speech model"):
        load_model(tmp_path)


def test_words_are_spelled_in_the_script_of_the_vocabulary():
    cyrillic = CtcAlphabet({token: id_ for id_, token in enumerate(["[PAD]", "|", "д", "а", "a"])})
    latin = CtcAlphabet({token: id_ for id_, token in enumerate(["<pad>", "|", "D", "A", "é"])})
    assert cyrillic.spell("Да!", "da") == latin.spell("Да!", "da") == [3, 4]
    assert latin.spell("Dé", "de") == [3, 5]


def test_subword_tokens_come_from_the_tokenizer():
    alphabet = CtcAlphabet(
        {"<unk>": 0, "▁walk": 1, "ing": 2, "▁": 3}, lambda word: ["▁" + word[:4], word[4:]]
    )
    assert alphabet.spell("Walking,", "walking") == [3, 4]
