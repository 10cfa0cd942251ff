"""Compare tokens, frames, pitch bins, shifts and windows with upstream, except for its known bugs."""

import json

import numpy as np
import pytest
import torch

from lemas_tools.errors import RecordError
from lemas_tools.models.soulx.content import compute_pitch_bins
from lemas_tools.music.soulx import parse_segment
from lemas_tools.singing.conversion_windows import plan_conversion_windows
from lemas_tools.singing.frames import (
    compute_f0_interval,
    compute_score_interval,
    tokenize_segment,
    tokenize_target_segment,
)
from support.shared_data import get_shared_path
from tests.conftest import parse_jsonl

pytestmark = pytest.mark.conformance


@pytest.fixture(scope="module")
def table():
    phones = json.loads(get_shared_path("conformance/soulx-singer/phone_set.json").read_text())
    return {phone: index for index, phone in enumerate(phones)}


def read_case_rows(name, kind=None):
    lines = parse_jsonl(get_shared_path(f"conformance/soulx-singer/{name}.jsonl").read_text())
    matching_rows = [row for row in lines if row.get("kind") == kind]
    assert matching_rows
    return matching_rows


def create_segment(fields):
    return parse_segment({"time": [0, 3000], **fields})


def test_tokens_and_frames(table):
    for row in read_case_rows("expand"):
        if "upstream_error" in row and "bug" not in row:
            with pytest.raises(RecordError):
                tokenize_segment(create_segment(row["segment"]), table)
        elif "upstream_error" not in row:
            tokens, token_indices = tokenize_segment(create_segment(row["segment"]), table)
            assert tokens == list(zip(row["tokens"], row["pitches"], row["types"], strict=True)), row["name"]
            assert (token_indices != row["frame_to_token"]) == ("bug" in row), row["name"]


def test_target_layout_only_extends_short_notes_and_logs_dropped_ones(table, caplog):
    def find_unassigned_tokens(frames):
        special_tokens = [table[mark] for mark in ("<BOW>", "<EOW>", "<PAD>", "<SP>")]
        return {
            index for index, (phone, *_) in enumerate(frames.tokens) if phone not in special_tokens
        } - set(frames.token_indices)

    for row in read_case_rows("expand"):
        if "upstream_error" not in row or "bug" in row:
            caplog.clear()
            upstream_layout, target_layout = (
                tokenize(create_segment(row["segment"]), table)
                for tokenize in (tokenize_segment, tokenize_target_segment)
            )
            assert target_layout == upstream_layout or find_unassigned_tokens(
                target_layout
            ) < find_unassigned_tokens(upstream_layout), row["name"]
            assert bool(find_unassigned_tokens(target_layout)) == bool(caplog.records), row["name"]


def test_pitch_bins():
    for row in read_case_rows("pitch", "bins"):
        assert compute_pitch_bins(torch.tensor(row["f0"]), row["shift"]).tolist() == row["bins"]


def test_automatic_shift(table):
    for row in read_case_rows("pitch", "auto_shift"):
        prompt, target = create_segment(row["prompt"]), create_segment(row["target"])
        score_interval, f0_interval = (
            compute_score_interval(prompt, [target], table),
            compute_f0_interval(prompt.hz, target.hz),
        )
        assert (score_interval if row["control"] == "score" else f0_interval) == row["shift"], row["name"]


def test_conversion_windows():
    for row in read_case_rows("segments", "svc_windows"):
        hz = np.zeros(row["frames"])
        for start, end in row["voiced"]:
            hz[start:end] = 220
        expected = [[0, 0, 705], [705, 705, 2115], [2115, 2115, 2600]] if "bug" in row else row["windows"]
        assert [list(window) for window in plan_conversion_windows(hz)] == expected, row["name"]
