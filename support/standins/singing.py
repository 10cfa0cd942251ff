"""SoulX-Singer with reproducible random weights, in the released directory layout."""

import json
import shutil
from itertools import product
from pathlib import Path

import numpy as np
import torch
import yaml

from lemas_tools.audio.f0 import midi_to_hz
from lemas_tools.models.soulx.audio import BAND_COUNT, FFT_SIZE, SAMPLE_RATE
from lemas_tools.music.soulx import parse_segment
from lemas_tools.networks.mel import create_mel_filters
from support.kits import standin

KIT = Path(__file__).parents[1] / "kits" / "soulx-singer"

_SPECIAL_TOKENS = "<PAD> <SP> <AP> <UNK> <BOW> <EOW> <SEP>"
_CONSONANTS = "B CH D DH F G HH JH K L M N NG P R S SH T TH V W Y Z ZH"
_VOWELS = "AA AE AH AO AW AY EH ER EY IH IY OW OY UH UW"
_SYLLABLES = {
    "zh": (
        "b p m f d t n l g k h j q x zh ch sh r z c s y w",
        "a ai an ang ao e ei en eng er i ia ian iang iao ie in ing iong iu "
        "o ong ou u ua uai uan uang ue ui un uo",
    ),
    "yue": (
        "b p m f d t n l g k ng h gw kw w z c s j",
        "aa aai aau aam aan aang aap aat aak ai au am an ang ap at ak e ei eng ek i iu im in ing ip it ik "
        "o oi ou on ong ot ok oe oeng oek eoi eon eot u ui un ung ut uk yu yun yut",
    ),
}


def write_from_kit(kit, layout, directory):
    """`layout` is tiny, full, svc-tiny or svc-full. The configuration and the phone table are the kit's."""
    standin.write(
        kit / f"{layout}.layout.json", directory / ("model-svc.pt" if "svc" in layout else "model.pt")
    )
    shutil.copyfile(kit / "phone_set.json", directory / "phone_set.json")
    if "tiny" in layout:
        shutil.copyfile(kit / "tiny.config.yaml", directory / "config.yaml")
    if layout == "svc-tiny":
        _write_whisper(directory)
    return directory


def write_tiny(directory):
    """Write both tiny models with a generated phone table and config, so they need no shared files."""
    directory.mkdir(parents=True, exist_ok=True)
    buffers = {
        "mel.model.mel_basis": torch.from_numpy(
            create_mel_filters(BAND_COUNT, FFT_SIZE, SAMPLE_RATE).T.copy()
        ),
        "mel.model.hann_window": torch.hann_window(FFT_SIZE),
        "vocoder.model.head.istft.window": torch.hann_window(FFT_SIZE),
    }
    for layout, file in (("tiny", "model.pt"), ("svc-tiny", "model-svc.pt")):
        specs = json.loads((KIT / f"{layout}.layout.json").read_text())["tensors"]
        tensors = {name: standin.tensor(name, **spec) for name, spec in specs.items()}
        torch.save({"state_dict": tensors | buffers}, directory / file)
    (directory / "config.yaml").write_text(yaml.safe_dump({"model": {"flow_matching": {"num_heads": 4}}}))
    (directory / "phone_set.json").write_text(json.dumps(_list_phones()))
    _write_whisper(directory)
    return directory


def create_tone(seconds, hz=220):
    return 0.3 * np.sin(2 * np.pi * hz * np.arange(round(seconds * SAMPLE_RATE)) / SAMPLE_RATE).astype(
        np.float32
    )


def create_scale_segment(seconds, **fields):
    """A segment of half-second notes on `la`, with its pitch track. `fields` replace those of its JSON."""
    pitches = [60 + index % 8 for index in range(round(2 * seconds))]
    note_fields = {"duration": "0.5", "phoneme": "zh_la1", "note_type": "2"}
    row = {name: " ".join(len(pitches) * [value]) for name, value in note_fields.items()}
    row["note_pitch"] = " ".join(map(str, pitches))
    row["f0"] = " ".join(f"{midi_to_hz(pitch):.1f}" for pitch in np.repeat(pitches, 25))
    return parse_segment({"time": [0, 1000 * seconds], **row, **fields})


def _write_whisper(directory):
    standin.write(KIT / "svc-tiny-whisper.layout.json", directory / "whisper-base" / "model.safetensors")
    config = {
        "num_mel_bins": 80,
        "d_model": 24,
        "encoder_layers": 2,
        "encoder_attention_heads": 2,
        "encoder_ffn_dim": 40,
    }
    (directory / "whisper-base" / "config.json").write_text(json.dumps(config))


def _list_phones():
    """Chinese syllables are listed in tone 1 only, which the other tones fall back to."""
    english = [*_CONSONANTS.split(), *map("".join, product(_VOWELS.split(), "012"))]
    chinese = [
        f"{lang}_{initial}{final}1"
        for lang, (initials, finals) in _SYLLABLES.items()
        for initial, final in product(["", *initials.split()], finals.split())
    ]
    return [*_SPECIAL_TOKENS.split(), *(f"en_{phone}" for phone in english), *chinese]
