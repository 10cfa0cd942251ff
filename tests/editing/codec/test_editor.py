"""The editor's contract, and regression tests for defects of the original implementation."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from lemas_tools.editing.codec.layout import (
    NO_TARGET,
    CodecTokens,
    build_layout,
    remove_delay_pattern,
    replace_spans,
)
from lemas_tools.editing.codec.retries import create_first_attempt, decode_with_retries
from lemas_tools.errors import RecordError
from tests.editing.codec.support import load_editor

EMPTY, EOG, PAD = 64, 65, 66
WAVE = np.random.default_rng(0).normal(0, 0.1, 32_100).astype(np.float32)
FRAME_COUNT = 101
OLD_SYMBOLS = list("mit_at_nun_in_de_halt_dam")
NEW_SYMBOLS = list("mit_at_tevo_in_de_halt_dam")


@pytest.fixture
def editor(stand_in):
    return load_editor(stand_in("tiny"))


def add_logit_biases(editor, biases):
    """Add `biases` (token id to value) to the logits of every codebook."""
    network = editor.decoder.network
    compute_logits, shift = network.compute_logits, torch.zeros(network.config.class_count)
    shift[list(biases)] = torch.tensor(list(biases.values()), dtype=torch.float32)
    network.compute_logits = lambda hidden: compute_logits(hidden) + shift


def count_generated_frames(result):
    return (len(result.samples) - result.left_context - result.right_context) / 320


@pytest.mark.parametrize("size", ["tiny", "voicecraft-tiny"])
def test_pitfall_31_a_span_without_end_token_is_bounded_by_its_text(size, stand_in):
    editor = load_editor(stand_in(size))
    add_logit_biases(editor, {EOG: -1000})
    result = editor.regenerate(
        np.tile(WAVE, 10), (30, 50), OLD_SYMBOLS * 10, NEW_SYMBOLS + OLD_SYMBOLS * 9, seed=0
    )
    assert result.failed
    assert 20 < count_generated_frames(result) < 75
    assert result.span == ((27, 53) if size == "tiny" else (30, 50))  # VoiceCraft does not retry


@pytest.mark.parametrize(
    "span", [(0, 20), (0, 0), (80, FRAME_COUNT), (FRAME_COUNT, FRAME_COUNT + 1), (0, FRAME_COUNT)]
)
def test_widened_spans_stay_within_the_recording(editor, span):
    add_logit_biases(editor, {EOG: -1000})
    result = editor.regenerate(WAVE, span, OLD_SYMBOLS, NEW_SYMBOLS, seed=0)
    first, stop = result.span
    assert (first, stop) == (max(span[0] - 3, 1), min(max(span[1], 1) + 3, FRAME_COUNT))
    assert (result.left_context, result.right_context) == (
        320 * min(first, 5),
        320 * min(FRAME_COUNT - stop, 5),
    )
    assert count_generated_frames(result) > 0
    assert np.isfinite(result.samples).all()


def test_a_large_deletion_still_gets_frames(editor):
    add_logit_biases(editor, {EOG: -1000})
    assert (
        count_generated_frames(editor.regenerate(WAVE, (40, 60), OLD_SYMBOLS, OLD_SYMBOLS[:5], seed=0)) >= 15
    )


def test_a_span_too_short_for_its_text_fails(editor):
    add_logit_biases(editor, {EOG: 1000})
    result = editor.regenerate(WAVE, (30, 50), OLD_SYMBOLS, NEW_SYMBOLS, seed=0)
    assert (result.failed, count_generated_frames(result)) == (True, 0)


def test_special_tokens_are_never_sampled_as_codes(editor):
    add_logit_biases(editor, {EMPTY: 100, PAD: 100, PAD + 1: 100, EOG: -1000})
    assert count_generated_frames(editor.regenerate(WAVE, (30, 50), OLD_SYMBOLS, NEW_SYMBOLS, seed=0)) > 0


def test_a_step_limit_in_one_span_does_not_stop_later_spans(editor):
    add_logit_biases(editor, {EOG: -1000})
    codes, spans = torch.zeros(4, 30, dtype=torch.int64), [(0, 5), (5, 9)]
    arguments = 0, lambda *_: 9, lambda _, steps: torch.ones(steps, 4, 68)
    decoded_spans = editor.decoder.fill(torch.arange(9), codes, spans, *arguments)
    assert [(decoded.capped, decoded.codes.shape[1]) for decoded in decoded_spans] == [(True, 6), (True, 6)]


def test_the_seed_determines_the_result_in_any_thread(editor):
    def run_edit(seed):
        return editor.regenerate(WAVE, (30, 50), OLD_SYMBOLS, NEW_SYMBOLS, seed).samples.tobytes()

    sequential = [run_edit(seed) for seed in range(3)]
    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(run_edit, range(3))) == sequential
    assert len(set(sequential)) == 3


@pytest.mark.parametrize(
    ("wave", "new", "code"),
    [
        (WAVE, [], "no_words"),
        (np.tile(WAVE, 31), NEW_SYMBOLS, "too_long"),
        (WAVE, NEW_SYMBOLS * 40, "too_long"),
    ],
)
def test_invalid_edits_are_rejected(editor, wave, new, code):
    with pytest.raises(RecordError) as raised:
        editor.regenerate(wave, (30, 50), OLD_SYMBOLS, new, seed=0)
    assert raised.value.code == code


def generate_spans(frame_count):
    boundaries = st.lists(st.integers(1, frame_count), min_size=2, max_size=6, unique=True).map(sorted)
    return boundaries.map(lambda boundaries: list(zip(boundaries[::2], boundaries[1::2], strict=False)))


@given(generate_spans(20), st.sampled_from([(67, True), (None, True), (None, False)]))
def test_every_frame_is_a_target_once_and_round_trips(spans, variant):
    codes = 100 + torch.arange(80).reshape(4, 20)
    layout = build_layout(codes, spans, CodecTokens(EMPTY, EOG, PAD, *variant))
    assert sorted(layout.targets[layout.targets >= 100].tolist()) == codes.flatten().tolist()
    assert (layout.targets[layout.markers >= 0] == NO_TARGET).all()
    stops = [*(prompt - 2 for prompt in layout.prompt_lengths[1:]), None]
    span_codes = [
        remove_delay_pattern(layout.columns[a:b]) for a, b in zip(layout.prompt_lengths, stops, strict=True)
    ]
    assert torch.equal(replace_spans(codes, spans, span_codes), codes)


@given(generate_spans(20))
def test_widening_keeps_a_frame_before_every_span(spans):
    class TooShort:
        frame_count, faults = 0, [False] * len(spans)

    last, _, failed = decode_with_retries(
        lambda _: TooShort, create_first_attempt(spans, 20, 5, 1.5), 3, 20, 10
    )
    assert failed
    previous_stop = 0
    for (first, stop), (old_first, old_stop) in zip(last.spans, spans, strict=True):
        assert previous_stop < first <= old_first < old_stop <= stop <= 20
        previous_stop = stop
