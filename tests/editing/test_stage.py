"""The guarantees of `edit` that hold for every editor."""

from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest
import soundfile

from lemas_tools.audio.read import read_audio
from lemas_tools.audio.write import SYNTHETIC_COMMENT, read_comment, write_audio
from lemas_tools.editing import recording
from lemas_tools.editing.editors import EditorLoader
from lemas_tools.errors import LemasError, UsageError
from lemas_tools.models.runtime import Runtime
from lemas_tools.synthesis.full import FullOptions
from lemas_tools.takes import selector
from lemas_tools.takes.check_result import CheckResult, Fault
from lemas_tools.takes.selector import TakeOptions
from tests.editing.conftest import (
    TEXT,
    assert_untouched_outside_edits,
    detect_word_indices,
    read_float64,
    write_tone_record,
)

FULL_EDITORS = ["codec", "infill"]


def compute_rms(samples):
    return np.sqrt(np.mean(samples**2, axis=0))


def get_edit_texts(result):
    return [(edit["old"], edit["new"]) for edit in result["edits"]]


@pytest.mark.parametrize("model", [*FULL_EDITORS, "voicecraft", "f5"])
def test_pitfall_30_all_kinds_of_edit_in_one_call(edit, model, tmp_path):
    record, new = write_tone_record(tmp_path / "a.wav"), "The lazy brown fox jumps far over the dog."
    result = edit(record, new, model)
    assert get_edit_texts(result) == [("quick", "lazy"), ("", "far"), ("lazy", "")]
    assert [word["word"] for word in result["words"]] == new.split() and result["text"] == new
    assert [detect_word_indices(result)[index] for index in (0, 2, 3, 4, 6, 7, 8)] == [0, 2, 3, 4, 5, 6, 8]
    assert_untouched_outside_edits(result)
    for applied, planned in zip(
        result["edits"], edit(record, new, model, dry_run=True)["edits"], strict=True
    ):
        assert planned["start"] - 0.001 <= applied["start"] < applied["end"] <= planned["end"] + 0.001


@pytest.mark.parametrize("model", [*FULL_EDITORS, None])
def test_pitfall_30_identical_texts_give_identical_audio(edit, model, tmp_path):
    record = write_tone_record(tmp_path / "a.wav")
    result = edit(record, TEXT.upper().replace(".", "!"), model)
    assert result["edits"] == [] and np.array_equal(
        read_float64(result["audio"])[0], read_float64(record["audio"])[0]
    )
    assert [word["start"] for word in result["words"]] == [word["start"] for word in record["words"]]


def test_pitfall_30_spans_whose_margins_touch_are_merged(edit, tmp_path):
    record = write_tone_record(tmp_path / "a.wav")
    record["words"][2] |= {"start": 1.4, "end": 1.45}
    record["words"][1]["end"], record["words"][3]["start"] = 1.4, 1.45
    result = edit(record, TEXT.replace("quick", "huge").replace("fox", "boy"), "infill")
    assert get_edit_texts(result) == [("quick brown fox", "huge brown boy")]


@pytest.mark.parametrize("lead", [0.0, 0.3])
@pytest.mark.parametrize("model", FULL_EDITORS)
@pytest.mark.parametrize(
    "new", ["A quick fox ran.", "Yes the quick fox jumps far.", "quick fox", "The huge boy jumps.", "Good"]
)
def test_edits_at_the_boundaries_and_adjacent_edits(edit, model, new, lead, tmp_path):
    result = edit(write_tone_record(tmp_path / "a.wav", "The quick fox jumps.", lead=lead), new, model)
    assert [word["word"] for word in result["words"]] == new.split()
    times = [0, *(word[edge] for word in result["words"] for edge in ("start", "end")), result["duration"]]
    assert all(a <= b for a, b in pairwise(times))
    assert_untouched_outside_edits(result)


@pytest.mark.parametrize("lead", [0.0, 0.3])
@pytest.mark.parametrize("kept", [[1, 2, 3], [0, 1, 2], [0, 3], [1, 3], [2]])
def test_pitfall_30_a_deletion_is_cut_in_any_language_without_a_model(
    edit, kept, lead, tmp_path, monkeypatch
):
    monkeypatch.setattr(Runtime, "fetch", None)
    record = write_tone_record(tmp_path / "a.wav", "kia ora koutou katoa", lead=lead, lang="mi")
    new = " ".join(record["words"][index]["word"] for index in kept)
    result = edit(record, new, takes=TakeOptions())
    assert detect_word_indices(result) == kept
    removed_seconds = soundfile.info(record["audio"]).duration - result["duration"]
    assert removed_seconds == pytest.approx(0.45 * (4 - len(kept)), abs=0.11)
    assert_untouched_outside_edits(result)


@pytest.mark.parametrize("occurrence", [1, 2, 3])
def test_occurrence_selects_among_equal_words(edit, occurrence, tmp_path):
    result = edit(
        write_tone_record(tmp_path / "a.wav", "oh no no no thanks"),
        replace=[("no", "")],
        occurrence=occurrence,
    )
    assert detect_word_indices(result) == [index for index in range(5) if index != occurrence]


