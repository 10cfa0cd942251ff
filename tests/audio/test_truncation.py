"""Truncated files are refused, and complete ones are read whole whatever their headers declare."""

import struct
from contextlib import suppress

import numpy as np
import pytest
import soundfile
from hypothesis import given, settings
from hypothesis import strategies as st

from lemas_tools.audio.read import read_audio, read_audio_info
from lemas_tools.editing.recording import Recording
from lemas_tools.errors import RecordError
from lemas_tools.formats.utterance import Utterance
from tests.audio.support import SAMPLE_RATE, create_noise, encode_file

SOURCE = create_noise(4)
ID3V1_TAG = b"TAG" + b"x" * 125
APE_HEADER = b"APETAGEX" + struct.pack("<4I8x", 2000, 20_032, 1, 2**31)
APE_TAG = APE_HEADER + np.random.default_rng(0).bytes(20_000) + APE_HEADER

ENCODED_FILES = {
    "a.mp3": ("libmp3lame", {}),
    "a.opus": ("libopus", {}),
    "a.webm": ("libopus", {}),
    "a.mp4": ("aac", {}),
    "faststart.mp4": ("aac", {"movflags": "faststart"}),
    "fragmented.mp4": ("aac", {"movflags": "empty_moov", "frag_duration": "1000000"}),
    "rf64.wav": ("pcm_s16le", {"rf64": "always"}),
}
NAMES = [*ENCODED_FILES, "a.wav", "a.flac", "a.ogg", "a.aiff", "a.w64", "a.au"]


@pytest.fixture(scope="module")
def contents(tmp_path_factory):
    directory = tmp_path_factory.mktemp("complete")
    for name in NAMES:
        if name in ENCODED_FILES:
            encode_file(directory / name, SOURCE, ENCODED_FILES[name][0], options=ENCODED_FILES[name][1])
        elif name == "a.ogg":  # at a lower quality, most of the file would be its header
            soundfile.write(directory / name, SOURCE, SAMPLE_RATE, compression_level=0)
        else:
            soundfile.write(directory / name, SOURCE, SAMPLE_RATE)
    return {name: (directory / name).read_bytes() for name in NAMES}


def get_error_code(function, *arguments):
    with pytest.raises(RecordError) as caught:
        function(*arguments)
    return caught.value.code


def write_wav(path, content, riff_size, data_size):
    path.write_bytes(
        b"RIFF" + struct.pack("<I", riff_size) + content[8:40] + struct.pack("<I", data_size) + content[44:]
    )
    return path


