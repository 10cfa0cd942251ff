"""A training run that release 0.2.0 wrote."""

import shutil

import soundfile

from lemas_tools.stages.train import train
from support.shared_data import get_shared_path
from tests.conftest import run_lemas


def test_a_run_of_0_2_0_resumes_and_synthesizes(tmp_path):
    directory = shutil.copytree(
        get_shared_path("stored/0.2.0"), tmp_path / "stored", copy_function=shutil.copyfile
    )
    for path in (directory, *directory.rglob("*/")):
        path.chmod(0o755)

    manifest, config = directory / "aligned.jsonl", directory / "micro.yaml"
    assert train("tts", manifest, directory / "run", config, device="cpu", steps=8).step == 8
    prompt = ("--prompt", "audio/timit-dr3-falk0-sa1.flac", "--prompt-text", "She had your dark suit.")
    options = ("--lang", "en", "--prompt-lang", "en", "--steps", 2, "--no-check", "--tier", "light")
    run_lemas(
        "synth", "--model", "run", "--text", "All year.", *prompt, *options, "-o", "a.wav", cwd=directory
    )
    assert soundfile.read(directory / "a.wav")[0].any()
