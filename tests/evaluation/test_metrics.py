import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from mir_eval import transcription
from mir_eval.util import midi_to_hz

from lemas_tools.evaluation.metrics.sdr import LIMIT_DB, compute_distortion_ratios
from lemas_tools.evaluation.metrics.timing import compute_boundary_errors, match_words
from tests.evaluation.conftest import SAMPLE_RATE, create_words, evaluate_records, generate_tone


def score_record(record, metric):
    [scored], _ = evaluate_records([record], metric)
    assert "error" not in scored, scored["error"]
    return scored["metrics"]


def as_notes(rows):
    return [dict(zip(("start", "end", "pitch"), row, strict=True)) for row in np.array(rows).tolist()]


@pytest.mark.parametrize(("seed", "count"), [(0, 3), (1, 40), (2, 200), (3, 900)])
def test_note_f1_equals_mir_evals(seed, count):
    generator = np.random.default_rng(seed)
    starts = 1 + np.cumsum(generator.uniform(0.02, 0.4, count))
    reference = np.c_[starts, starts + generator.uniform(0.4, 0.8, count), generator.integers(55, 60, count)]
    estimate = (reference + generator.normal(0, [0.04, 0.06, 0.4], (count, 3)))[generator.random(count) < 0.9]
    expected = transcription.evaluate(
        reference[:, :2], midi_to_hz(reference[:, 2]), estimate[:, :2], midi_to_hz(estimate[:, 2])
    )
    assert score_record(
        {"notes": as_notes(estimate), "ref": {"notes": as_notes(reference)}}, "notes"
    ) == pytest.approx(
        {
            "notes": expected["F-measure_no_offset"],
            "notes_onset": expected["Onset_F-measure"],
            "notes_offset": expected["F-measure"],
            "notes_precision": expected["Precision_no_offset"],
            "notes_recall": expected["Recall_no_offset"],
        }
    )


def test_rests_and_notes_outside_the_labelled_span_are_not_scored():
    ref = {"notes": as_notes([(1, 2, 60)]), "span": [0.5, 3]}
    notes = [*as_notes([(1, 2, 60), (4, 5, 62)]), {"start": 2, "end": 3, "pitch": None, "type": "rest"}]
    assert score_record({"notes": notes, "ref": ref}, "notes")["notes"] == 1
    assert score_record({"notes": [], "ref": ref}, "notes")["notes"] == 0


def test_sdr_equals_torchmetrics(wav):
    oracle = pytest.importorskip("torchmetrics.functional.audio")
    import torch

    vocals, backing = np.random.default_rng(0).normal(0, 0.1, (2, SAMPLE_RATE, 2)).astype(np.float32)
    estimate, mixture = 0.7 * vocals + 0.2 * backing, vocals + backing
    record = {"audio": wav("a", estimate), "mixture": wav("m", mixture), "ref": {"vocals": wav("v", vocals)}}
    actual = score_record(record, "sdr")
    ratios = {"sdr": oracle.signal_noise_ratio, "si_sdr": oracle.scale_invariant_signal_distortion_ratio}
    for name, ratio in ratios.items():
        after, before = (
            float(ratio(torch.tensor(samples).double().ravel(), torch.tensor(vocals).double().ravel()))
            for samples in (estimate, mixture)
        )
        assert (actual[name], actual[f"{name}_gain"]) == pytest.approx((after, after - before), abs=1e-5)


@given(st.floats(0.01, 100))
def test_volume_moves_sdr_but_not_si_sdr(gain):
    vocals, noise = np.random.default_rng(0).normal(size=(2, 500, 1))
    plain, louder = (compute_distortion_ratios(factor * (vocals + noise), vocals) for factor in (1, gain))
    assert louder.si_sdr == pytest.approx(plain.si_sdr)


