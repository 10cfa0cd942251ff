"""`lemas sing --cover`, with the tiny stand-in conversion model or a mocked converter."""

from pathlib import Path
from unittest.mock import patch

import numpy as np
import pytest
import soundfile
import soxr
from hypothesis import given
from hypothesis import strategies as st

from lemas_tools.audio.f0 import midi_to_hz
from lemas_tools.audio.loudness import MAX_PEAK
from lemas_tools.audio.read import Audio
from lemas_tools.audio.tags import SEPARATED_COMMENT, SYNTHETIC_COMMENT, read_comment
from lemas_tools.audio.write import write_audio
from lemas_tools.errors import UsageError
from lemas_tools.models.runtime import Runtime
from lemas_tools.music.notes import Note
from lemas_tools.singing.analysis_models import AnalysisModelNames, AnalysisModels
from lemas_tools.singing.conversion import VoiceConverter
from lemas_tools.singing.cover.conversion import plan_sung_windows
from lemas_tools.singing.cover.gate import interpolate_to_samples
from lemas_tools.singing.cover.stems import StemExtractor
from lemas_tools.singing.cover.step_cache import StepCache
from lemas_tools.singing.cover.vocal_analysis import remove_unsingable_lyrics
from lemas_tools.singing.mixing import compute_backing_shift, compute_limiter_gains
from lemas_tools.singing.request import TuneOptions
from lemas_tools.stages.cover import Cover
from lemas_tools.synthesis.schedules import FlowSampling
from lemas_tools.takes.choice import derive_seed
from lemas_tools.takes.selector import CandidateSelector, TakeOptions
from lemas_tools.transcription.song import SungPhrase
from lemas_tools.transcription.transcriber import SongTranscript, Transcriber
from lemas_tools.transcription.words import SungWord
from support.standins import separation
from support.standins.singing import write_tiny
from tests.conftest import load_or_skip, parse_jsonl, run_lemas
from tests.music.conftest import create_melody
from tests.transcription.synthetic_singing import SAMPLE_RATE, synthesize_voice, write_song

LIGHT = Runtime.choose("light", "cpu")
PHRASES = {1: synthesize_voice([57, 60], 2), 9: 0.5 * synthesize_voice([62], 1.5)}


@pytest.fixture(scope="module")
def fixture_directory(tmp_path_factory):
    """A two-phrase song with known stems, and leakage between the phrases."""
    load_or_skip(LIGHT.fetch, "speaker", None)
    directory = tmp_path_factory.mktemp("cover")
    write_tiny(directory / "model")
    write_song(directory / "me.wav", 2, {0.2: synthesize_voice([59], 1.5)})
    vocals = soundfile.read(
        write_song(directory / "alone.wav", 11, PHRASES | {5.5: 0.04 * synthesize_voice([70], 1)})
    )[0]
    backing = np.random.default_rng(1).normal(0, 0.01, (len(vocals), 2))
    backing[2 * SAMPLE_RATE] = 0.98
    for name, stem in {
        "vocals": vocals[:, None] + 0 * backing,
        "band": backing,
        "song": vocals[:, None] + backing,
    }.items():
        soundfile.write(directory / f"{name}.wav", stem, SAMPLE_RATE, "FLOAT")
    return directory


@pytest.fixture
def cover(fixture_directory, tmp_path):
    def run(**options):
        stems = {
            "audio": str(fixture_directory / "vocals.wav"),
            "accompaniment": str(fixture_directory / "band.wav"),
        }
        defaults = {
            "prompt": fixture_directory / "me.wav",
            "model": str(fixture_directory / "model"),
            "sampling": FlowSampling(steps=1),
        }
        (record,) = Cover(file=tmp_path / "cover.wav", tier="light", **defaults | options)(
            [{"id": "song", **stems}]
        )
        return record

    return run


@pytest.fixture
def conversion_seeds():
    """Mock the converter to return its input, attenuated and with noise, and collect its seeds."""
    seeds = []

    def convert(self, prompt, samples, f0, shift, seed):
        seeds.append(seed)
        return 0.1 * samples + np.random.default_rng(seed).normal(0, 1e-4, len(samples)).astype(np.float32)

    with (
        patch.object(VoiceConverter, "convert", convert),
        patch.object(CandidateSelector, "create_similarity_scorer", lambda *_: lambda take: 0.5),
    ):
        yield seeds


