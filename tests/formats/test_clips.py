from pathlib import Path

import numpy as np
import pytest
import soundfile

from lemas_tools.audio.loudness import measure_loudness
from lemas_tools.errors import UsageError
from lemas_tools.stages.export import export_records
from tests.formats.conftest import create_aligned_record, write_noise

_STEMS = (("audio", 1), ("mixture", 2), ("accompaniment", 3), ("vocals", 1))


@pytest.mark.parametrize(
    ("subtype", "audio_format"), [("PCM_16", "wav"), ("PCM_24", "flac"), ("FLOAT", "wav")]
)
def test_a_clip_has_the_source_samples(tmp_path, subtype, audio_format):
    source = write_noise(tmp_path / "long.wav", 2, 44100, 2, subtype)
    record = create_aligned_record("a b", source, offset=0.5, extra=1)
    (clip,) = export_records([record], "clips", folder=tmp_path / "out", audio_format=audio_format)
    del record["offset"]
    assert clip == record | {
        "audio": str(tmp_path / "out" / f"one.{audio_format}"),
        "source_audio": str(source),
    }
    info = soundfile.info(clip["audio"])
    assert (info.samplerate, info.channels, info.subtype) == (44100, 2, subtype)
    np.testing.assert_array_equal(soundfile.read(clip["audio"])[0], soundfile.read(source)[0][22050:57330])


def test_clips_stay_in_the_output_directory_and_overwrite_nothing(tmp_path, talk):
    later = write_noise(tmp_path / "out" / "later.wav")
    before = later.read_bytes()
    ids = ["../talk", "same", "same", "later"]
    records = [create_aligned_record("a", talk, id=name, offset=n) for n, name in enumerate(ids)]
    records.append(create_aligned_record("a", later, id="last"))
    clips = export_records(records, "clips", folder=later.parent)
    assert clips[3]["error"]["code"] == "would_overwrite"
    paths = [Path(clip["audio"]) for clip in clips if "error" not in clip]
    assert set(paths) == set(later.parent.glob("*.wav")) - {later}
    assert [path.name for path in paths[1:]] == ["same.wav", "same-2.wav", "last.wav"]
    assert later.read_bytes() == before
    assert export_records(records, "clips", folder=later.parent) == clips


def test_a_clip_is_replaced_only_if_unmodified_and_from_the_same_source(tmp_path, talk):
    def export_clip(**options):
        (clip,) = export_records([record], "clips", folder=tmp_path / "out", **options)
        return clip["error"]["code"] if "error" in clip else soundfile.info(clip["audio"]).samplerate

    record = create_aligned_record("a", talk, offset=1)
    assert [export_clip(), export_clip(sample_rate=16000)] == [8000, 16000]
    record["offset"] = 2
    assert [export_clip(), export_clip(force=True)] == ["would_overwrite", 8000]
    (tmp_path / "out" / ".lemas-provenance").unlink()
    assert export_clip() == 8000  # identical content
    (tmp_path / "out" / "one.wav").write_bytes(b"edited")
    assert export_clip() == "would_overwrite"


def test_clips_are_downmixed_resampled_and_normalized_with_one_gain_for_all_stems(tmp_path):
    source = write_noise(tmp_path / "long.wav", 2, 44100, 2)
    record = create_aligned_record("a b", source, offset=0.5, mixture=str(source))
    (clip,) = export_records(
        [record], "clips", folder=tmp_path / "out", sample_rate=16000, mono=True, loudness=-30
    )
    samples, sample_rate = soundfile.read(clip["audio"], dtype="float32")
    assert (samples.shape, sample_rate, clip["duration"]) == ((12800,), 16000, 0.8)
    assert measure_loudness(samples, sample_rate) == pytest.approx(-30, abs=0.05)
    np.testing.assert_array_equal(soundfile.read(clip["mixture"], dtype="float32")[0], samples)


@pytest.mark.parametrize(
    ("format_name", "options", "message"),
    [
        ("clips", {"sample_rate": 16}, "--sample-rate takes"),
        ("clips", {"loudness": 23}, "--loudness takes"),
        ("clips", {"shard_size": 1}, "only for the formats parquet, webdataset"),
        ("parquet", {"shard_size": 0}, "above 0"),
        ("kaldi", {"audio_format": "mp3"}, "needs --audio-format wav"),
        ("srt", {"mono": True}, "formats that write audio"),
    ],
)
def test_an_invalid_audio_option_is_refused(tmp_path, format_name, options, message):
    with pytest.raises(UsageError, match=message):
        export_records([], format_name, folder=tmp_path, **options)


def test_stems_are_cut_with_the_audio(tmp_path):
    stems = {
        field: str(write_noise(tmp_path / f"{field}.wav", 2, 8000, channels)) for field, channels in _STEMS
    }
    record = create_aligned_record("a b", stems["audio"], offset=0.5, ref={"vocals": stems["audio"]}) | stems
    (clip,) = export_records([record], "clips", folder=tmp_path / "out")
    for field, source in stems.items():
        np.testing.assert_array_equal(soundfile.read(clip[field])[0], soundfile.read(source)[0][4000:10400])
    assert "offset" not in clip
    assert clip["ref"]["offset"] == 0.5
