"""The released light model, on synthetic and on real speech."""

from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import numpy as np
import pytest

from lemas_tools import Align, Filter, read_records
from lemas_tools.audio.read import Audio, read_audio
from lemas_tools.audio.write import write_audio
from lemas_tools.model_check.espeak import SAMPLE_RATE, create_silence, synthesize_speech
from support.shared_data import get_shared_path
from tests.alignment.tones import get_word_times
from tests.conftest import load_or_skip


@pytest.fixture
def clip(tmp_path):
    def save(*parts, **fields):
        path = tmp_path / f"{len(list(tmp_path.iterdir()))}.flac"
        write_audio(
            path,
            Audio(np.concatenate([create_silence(0.3), *parts, create_silence(0.3)])[:, None], SAMPLE_RATE),
        )
        return {"id": path.stem, "audio": str(path), "lang": "en", **fields}

    return save


def test_pitfall_9_alphanumeric_code_spans_its_spoken_form(light_aligner, clip):
    parts = (
        synthesize_speech("The number is"),
        create_silence(0.2),
        synthesize_speech("kay ex four zero seven one two"),
        create_silence(0.2),
        synthesize_speech("I think"),
    )
    (aligned,) = light_aligner([clip(*parts, text="The number is KX40712 I think")])
    edges = 0.3 + np.cumsum([len(part) for part in parts]) / SAMPLE_RATE
    np.testing.assert_allclose(get_word_times(aligned)[3], edges[1:3], atol=0.08)


@pytest.fixture(scope="module")
def sentence_samples():
    """Synthesized in a new process, because espeak-ng's output depends on its previous calls."""
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(
            synthesize_speech, "Yesterday we saw a small red boat coming into the harbor"
        ).result()


@pytest.mark.parametrize(
    ("text", "wrong_words"),
    [
        ("a red small boat", {"red", "small"}),
        ("a small green boat", {"green"}),
        ("a small red fishing boat", {"fishing"}),
    ],
)
def test_pitfall_16_wrong_words_score_lowest_in_speech(
    light_aligner, clip, sentence_samples, text, wrong_words
):
    sentence = "Yesterday we saw {} coming into the harbor"
    record = clip(sentence_samples)
    correct, incorrect = light_aligner(
        record | {"text": sentence.format(part)} for part in ("a small red boat", text)
    )
    assert min(incorrect["words"], key=lambda word: word["score"])["word"] in wrong_words
    expected = {word["word"]: (word["start"], word["end"]) for word in correct["words"]}
    unchanged = [word for word in incorrect["words"] if word["word"] not in wrong_words]
    np.testing.assert_allclose(
        get_word_times({"words": unchanged}), [expected[word["word"]] for word in unchanged], atol=0.06
    )


def test_missing_text_and_language_come_from_whisper(light_aligner, clip):
    load_or_skip(light_aligner._recognizer)
    text = "The weather is very nice today, and we are going for a walk."
    record = clip(synthesize_speech(text), lang=None)
    without_text, without_lang, silent = light_aligner(
        [record, record | {"text": text}, clip(create_silence(2))]
    )
    assert "we are going for" in without_text["text"] and without_text["match"] > 0.5
    assert (without_text["lang"], without_text["models"]["asr"]["model"]) == ("en", "whisper-tiny")
    assert (without_lang["text"], without_lang["lang"], set(without_lang["models"])) == (
        text,
        "en",
        {"lang", "align"},
    )
    assert silent["error"]["code"] == "no_speech"


@pytest.fixture(scope="module")
def timit():
    return [
        record
        for record in read_records(get_shared_path("data/timing/manifest.jsonl"))
        if record["source"] == "timit"
    ]


def test_boundary_error_on_real_speech_in_default_precision_and_float32(light_aligner, timit):
    clips = [record for record in timit[10:100:20] + timit[12:100:20] if "-" not in record["text"]]
    exact = load_or_skip(Align, tier="light", precision="float32")
    fast, exact = (
        np.concatenate([get_word_times(aligned) for aligned in stage(clips)])
        for stage in (light_aligner, exact)
    )
    assert np.abs(fast - np.concatenate([get_word_times(record["ref"]) for record in clips])).mean() < 0.024
    assert np.abs(fast - exact).mean() < 0.003


def test_pitfall_15_inserted_real_speech_is_untranscribed(light_aligner, timit, tmp_path):
    first, last = timit[2], timit[3]
    parts = [read_audio(record["audio"]).samples for record in (first, *timit[14:19], last)]
    write_audio(tmp_path / "talk.flac", Audio(np.concatenate(parts), 16000))
    joined = {"audio": str(tmp_path / "talk.flac"), "lang": "en", "text": f"{first['text']} {last['text']}"}
    first_aligned, last_aligned, both = light_aligner([first, last, joined])
    second_offset = sum(map(len, parts[:-1])) / 16000
    np.testing.assert_allclose(
        get_word_times(both),
        np.concatenate([get_word_times(first_aligned), get_word_times(last_aligned) + second_offset]),
        atol=0.05,
    )
    (span,) = both["untranscribed"]
    np.testing.assert_allclose([span["start"], span["end"]], [first["duration"], second_offset], atol=0.6)


def test_filter_rejects_swapped_transcripts_in_ten_languages(light_aligner):
    by_length = sorted(
        read_records(get_shared_path("data/speech/manifest.jsonl")), key=lambda record: -record["duration"]
    )
    groups = [
        [record for record in by_length if record["lang"] == lang] for lang in {r["lang"] for r in by_length}
    ]
    matching = [group[-1] for group in groups]
    swapped = [group[-1] | {"text": group[-2]["text"]} for group in groups]
    assert len(list(Filter()(light_aligner(matching)))) == 10
    assert not list(Filter()(light_aligner(swapped)))
