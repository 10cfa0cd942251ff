"""Flow models with reproducible random weights, in the published directory layout."""

import json
import shutil
from pathlib import Path

import torch
import yaml

from support.kits import standin

KITS = Path(__file__).parents[1] / "kits"


def write_from_kit(kits, model, size, directory):
    """`model` is grl, prosody, v0 or v1. The configuration and vocabulary are the authors'."""
    kit = kits / ("f5-tts" if model in ("v0", "v1") else "lemas-tts")
    standin.write(kit / f"{model}.{size}.layout.json", directory / "model.safetensors")
    shutil.copyfile(kit / f"{model}.{size}.yaml", directory / "model.yaml")
    shutil.copyfile(next(kit.glob("vocab*.txt")), directory / "vocab.txt")
    if model == "prosody":
        shutil.copyfile(kit / f"pretssel_cfg.{size}.json", directory / "pretssel_cfg.json")
    write_vocos(kits / "vocos", size, directory / "vocos-mel-24khz")
    return directory


def write_vocos(kit, size, directory):
    standin.write(kit / f"{size}.layout.json", directory / "pytorch_model.bin")
    shutil.copyfile(kit / f"{size}.config.yaml", directory / "config.yaml")
    return directory


def write_tiny(directory, model="grl", tokens=None):
    """Write the tiny weights with a generated vocabulary and configuration, so no shared data is needed."""
    standin.write(KITS / "lemas-tts" / f"{model}.tiny.layout.json", directory / "model.safetensors")
    tokens = _collect_lemas_tokens() if tokens is None else tokens
    padding_tokens = [f"<{index}>" for index in range(898 - len(tokens))]
    (directory / "vocab.txt").write_text("\n".join([*tokens, *padding_tokens]) + "\n", encoding="utf-8")

    layout = json.loads((KITS / "vocos" / "tiny.layout.json").read_text())
    (directory / "vocos").mkdir()
    tensors = {name: standin.tensor(name, **spec) for name, spec in layout["tensors"].items()}
    torch.save(tensors, directory / "vocos" / "pytorch_model.bin")
    features = {"sample_rate": 24000, "n_fft": 1024, "hop_length": 256, "n_mels": 100}
    config = {
        "feature_extractor": {"class_path": "vocos.MelSpectrogramFeatures", "init_args": features},
        "backbone": {"class_path": "vocos.VocosBackbone"},
        "head": {"class_path": "vocos.ISTFTHead", "init_args": {"padding": "center"}},
    }
    (directory / "vocos" / "config.yaml").write_text(yaml.safe_dump(config))
    return directory


def _collect_lemas_tokens():
    from lemas_tools.phonetics.lemas import to_lemas_symbols
    from lemas_tools.phonetics.reading import read_words
    from lemas_tools.phonetics.sentence import Sentence

    texts = {
        "en": "The quick brown fox jumps over the lazy dog, while a huge beige boy thought of churches, "
        "singing our usual little fear there, for sure: are you far? Yes, one two three four five. "
        "Good morning, button, a happy idea, roses, wanted water, fire, and more of us all.",
        "de": "Guten Morgen, ich möchte zwölf Brötchen.",
        "zh": "你好，今天天气很好。",
    }
    tokens = {"_", "#1", "#2", "#3", "#4", *"!,.?"}
    for lang, text in texts.items():
        tokens.update(
            to_lemas_symbols(Sentence(tuple(read_words(text, lang)), lang), tokens, "target").unknown
        )
    return [" ", *sorted(tokens)]
