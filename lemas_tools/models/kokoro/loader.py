"""Load Kokoro, and run its prosody model and its decoder on NumPy arrays."""

from collections.abc import Sequence
from functools import lru_cache, partial
from typing import NamedTuple

import numpy as np
import numpy.typing as npt
import torch
from torch import Tensor

from lemas_tools.audio.decoders import Samples
from lemas_tools.kernels.hardware import Hardware
from lemas_tools.models.checkpoint import read_json, translate_load_errors
from lemas_tools.models.fetch import ModelFiles
from lemas_tools.models.kokoro.decoder import HOP, KokoroDecoder
from lemas_tools.models.kokoro.prosody import MAX_POSITION_COUNT, Albert, ProsodyPredictor
from lemas_tools.models.kokoro.weights import read_weights
from lemas_tools.networks.loading import StateDict, load_network

MAX_SYMBOL_COUNT = MAX_POSITION_COUNT - 2

Floats = npt.NDArray[np.float32]
Frames = npt.NDArray[np.int64]

_BOUNDARY_SYMBOL = "$"  # the silence before and after a phrase
_CACHED_PHRASE_COUNT = 256


class EncodedPhrase(NamedTuple):
    """A phrase in one prosody style. Arrays have a row for each symbol and for both boundary symbols."""

    ids: Tensor
    prosody_style: Tensor
    states: Tensor
    durations: Floats
    """Predicted frame counts, unrounded."""


def load_networks(tensors: StateDict, hardware: Hardware) -> tuple[Albert, ProsodyPredictor, KokoroDecoder]:
    symbol_count = len(tensors["text_encoder.embedding.weight"])
    # The prosody model never runs in half precision, and is only a tenth of the work.
    prosody_hardware = hardware if hardware.dtype == torch.float32 else hardware.with_float32()
    return (
        load_network(partial(Albert, symbol_count), tensors, prosody_hardware),
        load_network(ProsodyPredictor, tensors, prosody_hardware),
        load_network(partial(KokoroDecoder, symbol_count), tensors, hardware),
    )


class Kokoro:
    """A voice's style has two halves of 128 values: its timbre, then its prosody style."""

    def __init__(self, files: ModelFiles, hardware: Hardware) -> None:
        self._device = hardware.device
        with translate_load_errors(files.name, "Kokoro in ONNX form"):
            self.alphabet: dict[str, int] = read_json(files.directory, "tokenizer.json")["model"]["vocab"]
            tensors = read_weights(files.directory / "onnx" / "model.onnx")
            self._albert, self._predictor, self._decoder = load_networks(tensors, hardware)
        # A phrase is encoded again for each voice, and its context is the same for all of them.
        self._get_context = lru_cache(_CACHED_PHRASE_COUNT)(self._compute_context)

    def encode_phrase(self, symbols: Sequence[str], prosody_style: Floats) -> EncodedPhrase:
        """`symbols` holds at most `MAX_SYMBOL_COUNT` characters of `alphabet`."""
        (ids, context), style = self._get_context("".join(symbols)), self._to_device(prosody_style)
        durations, states = self._predictor.predict_durations(context, style)
        return EncodedPhrase(ids, style, states, durations.cpu().numpy())

    def predict_curves(self, phrase: EncodedPhrase, durations: Frames) -> Floats:
        """Return [2, 2 * sum(durations)]: the pitch in Hz, near 0 where unvoiced, and the energy."""
        states = phrase.states[self._expand_durations(durations)]
        return self._predictor.predict_curves(states, phrase.prosody_style).cpu().numpy()

    def render_waveform(
        self,
        phrase: EncodedPhrase,
        durations: Frames,
        curves: Floats,
        timbre: Floats,
        random: np.random.Generator,
    ) -> Samples:
        """Return [sum(durations) * HOP] samples at 24 kHz."""
        noise = random.standard_normal(durations.sum() * HOP, np.float32)
        inputs = map(self._to_device, (curves, timbre, noise))
        return self._decoder(phrase.ids, self._expand_durations(durations), *inputs).cpu().numpy()

    def _compute_context(self, symbols: str) -> tuple[Tensor, Tensor]:
        symbols = _BOUNDARY_SYMBOL + symbols + _BOUNDARY_SYMBOL
        ids = torch.tensor([self.alphabet[symbol] for symbol in symbols], device=self._device)
        return ids, self._albert(ids)

    def _expand_durations(self, durations: Frames) -> Tensor:
        """Return the symbol index of each frame."""
        return torch.from_numpy(np.arange(len(durations)).repeat(durations)).to(self._device)

    def _to_device(self, values: Floats) -> Tensor:
        return torch.tensor(values, dtype=torch.float32, device=self._device)