@pytest.mark.parametrize("model", FULL_EDITORS)
def test_pitfall_31_stereo_at_48_khz(edit, model, tmp_path):
    record = write_tone_record(
        tmp_path / "a.wav", sample_rate=48_000, channel_gains=(1, -0.25), subtype="PCM_24"
    )
    result = edit(record, TEXT.replace("fox", "boy"), model)
    assert_untouched_outside_edits(result)
    (samples, rate), [applied] = read_float64(result["audio"]), result["edits"]
    start, stop = round(applied["new_start"] * rate), round(applied["new_end"] * rate)
    new = samples[start:stop]
    assert new[:, 1] @ new[:, 0] / (new[:, 0] @ new[:, 0]) == pytest.approx(-0.25, abs=0.01)
    assert abs(20 * np.log10(compute_rms(new)[0] / (0.3 / 2**0.5))) < 5
    assert applied["new_end"] - applied["new_start"] < 1.6
    max_slope = np.abs(np.diff(samples[:start], axis=0)).max()
    for join in (start, stop):
        assert np.abs(np.diff(samples[join - 24 : join + 24], axis=0)).max() < 1.5 * max_slope


def test_pitfall_31_the_length_of_a_span_follows_its_words(edit, tmp_path):
    record = write_tone_record(tmp_path / "a.wav")
    short, long = (
        edit(record, TEXT.replace("fox", new), "infill")["duration"]
        for new in ("a", "happy little singing boy")
    )
    assert short < soundfile.info(record["audio"]).duration < long - 0.8 < short + 2


@pytest.mark.parametrize(
    ("suffix", "subtype"),
    [
        *(
            ("wav", subtype)
            for subtype in ("PCM_U8", "ULAW", "PCM_16", "PCM_24", "PCM_32", "FLOAT", "DOUBLE")
        ),
        *(("flac", subtype) for subtype in ("PCM_16", "PCM_24")),
    ],
)
def test_pitfall_31_every_depth_is_kept_bit_for_bit(edit, suffix, subtype, tmp_path):
    record = write_tone_record(
        tmp_path / f"a.{suffix}", sample_rate=44_100, channel_gains=(3.4, 1), subtype=subtype
    )  # up to full scale
    result = edit(record, replace=[("fox", "")], audio_format=suffix)
    assert (
        soundfile.info(result["audio"]).subtype == subtype
        and read_comment(result["audio"]) == SYNTHETIC_COMMENT
    )
    assert_untouched_outside_edits(result)


def test_compressed_audio_keeps_its_decoded_samples(edit, tmp_path):
    record = write_tone_record(tmp_path / "a.wav", sample_rate=44_100, channel_gains=(3.3, 1))
    write_audio(mp3 := tmp_path / "a.mp3", read_audio(record["audio"]))
    result = edit(record | {"audio": str(mp3)}, replace=[("fox", "")])
    write_audio(decoded := tmp_path / "decoded.wav", read_audio(mp3), "FLOAT")
    assert detect_word_indices(result) == [0, 1, 2, 4, 5, 6, 7, 8]
    assert_untouched_outside_edits(result | {"original": decoded})


@pytest.mark.parametrize("model", FULL_EDITORS)
def test_a_word_far_from_all_others_is_cut_out(edit, model, tmp_path):
    record = write_tone_record(tmp_path / "a.wav", " ".join(["dog"] * 25))
    record |= {"text": "dog fox dog", "words": [record["words"][index] for index in (0, 12, 24)]}
    record["words"][1]["word"] = "fox"
    result = edit(record, "dog dog", model)
    assert detect_word_indices(result) == [0, 24] and result["edits"][0]["takes"] == 0


def test_a_cut_inside_a_steady_sound_neither_clicks_nor_dips(edit, tmp_path):
    record = write_tone_record(tmp_path / "a.wav")
    soundfile.write(record["audio"], 0.5 * np.sin(2 * np.pi * 173 * np.arange(80_000) / 16_000), 16_000)
    samples = read_float64(edit(record, replace=[("fox", "")])["audio"])[0][:, 0]
    assert np.abs(np.diff(samples)).max() < 1.05 * 0.5 * 2 * np.pi * 173 / 16_000
    assert np.abs(np.lib.stride_tricks.sliding_window_view(samples, 93)).max(1).min() > 0.48


def test_offset_and_duration_are_honoured_and_stale_fields_dropped(edit, tmp_path):
    record = write_tone_record(tmp_path / "a.wav")
    words = [w | {"start": w["start"] - 1.175, "end": w["end"] - 1.175} for w in record["words"][2:6]]
    part = {"offset": 1.175, "duration": 1.8, "text": "brown fox jumps over", "words": words}
    result = edit(record | part | {"match": 1, "ref": {}, "hyp": "x", "mine": 7}, "brown jumps over")
    assert detect_word_indices(result) == [2, 4, 5] and result["duration"] == pytest.approx(1.35, abs=0.06)
    assert result["mine"] == 7 and not {"offset", "match", "ref", "hyp", "new_text"} & set(result)
    assert_untouched_outside_edits(result)


