"""The Python names and parameters that the 0.2.0 manual shows outside its code blocks."""

from inspect import signature
from pathlib import Path
from pkgutil import resolve_name

import pytest

from lemas_tools import TranscribeNotes
from tests.conftest import load_or_skip

DOCUMENTED_PARAMETERS = {
    "lemas_tools:Workers": ["jobs", "devices", "ray"],
    "lemas_tools.runner.run:run": ["stage", "output"],
    "lemas_tools.stages.export:open_export": [],
    "lemas_tools.synthesis.spectrum:match_spectrum": ["samples", "like", "rate"],
    "lemas_tools.takes.checker:TakeChecker.check": ["focus"],
    "lemas_tools.text.sentences:breaks": [],
    "lemas_tools.training.objective:Objective": [],
    # The methods of `Stage` that a subclass may override.
    "lemas_tools:Filter.apply": [],
    "lemas_tools:Filter.held_back": [],
    "lemas_tools:Filter.after_chunk": [],
}


@pytest.mark.parametrize(("name", "parameters"), DOCUMENTED_PARAMETERS.items(), ids=DOCUMENTED_PARAMETERS)
def test_documented_name_keeps_its_parameters(name, parameters):
    assert set(parameters) <= set(signature(resolve_name(name)).parameters)


def test_transcribe_notes_takes_the_folder_keyword(input_directory, tmp_path):
    stage = load_or_skip(TranscribeNotes, folder=tmp_path, no_lyrics=True, tier="light")
    [record] = stage([{"id": "vocal", "audio": input_directory / "vocal.wav"}])
    assert Path(record["midi"]).parent == tmp_path