def read_samples(path, start=0, end=None):
    return soundfile.read(path, start=round(start * SAMPLE_RATE), stop=end and round(end * SAMPLE_RATE))[0]


def test_the_command_keeps_the_rate_channels_and_length(fixture_directory, tmp_path):
    model_arguments = (
        "--model",
        fixture_directory / "model",
        "--tier",
        "light",
        "--steps",
        1,
        "--tries",
        1,
        "--best-of",
        1,
    )
    result = run_lemas(
        "sing",
        "--cover",
        fixture_directory / "song.wav",
        "--prompt",
        fixture_directory / "me.wav",
        "-o",
        "cover.wav",
        *model_arguments,
        cwd=tmp_path,
    )
    (record,) = parse_jsonl(result.stdout)
    assert read_samples(record["audio"]).shape == (11 * SAMPLE_RATE, 2) and read_samples(
        record["vocals"]
    ).shape == (11 * SAMPLE_RATE,)
    assert read_comment(record["audio"]) == read_comment(record["vocals"]) == SYNTHETIC_COMMENT
    assert record["faults"] and "--redo" in result.stderr  # random weights sing no melody


def test_phrases_match_the_original_level_and_interludes_are_unchanged(
    fixture_directory, cover, conversion_seeds
):
    record = cover()
    assert [round(chunk["start"]) for chunk in record["pieces"]] == [1, 9] and "faults" not in record
    for span in ((1.2, 2.8), (9.2, 10.3)):
        actual, expected = (
            read_samples(record["vocals"], *span),
            read_samples(fixture_directory / "alone.wav", *span),
        )
        assert np.abs(actual - expected).max() < 0.05 * np.abs(expected).max()
    assert np.abs(read_samples(record["vocals"], 3.4, 8.6)).max() < 1e-6
    assert read_samples(record["audio"], 4.5, 7.5) == pytest.approx(
        read_samples(fixture_directory / "song.wav", 4.5, 7.5), abs=1e-6
    )
    assert np.abs(read_samples(record["audio"])).max() <= MAX_PEAK + 1e-6


def test_interrupted_run_resumes_and_redo_regenerates_one_chunk(cover, conversion_seeds, tmp_path):
    first = cover()
    before = read_samples(first["audio"])
    next((tmp_path / "cover.parts").glob("001.*.json")).unlink()
    conversion_seeds.clear()
    assert (
        cover() == first
        and len(conversion_seeds) == 2
        and np.array_equal(read_samples(first["audio"]), before)
    )

    conversion_seeds.clear()
    second = cover(redo=["0:10"])
    after = read_samples(second["audio"])
    assert len(conversion_seeds) == 2 and second["pieces"][1]["seed"] != first["pieces"][1]["seed"]
    assert np.array_equal(after[: 8 * SAMPLE_RATE], before[: 8 * SAMPLE_RATE]) and not np.array_equal(
        after, before
    )
    assert cover() == second and len(conversion_seeds) == 2
    cover(seed=1)
    assert len(conversion_seeds) == 6
    assert "2 pieces" in cover(redo=[3])["error"]["message"]


def test_take_with_best_pitch_and_similarity_is_selected(cover):
    seeds = [derive_seed(0, "piece", 0)]
    seeds += [derive_seed(seeds[0], "take", number) for number in (1, 2)]

    def convert(self, prompt, samples, f0, shift, seed):
        sharp = np.resize(soxr.resample(samples, 1.1, 1), len(samples))
        return {seeds[0]: 0.9 * sharp, seeds[1]: 0.2 * samples}.get(seed, 0.5 * samples)

    with (
        patch.object(VoiceConverter, "convert", convert),
        patch.object(
            CandidateSelector, "create_similarity_scorer", lambda *_: lambda take: float(np.abs(take).max())
        ),
    ):
        chunk = cover(takes=TakeOptions(best_of=3))["pieces"][0]
    assert (chunk["seed"], chunk["takes"]) == (seeds[2], 3) and chunk["in_tune"] > 0.9


