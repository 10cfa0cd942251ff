import importlib.util
import runpy
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from lemas_tools.alignment import search
from lemas_tools.alignment.ctc_graph import FIRST_LETTER, build_ctc_graph, count_required_frames
from lemas_tools.alignment.search import find_word_spans
from lemas_tools.alignment.viterbi import SearchBand, compute_best_score, find_best_path

LETTER_COUNT = 5
texts = st.lists(
    st.lists(st.integers(FIRST_LETTER, FIRST_LETTER + LETTER_COUNT - 1), min_size=1, max_size=5),
    min_size=1,
    max_size=8,
)
seeds = st.integers(0, 10**6)


def create_random_scores(frame_count, seed, letter_count=LETTER_COUNT):
    """Return standard CTC emissions with the blank at 0, and the same in the `ctc_graph` layout."""
    emission = (
        torch.from_numpy(np.random.default_rng(seed).normal(0, 3, (frame_count, letter_count + 1)))
        .float()
        .log_softmax(1)
    )
    return emission, emission[:, [0, 0, *range(letter_count + 1)]].contiguous().numpy()


def to_class_ids(columns):
    return np.maximum(0, np.asarray(columns) - FIRST_LETTER + 1)


def align_with_torchaudio(emission, targets):
    try:
        from torchaudio.functional import forced_align
    except (ImportError, OSError):
        pytest.skip("torchaudio does not load beside this build of torch")
    return forced_align(emission[None], torch.from_numpy(targets)[None])[0][0].numpy()


def align_with_ctc_forced_aligner(emission, targets):
    if not (package := importlib.util.find_spec("ctc_forced_aligner")):
        pytest.skip("ctc-forced-aligner is not installed")
    # Only its search is loaded; the package itself imports much that it does not declare.
    align_sequences = runpy.run_path(str(Path(package.origin).with_name("ctc_aligner.py")))["align_sequences"]
    return align_sequences(emission[None].numpy(), targets[None], 0)[0][0]


@pytest.mark.parametrize("reference_aligner", [align_with_torchaudio, align_with_ctc_forced_aligner])
@given(words=texts, extra_frames=st.integers(2, 60), seed=seeds)
def test_standard_path_matches_reference_aligner(reference_aligner, words, extra_frames, seed):
    emission, scores = create_random_scores(count_required_frames(words) + extra_frames, seed)
    graph = build_ctc_graph(words, lenient=False).state_graph
    actual = to_class_ids(graph.columns[find_best_path(scores, graph).states])
    assert actual.tolist() == reference_aligner(emission, to_class_ids(np.concatenate(words))).tolist()


@given(texts, seeds)
def test_no_path_below_required_frame_count(words, seed):
    _, scores = create_random_scores(count_required_frames(words), seed)
    graph = build_ctc_graph(words, lenient=False).state_graph
    assert find_best_path(scores, graph) is not None
    assert find_best_path(scores[1:], graph) is None


@given(texts, seeds, st.integers(1, 40))
def test_best_score_equals_best_path_score(words, seed, frame_count):
    _, scores = create_random_scores(frame_count, seed)
    graph = build_ctc_graph(words, lenient=False).state_graph
    path = find_best_path(scores, graph)
    assert compute_best_score(scores, graph) == (path.score if path else -np.inf)


@given(texts, seeds, st.integers(1, 300), st.booleans())
def test_checkpointing_preserves_path(words, seed, cells_in_block, lenient):
    _, scores = create_random_scores(count_required_frames(words) + 30, seed)
    graph = build_ctc_graph(words, lenient).state_graph
    single_block = find_best_path(5 * scores, graph)
    checkpointed = find_best_path(5 * scores, graph, cells_in_block=cells_in_block)
    assert (single_block.states.tolist(), single_block.score) == (
        checkpointed.states.tolist(),
        checkpointed.score,
    )


@given(texts, seeds, st.integers(0, 3), st.integers(1, 300))
def test_band_around_best_path_preserves_path(words, seed, margin, cells_in_block):
    _, scores = create_random_scores(count_required_frames(words) + 30, seed)
    graph = build_ctc_graph(words, lenient=False).state_graph
    best = find_best_path(scores, graph).states
    band = SearchBand(np.maximum(0, best - margin), np.minimum(len(graph.columns), best + margin + 1))
    assert find_best_path(scores, graph, band, cells_in_block).states.tolist() == best.tolist()


def test_tie_prefers_self_loop_and_final_letter():
    ctc_graph = build_ctc_graph([[3, 4]], lenient=False)
    path = find_best_path(np.zeros((5, 5), np.float32), ctc_graph.state_graph)
    assert ctc_graph.state_graph.columns[path.states].tolist() == [3, 4, 4, 4, 4]


def create_noisy_emissions(words, rng, letter_logit):
    """Return noisy emissions of `words`, with the insertion column filled as `CtcAlphabet` does."""
    columns = [column for word in words for letter in word for column in [letter] + [0] * rng.integers(1, 4)]
    logits = rng.normal(0, 2, (len(columns), 27))
    logits[np.arange(len(columns)), to_class_ids(columns)] += np.where(
        np.array(columns) > 0, letter_logit, 12
    )
    scores = torch.from_numpy(logits).float().log_softmax(1)[:, [0, 0, *range(27)]].contiguous().numpy()
    scores[:, 2] = np.maximum(scores[:, 1], scores.max(1) - 2)
    return scores


@pytest.mark.parametrize("letter_logit", [14, 5], ids=["trained language", "unseen language"])
@pytest.mark.parametrize(
    "fault", ["none", "leading insertion", "inner insertion", "skipped passage", "repeats"]
)
def test_pitfall_13_banded_search_matches_exhaustive_search(fault, letter_logit, monkeypatch):
    rng = np.random.default_rng(7)
    words, inserted = (
        [rng.integers(3, 29, rng.integers(2, 8)).tolist() for _ in range(n)] for n in (900, 400)
    )
    words = words[:150] * 6 if fault == "repeats" else words
    spoken_words = {
        "leading insertion": inserted + words,
        "inner insertion": words[:500] + inserted + words[500:],
        "skipped passage": words[:300] + words[550:],
    }.get(fault, words)
    scores = create_noisy_emissions(spoken_words, rng, letter_logit)
    monkeypatch.setattr(search, "CELLS_IN_BLOCK", 0)
    banded = find_word_spans(scores, words, lenient=True)
    monkeypatch.setattr(search, "CELLS_IN_BLOCK", np.inf)
    exhaustive = find_word_spans(scores, words, lenient=True)
    assert banded.spans.tolist() == exhaustive.spans.tolist()
    assert banded.path_score == exhaustive.path_score
