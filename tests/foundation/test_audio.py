import av
import numpy as np
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st

from lemas_tools.audio.read import Audio, read_audio, read_audio_info, stream_mono
from lemas_tools.audio.time_conversion import to_samples, to_seconds
from lemas_tools.audio.windows import WindowPlan, cut_windows
from lemas_tools.audio.write import read_comment, write_audio
from lemas_tools.errors import RecordError, UsageError


def create_clicks(sample_rate, channel_count):
    """Six seconds with a click at 1 s and another at 5 s."""
    samples = np.zeros((6 * sample_rate, channel_count), np.float32)
    samples[[sample_rate, 5 * sample_rate]] = 0.9
    return Audio(samples, sample_rate)


def write_video(path, audio, codec, delay=0):
    with av.open(str(path), "w") as output:
        video_stream, audio_stream = (
            output.add_stream("mpeg4", 5, width=16, height=16),
            output.add_stream(codec, audio.sample_rate),
        )
        for _ in range(30):
            output.mux(video_stream.encode(av.VideoFrame.from_ndarray(np.zeros((16, 16, 3), np.uint8))))
        frame = av.AudioFrame.from_ndarray(audio.samples[delay:].reshape(1, -1), "flt", "stereo")
        frame.rate, frame.pts = audio.sample_rate, delay
        output.mux([*audio_stream.encode(frame), *audio_stream.encode(None), *video_stream.encode(None)])


WRITERS = {
    "a.wav": lambda path: write_audio(path, create_clicks(22050, 1)),
    "a.flac": lambda path: write_audio(path, create_clicks(48000, 2)),
    "a.mp3": lambda path: write_audio(path, create_clicks(44100, 1)),
    "lame.mp3": lambda path: soundfile.write(path, *create_clicks(44100, 2)),
    "a.opus": lambda path: write_audio(path, create_clicks(44100, 2)),
    "vorbis.ogg": lambda path: soundfile.write(path, *create_clicks(16000, 1)),
    "a.m4a": lambda path: write_audio(path, create_clicks(44100, 2)),
    "video.mp4": lambda path: write_video(path, create_clicks(48000, 2), "aac"),
    "late sound.mkv": lambda path: write_video(path, create_clicks(48000, 2), "libopus", delay=24000),
}


@pytest.mark.parametrize("name", WRITERS)
def test_pitfall_4_no_format_shifts_timestamps(tmp_path, name):
    WRITERS[name](path := tmp_path / name)
    assert read_audio_info(path).duration == pytest.approx(6, abs=0.03)
    for offset, duration, click in ((0, 3, 1), (0.7, 1, 1), (4.25, None, 5)):
        samples, sample_rate = read_audio(path, offset, duration)
        mono = np.concatenate(list(stream_mono(path, 16000, offset, duration)))
        assert offset + samples[:, 0].argmax() / sample_rate == pytest.approx(click, abs=0.002)
        assert offset + mono.argmax() / 16000 == pytest.approx(click, abs=0.002)
        assert duration is None or len(samples) == duration * sample_rate


@pytest.mark.parametrize("suffix", [".flac", ".mp3", ".m4a", ".opus"])
def test_a_partial_read_equals_a_slice_of_the_full_read(tmp_path, suffix):
    time = np.arange(30 * 16000) / 16000
    write_audio(
        path := tmp_path / f"sweep{suffix}", Audio(np.float32(0.3 * np.sin(time**2 * 300))[:, None], 16000)
    )
    np.testing.assert_allclose(
        read_audio(path, 21.5, 2).samples, read_audio(path).samples[344_000:376_000], atol=0.01
    )


@pytest.mark.parametrize(("suffix", "subtype"), [(".wav", "PCM_16"), (".flac", "PCM_24"), (".wav", "FLOAT")])
def test_lossless_copies_are_identical(tmp_path, suffix, subtype):
    noise = np.random.default_rng(0).uniform(-1, 1, (5000, 2))
    soundfile.write(first := tmp_path / f"first{suffix}", noise, 48000, subtype)
    write_audio(second := tmp_path / f"second{suffix}", read_audio(first), read_audio_info(first).subtype)
    assert read_audio_info(second) == read_audio_info(first)
    assert np.array_equal(read_audio(second).samples, read_audio(first).samples)


@pytest.mark.parametrize(
    ("make", "code"),
    [
        (lambda path: None, "missing_audio"),
        (lambda path: path.write_bytes(b""), "bad_audio"),
        (lambda path: path.write_text("not sound at all"), "bad_audio"),
        (lambda path: soundfile.write(path, np.zeros(0), 16000), "empty_audio"),
        (lambda path: soundfile.write(path, [0, np.nan], 16000, "FLOAT"), "bad_audio"),
    ],
)
def test_invalid_files_raise_the_expected_error_code(tmp_path, make, code):
    make(tmp_path / "a.wav")
    with pytest.raises(RecordError, match=r"a\.wav") as error_info:
        read_audio(tmp_path / "a.wav")
    assert error_info.value.code == code


def test_an_unknown_suffix_is_rejected(tmp_path):
    with pytest.raises(UsageError, match=r"\.flac"):
        write_audio(tmp_path / "a.xyz", create_clicks(8000, 1))


@given(st.integers(0, 10**10), st.sampled_from([8000, 16000, 22050, 44100, 192000]))
def test_sample_counts_round_trip_through_seconds(samples, sample_rate):
    assert to_samples(to_seconds(samples, sample_rate), sample_rate) == samples


@given(st.integers(1, 9000), st.integers(1, 40), st.sampled_from([0, 30]))
def test_windows_cover_the_audio_for_any_block_size(length, blocks, context):
    samples = np.random.default_rng(length).normal(size=length).astype(np.float32)
    plan = WindowPlan(max_length=1000, context_length=context, hop_length=10)
    windows, single_block_windows = (list(cut_windows(np.array_split(samples, n), plan)) for n in (blocks, 1))
    assert np.array_equal(np.concatenate([window.samples[window.core_range] for window in windows]), samples)
    assert [window.core_range for window in windows] == [window.core_range for window in single_block_windows]
    assert all(window.core_range.stop - window.core_range.start <= 1000 for window in windows)


def test_windows_are_cut_in_a_pause():
    samples = np.random.default_rng(0).normal(size=1500).astype(np.float32)
    samples[600:700] = 0
    first, _ = cut_windows([samples], WindowPlan(max_length=1000, context_length=0, hop_length=10))
    assert 600 < first.core_range.stop < 700


def test_a_non_utf_8_tag_does_not_prevent_decoding(tmp_path):
    write_audio(
        path := tmp_path / "old.m4a", Audio(np.full((8000, 1), 0.1, np.float32), 16_000), comment="caf?"
    )
    path.write_bytes(path.read_bytes().replace(b"caf?", b"caf\xe9"))
    assert len(read_audio(path).samples) >= 8000 and read_comment(path).startswith("caf")


@pytest.mark.parametrize("suffix", [".mp3", ".m4a", ".opus"])
def test_long_stereo_audio_round_trips_through_a_lossy_codec(tmp_path, suffix):
    times = np.arange(10 * 48_000) / 48_000
    chord = 0.3 * np.sin(2 * np.pi * np.outer(times, [220, 330])).astype(np.float32)
    write_audio(path := tmp_path / f"chord{suffix}", Audio(chord, 48_000))
    for offset in (0, 7):
        error = read_audio(path, offset, 2).samples - chord[offset * 48_000 :][: 2 * 48_000]
        assert error.std() < 0.1 * chord.std()