def test_cleanest_prompt_span_is_selected(tmp_path):
    noise = np.random.default_rng(0).normal(0, 0.1, 5 * SAMPLE_RATE)
    phrase = synthesize_voice([55, 57, 59], 4, vibrato=0.3)
    path = write_song(tmp_path / "me.wav", 32, {0.5: noise, 1: phrase, 27: phrase[: 3 * SAMPLE_RATE]})
    span = (
        StemExtractor(LIGHT, None, None)
        .extract_prompt(path, AnalysisModels(LIGHT, AnalysisModelNames(), None))
        .span
    )
    assert 26.5 < span.start < 27 and 30 < span.end < 30.5


def write_stereo(path, polarity, comment=""):
    samples = np.pad(synthesize_voice([57], 1), SAMPLE_RATE // 5).astype(np.float32)
    write_audio(path, Audio(samples[:, None] * np.float32([1, polarity]), SAMPLE_RATE), "FLOAT", comment)
    return str(path)


def test_a_prompt_with_an_inverted_channel_does_not_cancel(tmp_path):
    separator, models = StemExtractor(LIGHT, None, None), AnalysisModels(LIGHT, AnalysisModelNames(), None)
    expected, actual = (
        separator.extract_prompt(write_stereo(tmp_path / f"{polarity}.wav", polarity), models).samples
        for polarity in (1, -1)
    )
    assert expected.std() > 0.01
    np.testing.assert_allclose(actual, expected, atol=1e-5)


def test_stems_survive_an_inverted_channel_and_inherit_the_synthetic_marker(tmp_path):
    separator = StemExtractor(
        LIGHT, None, str(separation.write_tiny_roformer("dereverb", tmp_path / "dereverb"))
    )
    expected, actual = (
        separator.separate_song(
            {"audio": write_stereo(tmp_path / f"{polarity}.wav", polarity, comment)},
            StepCache(tmp_path).with_dependencies(polarity),
        )
        for polarity, comment in ((1, ""), (-1, SYNTHETIC_COMMENT))
    )
    assert read_samples(expected.dry).std() > 1e-4
    np.testing.assert_allclose(read_samples(actual.dry), read_samples(expected.dry), atol=1e-5)
    assert set(map(read_comment, expected)) == {SEPARATED_COMMENT} and set(map(read_comment, actual)) == {
        SYNTHETIC_COMMENT
    }


def test_dereverb_changes_the_vocal_and_not_the_backing(fixture_directory, conversion_seeds, tmp_path):
    short = write_song(tmp_path / "song.wav", 1.5, {0.2: synthesize_voice([57], 1)})
    dereverb = separation.write_tiny_roformer("dereverb", tmp_path / "dereverb")
    options = {
        "prompt": fixture_directory / "me.wav",
        "model": str(fixture_directory / "model"),
        "dereverb_model": dereverb,
    }
    (record,) = Cover(tmp_path / "out", tier="light", **options)([{"id": "song", "audio": short}])
    cache_directory = Path(record["accompaniment"]).parent
    vocals, dry = (read_samples(next(cache_directory.glob(f"{name}.*"))) for name in ("vocals", "dry"))
    assert vocals + read_samples(record["accompaniment"]) == pytest.approx(read_samples(short), abs=1e-6)
    assert len(dry) == len(vocals) and not np.allclose(dry, vocals) and "dereverb" in record["models"]


@pytest.mark.parametrize(
    ("text", "match", "is_recognised", "expected"),
    [
        ("la река", 0.9, True, ["la", ""]),
        ("Música", 0.9, True, [""]),
        ("by Amara", 0.01, True, ["", ""]),
        ("so far", 0.01, False, ["so", "far"]),
    ],
)
def test_unsupported_or_hallucinated_words_are_hummed(text, match, is_recognised, expected):
    notes = create_melody(*text.split())
    phrase = SungPhrase(0, 1, [SungWord(note.lyric, note.start, note.end) for note in notes], notes, match)
    assert [note.lyric for note in remove_unsingable_lyrics([phrase], "es", is_recognised)] == expected


@pytest.mark.parametrize(
    "options", [{"tune": TuneOptions(tempo=90)}, {"tune": TuneOptions(vowel="la")}, {"redo": ["0"]}]
)
def test_unsupported_options_are_rejected(cover, options):
    with pytest.raises(UsageError):
        cover(**options)


@given(st.lists(st.tuples(st.integers(1, 2500), st.integers(1, 2500)), min_size=1, max_size=8))
def test_windows_cover_each_voiced_frame_once_within_the_length_limit(run_lengths):
    hz = np.concatenate([np.repeat([0.0, 220.0], counts) for counts in run_lengths])
    covered = np.zeros(len(hz), int)
    for context, start, end in plan_sung_windows(hz):
        assert context <= start < end <= context + 1500
        covered[start:end] += 1
    # Only the remainder of a forced split, after 30 s without a pause, may be dropped.
    assert covered.max() == 1 and (covered[hz > 0] == 0).sum() <= 9 * (len(hz) // 1500)


@given(st.lists(st.floats(0, 8, width=32), min_size=1, max_size=60), st.integers(0, 9))
def test_limiter_keeps_peaks_under_the_ceiling(peaks, radius):
    gains = interpolate_to_samples(compute_limiter_gains(np.array(peaks), radius), 0, 4 * len(peaks), 4)
    assert (gains * np.repeat(peaks, 4)).max() <= MAX_PEAK + 1e-6
    assert max(peaks) > MAX_PEAK or (gains == 1).all()


def find_peak_hz(samples):
    return np.abs(np.fft.rfft(samples)).argmax() * SAMPLE_RATE / len(samples)


def test_an_excerpt_is_transposed_with_its_interludes(cover, conversion_seeds):
    record = cover(tune=TuneOptions(transpose=-10, start=5, end="0:10.5"), takes=TakeOptions(tries=1))
    assert (record["duration"], record["excerpt"], record["original_offset"]) == (5.5, [5, 10.5], 5)
    assert [round(chunk["start"]) for chunk in record["pieces"]] == [4]
    for path in (record["audio"], record["accompaniment"]):
        assert find_peak_hz(read_samples(path, 0.5, 1.5)[:, 0]) == pytest.approx(midi_to_hz(72), abs=1.5)


def test_replace_sings_only_that_phrase_again(fixture_directory, cover, conversion_seeds):
    before = read_samples(cover()["vocals"])
    conversion_seeds.clear()

    def transcribe(self, song, **_):
        notes = [Note(1, 3, 57, "my"), Note(9, 10.5, 62, "love")]
        return SongTranscript(song, [SungPhrase(0, 11, [], notes)], "en", {})

    with patch.object(Transcriber, "transcribe", transcribe):
        record = cover(
            tune=TuneOptions(lang="en", replace=[("love", "friend")]),
            sing_model=str(fixture_directory / "model"),
        )
    after, start = read_samples(record["vocals"]), 8 * SAMPLE_RATE
    assert [phrase["text"] for phrase in record["replacements"]] == ["friend"] and not conversion_seeds
    assert (
        np.array_equal(after[:start], before[:start])
        and (after - before)[start:].std() > before[start:].std() / 2
    )


@pytest.mark.parametrize(("vocal_shift", "expected"), [(2, 2), (7, 7), (-12, 0), (14, 2), (11, -1), (-22, 2)])
def test_the_backing_takes_the_key_without_the_octaves(vocal_shift, expected):
    assert compute_backing_shift(vocal_shift) == expected


def test_arrays_go_in_and_come_out(fixture_directory, conversion_seeds):
    vocals, band, prompt = (
        {"array": read_samples(fixture_directory / f"{name}.wav", 0, 3.5), "sampling_rate": SAMPLE_RATE}
        for name in ("vocals", "band", "me")
    )
    stage = Cover(prompt=prompt, model=str(fixture_directory / "model"), tier="light")
    (record,) = stage([{"audio": vocals, "accompaniment": band}])
    assert (
        record["audio"]["sampling_rate"] == SAMPLE_RATE
        and record["audio"]["array"].size == band["array"].size
    )
    assert record["vocals"]["array"].std() == pytest.approx(vocals["array"].std(), rel=0.1)
