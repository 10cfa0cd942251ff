"""Stand-in LEMAS-Edit and VoiceCraft models."""

from pathlib import Path

from support.kits import standin
from support.kits.containers import write_audiocraft, write_voicecraft
from support.shared_data import get_shared_path

KITS = Path(standin.__file__).parent


def get_kit_path(relative_path):
    """Return the path of a conformance file. The larger ones are only in the shared directory."""
    return (
        KITS / relative_path
        if (KITS / relative_path).exists()
        else get_shared_path(f"conformance/{relative_path}")
    )


def write_editor(directory, size="tiny"):
    """Write a `--model` directory with its codec. `size` is `tiny`, `voicecraft-tiny` or `full`."""
    codec = size.removeprefix("voicecraft-")
    write_voicecraft(get_kit_path(f"lemas-edit/{size}.layout.json"), directory / "editor.pth")
    write_audiocraft(get_kit_path(f"encodec-16k/{codec}.layout.json"), directory / "encodec_4cb2048_giga.th")
    return directory
