"""Compare the MMS aligner with outputs of the reference implementation on stand-in weights."""

import json
from itertools import pairwise

import numpy as np
import pytest
import torch
from safetensors.numpy import load_file

from lemas_tools.alignment.align import align_text
from lemas_tools.alignment.alphabet import CtcAlphabet
from lemas_tools.alignment.ctc_graph import BLANK, FIRST_LETTER, build_ctc_graph
from lemas_tools.alignment.emissions import EmissionEncoder, Emissions
from lemas_tools.alignment.targets import prepare_targets
from lemas_tools.alignment.viterbi import find_best_path
from lemas_tools.models.fetch import fetch_model
from lemas_tools.models.runtime import Runtime
from lemas_tools.models.wav2vec2.loader import load_ctc
from support.shared_data import get_shared_path
from support.standins.speech import MMS_KIT, write_mms

pytestmark = pytest.mark.conformance

FLOAT32 = Runtime.choose("full", "cpu", "float32")


def load_model(directory):
    return load_ctc(fetch_model(str(directory), "align"), FLOAT32.hardware)


@pytest.fixture(scope="module", params=["tiny, our configuration", "tiny", "full"])
def case(request, tmp_path_factory, tiny_mms):
    """A stand-in's directory and its recorded outputs."""
    if "our" in request.param:
        yield tiny_mms, load_file(MMS_KIT / "tiny.emissions.safetensors")
        return
    kit = get_shared_path("conformance/mms-aligner")
    directory = write_mms(kit, request.param, tmp_path_factory.mktemp("mms"))
    yield directory, load_file(kit / f"{request.param}.emissions.safetensors")
    (directory / "model.safetensors").unlink()


def test_emissions_match_reference(case):
    directory, recorded = case
    model, wave = load_model(directory), recorded["wave"]
    encoder = EmissionEncoder(model, FLOAT32)

    def compute_log_probs(waveform):
        return encoder.alphabet.compute_log_probs(model.compute_logits([waveform])[0])

    actual = compute_log_probs(wave)[:, [BLANK, *range(FIRST_LETTER, encoder.alphabet.column_count)]]
    np.testing.assert_allclose(actual, recorded["emission_lemas"][:, :28], atol=1e-4, rtol=0)
    # The recorded waveform is already normalized. Peak normalization is the only preprocessing.
    scaled = np.clip(wave / np.abs(wave).max(), -0.999, 0.999)
    np.testing.assert_allclose(
        encoder.compute_emissions([wave / 256]).log_probs, compute_log_probs(scaled), atol=1e-4, rtol=0
    )


def test_logits_match_reference_without_normalization(case):
    """ctc-forced-aligner omits normalization (a bug), so its cases are compared without it."""
    directory, recorded = case
    (directory / "preprocessor_config.json").write_text('{"do_normalize": false}')
    model = load_model(directory)
    (directory / "preprocessor_config.json").unlink()
    wave = recorded["wave"]
    logits = model.compute_logits([wave])[0]
    np.testing.assert_allclose(logits, recorded["logits_raw_input"], atol=1e-4, rtol=0)
    np.testing.assert_allclose(logits.log_softmax(1), recorded["emission_cfa"][:, :31], atol=1e-4, rtol=0)

    if (windowed := recorded.get("emission_cfa_windowed")) is not None:
        padded = np.pad(wave, (3200, 3200 + -len(wave) % 16000))
        windows = [padded[start : start + 22400] for start in range(0, len(wave), 16000)]
        joined = torch.cat([window[10:60] for window in model.compute_logits(windows)])[: len(windowed)]
        np.testing.assert_allclose(joined.log_softmax(1), windowed[:, :31], atol=1e-4, rtol=0)


