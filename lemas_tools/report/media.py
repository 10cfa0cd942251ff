"""Encode audio and spectrograms as data URLs."""

import io
from base64 import b64encode
from fractions import Fraction

import av
import numpy as np
import soundfile
from numpy.lib.stride_tricks import sliding_window_view

from lemas_tools.audio.decoders import Samples

SAMPLE_RATE = 24_000

_HOP_LENGTH, _WINDOW_LENGTH, _ROW_COUNT = 200, 768, 160
_MAX_HZ = 8000
_RANGE_DB = 65
# Blues only, which leaves green, amber and red to the words' scores.
_COLOURS = np.array([(9, 12, 22), (20, 32, 62), (48, 80, 132), (128, 166, 212), (250, 252, 255)])
_MIN_PEAK_DB = -12


def encode_audio_url(samples: Samples, comment: str) -> str:
    """Encode mono `samples` at `SAMPLE_RATE` as MP3, with `comment` as its comment tag.

    Every browser plays MP3, and a constant bit rate makes seeking exact.
    """
    audible = np.clip(samples * 10 ** (max(0, _MIN_PEAK_DB - measure_peak_db(samples)) / 20), -1, 1)
    encoded = io.BytesIO()
    # 64 kbit/s. Smaller frames cannot hold the tag that tells players to skip the encoder's delay.
    with soundfile.SoundFile(
        encoded, "w", SAMPLE_RATE, 1, format="MP3", bitrate_mode="CONSTANT", compression_level=0.63
    ) as file:
        if comment:
            file.comment = comment
        file.write(audible)
    return _encode_data_url("audio/mpeg", encoded.getvalue())


def measure_peak_db(samples: Samples) -> float:
    return float(20 * np.log10(np.abs(samples).max(initial=2**-15)))


def encode_spectrogram_url(samples: Samples) -> str:
    """Encode a mel spectrogram as JPEG, normalised to its maximum so that quiet recordings are visible."""
    emphasised = samples - 0.9 * np.concatenate([samples[:1], samples[:-1]])
    frames = sliding_window_view(np.pad(emphasised, _WINDOW_LENGTH // 2), _WINDOW_LENGTH)[::_HOP_LENGTH]
    power = np.abs(np.fft.rfft(frames * np.hanning(_WINDOW_LENGTH))) ** 2
    decibels = 10 * np.log10(np.einsum("rb,fb->rf", _build_mel_filters(), power) + 1e-14)
    loudness = 1 + (decibels - max(np.percentile(decibels, 99.9), -70)) / _RANGE_DB
    stops = np.linspace(0, 1, len(_COLOURS))
    pixels = np.stack([np.interp(loudness[::-1], stops, channel) for channel in _COLOURS.T], axis=-1)

    encoder = av.CodecContext.create("mjpeg", "w")
    encoder.height, encoder.width = loudness.shape
    encoder.pix_fmt, encoder.time_base = "yuvj420p", Fraction(1)
    encoder.qmin = encoder.qmax = 7
    packets = encoder.encode(av.VideoFrame.from_ndarray(pixels.astype(np.uint8), "rgb24")) + encoder.encode()
    return _encode_data_url("image/jpeg", b"".join(map(bytes, packets)))


def to_height_fraction(hz: float) -> float:
    """Return the vertical position of `hz` in the spectrogram: 0 at the bottom, 1 at the top."""
    return float(np.log1p(hz / 700) / np.log1p(_MAX_HZ / 700))


def _build_mel_filters() -> Samples:
    bin_rows = np.array(
        [to_height_fraction(hz) * _ROW_COUNT for hz in np.fft.rfftfreq(_WINDOW_LENGTH, 1 / SAMPLE_RATE)]
    )
    # Low rows are narrower than a bin, and would fall between two.
    half_widths = np.maximum(1, np.gradient(bin_rows))
    weights = np.maximum(0, 1 - np.abs(np.arange(_ROW_COUNT)[:, None] + 0.5 - bin_rows) / half_widths)
    return weights / weights.sum(axis=1, keepdims=True)


def _encode_data_url(media_type: str, content: bytes) -> str:
    return f"data:{media_type};base64,{b64encode(content).decode()}"
