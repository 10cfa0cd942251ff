"""Kokoro's stock voices, from the table that scripts/kokoro_voices.py builds."""

from functools import cache, partial

import numpy as np
import torch
from safetensors.numpy import load_file

from lemas_tools.models.fetch import BUNDLED_DIRECTORY
from lemas_tools.models.kokoro.blocks import STYLE_SIZE
from lemas_tools.models.kokoro.embedding_predictor import SpeakerEmbeddingPredictor
from lemas_tools.models.kokoro.loader import Floats
from lemas_tools.networks.loading import load_weights, select_prefix

VOICE_TABLE_PATH = BUNDLED_DIRECTORY / "kokoro_voices.safetensors"

STYLE_LENGTHS = (1, 2, 3, 5, 8, 12, 17, 23, 31, 48, 80, 160, 510)
"""A voice has a style for each number of symbols. The table stores these, and the rest are interpolated."""

VOICE_PREFIX, PREDICTOR_PREFIX = "voice.", "listener."

_TYPICAL_LENGTH_INDEX = STYLE_LENGTHS.index(31)

DEFAULT_VOICES = {
    "en": ("am_michael", "af_heart"),
    "es": ("em_alex", "ef_dora"),
    "pt": ("pm_alex", "pf_dora"),
    "fr": ("ff_siwis", "ff_siwis"),
    "de": ("im_nicola", "if_sara"),
    "it": ("im_nicola", "if_sara"),
    "id": ("hm_omega", "hf_alpha"),
    "zh": ("zm_yunyang", "zf_xiaoxiao"),
}
"""A low and a high voice for each supported language. German and Indonesian have no native voices."""

DURATION_FACTORS = {"de": 1.15}
"""The Italian voices speak German too fast, since they were not trained on it."""


@cache
def _read_table() -> dict[str, Floats]:
    return {name: values.astype(np.float32) for name, values in load_file(VOICE_TABLE_PATH).items()}


@cache
def get_stock_styles() -> dict[str, Floats]:
    """Return [LENGTHS, 2 * STYLE_SIZE] for each voice, sorted by name: the timbre, then the prosody style."""
    names = sorted(name for name in _read_table() if name.startswith(VOICE_PREFIX))
    return {name.removeprefix(VOICE_PREFIX): _read_table()[name] for name in names}


def list_stock_voices() -> list[str]:
    return list(get_stock_styles())


def interpolate_style(styles: Floats, symbol_count: int) -> Floats:
    """Turn [LENGTHS, size] into [size]."""
    weights = [np.interp(symbol_count, STYLE_LENGTHS, row) for row in np.eye(len(STYLE_LENGTHS))]
    return np.array(weights, np.float32) @ styles


def compute_timbre_offsets() -> Floats:
    """Return [voices, STYLE_SIZE]: each timbre minus the mean, for a short sentence."""
    timbres = np.stack([styles[_TYPICAL_LENGTH_INDEX, :STYLE_SIZE] for styles in get_stock_styles().values()])
    return timbres - timbres.mean(0)


def blend_timbres(weights: Floats) -> Floats:
    """Return [LENGTHS, STYLE_SIZE]: the mean timbre, plus each voice's offset times its weight."""
    timbres = np.stack(list(get_stock_styles().values()))[..., :STYLE_SIZE]
    return timbres.mean(0) + np.tensordot(weights, timbres - timbres.mean(0), 1)


@cache
def load_embedding_predictor() -> SpeakerEmbeddingPredictor:
    tensors = select_prefix({name: torch.tensor(x) for name, x in _read_table().items()}, PREDICTOR_PREFIX)
    band_count, feature_size = tensors["spectrum.weight"].shape
    build = partial(SpeakerEmbeddingPredictor, feature_size, band_count)
    return load_weights(build, tensors).requires_grad_(False).eval()
