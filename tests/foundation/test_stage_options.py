"""Stage options are declared once, and the resume key covers all that affect results."""

import dataclasses
import subprocess
import sys
from types import SimpleNamespace
from unittest.mock import MagicMock

import pytest

from lemas_tools import Align, Cover, Diarize, Edit, Eval, Measure, Separate, Sing, Synth, TranscribeNotes
from lemas_tools.stages.sing import SingOptions
from lemas_tools.stages.synth import SynthOptions
from lemas_tools.synthesis.full import FullOptions
from lemas_tools.takes.selector import TakeOptions

STAGE_CLASSES = [Align, Cover, Diarize, Edit, Eval, Measure, Separate, Sing, Synth, TranscribeNotes]
SUMMARY_OPTIONS = {"by", "require", "baseline", "watch", "seed"}
CHANGED_VALUES = {"cast": {"Anna": "anna.wav"}}


def get_stage_key(stage_class, collaborator, **keywords):
    """Call the stage's own method, with `collaborator` in place of its models."""

    class StageWithoutModels(stage_class):
        def __init__(self):
            self._options, self._write_stream = stage_class.options_class(**keywords), None
            hardware = SimpleNamespace(precision=self._options.precision)
            self._runtime = SimpleNamespace(tier=self._options.tier, hardware=hardware, describe=id)

        def __getattr__(self, name):
            return collaborator

    return StageWithoutModels().get_resume_key()


@pytest.mark.parametrize("stage_class", STAGE_CLASSES)
def test_every_option_that_affects_results_changes_the_resume_key(stage_class):
    names = {field.name for field in dataclasses.fields(stage_class.options_class)}
    keywords, collaborator = {"folder": "output"} if "folder" in names else {}, MagicMock()
    original_key = get_stage_key(stage_class, collaborator, **keywords)
    ignored_names = {
        name
        for name in names
        if get_stage_key(stage_class, collaborator, **keywords | {name: CHANGED_VALUES.get(name, "changed")})
        == original_key
    }
    expected = {"device", "force", "stream", "requires_files"} | (
        SUMMARY_OPTIONS if stage_class is Eval else set()
    )
    assert ignored_names == expected & names


@pytest.mark.parametrize(
    "create_options",
    [
        lambda path: SynthOptions(model=path),
        lambda path: SynthOptions(prompt=path),
        lambda path: SynthOptions(full=FullOptions(vocoder=path)),
        lambda path: SynthOptions(full=FullOptions(vocab=path)),
        lambda path: SingOptions(prompt_notes=path),
        lambda path: SingOptions(takes=TakeOptions(align_model=path)),
    ],
)
def test_a_modified_model_or_prompt_file_changes_the_resume_key(create_options, tmp_path):
    (path := tmp_path / "file").write_text("old")
    options = create_options(str(path))
    original_key = options.build_resume_key(None, None)
    path.write_text("modified")
    assert options.build_resume_key(None, None) != original_key


@pytest.mark.parametrize("stage_class", STAGE_CLASSES)
def test_an_unknown_option_is_named_in_the_error(stage_class):
    with pytest.raises(TypeError, match="unexpected keyword argument 'sead'"):
        stage_class(sead=1)


def test_options_are_importable_without_torch():
    script = "import sys, lemas_tools.stages.options; sys.exit('torch' in sys.modules)"
    subprocess.run([sys.executable, "-c", script], check=True)
