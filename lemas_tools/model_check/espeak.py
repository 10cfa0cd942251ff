"""Speech from espeak-ng's library, so that the checks, the demo and the tests need no recordings."""

import ctypes
from typing import Any

import numpy as np

from lemas_tools.audio.decoders import Samples
from lemas_tools.phonetics.espeak import use_voice

SAMPLE_RATE = 22_050

_UTF8, _RATE_PARAMETER = 1, 1
_Callback = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.POINTER(ctypes.c_short), ctypes.c_int, ctypes.c_void_p)


def synthesize_speech(text: str, lang: str = "en") -> Samples:
    """Return mono float32 samples at `SAMPLE_RATE`."""
    chunks = []

    @_Callback
    def collect(samples: Any, sample_count: int, _events: Any) -> int:
        if sample_count > 0:
            chunks.append(np.array(samples[:sample_count], np.float32) / 32768)
        return 0

    encoded = text.encode()
    with use_voice(lang) as library:
        library.espeak_SetSynthCallback(collect)
        library.espeak_SetParameter(_RATE_PARAMETER, 150, 0)
        library.espeak_Synth(encoded, ctypes.c_size_t(len(encoded) + 1), 0, 0, 0, _UTF8, None, None)
    return np.concatenate(chunks)


def create_silence(seconds: float) -> Samples:
    return np.zeros(round(seconds * SAMPLE_RATE), np.float32)
