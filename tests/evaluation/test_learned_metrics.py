"""SingMOS-Pro, Sheet, UTMOS and WavLM-large SIM on stand-in weights, against transformers' backbones."""

import math
from argparse import Namespace

import numpy as np
import pytest
import torch
from torch.nn import functional
from torchaudio.functional import resample

from lemas_tools.errors import UnavailableError
from lemas_tools.models.fairseq_backbone import _expand_position_bias
from support.standins.metric_models import HIDDEN_SIZE, create_backbone, create_batch_norm, create_layer
from tests.evaluation.conftest import evaluate_records
from tests.models.support import FileCreatingPickle

OPTIONS = {"tier": "light", "device": "cpu"}
SAMPLES = np.random.default_rng(0).normal(0.02, 0.1, 12_345).astype(np.float32)
OTHER_SAMPLES = (0.3 * np.sin(np.arange(15_000) ** 1.3 / 50)).astype(np.float32)


def run_backbone(model, samples, sample_rate=16_000):
    waveform = resample(torch.from_numpy(samples), sample_rate, 16_000)[None]
    if model.config.do_stable_layer_norm:
        waveform = functional.layer_norm(waveform, waveform.shape)
    return model(waveform, output_hidden_states=True), waveform.shape[1]


def compute_padded_features(model, samples, sample_rate=16_000):
    output, sample_count = run_backbone(model, samples, sample_rate)
    features = output.last_hidden_state[0]
    return features[torch.arange(math.ceil(sample_count / 320)).clamp(max=len(features) - 1)]


def apply_linear(tensors, name, x):
    return functional.linear(x, tensors[f"{name}.weight"], tensors[f"{name}.bias"])


def apply_head(tensors, first_name, second_name, x):
    return apply_linear(tensors, second_name, apply_linear(tensors, first_name, x).relu())


@pytest.fixture
def score_checkpoint(tmp_path, wav):
    def score(metric, content, sample_rate=16_000):
        torch.save(content, path := tmp_path / "checkpoint.pkl")
        record = {"audio": wav("output", SAMPLES, sample_rate)}
        model = {f"{metric}_model": str(tmp_path if metric == "sheet" else path)}
        (scored,), _ = evaluate_records([record], metric, **model, **OPTIONS)
        assert "error" not in scored, scored["error"]
        return scored["metrics"][metric]

    return score


def test_singmos_uses_domain_1_and_repeats_the_last_frame(score_checkpoint):
    model, tensors = create_backbone("large", "ssl_model.ssl_model.upstream.model")
    tensors |= create_layer("decoder.net.0", 8, HIDDEN_SIZE + 4) | create_layer("decoder.net.3", 1, 8)
    tensors["domain_emb.weight"] = 3 * torch.randn(6, 4)
    features = compute_padded_features(model, SAMPLES)
    features = torch.cat([features, tensors["domain_emb.weight"][1].expand(len(features), 4)], 1)
    expected = (3 + 2 * apply_head(tensors, "decoder.net.0", "decoder.net.3", features).tanh()).mean()
    assert score_checkpoint("singmos", tensors) == pytest.approx(expected.item(), abs=2e-5)


@pytest.mark.parametrize("kind", ["base", "wavlm"])
def test_sheet_resamples_as_torchaudio(score_checkpoint, kind):
    model, tensors = create_backbone(kind, "ssl_model.upstream.model")
    names = "mean_net_dnn.net.0", "mean_net_dnn.net.3"
    tensors |= create_layer(names[0], 8, HIDDEN_SIZE) | create_layer(names[1], 1, 8)
    scores = apply_head(tensors, *names, compute_padded_features(model, SAMPLES, 24_000))
    expected = (3 + 2 * scores.tanh()).mean()
    assert score_checkpoint("sheet", tensors, 24_000) == pytest.approx(expected.item(), abs=2e-5)


@pytest.mark.parametrize("is_lightning", [False, True])
def test_utmos_reads_both_released_layouts(score_checkpoint, is_lightning, tmp_path):
    model, tensors = create_backbone("base", "feature_extractors.0.ssl_model" if is_lightning else "wav2vec2")
    domains, metric_models = 3 * torch.randn(3, 4), 3 * torch.randn(300, 4)
    lstm = torch.nn.LSTM(HIDDEN_SIZE + 8, 6, bidirectional=True).requires_grad_(False)
    if is_lightning:
        lstm_name, names = "output_layers.0.decoder_rnn", ("output_layers.1.net.0", "output_layers.1.net.3")
        tensors["feature_extractors.1.embedding.weight"] = domains
        tensors["output_layers.0.judge_embedding.weight"] = metric_models
    else:
        lstm_name, names = "blstm", ("projection.0", "projection.2")
        tensors |= {"domain_emb": domains[:1], "judge_emb": metric_models[288:289]}
    tensors |= lstm.state_dict(prefix=f"{lstm_name}.") | create_layer(names[0], 8, 12)
    tensors |= create_layer(names[1], 1, 8)
    features = run_backbone(model, SAMPLES, 24_000)[0].last_hidden_state[0]
    condition = torch.cat([domains[0], metric_models[288]]).expand(len(features), 8)
    expected = 3 + 2 * apply_head(tensors, *names, lstm(torch.cat([features, condition], 1))[0]).mean()
    config = Namespace(hook=FileCreatingPickle(marker := tmp_path / "executed"))
    content = {"state_dict": tensors, "hyper_parameters": config} if is_lightning else tensors
    assert score_checkpoint("utmos", content, 24_000) == pytest.approx(expected.item(), abs=2e-5)
    assert not marker.exists()


