"""An HF_HOME with tiny stand-ins for the full tier, under the registry's repositories and file names."""

import json
import shutil
from pathlib import Path

import torch
from safetensors.torch import load_file, save
from tokenizers import Tokenizer, models

from lemas_tools.models.registry import find_spec
from support.standins.editing import write_editor
from support.standins.separation import write_tiny_roformer as write_roformer
from support.standins.singing import write_tiny as write_soulx
from support.standins.speech import write_tiny_mms, write_whisper
from support.standins.synthesis import write_tiny as write_tts
from support.standins.transcription import write_release
from tests.models.support import write_ecapa

TRANSCRIPT = "good morning"


def write_hub_cache(hf_home):
    staging = hf_home / "staging"

    def create_directory(name):
        (staging / name).mkdir(parents=True)
        return staging / name

    def install(name, directory, *sources):
        """`sources` correspond to the registry's files; by default they have the same names."""
        spec = find_spec(name)
        for index, file in enumerate(spec.files):
            _add_to_cache(hf_home, spec, file, directory / (sources[index] if sources else file))

    aligner = write_tiny_mms(create_directory("mms"))
    (aligner / "preprocessor_config.json").write_text(json.dumps({"sampling_rate": 16000}))
    install("mms-300m", aligner)
    recognizer = _write_recognizer(create_directory("whisper"))
    install("whisper-large-v3", recognizer)
    install("ecapa", write_ecapa(create_directory("ecapa")))
    for name in ("karaoke", "dereverb"):
        install(f"roformer-{name}", Path(write_roformer(name, staging / name)), "model.ckpt", "model.yaml")
    install("rmvpe", write_release(staging / "notes"))
    install("rosvot", staging / "notes")
    tts = write_tts(create_directory("tts"))
    install("lemas-tts", tts, "model.safetensors", "vocab.txt")
    install("vocos", tts / "vocos")
    install("lemas-edit", write_editor(staging / "editor"), "editor.pth", "encodec_4cb2048_giga.th")
    soulx = write_soulx(staging / "soulx")
    install("soulx-singer", soulx)
    install("soulx-singer-svc", soulx)
    install("soulx-phones", soulx, "phone_set.json")
    for file in ("generation_config.json", "tokenizer.json"):
        shutil.copy(recognizer / file, soulx / "whisper-base")
    install("whisper-base", soulx / "whisper-base")
    shutil.rmtree(staging)
    return hf_home


def _add_to_cache(hf_home, spec, file, source):
    """As the hub client does: a snapshot holds relative links to blobs, whose names have no suffix."""
    if spec.origin != "hub":
        target = hf_home / "assets" / "lemas" / spec.name / spec.revision / Path(file).name
        target.parent.mkdir(parents=True)
        shutil.copyfile(source, target)
        return
    repository, commit = (
        hf_home / "hub" / f"models--{spec.repo.replace('/', '--')}",
        spec.revision or "0" * 40,
    )
    link = repository / "snapshots" / commit / file
    blob = repository / "blobs" / file.encode().hex()
    for directory in (link.parent, blob.parent, repository / "refs"):
        directory.mkdir(parents=True, exist_ok=True)
    shutil.copyfile(source, blob)
    link.symlink_to(blob.relative_to(link.parent, walk_up=True))
    (repository / "refs" / "main").write_text(commit)


def _write_recognizer(directory):
    """A tiny Whisper whose decoder positions outweigh its input, so that it always emits TRANSCRIPT."""
    words = TRANSCRIPT.split()
    end, start, english, transcribe, _no_speech, no_timestamps = range(len(words), len(words) + 6)
    tensors = load_file(write_whisper(directory, "tiny") / "model.safetensors")
    embeddings = tensors["model.decoder.embed_tokens.weight"]
    embeddings[: end + 1] = 4 * torch.eye(end + 1, embeddings.shape[1])
    outputs = [*range(len(words)), end]
    tensors["model.decoder.embed_positions.weight"][3 : 3 + len(outputs)] = 20 * embeddings[outputs]
    (directory / "model.safetensors").write_bytes(save(tensors))
    config = json.loads((directory / "config.json").read_text()) | {"eos_token_id": end}
    generation = {
        "decoder_start_token_id": start,
        "lang_to_id": {"<|en|>": english},
        "task_to_id": {"transcribe": transcribe},
        "no_timestamps_token_id": no_timestamps,
    }
    (directory / "config.json").write_text(json.dumps(config))
    (directory / "generation_config.json").write_text(json.dumps(generation))
    vocabulary = {word: index for index, word in enumerate(words)}
    Tokenizer(models.WordLevel(vocabulary)).save(str(directory / "tokenizer.json"))
    return directory
