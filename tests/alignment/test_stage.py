"""The align stage, on the synthetic language of `tones.py`."""

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from lemas_tools.alignment.align import align_text
from lemas_tools.alignment.emissions import EmissionEncoder
from lemas_tools.alignment.targets import prepare_targets
from lemas_tools.audio.windows import WindowPlan
from lemas_tools.models.runtime import Runtime
from lemas_tools.text.tokens import tokenize
from tests.alignment import tones
from tests.alignment.tones import create_music, create_silence, generate_text, get_word_times, synthesize_text

FRAME_TOLERANCE = 0.0201
SENTENCE = "we saw a small red boat near the shore"


def get_word_texts(aligned):
    return [word["word"] for word in aligned["words"]]


def assert_close(times, expected, tolerance=FRAME_TOLERANCE):
    np.testing.assert_allclose(times, expected, atol=tolerance, rtol=0)


def test_output_has_word_times_and_record_fields(align_tones):
    samples, times = synthesize_text(SENTENCE)
    aligned = align_tones(samples, SENTENCE)
    assert_close(get_word_times(aligned), times)
    assert aligned["duration"] == len(samples) / 16000
    assert aligned["confidence"] == pytest.approx(
        np.mean([word["score"] for word in aligned["words"]]), abs=1e-3
    )
    assert aligned["match"] > 0.9
    assert "untranscribed" not in aligned
    assert set(aligned["models"]["align"]) == {"model", "revision", "precision", "seed", "tier"}


def test_times_are_relative_to_record_offset(tone_aligner, tmp_path):
    samples, times = synthesize_text(SENTENCE)
    record = tones.write_record(
        tmp_path,
        np.concatenate([synthesize_text("other talk")[0][:16000], samples, synthesize_text("more")[0]]),
        SENTENCE,
    )
    record |= {"offset": 1.0, "duration": len(samples) / 16000, "extra": {"kept": [1]}}
    (aligned,) = tone_aligner()([record])
    assert_close(get_word_times(aligned), times)
    assert aligned.items() >= record.items()
    assert "words" not in record


@pytest.mark.parametrize("year", ["nineteen ninety eight", "one thousand nine hundred ninety eight"])
def test_pitfall_9_number_spans_its_whole_spoken_form(align_tones, year):
    groups = [
        year,
        "cost",
        "us",
        "four euros fifty",
        "or",
        "twelve percent",
        "more",
        "kay ex four zero seven one two",
    ]
    samples, times = synthesize_text(" ".join(groups))
    stops = np.cumsum([len(group.split()) for group in groups])
    text = "1998 cost us €4.50, or 12% more KX40712"
    aligned = align_tones(samples, text)
    assert get_word_texts(aligned) == text.split()
    assert_close(get_word_times(aligned), np.stack([times[[0, *stops[:-1]], 0], times[stops - 1, 1]], 1))


def test_pitfall_10_symbols_do_not_shift_word_times(align_tones):
    samples, times = synthesize_text("she didn't seem naive at all")
    text = "“She didn’t — seem 🙂 naïve at all^”"
    aligned = align_tones(samples, text)
    assert get_word_texts(aligned) == text.split()
    assert_close(np.delete(get_word_times(aligned), [2, 4], 0), times)
    assert not np.diff(get_word_times(aligned)[[2, 4]]).any()


@pytest.mark.parametrize(
    ("lang", "text", "spoken_text"),
    [
        ("ru", "Ещё один день", "yeshchyo odin den"),
        ("el", "καλό ταξίδι", "kalo taxidi"),
        ("chr", "ᏣᎳᎩ", "tsalagi"),
    ],
)
def test_pitfall_10_non_latin_scripts_align_by_default(align_tones, lang, text, spoken_text):
    samples, times = synthesize_text(spoken_text)
    assert_close(get_word_times(align_tones(samples, text, lang)), times)


