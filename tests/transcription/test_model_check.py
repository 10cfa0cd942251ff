from types import SimpleNamespace

import pytest

from lemas_tools.model_check import song_analysis
from lemas_tools.model_check.context import CheckContext
from support.standins.separation import write_tiny_roformer
from tests.conftest import load_or_skip


def is_check_passed(check, model, directory):
    return all(
        measurement.is_in_range
        for measurement in load_or_skip(check, CheckContext(str(model), directory, "cpu", "auto"))
    )


@pytest.mark.parametrize(
    ("check", "model"),
    [
        (song_analysis.check_separator, "pitch-mask"),
        (song_analysis.check_melody_tracker, "swift-f0"),
        (song_analysis.check_note_transcriber, "segmenter"),
    ],
)
def test_working_models_pass(check, model, tmp_path):
    assert is_check_passed(check, model, tmp_path)


def test_a_random_roformer_fails(tmp_path):
    assert not is_check_passed(
        song_analysis.check_dereverb,
        write_tiny_roformer("dereverb", tmp_path, audio={"chunk_size": 8640}),
        tmp_path,
    )


def test_a_random_tracker_and_transcriber_fail(release, tmp_path):
    assert not is_check_passed(song_analysis.check_melody_tracker, release / "rmvpe/rmvpe.pt", tmp_path)
    assert not is_check_passed(song_analysis.check_note_transcriber, release, tmp_path)


@pytest.mark.parametrize(
    ("transcript", "passes"), [("今天早上的火车又晚点了", True), ("今天晚上下雨", False)]
)
def test_recognizer_check_depends_on_transcript(transcript, passes, monkeypatch, tmp_path):
    fake = SimpleNamespace(decode=lambda *_: SimpleNamespace(text=transcript))
    monkeypatch.setattr(song_analysis, "SherpaRecognizer", lambda: fake)
    assert is_check_passed(song_analysis.check_lyrics_recognizer, "paraformer", tmp_path) == passes
