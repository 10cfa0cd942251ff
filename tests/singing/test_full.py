"""The singer and the converter on tiny stand-ins. `upstream_bug_N` is bug N of the kit's specification."""

import gc
import math
from concurrent.futures import ThreadPoolExecutor
from unittest.mock import patch

import numpy as np
import pytest
import torch
from hypothesis import example, given
from hypothesis import strategies as st

from lemas_tools.errors import RecordError, UnavailableError
from lemas_tools.models.fetch import fetch_model
from lemas_tools.models.runtime import Runtime
from lemas_tools.models.soulx.audio import HOP, SAMPLE_RATE
from lemas_tools.singing.conversion import VoiceConverter
from lemas_tools.singing.conversion_windows import MAX_WINDOW_FRAMES, plan_conversion_windows
from lemas_tools.singing.frames import compute_f0_interval, compute_score_interval
from lemas_tools.singing.full import SoulxSinger
from lemas_tools.synthesis.schedules import FlowSampling
from support.standins.singing import create_scale_segment, create_tone, write_tiny

EXACT = Runtime.choose("full", "cpu", "float32")
FAST_SAMPLING = FlowSampling(steps=2)


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    return fetch_model(str(write_tiny(tmp_path_factory.mktemp("soulx"))))


@pytest.fixture(scope="module")
def singer(files):
    return SoulxSinger(files, EXACT, FAST_SAMPLING)


@pytest.fixture(scope="module")
def converter(files):
    return VoiceConverter(files, EXACT, FAST_SAMPLING)


@pytest.fixture(scope="module")
def voice(singer):
    return singer.encode_prompt(create_tone(1), create_scale_segment(1))


@pytest.mark.parametrize("control", ["score", "melody"])
def test_upstream_bug_1_a_shift_moves_the_segment_and_not_the_prompt(singer, voice, control):
    unshifted, shifted = (
        singer.build_inputs(voice, create_scale_segment(2), control, shift) for shift in (0, 3)
    )
    token_count, frame_count = len(voice.frames.tokens), len(voice.mel)
    notes, melody = (shifted.tokens - unshifted.tokens)[:, 1], shifted.pitch_bins - unshifted.pitch_bins
    assert not notes[: token_count + 1].any() and not melody[:frame_count].any()
    steps = set(notes[token_count + 1 :].tolist()), set(melody[frame_count:].tolist())
    assert steps == (({3}, {0}) if control == "score" else ({0}, {15}))


@pytest.mark.parametrize("control", ["score", "melody"])
def test_upstream_bug_2_short_prompt_audio_does_not_delay_the_target(singer, control):
    voice = singer.encode_prompt(create_tone(0.6), create_scale_segment(2))
    _, token_indices, bins = singer.build_inputs(voice, create_scale_segment(1), control, 0)
    assert len(voice.mel) == 30 and len(token_indices) == len(bins) == 30 + 50
    assert token_indices[29] < len(voice.frames.tokens) == token_indices[30] - 1


def test_upstream_bug_3_without_pitches_there_is_no_shift(singer):
    silent = create_scale_segment(1, phoneme="<SP> <SP>", note_pitch="0 0", f0="0 " * 50)
    for prompt, song in ((silent, create_scale_segment(1)), (create_scale_segment(1), silent)):
        assert compute_score_interval(prompt, [song], singer.phone_table) == 0
        assert compute_f0_interval(prompt.hz, song.hz) == 0


def test_upstream_bug_4_a_short_note_is_sung_or_reported(singer, voice, caplog):
    def find_unassigned_phones(durations):
        segment = create_scale_segment(
            1.5, duration=durations, phoneme="zh_ni1 en_S-T-R-EH1-NG-K-TH-S zh_hao1", f0=""
        )
        assert len(singer.sing(voice, segment, "score", 0, 0)) == 1.5 * SAMPLE_RATE
        tokens, token_indices, _ = singer.build_inputs(voice, segment, "score", 0)
        names = list(singer.phone_table)
        return {names[phone] for phone in set(tokens[:, 0].tolist()) - set(tokens[token_indices, 0].tolist())}

    assert find_unassigned_phones("0.5 0.04 0.5") <= {"<PAD>"} and not caplog.records
    assert {"en_S"} <= find_unassigned_phones("0.1 0.08 0.08") and "may go unsung" in caplog.text
    assert "zh_hao1" not in find_unassigned_phones("0.1 0.08 0.08")
    find_unassigned_phones("0.01 0.0 0.01")


@pytest.mark.parametrize("milliseconds", [700, 1300])
def test_upstream_bug_5_a_segment_lasts_as_long_as_its_time(singer, voice, milliseconds):
    sung = singer.sing(voice, create_scale_segment(1, time=[0, milliseconds]), "score", 0, 0)
    assert len(sung) == milliseconds * SAMPLE_RATE // 1000