@pytest.mark.parametrize("name", NAMES)
def test_a_truncated_file_is_short_audio(tmp_path, contents, name):
    (path := tmp_path / name).write_bytes(contents[name][: len(contents[name]) * 6 // 10])
    assert get_error_code(read_audio, path) == get_error_code(read_audio, path, 3, 0.5) == "short_audio"
    if name != "a.mp4":  # its index was at the end
        assert len(read_audio(path, 0, 0.5).samples) == SAMPLE_RATE // 2


def test_a_truncated_file_does_not_give_a_record_its_duration(tmp_path, contents):
    record = {"audio": str(write_wav(tmp_path / "a.wav", contents["a.wav"], 1_200_000_036, 1_200_000_000))}
    assert (
        get_error_code(Utterance.from_record, record)
        == get_error_code(Recording.from_record, record)
        == "short_audio"
    )


def test_a_preallocated_download_is_short_audio(tmp_path, contents):
    (path := tmp_path / "a.mp3").write_bytes(contents["a.mp3"][:15_000].ljust(len(contents["a.mp3"]), b"\0"))
    assert get_error_code(read_audio, path) == "short_audio"


@pytest.mark.parametrize(
    ("riff_size", "data_size"),
    [
        (0, 0),
        (36, 0),
        (32_036, 32_000),
        (2**32 - 1, 2**32 - 1),
        (0x7FFFF024, 0x7FFFF000),
        (2**31 + 36, 2**31),
    ],
)
def test_a_wav_with_a_stale_or_placeholder_size_is_read_whole(tmp_path, contents, riff_size, data_size):
    expected = np.frombuffer(contents["a.wav"][44:], "<i2")[:, None] / 32768
    path = write_wav(tmp_path / "a.wav", contents["a.wav"], riff_size, data_size)
    assert (read_audio_info(path).frame_count, read_audio_info(path).subtype) == (len(expected), "PCM_16")
    assert np.array_equal(read_audio(path).samples, expected)
    assert np.array_equal(read_audio(path, 3).samples, expected[3 * SAMPLE_RATE :])


def test_a_wav_over_4_gb_is_read_whole(tmp_path, contents):
    path = write_wav(tmp_path / "a.wav", contents["a.wav"], 2**32 - 1, 2**32 - 1)
    with path.open("r+b") as file:  # sparse
        file.seek(44 + 2 * 50_000 * SAMPLE_RATE)
        file.write(contents["a.wav"][44:])
    assert read_audio_info(path).duration == 50_004
    assert np.array_equal(read_audio(path, 50_000).samples, read_audio(path, 0, 4).samples)
    path.unlink()


@pytest.mark.parametrize(
    "trailer", [ID3V1_TAG, APE_TAG + ID3V1_TAG, b"LIST\4\0\0\0INFO", bytes(300)], ids=len
)
@pytest.mark.parametrize("name", ["a.mp3", "a.opus", "a.ogg", "a.webm", "a.mp4", "a.wav", "a.flac"])
def test_trailing_tags_are_not_audio(tmp_path, contents, name, trailer):
    (path := tmp_path / name).write_bytes(contents[name] + trailer)
    assert len(read_audio(path).samples) == read_audio_info(path).frame_count == len(SOURCE)


@pytest.mark.parametrize(
    ("name", "codec", "arguments"),
    [
        ("live.webm", "libopus", {"options": {"live": "1"}}),
        ("no_header.mp3", "libmp3lame", {"options": {"write_xing": "0"}}),
        ("long_video.mkv", "libopus", {"video_seconds": 30}),
        ("long_video.mp4", "aac", {"video_seconds": 30}),
    ],
)
def test_a_file_without_an_audio_duration_is_complete(tmp_path, name, codec, arguments):
    path = encode_file(tmp_path / name, SOURCE, codec, **arguments)
    assert (
        len(read_audio(path).samples)
        == read_audio_info(path).frame_count
        == pytest.approx(len(SOURCE), abs=2400)
    )


def test_raw_aac_may_end_in_tags(tmp_path):
    expected = read_audio(path := encode_file(tmp_path / "a.aac", SOURCE, "aac")).samples
    path.write_bytes(path.read_bytes() + APE_TAG + ID3V1_TAG)
    assert np.array_equal(read_audio(path).samples, expected)


def test_an_ogg_link_without_audio_is_skipped(tmp_path, contents):
    headers = b"OggS".join(contents["a.opus"].split(b"OggS")[:3])
    (path := tmp_path / "a.opus").write_bytes(headers + contents["a.opus"] + headers)
    assert len(read_audio(path).samples) == len(SOURCE)


def test_an_ogg_stream_needs_no_final_page(tmp_path, contents):
    (path := tmp_path / "a.opus").write_bytes(contents["a.opus"][: contents["a.opus"].rindex(b"OggS")])
    assert len(read_audio(path).samples) == read_audio_info(path).frame_count > 2.9 * SAMPLE_RATE


@settings(max_examples=150, deadline=None)
@given(st.sampled_from(NAMES), st.integers(0, 100), st.binary(max_size=4), st.integers(1, 9000))
def test_a_damaged_header_gives_samples_or_a_record_error(
    tmp_path_factory, contents, name, offset, patch, size
):
    path = tmp_path_factory.mktemp("damaged") / name
    path.write_bytes((contents[name][:offset] + patch + contents[name][offset + len(patch) :])[:size])
    with suppress(RecordError):
        assert read_audio(path).samples.ndim == 2
