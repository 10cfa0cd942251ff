import numpy as np
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st

from lemas_tools.audio.downmix import mix_blocks_to_mono, mix_to_mono
from lemas_tools.audio.read import Audio, stream_mono
from lemas_tools.models.runtime import Runtime
from lemas_tools.separation.separator import Separator
from lemas_tools.synthesis.prompts import read_prompt
from tests.audio.support import assert_same_waveform, create_noise

VOICE = create_noise(1, 16_000)


@given(st.lists(st.sampled_from([-1, -0.5, 0, 0.5, 1]), max_size=5), st.sampled_from([0, 0.5]))
def test_no_channel_cancels_another(gains, dc_offset):
    gains = np.float32([1, *gains])
    actual = mix_to_mono(VOICE * gains + np.float32(dc_offset))
    assert_same_waveform(actual, VOICE[:, 0] * np.abs(gains).mean(), 1e-4)


def test_ordinary_stereo_is_averaged():
    samples = create_noise(1, channels=2)
    assert np.array_equal(mix_to_mono(samples), samples.mean(1))


def test_polarity_follows_the_recording_from_block_to_block():
    blocks = [VOICE * np.float32(gains) for gains in ([0, 0], [1, -1], [0, -1], [1, 1])]
    for actual, gain in zip(mix_blocks_to_mono(blocks), [0, 1, 0.5, 1], strict=True):
        assert np.array_equal(actual, gain * VOICE[:, 0])


@pytest.mark.parametrize(
    "read", [read_prompt, lambda path: np.concatenate(list(stream_mono(path, 8000, 0.5)))]
)
def test_inverted_stereo_reads_as_its_mono_original(tmp_path, read):
    soundfile.write(tmp_path / "mono.wav", VOICE, 16_000, "FLOAT")
    soundfile.write(tmp_path / "inverted.wav", VOICE * [1, -1], 16_000, "FLOAT")
    assert np.array_equal(read(tmp_path / "inverted.wav"), read(tmp_path / "mono.wav"))


def test_separation_does_not_depend_on_polarity():
    separator, polarity = Separator(Runtime.choose("light", "cpu")), np.float32([1, -1])
    expected = separator.split(Audio(VOICE.repeat(2, 1), 16_000)).vocals
    assert expected.any()
    assert np.array_equal(separator.split(Audio(VOICE * polarity, 16_000)).vocals, expected * polarity)
