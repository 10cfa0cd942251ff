"""What copies of a recording keep: the synthetic mark, tags and the bit rate."""

import av
import numpy as np
import pytest

from lemas_tools.audio.read import Audio, read_audio
from lemas_tools.audio.tags import (
    SEPARATED_COMMENT,
    SYNTHETIC_COMMENT,
    Metadata,
    Picture,
    read_comment,
    read_metadata,
)
from lemas_tools.audio.write import WRITABLE_SUFFIXES, open_audio_writer, write_audio
from lemas_tools.editing.recording import Recording
from lemas_tools.stages.export import export_records
from lemas_tools.stages.separate import Separate
from tests.audio.support import SAMPLE_RATE, assert_same_waveform, create_noise, encode_file

TAGS = {"title": "Épisode 1", "artist": "Ann", "album": "Talks", "track": "3", "comment": "Recorded live"}


def copy_recording(source, target):
    Recording.from_record({"audio": str(source)}).write_spliced(target, [])
    return target


@pytest.mark.parametrize("suffix", WRITABLE_SUFFIXES)
@pytest.mark.parametrize("clip_format", ["wav", "flac", "mp3"])
def test_only_clips_of_synthetic_audio_are_marked(tmp_path, suffix, clip_format):
    records = [{"id": name, "audio": str(tmp_path / f"{name}{suffix}")} for name in ("generated", "real")]
    for record, comment in zip(records, [SYNTHETIC_COMMENT, "Recorded live"], strict=True):
        write_audio(record["audio"], Audio(create_noise(0.2), SAMPLE_RATE), comment=comment)
    clips = export_records(records, "clips", folder=tmp_path / "clips", audio_format=clip_format)
    assert [read_comment(clip["audio"]) for clip in clips] == [SYNTHETIC_COMMENT, ""]


@pytest.mark.parametrize(
    ("suffix", "codec", "bit_rate"),
    [
        (".mp3", "libmp3lame", 32_000),
        (".mp3", "libmp3lame", 256_000),
        (".m4a", "aac", 128_000),
        (".opus", "libopus", 24_000),
    ],
)
def test_an_edit_keeps_tags_and_bit_rate(tmp_path, suffix, codec, bit_rate):
    samples = np.random.default_rng(0).normal(0, 0.1, (3 * SAMPLE_RATE, 1)).astype(np.float32)
    source = encode_file(tmp_path / f"source{suffix}", samples, codec, bit_rate=bit_rate, tags=TAGS)
    target = copy_recording(copy_recording(source, tmp_path / f"once{suffix}"), tmp_path / f"twice{suffix}")
    assert read_metadata(target).tags == TAGS | {"comment": f"{SYNTHETIC_COMMENT}\nRecorded live"}
    assert read_comment(target) == SYNTHETIC_COMMENT
    assert target.stat().st_size == pytest.approx(source.stat().st_size, rel=0.1)


@pytest.mark.parametrize("suffix", [".wav", ".flac"])
def test_a_lossless_edit_keeps_tags(tmp_path, suffix):
    source = encode_file(tmp_path / "source.mp3", create_noise(1), "libmp3lame", tags=TAGS)
    actual = read_metadata(copy_recording(source, tmp_path / f"target{suffix}"))
    assert (actual.tags["title"], actual.tags["track"], actual.bit_rate) == (TAGS["title"], "3", None)


@pytest.mark.parametrize("frame_count", [47 + 1152, 48 + 1152, 100_000])
def test_constant_bit_rate_stereo_mp3_keeps_its_length(tmp_path, frame_count):
    samples, path = create_noise(3, channels=2)[:frame_count], tmp_path / "a.mp3"
    with open_audio_writer(path, SAMPLE_RATE, 2, metadata=Metadata(codec="mp3", bit_rate=320_000)) as write:
        write(samples)
    assert read_metadata(path).bit_rate == 320_000
    assert_same_waveform(read_audio(path).samples, samples)


@pytest.mark.parametrize("suffix", [".mp3", ".m4a", ".opus"])
def test_an_edit_keeps_the_cover(tmp_path, suffix):
    encoder = av.CodecContext.create("png", "w")
    encoder.width, encoder.height, encoder.pix_fmt = 8, 8, "rgb24"
    (packet,) = encoder.encode(av.VideoFrame.from_ndarray(np.zeros((8, 8, 3), np.uint8))) + encoder.encode(
        None
    )
    cover, source = Picture("png", 8, 8, bytes(packet)), tmp_path / f"source{suffix}"
    with open_audio_writer(source, SAMPLE_RATE, 1, metadata=Metadata(cover=cover)) as write:
        write(create_noise(3))
    target = copy_recording(source, tmp_path / f"target{suffix}")
    assert read_metadata(target).cover == cover
    assert_same_waveform(read_audio(target, 2, 0.5).samples, create_noise(3)[96_000:120_000])


def test_a_tag_that_is_not_utf_8_does_not_fail_an_edit(tmp_path):
    source = encode_file(tmp_path / "source.wav", create_noise(1), "pcm_s16le", tags={"title": "caf?"})
    source.write_bytes(source.read_bytes().replace(b"caf?", b"caf\xe9"))
    assert read_metadata(copy_recording(source, tmp_path / "target.flac")).tags["title"] == "caf\ufffd"


@pytest.mark.parametrize("audio_format", ["wav", "flac", "mp3", "m4a", "opus"])
def test_only_stems_of_synthetic_audio_are_marked(tmp_path, audio_format):
    records = [{"id": name, "audio": str(tmp_path / f"{name}.wav")} for name in ("generated", "real")]
    for record, comment in zip(records, [SYNTHETIC_COMMENT, ""], strict=True):
        write_audio(record["audio"], Audio(create_noise(0.5, 8000), 8000), comment=comment)
    results = Separate(tmp_path / "stems", audio_format=audio_format, tier="light", device="cpu")(records)
    comments = [read_comment(result[field]) for result in results for field in ("audio", "accompaniment")]
    assert comments == [SYNTHETIC_COMMENT, SYNTHETIC_COMMENT, SEPARATED_COMMENT, SEPARATED_COMMENT]
