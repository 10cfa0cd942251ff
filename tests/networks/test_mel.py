import pytest
import torch
from torchaudio.functional import melscale_fbanks

from lemas_tools.networks.mel import create_mel_filters


@pytest.mark.parametrize(
    ("band_count", "fft_size", "sample_rate", "min_hz", "scale"),
    [(80, 400, 16_000, 0, "slaney"), (80, 512, 24_000, 30, "slaney"), (128, 1024, 16_000, 30, "htk")],
)
def test_filters_equal_torchaudio(band_count, fft_size, sample_rate, min_hz, scale):
    actual = create_mel_filters(band_count, fft_size, sample_rate, min_hz, htk=scale == "htk")
    expected = melscale_fbanks(
        fft_size // 2 + 1, min_hz, sample_rate / 2, band_count, sample_rate, "slaney", scale
    )
    torch.testing.assert_close(torch.from_numpy(actual), expected, atol=1e-6, rtol=0)
