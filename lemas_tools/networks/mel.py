"""Mel filter banks. They equal torchaudio's `melscale_fbanks`, whose import would slow the start-up."""

import numpy as np
import numpy.typing as npt

_LOG_STEP = np.log(6.4) / 27


def create_mel_filters(
    band_count: int, fft_size: int, sample_rate: int, min_hz: float = 0, htk: bool = False
) -> npt.NDArray[np.float32]:
    """Return [bins, band_count]: triangles of equal area, from `min_hz` (under 1 kHz) to half the rate.

    Slaney's mel scale is linear below 1 kHz (15 mel). `htk` selects HTK's scale instead.
    """
    max_hz = sample_rate / 2
    if htk:
        edges = 700 * np.expm1(np.linspace(np.log1p(min_hz / 700), np.log1p(max_hz / 700), band_count + 2))
    else:
        mels = np.linspace(min_hz * 15 / 1000, 15 + np.log(max_hz / 1000) / _LOG_STEP, band_count + 2)
        edges = np.where(mels < 15, mels * 1000 / 15, 1000 * np.exp(_LOG_STEP * (mels - 15)))
    hz, corners = (
        np.fft.rfftfreq(fft_size, 1 / sample_rate),
        np.lib.stride_tricks.sliding_window_view(edges, 3),
    )
    return np.stack([np.interp(hz, x, [0, 2 / (x[2] - x[0]), 0]) for x in corners], 1).astype(np.float32)
