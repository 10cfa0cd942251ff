"""Whole reads, block reads, seeks and durations agree with each other and with the timestamps."""

import numpy as np
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st

from lemas_tools.audio.read import read_audio, read_audio_info, stream_audio
from lemas_tools.audio.timestamps import remove_jitter
from tests.audio.support import SAMPLE_RATE, assert_same_waveform, create_noise, encode_file

SOURCE = create_noise(10)


def read_consistently(path, offsets):
    """Return the whole file's samples, after checking that block reads and seeks agree with them."""
    samples, sample_rate = read_audio(path)
    assert read_audio_info(path).frame_count == len(samples)
    assert np.array_equal(np.concatenate(list(stream_audio(path))), samples)
    for offset in offsets:
        expected = samples[round(offset * sample_rate) :][: sample_rate // 2]
        np.testing.assert_allclose(read_audio(path, offset, 0.5).samples, expected, atol=0.03)
    return samples


def select_second(samples, second):
    return samples[round(second * SAMPLE_RATE) :][:SAMPLE_RATE]


@pytest.mark.parametrize("gap_seconds", [0.04, 4])
@pytest.mark.parametrize(
    ("name", "codec", "arguments"),
    [
        ("a.webm", "libopus", {}),
        ("live.webm", "libopus", {"options": {"live": "1"}}),
        ("a.mkv", "aac", {"video_seconds": 10}),
        ("a.mka", "flac", {}),
        ("a.mp4", "aac", {"video_seconds": 10}),
        ("a.opus", "libopus", {}),
    ],
)
def test_a_gap_is_silence(tmp_path, name, codec, arguments, gap_seconds):
    def drop_packets(time):
        return None if 2 <= time < 2 + gap_seconds else time

    path = encode_file(tmp_path / name, SOURCE, codec, retime=drop_packets, **arguments)
    samples = read_consistently(path, [1, 4, 5.75, 6.5, 9])
    assert len(samples) == len(SOURCE)
    assert_same_waveform(select_second(samples, 8), select_second(SOURCE, 8))
    assert gap_seconds < 1 or not select_second(samples, 4).any()


def test_an_overlap_is_dropped(tmp_path):
    def compress_timestamps(time):
        return np.interp(time, [-1, 2, 3, 11], [-1, 2, 2.5, 10.5])

    samples = read_consistently(
        encode_file(tmp_path / "a.mp4", SOURCE, "aac", retime=compress_timestamps), [1, 3, 8]
    )
    assert_same_waveform(select_second(samples, 7.5), select_second(SOURCE, 8))


def test_jitter_inserts_no_clicks(tmp_path):
    generator = np.random.default_rng(0)

    def add_jitter(time):
        return time + (0.1 < time < 9) * generator.uniform(-0.009, 0.009)

    expected = read_audio(encode_file(tmp_path / "exact.webm", SOURCE, "libopus")).samples
    path = encode_file(tmp_path / "jitter.webm", SOURCE, "libopus", retime=add_jitter)
    assert np.array_equal(read_audio(path).samples, expected)
    for offset in (3, 4, 5, 6):
        assert_same_waveform(read_audio(path, offset, 1).samples, select_second(expected, offset))


@given(st.lists(st.tuples(st.sampled_from([0, 0, 0, 20, 60, 5000]), st.integers(0, 1)), max_size=200))
def test_gaps_never_accumulate_drift(steps):
    frames, position = [], 0
    for gap, rounding_error in steps:
        frames.append((position + gap + rounding_error, np.zeros((20, 1))))
        position += gap + 20
    for (actual, _), (timestamp, _) in zip(remove_jitter(frames, 1000), frames, strict=True):
        assert abs(actual - timestamp) <= 1


@pytest.mark.parametrize(
    ("name", "codec", "options", "max_join_seconds"),
    [
        ("a.opus", "libopus", {}, 0),
        ("a.wav", "pcm_s16le", {}, 0),
        ("a.webm", "libopus", {}, 0),
        ("live.webm", "libopus", {"live": "1"}, 0.01),
        ("a.mp3", "libmp3lame", {}, 0.1),
        ("no_header.mp3", "libmp3lame", {"write_xing": "0"}, 0.1),
        ("a.ts", "aac", {}, 0.1),
    ],
)
def test_concatenated_files_are_read_whole(tmp_path, name, codec, options, max_join_seconds):
    path = tmp_path / name
    parts = [encode_file(path, part, codec, options=options).read_bytes() for part in np.split(SOURCE, 2)]
    path.write_bytes(b"".join(parts))
    samples = read_consistently(path, [1, 4.75, 7, 9])
    assert 0 <= len(samples) - len(SOURCE) <= max_join_seconds * SAMPLE_RATE
    expected = select_second(SOURCE, 8)
    lag = np.correlate(samples[8 * SAMPLE_RATE :, 0][:9600], expected[:4800, 0]).argmax()
    assert_same_waveform(select_second(samples[lag:], 8), expected)


@pytest.mark.parametrize("suffix", [".ogg", ".mp3"])
def test_sections_may_differ_in_sample_rate_and_channels(tmp_path, suffix):
    soundfile.write(first := tmp_path / f"first{suffix}", create_noise(4, 16_000), 16_000)
    soundfile.write(path := tmp_path / f"both{suffix}", create_noise(4, channels=2), SAMPLE_RATE)
    path.write_bytes(first.read_bytes() + path.read_bytes())
    samples = read_consistently(path, [0.5, 2.25, 3.75, 6])
    assert len(samples) == 8 * SAMPLE_RATE
    assert_same_waveform(select_second(samples, 2), select_second(SOURCE, 2).repeat(2, 1))
    assert_same_waveform(select_second(samples, 6), select_second(create_noise(4, channels=2), 2))
