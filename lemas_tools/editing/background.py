"""Separate the music or noise under the speech of a window, so that it continues under new words."""

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from lemas_tools.audio.activity import compute_frame_power, compute_reference_power
from lemas_tools.audio.decoders import Samples
from lemas_tools.audio.read import Audio
from lemas_tools.audio.time_conversion import to_samples
from lemas_tools.editing.window import EditWindow
from lemas_tools.models.pitch_mask.spec import LIGHT_SEPARATOR
from lemas_tools.models.runtime import Runtime
from lemas_tools.records.schema import Record
from lemas_tools.runner.lazy import Lazy

if TYPE_CHECKING:
    from lemas_tools.separation.separator import Separator

_FRAME_SECONDS = 0.04
_FLOOR_QUANTILE = 0.05
# Relative to the loud frames. Below it, the separator's residue of the old words exceeds the background.
_MIN_FLOOR_DB = -30
_HOP_SECONDS, _MIN_NOTE_SECONDS, _MIN_VOICE_HZ = 0.032, 0.5, 70


class BackgroundSeparator:
    """Uses the bundled separator in every tier, and loads it only for an audible background."""

    def __init__(self, runtime: Runtime) -> None:
        self._separator = Lazy(lambda: _load_separator(runtime))

    def describe(self) -> Record:
        return self._separator().models["separate"]

    def add_background(self, window: EditWindow) -> EditWindow:
        """Return `window` with its `background` set, or unchanged if synthetic room tone suffices."""
        power = compute_frame_power(
            window.mono - window.mono.mean(), to_samples(_FRAME_SECONDS, window.sample_rate)
        )
        if not power.any():
            return window
        if np.quantile(power, _FLOOR_QUANTILE) < compute_reference_power(power) * 10 ** (_MIN_FLOOR_DB / 10):
            return window
        stems = self._separator().split(Audio(window.samples, window.sample_rate))
        background = stems.accompaniment + _extract_non_speech(stems.vocals, window.sample_rate)
        return replace(window, background=background)


def _extract_non_speech(vocals: Samples, sample_rate: int) -> Samples:
    """Return the bass and the held notes of `vocals`, which a separator of singing takes for a voice."""
    from scipy.ndimage import grey_opening
    from scipy.signal import istft, stft

    size = min(4 * to_samples(_HOP_SECONDS, sample_rate), len(vocals))
    hz, _, spectrum = stft(vocals.T, sample_rate, nperseg=size, noverlap=size * 3 // 4)
    magnitude = np.abs(spectrum).mean(0)
    mask = grey_opening(magnitude, (1, round(_MIN_NOTE_SECONDS / _HOP_SECONDS))) / (magnitude + 1e-12)
    mask[hz < _MIN_VOICE_HZ] = 1
    _, samples = istft(spectrum * mask, sample_rate, nperseg=size, noverlap=size * 3 // 4)
    return np.asarray(samples.T[: len(vocals)], np.float32)


def _load_separator(runtime: Runtime) -> "Separator":
    from lemas_tools.separation.separator import Separator

    return Separator(runtime, LIGHT_SEPARATOR.name, dereverb=False)