@pytest.mark.parametrize("model", [*FULL_EDITORS, None])
def test_only_a_window_is_decoded_however_much_is_deleted(edit, model, tmp_path, monkeypatch):
    lengths, read = [], recording.read_audio
    monkeypatch.setattr(recording, "read_audio", lambda *span: lengths.append(span[2]) or read(*span))
    record = write_tone_record(tmp_path / "a.wav", " ".join(["dog"] * 20 + ["fox"] * 60 + ["boy"] * 20))
    result = edit(record, " ".join(["dog"] * 20 + ["boy"] * 20), model)
    assert sum(lengths) < 15 and detect_word_indices(result) == [*range(20), *range(80, 100)]
    assert_untouched_outside_edits(result)


def test_candidates_are_retried_until_one_passes_and_faults_are_reported(edit, tmp_path, monkeypatch):
    class Checker:
        description = None

        def check(self, samples, sample_rate, text, lang, focus):
            checked_words.append([text.split()[index] for index in focus])
            faults = [Fault("skipped", "boy", 1.0, 1.1)] * (len(checked_words) != 2)
            return CheckResult(faults, 0.5, np.full((len(text.split()), 2), 1.8), np.ones(len(text.split())))

    checked_words, record = [], write_tone_record(tmp_path / "a.wav")
    monkeypatch.setattr(selector, "TakeChecker", lambda *_: Checker())
    monkeypatch.setattr(selector.CandidateSelector, "require_models", lambda _: None)
    passing, failing = (
        edit(record, TEXT.replace("fox", "boy"), "infill", takes=TakeOptions()) for _ in range(2)
    )
    assert checked_words == [["boy"]] * 5 and passing["edits"][0]["takes"] == 2 and "faults" not in passing
    assert failing["faults"] == [{"kind": "skipped", "word": "boy", "start": 1.0, "end": 1.1, "edit": 1}]


def test_the_editor_follows_the_tier_the_language_and_the_models_files(models):
    def select_kind(lang, tier="full", editor=None, model=None):
        return EditorLoader(
            Runtime.choose(tier, "cpu"), editor, model and str(models[model]), FullOptions()
        ).select_kind(lang)

    assert [select_kind(lang) for lang in ("zh", "it", "ru", "vi")] == ["codec", "codec", "infill", "infill"]
    assert [select_kind("en", "light"), select_kind("en", editor="infill")] == ["light", "infill"]
    assert [select_kind("en", "light", model=name) for name in models] == [
        "codec",
        "codec",
        "infill",
        "infill",
    ]
    with pytest.raises(UsageError, match="--editor infill"):
        select_kind("en", editor="codec", model="f5")


def test_a_git_lfs_pointer_is_reported_as_such(tmp_path):
    (tmp_path / "model.safetensors").write_text("version https://git-lfs.github.com/spec/v1\n")
    with pytest.raises(LemasError, match="Git LFS pointer"):
        EditorLoader(Runtime.choose("light", "cpu"), None, str(tmp_path), FullOptions())


@pytest.mark.parametrize(
    ("fields", "code"),
    [
        ({}, "no_text"),
        ({"new_text": " . "}, "no_words"),
        ({"new_text": 5}, "bad_field"),
        ({"new_text": "dog", "duration": 60}, "short_audio"),
        ({"new_text": "dog", "offset": 60}, "empty_audio"),
        ({"new_text": "dog", "audio": "/no/such.wav"}, "missing_audio"),
        ({"new_text": "elephants " * 100}, "too_long"),
    ],
)
def test_a_bad_record_gets_its_error_code(edit, fields, code, tmp_path):
    assert edit(write_tone_record(tmp_path / "a.wav") | fields)["error"]["code"] == code
    assert not (tmp_path / "out").exists()


def test_the_input_is_never_overwritten(edit, tmp_path):
    (tmp_path / "out").mkdir()
    record = write_tone_record(tmp_path / "out" / "a.wav")
    before = Path(record["audio"]).read_bytes()
    assert edit(record, "The dog.")["error"]["code"] == "would_overwrite"
    assert Path(record["audio"]).read_bytes() == before


def test_another_recordings_result_is_replaced_only_with_force(edit, tmp_path):
    first, second = (
        write_tone_record(tmp_path / f"{name}.wav", lead=lead) | {"id": "talk"}
        for name, lead in (("a", 0.3), ("b", 0.5))
    )
    new_text = TEXT.replace("quick ", "")
    assert "error" not in edit(first, new_text) and "error" not in edit(first, TEXT.replace("lazy ", ""))
    assert edit(second, new_text)["error"]["code"] == "would_overwrite"
    result = edit(second | {"vocals": first["audio"]}, new_text, force=True)
    assert result["original"] == second["audio"] and "vocals" not in result
