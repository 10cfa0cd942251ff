"""Stand-in RMVPE and ROSVOT models."""

from pathlib import Path

import yaml

from support.kits import standin
from support.kits.containers import write_checkpoint, write_rosvot
from support.shared_data import get_shared_path

KITS = Path(__file__).parents[1] / "kits"
ROSVOT_CONFIG = {
    **{"audio_sample_rate": 24000, "hop_size": 128, "fft_size": 512, "audio_num_mel_bins": 80},
    **{"fmin": 30, "fmax": 12000, "f0_min": 30, "f0_max": 12000, "note_start": 30, "note_num": 85},
    **{"updown_rates": "2-2-2-2", "bkb_net": "conformer", "bkb_layers": 2},
    **{"note_bd_temperature": 0.2, "note_pitch_temperature": 0.01},
}


def get_kit_directory(name, size="tiny"):
    return KITS / name if size == "tiny" else get_shared_path(f"conformance/{name}")


def write_release(directory, size="tiny"):
    """Write stand-ins in the layout of SoulX-Singer-Preprocess. `size` applies to ROSVOT only."""
    standin.write(get_kit_directory("rmvpe") / "singer.tiny.layout.json", directory / "rmvpe/rmvpe.pt")
    write_checkpoint(
        get_kit_directory("rmvpe") / "notes.tiny.layout.json", directory / "rosvot/rmvpe/model.pt"
    )
    write_rosvot(
        get_kit_directory("rosvot", size) / f"{size}.layout.json", directory / "rosvot/rosvot/model.pt"
    )
    config = (
        yaml.dump(ROSVOT_CONFIG)
        if size == "tiny"
        else (get_kit_directory("rosvot", size) / "full.yaml").read_text()
    )
    (directory / "rosvot/rosvot/config.yaml").write_text(config)
    return directory