@pytest.fixture(scope="module")
def search_case():
    """The recorded case, with its logits as emissions and its words as targets."""
    recorded = json.loads((MMS_KIT / "align.json").read_text()) | load_file(MMS_KIT / "align.safetensors")
    letters = "".join(recorded["words"]).lower().replace(",", "")
    ids = dict(zip(letters, recorded["targets_lemas"] + 3, strict=True))
    unused = (id_ for id_ in range(4, 31) if id_ not in ids.values())
    ids |= {letter: next(unused) for letter in "abcdefghijklmnopqrstuvwxyz'" if letter not in ids}
    alphabet = CtcAlphabet({"<blank>": 0, "<pad>": 1, "</s>": 2, "<unk>": 3, **ids})
    scores = alphabet.compute_log_probs(torch.from_numpy(recorded["logits"]))
    emissions = Emissions(scores, np.zeros((4 * len(scores), 3), np.float32), 320, recorded["samples"])
    return recorded, emissions, prepare_targets(" ".join(recorded["words"]), "en", alphabet)


def test_path_matches_reference(search_case):
    recorded, emissions, targets = search_case
    graph = build_ctc_graph(
        [readings[0].letters for readings in targets.readings.values()], lenient=False
    ).state_graph
    columns = graph.columns[find_best_path(emissions.log_probs, graph).states]
    assert np.maximum(0, columns - FIRST_LETTER + 1).tolist() == recorded["path_lemas"].tolist()


def test_times_and_scores_match_reference(search_case):
    recorded, emissions, targets = search_case
    expected = np.array([(word["start"], word["end"], word["score"]) for word in recorded["lemas"]])
    actual = align_text(emissions, targets, paper_spans=True)
    np.testing.assert_allclose(actual.times, expected[:, :2], atol=1e-3, rtol=0)
    np.testing.assert_allclose(actual.scores, expected[:, 2], atol=1e-3, rtol=0)
    np.testing.assert_allclose(
        align_text(emissions, targets, paper_scores=True).scores, expected[:, 2], atol=1e-3, rtol=0
    )


@pytest.mark.parametrize("stars", ["cfa_edges", "cfa_segment"])
def test_search_matches_ctc_forced_aligner(search_case, stars):
    """lemas has no star token. With the star as an extra letter, the search gives the same words."""
    recorded, _, targets = search_case
    emission = torch.from_numpy(recorded["logits"]).log_softmax(1).numpy()
    scores = np.concatenate(
        [emission[:, [0, 0, 0]], emission[:, 4:], np.zeros((len(emission), 1))], 1, dtype=np.float32
    )
    star, words = [scores.shape[1] - 1], [readings[0].letters for readings in targets.readings.values()]
    units = (
        [star, *words, star] if stars == "cfa_edges" else [unit for word in words for unit in (star, word)]
    )
    ctc_graph = build_ctc_graph(units, lenient=False)
    states = find_best_path(scores, ctc_graph.state_graph).states
    columns = ctc_graph.state_graph.columns[states]

    actual, previous_end = [], 0
    for unit, (first, stop) in zip(units, pairwise(ctc_graph.word_offsets), strict=True):
        first_state, last_state = ctc_graph.letter_states[[first, stop - 1]]
        start, end = np.searchsorted(states, first_state), np.searchsorted(states, last_state, "right")
        if len(before := np.flatnonzero(states == first_state - 2)):
            start = (before[0] + before[-1]) // 2 if first else before[0]
        if len(after := np.flatnonzero(states == last_state + 1)):
            end = ((after[0] + after[-1]) // 2 if stop < len(ctc_graph.letter_states) else after[-1]) + 1
        if unit is not star:
            score = scores[np.arange(start, end), columns[start:end]].mean()
            actual.append((max(start, previous_end) * 0.02, end * 0.02, score))
            previous_end = end
    expected = [(word["start"], word["end"], word["score"]) for word in recorded[stars]]
    np.testing.assert_allclose(actual, expected, atol=1e-3, rtol=0)


def test_default_precision_approximates_float32(case):
    directory, recorded = case
    default_logits = load_ctc(
        fetch_model(str(directory)), Runtime.choose("full", "cpu").hardware
    ).compute_logits([recorded["wave"]])[0]
    float32_logits = load_model(directory).compute_logits([recorded["wave"]])[0]
    assert (default_logits.softmax(1) - float32_logits.softmax(1)).abs().sum(1).mean() / 2 < 0.1
