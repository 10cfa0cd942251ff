import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lemas_tools.audio.spans import cut_spans, measure_coverage
from lemas_tools.diarization.clustering import Clusters, EmbeddedWindows, cluster_windows, renumber_labels
from lemas_tools.diarization.linking import SpeakerLinker, SpeakerProfiles
from lemas_tools.diarization.regions import find_speech_regions, plan_windows
from lemas_tools.diarization.second_pitch import score_second_pitch
from lemas_tools.diarization.turns import Turn, compute_intervals, merge_turns, parse_turns, qualify_speakers
from lemas_tools.errors import RecordError
from tests.models.support import create_harmonic_tone

integer_spans = st.lists(st.tuples(st.integers(0, 40), st.integers(1, 9)), max_size=12).map(
    lambda pairs: sorted((start, start + length) for start, length in pairs)
)


def normalize_rows(vectors):
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


def create_embedded_windows(speakers, variance):
    """Return 4 s regions with the given speakers, and each window's speaker."""
    rng = np.random.default_rng(0)
    windows = plan_windows(5.0 * np.arange(len(speakers))[:, None] + [0, 4], 0.6)
    labels = np.array(speakers)[windows.region_indices]
    voices, noise = (normalize_rows(rng.standard_normal((count, 64))) for count in (8, len(labels)))
    embeddings = normalize_rows((1 - variance) ** 0.5 * voices[labels] + variance**0.5 * noise)
    return EmbeddedWindows(windows, embeddings.astype(np.float32), 0.3), labels


@pytest.mark.parametrize("variance", [0.1, 0.45])
@pytest.mark.parametrize("speaker_count", [1, 2, 8])
def test_speaker_count_is_found_at_any_embedding_scale(speaker_count, variance):
    embedded, labels = create_embedded_windows([*range(speaker_count)] * 3, variance)
    assert cluster_windows(embedded).tolist() == labels.tolist()


def test_single_turn_is_found_in_a_recording_of_several_blocks():
    embedded, labels = create_embedded_windows([0, 1] * 300 + [2] + [1, 0] * 200, 0.2)
    assert cluster_windows(embedded).tolist() == renumber_labels(labels).tolist()


def test_repeated_audio_does_not_split_a_speaker():
    embedded, labels = create_embedded_windows([0, 1] * 3, 0.2)
    regions = 5.0 * np.arange(6 * 20)[:, None] + [0, 2]
    windows = plan_windows(regions, 0.6)
    indices = np.flatnonzero(np.arange(len(labels)) % 5 < 2)
    repeated = EmbeddedWindows(windows, np.tile(embedded.embeddings[indices], (20, 1)), 0.2)
    assert cluster_windows(repeated).tolist() == np.tile(labels[indices], 20).tolist()


def test_min_count_splits_one_speaker():
    embedded, _ = create_embedded_windows([0] * 6, 0.2)
    assert set(cluster_windows(embedded, 3)) == {0, 1, 2}


@given(st.lists(st.sampled_from([0.0, 0.4, 0.9]), max_size=40), st.integers(1, 30))
def test_windows_stay_inside_their_regions(probabilities, repeat_count):
    frames = np.repeat(np.float32(probabilities), repeat_count)
    regions = find_speech_regions(frames, len(frames) * 0.032)
    spans, region_indices = plan_windows(regions, 0.6)
    assert set(region_indices) == set(range(len(regions)))
    assert (np.diff(spans[:, 0]) > 0).all()
    assert np.allclose(measure_coverage(spans, regions), np.diff(spans)[:, 0])


@given(integer_spans, st.integers(1, 20))
def test_cut_spans_equals_slicing(spans, block_count):
    samples = np.arange(45, dtype=np.float32)
    clips = cut_spans(np.array_split(samples, block_count), np.divide(spans, 16000))
    assert [clip.tolist() for clip in clips] == [samples[start:stop].tolist() for start, stop in spans]


@given(integer_spans, st.randoms(use_true_random=False))
def test_intervals_and_merged_turns_keep_the_active_speakers(spans, rng):
    turns = [Turn(rng.choice("ABC"), *span) for span in spans]
    intervals, merged = compute_intervals(turns), merge_turns(turns)
    for time in np.arange(50) + 0.5:
        expected = {turn.speaker for turn in turns if turn.start < time < turn.end}
        assert {name for names, start, end in intervals if start < time < end for name in names} == expected
        assert sorted(turn.speaker for turn in merged if turn.start < time < turn.end) == sorted(expected)


def test_turns_are_not_merged_across_another_speaker():
    turns = [Turn("A", 0, 1), Turn("B", 1.1, 1.3), Turn("A", 1.4, 2), Turn("A", 2.3, 3)]
    assert merge_turns(turns) == [*turns[:2], Turn("A", 1.4, 3)]


@pytest.mark.parametrize("turns", ["A", [{"speaker": "A"}], [{"speaker": "A", "start": 2, "end": 1}]])
def test_invalid_turns_are_a_record_error(turns):
    with pytest.raises(RecordError, match="`turns`"):
        parse_turns({"turns": turns})


def test_local_labels_differ_between_files_with_the_same_id_and_names_are_kept(tmp_path):
    turns = [Turn(name, 0, 1) for name in ("S1", "SPEAKER_00", "A", "alice")]
    results = []
    for name in "ab":
        (tmp_path / name).write_text(name)
        record = {"id": "talk", "audio": str(tmp_path / name)}
        results.append(qualified := qualify_speakers(turns, record))
        assert qualify_speakers(qualified, record) == qualified
    assert [turn.speaker for turn in set(results[0]) & set(results[1])] == ["alice"]


def test_linker_never_gives_two_speakers_of_a_recording_one_id():
    def create_profiles(**voices):
        clusters = Clusters(10 * np.array([*voices.values()], float), np.full(len(voices), 10.0))
        return SpeakerProfiles(list(voices), clusters, 0.2)

    linker = SpeakerLinker()
    assert linker.link(create_profiles(a=[1, 0, 0], b=[0, 1, 0])) == {"a": "a", "b": "b"}
    assert linker.link(create_profiles(c=[1, 0, 0.2], d=[1, 0, 0], e=[0, 0, 1])) == {
        "c": "c",
        "d": "a",
        "e": "e",
    }
    assert linker.link(create_profiles(b=[0, 0, 1], f=[0, 1, 0])) == {"b": "b", "f": "f"}


def test_two_pitches_score_higher_than_one():
    low, high = (create_harmonic_tone(hz, 1.6) for hz in (120, 205))
    assert score_second_pitch(low + high) > 2 * max(score_second_pitch(low), score_second_pitch(high))