def test_upstream_bug_6_unknown_phoneme_falls_back_to_another_tone_or_raises(singer, voice):
    assert singer.build_inputs(
        voice, create_scale_segment(1, phoneme="zh_la3 zh_la5"), "score", 0
    ).tokens.equal(singer.build_inputs(voice, create_scale_segment(1), "score", 0).tokens)
    with pytest.raises(RecordError, match=r"zh_xyz1.*0:00\.50"):
        singer.sing(voice, create_scale_segment(1, phoneme="zh_la1 zh_xyz1"), "score", 0, 0)


@given(st.lists(st.integers(1, 2500), min_size=1, max_size=12))
@example([1, 1500])
@example([155, 1497, 1497])
def test_upstream_bug_12_no_window_exceeds_the_whisper_input_length(lengths):
    hz = np.concatenate([np.full(length, 220.0 * (index % 2)) for index, length in enumerate(lengths)])
    coverage_counts = np.zeros(len(hz), int)
    for context, start, end in plan_conversion_windows(hz):
        assert 0 <= context <= start < end <= min(len(hz), context + MAX_WINDOW_FRAMES)
        coverage_counts[start:end] += 1
    assert coverage_counts.max() <= 1
    for end, length in list(zip(np.cumsum(lengths), lengths, strict=True))[1::2]:
        assert length < 150 or coverage_counts[end - length : end].all()


def test_upstream_bug_12_long_audio_is_refused_and_a_short_pitch_track_is_padded(converter):
    voice = converter.encode_prompt(create_tone(1), np.full(47, 220.0))
    assert (voice.pitch_bins > 0).tolist() == 47 * [True] + 3 * [False] and len(voice.content) == 50
    with pytest.raises(RecordError, match="must last"):
        converter.encode_prompt(create_tone(31), np.zeros(1550))
    with pytest.raises(RecordError, match="cut it"):
        converter.convert(voice, create_tone(31), np.zeros(1550), 0, 0)


@pytest.mark.parametrize("precision", ["float16", "bfloat16"])
def test_upstream_bug_13_half_precision_preserves_pitch_bins(files, precision):
    hz = np.geomspace(70, 1100, 400).round(1)
    segment, half = (
        create_scale_segment(8)._replace(hz=hz),
        SoulxSinger(files, Runtime.choose("full", "cpu", precision), FAST_SAMPLING),
    )
    bins = half.build_inputs(
        half.encode_prompt(create_tone(1), create_scale_segment(1)), segment, "melody", 0
    ).pitch_bins[50:]
    assert bins.tolist() == [round(60 * math.log2(item / 32.7031956625) + 1) for item in hz]


@pytest.mark.parametrize("length", [1, HOP + 1, SAMPLE_RATE + 7])
def test_conversion_keeps_the_length(converter, length):
    voice = converter.encode_prompt(create_tone(1), np.full(50, 220.0))
    assert len(converter.convert(voice, create_tone(2)[:length], np.zeros(length // HOP + 1), 0, 0)) == length


def test_a_take_depends_on_its_seed_and_not_on_other_threads(singer, voice):
    def sing_take(seed):
        return singer.sing(voice, create_scale_segment(2), "score", 0, seed)

    with ThreadPoolExecutor(4) as pool:
        first, other, *repeats = pool.map(sing_take, [0, 1, 0, 0])
    assert all(np.array_equal(first, item) for item in repeats) and not np.allclose(first, other, atol=1e-3)


def test_no_tensors_are_retained_between_segments(singer, voice):
    def measure_tensor_bytes(count):
        for seed in range(count):
            singer.sing(voice, create_scale_segment(2 + seed % 3), "melody", 0, seed)
        singer.sing(voice, create_scale_segment(1), "melody", 0, 0)
        gc.collect()
        return sum(item.nbytes for item in gc.get_objects() if type(item) is torch.Tensor)

    assert (
        measure_tensor_bytes(2) >= measure_tensor_bytes(12) - 4 * SAMPLE_RATE
    )  # a worker may still hold the last


def test_a_result_that_is_not_finite_fails_its_record(singer, voice):
    with (
        patch.object(singer.decoder, "vocoder", lambda _: torch.full((1, SAMPLE_RATE), torch.nan)),
        pytest.raises(RecordError, match="--precision float32"),
    ):
        singer.sing(voice, create_scale_segment(1), "score", 0, 0)


def test_each_checkpoint_is_refused_for_the_other_job(files):
    with pytest.raises(UnavailableError, match=r"expected model\.pt"):
        SoulxSinger(fetch_model(str(files.directory / "model-svc.pt")), EXACT, FAST_SAMPLING)
    with pytest.raises(UnavailableError, match=r"expected model-svc\.pt"):
        VoiceConverter(fetch_model(str(files.directory / "model.pt")), EXACT, FAST_SAMPLING)
