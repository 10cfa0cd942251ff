"""Stand-in MMS, Kokoro and Whisper models."""

import json
import math
import shutil
import string
from pathlib import Path

import torch
from safetensors.torch import save_file
from tokenizers import Tokenizer
from tokenizers.models import WordLevel

from lemas_tools.models.whisper.network import Whisper, WhisperConfig
from support.kits import standin

MMS_KIT = Path(__file__).parents[1] / "kits" / "mms-aligner"


def write_mms(kit, size, directory):
    """Write the conformance kit's stand-in, with the authors' configuration and vocabulary."""
    standin.write(kit / f"{size}.layout.json", directory / "model.safetensors")
    shutil.copyfile(kit / f"{size}.config.json", directory / "config.json")
    shutil.copyfile(kit / "vocab.json", directory / "vocab.json")
    return directory


def write_tiny_mms(directory):
    """Write the tiny weights with a generated configuration and vocabulary; ../shared is not needed."""
    standin.write(MMS_KIT / "tiny.layout.json", directory / "model.safetensors")
    config = {
        "model_type": "wav2vec2",
        "num_hidden_layers": 2,
        "num_attention_heads": 4,
        "feat_extract_norm": "layer",
        "do_stable_layer_norm": True,
        "conv_kernel": [10, 3, 3, 3, 3, 2, 2],
        "conv_stride": [5, 2, 2, 2, 2, 2, 2],
        "num_conv_pos_embedding_groups": 4,
    }
    tokens = ["<blank>", "<pad>", "</s>", "<unk>", *string.ascii_lowercase, "'"]
    (directory / "config.json").write_text(json.dumps(config))
    (directory / "vocab.json").write_text(json.dumps({token: id_ for id_, token in enumerate(tokens)}))
    return directory


def write_kokoro(directory):
    """Write only the tensors, with the shapes, means and standard deviations of the released ones."""
    standin.write(MMS_KIT.with_name("kokoro") / "full.layout.json", directory / "model.safetensors")
    return directory


def write_whisper(directory, size):
    """Write large-v3 (`size` "full") or a tiny network, with a tokenizer that decodes tokens as their ids."""
    hidden_size, layer_count, head_count, class_count = (
        (1280, 32, 20, 51_866) if size == "full" else (32, 1, 1, 200)
    )
    config = {"d_model": hidden_size, "num_mel_bins": 128, "vocab_size": class_count}
    for component in ("encoder", "decoder"):
        config |= {f"{component}_layers": layer_count, f"{component}_attention_heads": head_count}
        config |= {f"{component}_ffn_dim": 4 * hidden_size}
    with torch.device("meta"):
        shapes = {name: x.shape for name, x in Whisper(WhisperConfig(**config)).state_dict().items()}
    del shapes["decoder.head.weight"]
    generator, tensors = torch.Generator().manual_seed(0), {}
    for name, shape in shapes.items():
        if len(shape) == 1:
            tensors[f"model.{name}"] = torch.full(shape, name.endswith("weight"), dtype=torch.float16)
        else:
            values = torch.rand(shape, generator=generator) - 0.5
            tensors[f"model.{name}"] = values.mul_((12 / math.prod(shape[1:])) ** 0.5).half()
    save_file(tensors, directory / "model.safetensors")

    end, start, english, german, transcribe, _, no_timestamps = range(class_count - 7, class_count)
    token_ids = {
        "eos_token_id": end,
        "pad_token_id": end,
        "bos_token_id": end,
        "decoder_start_token_id": start,
    }
    generation = {
        "lang_to_id": {"<|en|>": english, "<|de|>": german},
        "task_to_id": {"transcribe": transcribe},
    }
    generation |= token_ids | {"no_timestamps_token_id": no_timestamps}
    (directory / "config.json").write_text(json.dumps(config | token_ids | {"model_type": "whisper"}))
    (directory / "generation_config.json").write_text(json.dumps(generation))
    Tokenizer(WordLevel({str(token): token for token in range(end)}, "0")).save(
        str(directory / "tokenizer.json")
    )
    return directory