def test_the_checkpoint_of_another_metric_is_refused(score_checkpoint):
    with pytest.raises(UnavailableError, match=r"is not a singmos model: it lacks 'ssl_model\.ssl_model"):
        score_checkpoint("singmos", {"wav2vec2.mask_emb": torch.zeros(4)})


def test_position_buckets_match_transformers_beyond_the_maximum_distance():
    attention = create_backbone("wavlm", "")[0].encoder.layers[0].attention
    actual = _expand_position_bias(attention.rel_attn_embed.weight, 900)
    assert torch.equal(actual, attention.compute_bias(900, 900))


def create_ecapa_tensors():
    units = {"layer1": (16, HIDDEN_SIZE, 5)}
    tensors = {"feature_weight": torch.randn(3), "loss_calculator.projection.weight": torch.zeros(2)}
    for block in ("layer2", "layer3", "layer4"):
        units |= {f"{block}.Conv1dReluBn{number}": (16, 16, 1) for number in (1, 2)}
        for index in range(7):
            tensors |= create_layer(f"{block}.Res2Conv1dReluBn.convs.{index}", 2, 2, 3)
            tensors |= create_batch_norm(f"{block}.Res2Conv1dReluBn.bns.{index}", 2)
        tensors |= create_layer(f"{block}.SE_Connect.linear1", 4, 16)
        tensors |= create_layer(f"{block}.SE_Connect.linear2", 16, 4)
    for name, shape in units.items():
        tensors |= create_layer(f"{name}.conv", *shape) | create_batch_norm(f"{name}.bn", 16)
    tensors |= create_layer("conv", 48, 48, 1) | create_batch_norm("bn", 96) | create_layer("linear", 12, 96)
    return tensors | create_layer("pooling.linear1", 4, 48, 1) | create_layer("pooling.linear2", 48, 4, 1)


def compute_ecapa_embedding(model, tensors, samples):
    def convolve(name, x, dilation=1):
        weight, bias = tensors[f"{name}.weight"], tensors[f"{name}.bias"]
        return functional.conv1d(x, weight, bias, padding="same", dilation=dilation)

    def normalize(name, x):
        keys = "running_mean", "running_var", "weight", "bias"
        return functional.batch_norm(x, *(tensors[f"{name}.{key}"] for key in keys))

    def apply_unit(name, x):
        return normalize(f"{name}.bn", convolve(f"{name}.conv", x).relu())

    output = run_backbone(model, samples, 24_000)[0]
    states = torch.cat([*output.hidden_states[:-1], output.last_hidden_state])
    x = torch.einsum("l,ltc->ct", tensors["feature_weight"].softmax(0), states)[None] + 1e-6
    x, outputs = apply_unit("layer1", functional.instance_norm(x)), []
    for number in (2, 3, 4):
        groups = list(apply_unit(f"layer{number}.Conv1dReluBn1", x).chunk(8, 1))
        for index in range(7):
            name, previous = f"layer{number}.Res2Conv1dReluBn", groups[index - 1] if index else 0
            convolved = convolve(f"{name}.convs.{index}", groups[index] + previous, number)
            groups[index] = normalize(f"{name}.bns.{index}", convolved.relu())
        y = apply_unit(f"layer{number}.Conv1dReluBn2", torch.cat(groups, 1))
        scales = apply_head(tensors, *(f"layer{number}.SE_Connect.linear{i}" for i in (1, 2)), y.mean(2))
        outputs.append(x := x + y * scales.sigmoid()[..., None])
    x = convolve("conv", torch.cat(outputs, 1)).relu()
    weights = convolve("pooling.linear2", convolve("pooling.linear1", x).tanh()).softmax(2)
    mean = (weights * x).sum(2)
    deviation = ((weights * x * x).sum(2) - mean**2).clamp(min=1e-9).sqrt()
    return apply_linear(tensors, "linear", normalize("bn", torch.cat([mean, deviation], 1)))


def test_wavlm_large_sim_from_a_file_reports_no_levels(tmp_path, wav):
    model, tensors = create_backbone("wavlm", "feature_extract.model")
    tensors |= create_ecapa_tensors()
    embeddings = [compute_ecapa_embedding(model, tensors, samples) for samples in (SAMPLES, OTHER_SAMPLES)]
    # Without their common component, the cosine is sensitive to every layer.
    offset = 0.45 * sum(embeddings)
    tensors["linear.bias"] -= offset[0]
    expected = functional.cosine_similarity(*(embedding - offset for embedding in embeddings)).item()
    torch.save({"model": tensors}, path := tmp_path / "wavlm_large_finetune.pth")
    record = {"audio": wav("output", SAMPLES, 24_000), "prompt": wav("prompt", OTHER_SAMPLES, 24_000)}
    (scored,), summary = evaluate_records([record], "sim", speaker_model=str(path), **OPTIONS)
    assert abs(expected) < 0.9
    assert scored["metrics"] == {"sim": pytest.approx(expected, abs=1e-4)}
    assert "levels of wavlm_large_finetune.pth have not been measured" in summary["warnings"][0]