def test_pitfall_11_each_han_character_is_a_token(align_tones):
    samples, times = synthesize_text("wo yong iphone pai de hao kan ma")
    aligned = align_tones(samples, "我用iPhone拍的，好看吗？", "zh")
    assert get_word_texts(aligned) == ["我", "用", "iPhone", "拍", "的，", "好", "看", "吗？"]
    assert_close(get_word_times(aligned), times)


def test_pitfall_12_too_long_text_fails_only_its_record(tone_aligner, tmp_path):
    half_second = synthesize_text("hello")[0][:8000]
    texts = ["word " * 200, "aabbccddeeffgghhiijj", "hell"]
    too_long, repeated_letters, valid = tone_aligner()(
        [tones.write_record(tmp_path, half_second, text) for text in texts]
    )
    assert too_long["error"]["message"] == "the text needs 800 frames and the audio has 24"
    assert repeated_letters["error"]["message"] == "the text needs 30 frames and the audio has 24"
    assert "words" not in too_long and "words" not in repeated_letters
    assert get_word_texts(valid) == ["hell"]


def test_pitfall_13_and_14_one_hour_aligns_without_drift(align_tones):
    text = f"{generate_text(15, 1)} {SENTENCE} {generate_text(5200, 2)} {SENTENCE} {generate_text(80, 3)}"
    samples, times = synthesize_text(text)
    assert len(samples) > 3600 * 16000
    actual = get_word_times(align_tones(samples, text))
    assert_close(actual, times)
    early, late = slice(15, 24), slice(-89, -80)
    assert_close(actual[late] - actual[early], times[late] - times[early])


@pytest.mark.parametrize("window_seconds", [3, 7.3, 30])
def test_pitfall_14_window_length_does_not_change_word_times(window_seconds):
    text = generate_text(60, 4)
    samples, times = synthesize_text(text)
    encoder = EmissionEncoder(tones.MODEL, Runtime.choose("light", "cpu"))
    encoder._plan = WindowPlan(
        encoder._round_to_hop(window_seconds), encoder._plan.context_length, tones.MODEL.hop
    )
    emissions = encoder.compute_emissions(np.array_split(samples, 17))
    assert_close(align_text(emissions, prepare_targets(text, "en", encoder.alphabet)).times, times)


@pytest.mark.parametrize("words_before", [0, 4, 9], ids=["before", "inside", "after"])
@pytest.mark.parametrize("kind", ["music", "speech"])
def test_pitfall_15_gap_is_reported_as_untranscribed(align_tones, kind, words_before):
    gap = (
        create_music(120)
        if kind == "music"
        else synthesize_text(f"{generate_text(85, 5)} a small boat the shore we {generate_text(85, 6)}")[0]
    )
    samples, times = synthesize_text(SENTENCE)
    cut = round((times[words_before, 0] - 0.1) * 16000) if words_before < 9 else len(samples)
    aligned = align_tones(np.concatenate([samples[:cut], gap, samples[cut:]]), SENTENCE)
    times[words_before:] += len(gap) / 16000
    assert_close(get_word_times(aligned), times)
    (span,) = aligned["untranscribed"]
    assert_close([span["start"], span["end"]], [cut / 16000, (cut + len(gap)) / 16000], tolerance=0.3)


@pytest.mark.parametrize(
    ("text", "wrong_words"),
    [
        ("we saw a red small boat near the shore", {"red", "small"}),
        ("we saw a small green boat near the shore", {"green"}),
        ("we saw a small red magnificent boat near the shore", {"magnificent"}),
    ],
)
def test_pitfall_16_wrong_words_score_lowest_and_shift_no_others(align_tones, text, wrong_words):
    samples, times = synthesize_text(SENTENCE)
    expected = dict(zip(SENTENCE.split(), times, strict=True))
    words = align_tones(samples, text)["words"]
    unchanged = [word for word in words if word["word"] not in wrong_words]
    assert min(word["score"] for word in words) < 0.5 < min(word["score"] for word in unchanged)
    assert_close(get_word_times({"words": unchanged}), [expected[word["word"]] for word in unchanged])


