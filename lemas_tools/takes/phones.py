"""A linear phone probe on the light aligner's hidden layers, for languages other than English.

The aligner emits English spelling, in which a short foreign word often has no letters. Its hidden layers
still encode the phones in any language. scripts/phone_probe.py fits the probe.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from safetensors.numpy import load_file

from lemas_tools.alignment.viterbi import Float32Array, Float64Array, IndexArray
from lemas_tools.audio.decoders import Samples
from lemas_tools.models.runtime import Runtime
from lemas_tools.models.wav2vec2.loader import StatesFunction
from lemas_tools.phonetics.kokoro import to_kokoro_tokens
from lemas_tools.phonetics.phone_groups import PHONE_CLASS_BY_SYMBOL
from lemas_tools.phonetics.reading import read_words
from lemas_tools.phonetics.sentence import Sentence
from lemas_tools.takes.numerics import compute_softmax
from lemas_tools.takes.omissions import SILENCE

MODEL, LAYERS = "wav2vec2-base", (1, 3, 5, 7)
PROBE_PATH = Path(__file__).parents[1] / "models" / "bundled" / "phone_probe.safetensors"
LANGUAGES = ("zh", "es", "ru", "fr", "de", "it", "pt", "id", "vi")

_PRIOR_EXPONENT = 0.5
_PROBABILITY_FLOOR = 0.02  # relative to the most likely class, so that an accent costs little


def get_phone_class(phone: str) -> int | None:
    return next((PHONE_CLASS_BY_SYMBOL[symbol] for symbol in phone if symbol in PHONE_CLASS_BY_SYMBOL), None)


class PhoneEvidence(NamedTuple):
    """The arguments of `compute_omission_gains` and `compute_sequence_cost`."""

    scores: Float32Array
    phones: IndexArray
    word_offsets: IndexArray
    durations: Float64Array


class PhoneProbe:
    def __init__(self, states: StatesFunction, runtime: Runtime) -> None:
        self._states, self._parameters = states, load_file(PROBE_PATH)
        self._batcher = runtime.create_batcher(self._compute_probabilities, len, 0)

    def compute_evidence(self, samples: Samples, text: str, lang: str) -> PhoneEvidence | None:
        """Return the phones of `text` and their scores in 16 kHz `samples`, or None if it has no phones."""
        words = read_words(text, lang, markup=False)
        units, _ = to_kokoro_tokens(Sentence(tuple(words), lang), PHONE_CLASS_BY_SYMBOL)
        word_phone_pairs = [
            (unit.word_index, get_phone_class(unit.symbols)) for unit in units if unit.word_index is not None
        ]
        if not word_phone_pairs:
            return None
        word_indices, phones = np.array(word_phone_pairs).T
        probabilities = next(self._batcher.map([samples]))
        durations = self._parameters["frames"][phones].astype(np.float64)
        durations *= (probabilities[:, SILENCE] < 0.5).sum() / durations.sum()
        likelihoods = probabilities / self._parameters["shares"] ** _PRIOR_EXPONENT
        scores = np.log(likelihoods / likelihoods.max(1, keepdims=True) + _PROBABILITY_FLOOR)
        return PhoneEvidence(
            scores, phones, np.searchsorted(word_indices, np.arange(len(words) + 1)), durations
        )

    def _compute_probabilities(self, waves: Sequence[Samples]) -> list[Float32Array]:
        weight, bias = self._parameters["weight"], self._parameters["bias"]
        return [compute_softmax(self._states(wave, LAYERS) @ weight.T + bias, axis=1) for wave in waves]
