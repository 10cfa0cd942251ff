"""`align --segment` with speakers and without a transcript, on the synthetic language of `tones.py`."""

from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lemas_tools.alignment.recognition import plan_chunks
from lemas_tools.alignment.speakers import SpeakerTimeline
from lemas_tools.audio.activity import compute_frame_power, find_true_runs
from lemas_tools.audio.spans import measure_coverage
from lemas_tools.diarization.turns import Turn
from lemas_tools.errors import UsageError
from lemas_tools.models.fetch import ModelFiles
from tests.alignment import tones

SENTENCES = [tones.generate_text(6, seed) for seed in range(4)]
SAMPLES, TIMES = tones.synthesize_text(" ".join(SENTENCES))
SPANS = TIMES.reshape(4, -1)[:, [0, -1]]
TEXTS = [f"{sentence.capitalize()}." for sentence in SENTENCES]


def create_turns(*turns):
    return [{"speaker": speaker, "start": float(start), "end": float(end)} for speaker, start, end in turns]


def detect_tones(blocks):
    return np.float32(compute_frame_power(np.concatenate(list(blocks)), 512) > 1e-4)


def find_sentence_indices(samples):
    """Return the indices of the sentences that are complete in `samples`."""
    labels = tones.compute_logits([samples / 0.3])[0].argmax(1).numpy()
    letters = "".join(
        tones.LETTERS[labels[(start + stop) // 2] - 1] for start, stop in find_true_runs(labels > 0)
    )
    return [index for index, sentence in enumerate(SENTENCES) if sentence.replace(" ", "") in letters]


@pytest.fixture
def segment_tones(tone_aligner, tmp_path):
    """`recognize` replaces Whisper: it maps the indices of the spoken sentences to a text and a language."""

    def segment(recognize=None, options=None, **fields):
        stage = tone_aligner(**options or {"segment": True})
        stage._detector = lambda: SimpleNamespace(compute_probabilities=detect_tones, description={})
        stage._recognizer = lambda: SimpleNamespace(
            transcribe=lambda blocks, lang: recognize(find_sentence_indices(*blocks), lang),
            files=ModelFiles("fake", None, tmp_path),
        )
        return list(stage([tones.write_record(tmp_path, SAMPLES, None, None) | fields]))

    return segment


def join_texts(indices):
    return " ".join(TEXTS[index] for index in indices)


def get_values(segments, name):
    return [segment.get(name) for segment in segments]


def test_each_turn_gets_its_speaker_and_its_language(segment_tones):
    turns = create_turns(("ann", 0, SPANS[1, 1]), ("udo", *SPANS[2]), ("ann", *SPANS[3]))
    segments = segment_tones(
        lambda indices, _: (join_texts(indices), "de" if 2 in indices else "en"), turns=turns
    )
    assert get_values(segments, "text") == TEXTS
    assert get_values(segments, "speaker") == ["ann", "ann", "udo", "ann"]
    assert get_values(segments, "lang") == ["en", "en", "de", "en"]
    assert not any("turns" in segment or "overlaps" in segment for segment in segments)
    word_times = np.concatenate([tones.get_word_times(segment) + segment["offset"] for segment in segments])
    np.testing.assert_allclose(word_times, TIMES, atol=0.03)


def test_skipped_speech_is_recognized_again(segment_tones):
    segments = segment_tones(lambda indices, _: (join_texts(indices[:2]), "en"), speaker="ann")
    assert get_values(segments, "text") == TEXTS


def test_translated_speech_is_recognized_again_in_its_language(segment_tones):
    def recognize(indices, _):
        if 0 not in indices:
            return join_texts(indices), "en"
        return f"{TEXTS[0]} {tones.generate_text(12, 9).capitalize()}.", "de"

    segments = segment_tones(recognize, speaker="ann")
    assert get_values(segments, "text") == TEXTS
    assert get_values(segments, "lang") == ["de", "en", "en", "en"]


def test_misdetected_language_falls_back_to_that_of_the_recording(segment_tones):
    def recognize(indices, lang):
        return (join_texts(indices), "en") if lang or indices[:1] == [0] else ("wxyz wxyz", "cy")

    segments = segment_tones(recognize, turns=create_turns(("ann", 0, SPANS[2, 1]), ("bob", *SPANS[3])))
    assert get_values(segments, "text") == TEXTS


def test_unrecognized_speech_is_reported(segment_tones, caplog):
    *recognized, missed = segment_tones(
        lambda indices, _: (join_texts(set(indices) - {3}), "en"), speaker="ann"
    )
    assert get_values(recognized, "text") == TEXTS[:3]
    assert (missed["text"], missed["match"], missed["speaker"]) == ("", 0, "ann")
    assert [missed["offset"], missed["offset"] + missed["duration"]] == pytest.approx(SPANS[3], abs=0.3)
    assert missed["untranscribed"] and "was not recognized" in caplog.text


def test_no_recognized_speech_fails_the_record(segment_tones):
    (result,) = segment_tones(lambda *_: ("", "en"), speaker="ann")
    assert result["error"]["code"] == "no_speech"


@pytest.mark.parametrize("error", [-0.5, 0, 0.5])
def test_speaker_change_moves_to_the_end_of_the_sentence(segment_tones, error):
    turns = create_turns(("A", 0, SPANS[2, 0] + error), ("B", SPANS[2, 0] + error, SPANS[3, 1]))
    options = {"segment": True, "min_duration": 20}
    first, second = segment_tones(options=options, text=join_texts(range(4)), lang="en", turns=turns)
    assert [first["text"], second["text"]] == [join_texts([0, 1]), join_texts([2, 3])]
    assert first["speaker"].startswith(first["id"].removesuffix("0001")) and second["speaker"].endswith("-B")


def test_overlap_marks_only_its_sentence(segment_tones):
    turns = create_turns(("ann", 0, SPANS[3, 1]), ("bob", SPANS[1, 0] + 1, SPANS[1, 1] - 1))
    segments = segment_tones(text=join_texts(range(4)), lang="en", turns=turns)
    assert get_values(segments, "text") == TEXTS
    assert ["overlaps" in segment for segment in segments] == [False, True, False, False]
    assert segments[1]["offset"] + segments[1]["overlaps"][0]["start"] == pytest.approx(turns[1]["start"])


def test_short_sentences_are_merged_up_to_min_duration(segment_tones):
    options = {"segment": True, "min_duration": 6}
    segments = segment_tones(options=options, text=join_texts(range(4)), lang="en", speaker="ann")
    assert get_values(segments, "text") == [join_texts([0, 1]), join_texts([2, 3])]


@pytest.mark.parametrize(("max_duration", "segment_count"), [(30, 1), (10, 4)])
def test_segment_long_splits_only_long_records(segment_tones, max_duration, segment_count):
    options = {"segment_long": True, "longest_segment": max_duration}
    assert (
        len(segment_tones(options=options, text=join_texts(range(4)), lang="en", speaker="ann"))
        == segment_count
    )


def test_min_duration_above_max_duration_is_a_usage_error(tone_aligner):
    with pytest.raises(UsageError, match="--min-duration is 40"):
        tone_aligner(min_duration=40)


@given(
    st.lists(
        st.tuples(st.sampled_from([0.1, 0.6, 3]), st.integers(1, 12), st.sampled_from("AAAB")), min_size=1
    )
)
def test_chunks_cover_all_speech_with_one_speaker_each(parts):
    regions = np.cumsum([part[:2] for part in parts]).reshape(-1, 2)
    speakers = np.array([part[2] for part in parts])
    chunks = np.array(plan_chunks(regions, SpeakerTimeline([*map(Turn, speakers, *regions.T)])))
    assert (np.diff(chunks.ravel()) > -1e-9).all() and np.diff(chunks).max() <= 30
    assert np.allclose(measure_coverage(regions, chunks), np.diff(regions)[:, 0])
    assert all(len(set(speakers[measure_coverage(regions, chunk[None]) > 0])) == 1 for chunk in chunks)
