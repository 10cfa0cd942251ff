"""The guide vocal, on Kokoro's released weights."""

import numpy as np
import pytest
import soundfile

from lemas_tools.audio.activity import compute_frame_power
from lemas_tools.models.runtime import Runtime
from lemas_tools.music.notes import Note, serialize_notes
from lemas_tools.singing.analysis_models import AnalysisModelNames, AnalysisModels
from lemas_tools.singing.guide import can_sing
from lemas_tools.singing.guide.speech import SpokenPhone
from lemas_tools.singing.guide.syllables import assign_syllables
from lemas_tools.singing.request import TuneOptions
from lemas_tools.stages.cover import Cover
from lemas_tools.stages.sing import Sing
from lemas_tools.takes.selector import TakeOptions
from tests.conftest import load_or_skip
from tests.transcription.synthetic_singing import synthesize_voice, write_song

RATE = 24_000


@pytest.fixture(scope="module")
def sing(tmp_path_factory):
    stage = load_or_skip(Sing, tmp_path_factory.mktemp("guide"), tier="light")
    return lambda notes, **fields: next(stage([{"notes": serialize_notes(notes), **fields}]))


@pytest.fixture(scope="module")
def track_f0():
    analysis_models = AnalysisModels(Runtime.choose("light"), AnalysisModelNames(), None)
    return lambda path: analysis_models.track_record_f0({"audio": path})


def measure_cents_error(f0, start, end, hz):
    return 1200 * np.log2(np.maximum(f0.sample_at(np.arange(start, end, 0.01)), 1) / hz)


@pytest.mark.parametrize(
    ("lang", "words"), [("en", ["sea", "star"]), ("zh", ["山", "水"]), ("de", ["Schaf", "Sturm"])]
)
def test_pitfall_32_and_35_vowels_land_on_the_beat_and_a4_is_440(sing, track_f0, lang, words):
    record = sing([Note(1, 2.5, 69, words[0]), Note(3, 3.5, 64, words[1])], lang=lang)
    f0, samples = track_f0(record["audio"]), soundfile.read(record["audio"], dtype="float32")[0]
    voiced = f0.times[f0.hz > 0]
    assert abs(voiced[0] - 1) < 0.06 and abs(voiced[voiced > 2.7][0] - 3) < 0.06
    assert (
        not samples[: round(0.7 * RATE)].any() and compute_frame_power(samples, RATE // 20)[19] > 1e-6
    )  # a consonant
    assert np.abs(measure_cents_error(f0, 1.1, 2.3, 440)).max() < 50
    assert (
        measure_cents_error(f0, 1.7, 2.3, 440).std() > 2 * measure_cents_error(f0, 1.1, 1.25, 440).std()
    )  # vibrato starts late


def test_wordless_notes_are_hummed_and_unknown_languages_refused(sing, track_f0):
    assert np.abs(measure_cents_error(track_f0(sing([Note(0.5, 1, 57)])["audio"]), 0.6, 0.9, 220)).max() < 50
    assert "--vowel" in sing([Note(0, 1, 60, "빛")], lang="ko")["error"]["message"]
    assert sing([Note(0, 1, 60, "Fluss")])["error"]["code"] == "no_language"
    assert can_sing("Fluss", "de") and not can_sing("река", "de")


def test_a_pitched_rest_is_silent(sing):
    record = sing([Note(0.5, 1, 57), Note(1, 2.5, 60, "", "rest"), Note(2.5, 3, 57)])
    samples = soundfile.read(record["audio"])[0]
    assert samples[:RATE].any() and not samples[round(1.3 * RATE) : round(2.2 * RATE)].any()


def test_cover_in_an_unsupported_language_keeps_its_melody(track_f0, tmp_path, caplog):
    stems = {
        "audio": write_song(tmp_path / "vocals.wav", 4, {1: synthesize_voice([57.3, 62], 2)}),
        "accompaniment": write_song(tmp_path / "band.wav", 4, {}),
    }
    options = {"tune": TuneOptions(lang="ko", transpose=12), "takes": TakeOptions(tries=1), "tier": "light"}
    with caplog.at_level("INFO", "lemas_tools"):
        (record,) = load_or_skip(Cover, tmp_path / "out", **options)([{"id": "song", **stems}])
    assert "the voice is a guide" in caplog.text and "the original vocal is converted" in caplog.text
    assert record["models"]["sing"]["guide"] and record["duration"] == 4
    assert np.abs(measure_cents_error(track_f0(record["vocals"]), 1.2, 1.8, 440 * 2 ** (0.3 / 12))).max() < 15


@pytest.mark.parametrize("count", [1, 2, 3, 5])
def test_all_phones_and_notes_of_a_word_are_used_for_any_note_count(count):
    phones = [SpokenPhone(symbol, 0, 10 * n, 10 * n + 10) for n, symbol in enumerate("bənænə")]
    sung_syllables = list(assign_syllables([Note(n, n + 1, 60, "banana") for n in range(count)], phones))
    assert [(syllable.start, syllable.stop) for syllable in sung_syllables] == [(0, 20), (20, 40), (40, 60)]
    assert sum(
        note.end - note.start for syllable in sung_syllables for note in syllable.notes
    ) == pytest.approx(count)