def test_silence_and_a_cut_stem_are_not_perfect():
    vocals = generate_tone(200)[:, None]
    assert compute_distortion_ratios(vocals, vocals) == (LIMIT_DB, LIMIT_DB)
    assert compute_distortion_ratios(0 * vocals, vocals) == (0, -LIMIT_DB)
    assert compute_distortion_ratios(vocals[: len(vocals) // 2], vocals).sdr == pytest.approx(3.01, abs=0.01)


def test_a_stem_at_another_rate_and_a_span_of_the_reference(wav):
    whole = np.concatenate([generate_tone(300, sample_rate=48_000), generate_tone(200, sample_rate=48_000)])
    ref = {"vocals": wav("v", np.c_[whole, whole], 48_000), "offset": 0.5}
    assert score_record({"audio": wav("a", generate_tone(200)), "ref": ref}, "sdr")["sdr"] > 30


def test_sdr_downmixes_a_reference_with_an_inverted_channel(wav):
    reference = {"vocals": wav("vocals", np.c_[generate_tone(200), -generate_tone(200)])}
    assert score_record({"audio": wav("a", 0.9 * generate_tone(200)), "ref": reference}, "sdr")[
        "sdr"
    ] == pytest.approx(20, abs=0.01)


@pytest.mark.parametrize(
    ("words", "reference", "pairs"),
    [
        (
            "A well-known — fact.",
            "a well known fact",
            [("A", "a"), ("well-known", "well known"), ("fact.", "fact")],
        ),
        ("well known", "well-known", [("well known", "well-known")]),
        ("in 1998", "in nineteen ninety eight", [("in", "in"), ("1998", "nineteen ninety eight")]),
        ("the wood-cutters go", "the <unk> go", [("the", "the"), ("wood-cutters", "<unk>"), ("go", "go")]),
        ("a big boat", "a boat sank", [("a", "a"), ("boat", "boat")]),
        ("你 好", "ni hao", [("你", "ni"), ("好", "hao")]),
    ],
)
def test_words_are_paired_across_tokenizations(words, reference, pairs):
    texts, reference_texts = words.split(), reference.split()
    actual = match_words(*([{"word": word} for word in side] for side in (texts, reference_texts)), "en")
    assert [
        (" ".join(texts[i] for i in a), " ".join(reference_texts[i] for i in b)) for a, b in actual
    ] == pairs


@given(*[st.lists(st.sampled_from(["a", "b", "a-b", "21", "twenty", "one", "—"]), max_size=8)] * 2)
def test_pairs_keep_their_order_and_use_no_word_twice(words, reference):
    pairs = match_words(*([{"word": word} for word in side] for side in (words, reference)), "en")
    for side in zip(*pairs, strict=True):
        used = [index for run in side for index in run]
        assert used == sorted(set(used))


def test_timing_is_pooled_over_words_and_counts_those_left_unpaired():
    reference = create_words(("well", 0.1, 0.3), ("known", 0.3, 0.6), ("fact", 0.6, 1), ("too", 1, 2))
    words = create_words(("well-known", 0.15, 0.6), ("fact", 0.6, 0.89))
    errors = compute_boundary_errors(words, reference, match_words(words, reference, "en"))
    assert errors == pytest.approx(np.array([[50, 0], [0, -110]]))
    exact = {"words": reference[:3], "ref": {"words": reference[:3]}}
    scored, summary = evaluate_records([{"words": words, "ref": {"words": reference}}, exact])
    expected = {"timing": 40, "timing_within_50ms": 0.75, "timing_unpaired": 1}
    assert scored[0]["metrics"].items() >= expected.items()
    assert summary["timing"] == 16


def test_ffe_and_its_parts_from_two_tables(tmp_path):
    def write_table(name, pitches):
        rows = "".join(f"{index / 100},{hz}\n" for index, hz in enumerate(pitches))
        (tmp_path / name).write_text("time,hz\n" + rows)
        return str(tmp_path / name)

    ref = {"f0": write_table("ref.csv", [0, 0, 200, 200, 200, 200, 200, 200, 200, 200])}
    record = {"f0": write_table("own.csv", [0, 200, 200, 230, 400, 200, 200, 200, 0, 0]), "ref": ref}
    expected = {"ffe": 0.4, "ffe_pitch": 0.1, "ffe_voicing": 0.3, "ffe_gpe": 0.166667, "ffe_frames": 10}
    assert score_record(record, "ffe") == expected
    assert score_record(record | {"ref": ref | {"span": [0.045, 0.075]}}, "ffe")["ffe"] == 0


def test_ffe_against_reference_audio_or_a_score(wav, fake_models):
    sung = {"audio": wav("sung", generate_tone(440))}
    assert score_record(sung | {"ref": {"audio": wav("low", generate_tone(220))}}, "ffe")["ffe_pitch"] == 1
    assert score_record(sung | {"notes": as_notes([(0, 0.5, 69)])}, "ffe")["ffe"] == 0
    assert (
        score_record(sung | {"ref": {"notes": as_notes([(0, 0.25, 69), (0.25, 0.5, 57)])}}, "ffe")["ffe"]
        == 0.5
    )


def test_mcd_is_measured_against_the_reference_audio(wav):
    ref = {"audio": wav("ref", generate_tone(200))}
    same, different = (
        score_record({"audio": wav(str(hz), generate_tone(hz)), "ref": ref}, "mcd")["mcd"]
        for hz in (200, 900)
    )
    assert same == 0 < different