def test_missing_word_is_reported_as_untranscribed(align_tones):
    samples, times = synthesize_text(SENTENCE)
    (span,) = align_tones(samples, SENTENCE.replace("small ", ""))["untranscribed"]
    assert_close([span["start"], span["end"]], times[3])


@pytest.mark.parametrize("word_count", [3, 45, 200])
def test_pitfall_17_scores_do_not_depend_on_length(align_tones, word_count):
    samples, _ = synthesize_text(generate_text(word_count, 8))
    good, mismatched = (align_tones(samples, generate_text(word_count, seed)) for seed in (8, 9))
    assert 0.9 < good["confidence"] <= 1 and 0.95 < good["match"] <= 1
    assert 0 <= mismatched["confidence"] < 0.5 and 0 <= mismatched["match"] < 0.05


def test_silence_has_zero_confidence_and_match(align_tones):
    aligned = align_tones(create_silence(3), "hello there")
    assert (aligned["confidence"], aligned["match"]) == (0, 0)


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.sampled_from([*SENTENCE.split(), "—", "12", "好", "€", "xylophone", "🙂"]), max_size=14))
def test_any_text_gets_ordered_times_inside_the_clip(align_tones, words):
    text = " ".join([*words[:3], "boat", *words[3:]])
    aligned = align_tones(synthesize_text(SENTENCE)[0], text)
    edges = [0, *get_word_times(aligned).ravel(), aligned["duration"]]
    assert get_word_texts(aligned) == [token.text for token in tokenize(text)]
    assert edges == sorted(edges)
    assert all(word["end"] > word["start"] for word in aligned["words"] if word["word"].isalnum())


@pytest.mark.parametrize(
    ("change", "code"),
    [
        ({"text": "?!"}, "no_words"),
        ({"text": 5}, "bad_field"),
        ({"lang": "klingon"}, "bad_language"),
        ({"offset": 99}, "empty_audio"),
        ({"duration": 99}, "short_audio"),
        ({"duration": -1}, "bad_field"),
        ({"audio": None}, "no_audio"),
    ],
)
def test_invalid_record_gets_error_code(tone_aligner, tmp_path, change, code):
    (result,) = tone_aligner()([tones.write_record(tmp_path, synthesize_text("hi")[0], "hi") | change])
    assert (result["error"]["stage"], result["error"]["code"]) == ("align", code)


def test_segments_are_sentences_with_source_offsets(align_tones):
    sentences = [generate_text(8, 1), generate_text(100, 2), generate_text(5, 3)]
    samples, times = synthesize_text(" ".join(sentences))
    text = ".\n".join(sentence.capitalize() for sentence in sentences) + "."
    segments = align_tones(samples, text, segment=True)
    assert " ".join(segment["text"] for segment in segments).split() == text.split()
    assert [segments[0]["text"], segments[-1]["text"]] == text.split("\n")[::2]
    assert all(0.5 <= segment["duration"] <= 30 and segment["match"] > 0.9 for segment in segments)
    assert len({segment["id"] for segment in segments}) == len(segments) == 5
    assert_close(np.concatenate([get_word_times(segment) + segment["offset"] for segment in segments]), times)


def test_segments_exclude_insertions_and_flag_unspoken_sentence(align_tones):
    first, inserted, unspoken, last = (generate_text(8, seed) for seed in range(4))
    samples, times = synthesize_text(f"{first} {inserted} {last} {inserted}")
    segments = align_tones(samples, f"{first}! {last}! {unspoken}!", segment=True)
    assert segments[0]["offset"] + segments[0]["duration"] <= times[8, 0]
    assert segments[1]["offset"] >= times[15, 1]
    assert [segment["text"] for segment in segments if segment["match"] > 0.5] == [f"{first}!", f"{last}!"]
