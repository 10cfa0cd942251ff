"""Stand-in RoFormer models."""

from pathlib import Path

import yaml

from support.kits import standin

KIT = Path(__file__).parents[1] / "kits" / "mel-roformer"
_TINY = {
    "karaoke": (1188, {"instruments": ["Vocals", "Instrumental"], "target_instrument": None}),
    "dereverb": (864, {"instruments": ["noreverb", "reverb"], "target_instrument": "noreverb"}),
}


def write_tiny_roformer(name, directory, **overrides):
    """Write the kit's tiny weights and a YAML config, with `overrides` merged into its sections."""
    chunk, training = _TINY[name]
    model = {"stereo": True, "num_bands": 7, "stft_n_fft": 128, "stft_win_length": 128, "stft_hop_length": 27}
    config = {"audio": {"chunk_size": chunk}, "model": model, "training": training, "inference": {}}
    directory.mkdir(exist_ok=True)
    standin.write(KIT / f"{name}.tiny.layout.json", directory / "model.ckpt")
    (directory / "model.yaml").write_text(
        yaml.dump({key: section | overrides.get(key, {}) for key, section in config.items()})
    )
    return str(directory)
