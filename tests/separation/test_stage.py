import numpy as np
import pytest
import soundfile

from lemas_tools.audio.decoders import AudioInfo
from lemas_tools.audio.read import Audio, read_audio, read_audio_info
from lemas_tools.audio.write import SEPARATED_COMMENT, SYNTHETIC_COMMENT, read_comment, write_audio
from lemas_tools.errors import RecordError
from lemas_tools.files.provenance import INDEX_NAME
from lemas_tools.separation.encoding import StemEncoding
from lemas_tools.separation.separator import Stems
from lemas_tools.stages.separate import Separate
from tests.conftest import parse_jsonl, run_lemas
from tests.separation.conftest import create_noise


def write_song(path, frames=3000, channels=2, rate=44100, subtype="PCM_16", loud=False):
    samples = create_noise(frames, channels)
    write_audio(path, Audio(np.sign(samples) if loud else samples, rate), subtype)
    return {"id": path.stem, "audio": str(path)}


def separate_records(records, directory, model=None, **options):
    return list(Separate(directory, model=model, tier="light", precision="float32", **options)(records))


def compute_reconstruction_error(record):
    mixture, vocals, accompaniment = (
        read_audio(record[field]).samples.astype(np.float64)
        for field in ("mixture", "audio", "accompaniment")
    )
    assert vocals.any()
    return np.abs(mixture - vocals - accompaniment).max()


@pytest.fixture(params=["light", "roformer"])
def model(request, karaoke):
    return karaoke if request.param == "roformer" else None


@pytest.mark.parametrize(
    ("frames", "channels", "rate", "subtype", "loud"),
    [
        (4801, 1, 48000, "PCM_24", False),
        (3000, 2, 44100, "PCM_16", True),
        (3000, 2, 22050, "PCM_24", True),
        (777, 6, 8000, "PCM_U8", True),
        (2001, 1, 96000, "FLOAT", False),
    ],
)
def test_pitfall_8_stems_keep_source_format(tmp_path, model, frames, channels, rate, subtype, loud):
    (record,) = separate_records(
        [write_song(tmp_path / "a.wav", frames, channels, rate, subtype, loud)], tmp_path / "out", model
    )
    assert (
        read_audio_info(record["audio"])
        == read_audio_info(record["accompaniment"])
        == AudioInfo(rate, channels, frames, subtype)
    )
    assert compute_reconstruction_error(record) <= (1e-7 if subtype == "FLOAT" else 0)


@pytest.mark.parametrize("audio_format", ["wav", "flac"])
def test_pitfall_8_mp3_above_full_scale_is_reconstructed(tmp_path, model, audio_format):
    square = np.sign(np.sin(np.arange(6000) / 20, dtype=np.float32))[:, None]
    write_audio(source := tmp_path / "a.mp3", Audio(square, 44100))
    assert read_audio(source).samples.max() > 1.05
    (record,) = separate_records(
        [{"id": "a", "audio": str(source)}], tmp_path / "out", model, audio_format=audio_format
    )
    assert compute_reconstruction_error(record) < 3e-7


def test_single_sample_input(tmp_path, model):
    (record,) = separate_records([write_song(tmp_path / "a.wav", 1, 1, 96000)], tmp_path / "out", model)
    assert (
        read_audio_info(record["audio"]).frame_count
        == read_audio_info(record["accompaniment"]).frame_count
        == 1
    )


def test_format_limits_are_enforced():
    with pytest.raises(RecordError, match="write FLAC"):
        StemEncoding.from_source(AudioInfo(44100, 2, 0, None), 4 * 3600, ".wav")
    with pytest.raises(RecordError, match="6 channels"):
        StemEncoding.from_source(AudioInfo(44100, 6, 0, None), 1, ".mp3")
    with pytest.raises(RecordError, match="above full scale"):
        StemEncoding("PCM_24").quantize_stems(Stems(np.full((1, 1), 2.5), np.zeros((1, 1))))


def test_span_outputs_are_time_aligned(tmp_path, karaoke):
    source = write_song(tmp_path / "a.wav", 1600, 2, 8000)
    fields = {
        "offset": 0.1,
        "duration": 0.05,
        "hyp": "x",
        "metrics": {},
        "text": "la",
        "models": {"align": {}},
    }
    (record,) = separate_records([source | fields], tmp_path / "out", karaoke)
    assert record.pop("source_audio") == source["audio"]
    assert set(record) == {"id", "audio", "mixture", "accompaniment", "duration", "text", "models"}
    assert (record["duration"], set(record["models"])) == (0.05, {"align", "separate"})
    np.testing.assert_array_equal(
        soundfile.read(record["mixture"])[0], soundfile.read(source["audio"])[0][800:1200]
    )
    assert compute_reconstruction_error(record) == 0


def test_a_rounded_duration_loses_no_sample(tmp_path, karaoke):
    (record,) = separate_records(
        [write_song(tmp_path / "a.wav", 4431) | {"duration": 0.1}], tmp_path / "out", karaoke
    )
    assert read_audio_info(record["audio"]).frame_count == 4431


def test_pitfall_1_invalid_records_fail_independently_without_outputs(tmp_path, karaoke):
    good = write_song(tmp_path / "a.wav")
    soundfile.write(tmp_path / "nan.wav", np.full(100, np.nan), 44100, "FLOAT")
    bad = [{"id": name, "audio": str(tmp_path / f"{name}.wav")} for name in ("missing", "nan")]
    records = separate_records(
        [*bad, good | {"id": "late", "offset": 9}, good, good], tmp_path / "out", karaoke
    )
    codes = [record.get("error", {}).get("code") for record in records]
    assert codes == ["missing_audio", "bad_audio", "empty_audio", None, "duplicate_id"]
    assert sorted(file.name for file in tmp_path.glob("out/[!.]*")) == [
        "a.accompaniment.wav",
        "a.vocals.wav",
    ]
    assert separate_records(records[3:4], tmp_path / "out", karaoke)[0]["error"]["code"] == "would_overwrite"


@pytest.mark.parametrize("has_index", [True, False], ids=["current", "written by 0.2.0"])
def test_stems_are_replaced_only_by_those_of_the_same_song(tmp_path, karaoke, has_index):
    first, other = write_song(tmp_path / "a/01.wav", 9000), write_song(tmp_path / "b/01.wav", 9000, loud=True)
    (record,) = separate_records([first], tmp_path / "stems", karaoke)
    if not has_index:
        (tmp_path / "stems" / INDEX_NAME).unlink()
    assert separate_records([other], tmp_path / "stems", karaoke)[0]["error"]["code"] == "would_overwrite"
    assert compute_reconstruction_error(record) == 0
    assert separate_records([first], tmp_path / "stems", karaoke) == [record]


def test_stems_of_generated_audio_keep_synthetic_marker(tmp_path, karaoke):
    write_audio(tmp_path / "a.wav", Audio(create_noise(3000, 2), 44100), comment=SYNTHETIC_COMMENT)
    (record,) = separate_records([{"id": "a", "audio": str(tmp_path / "a.wav")}], tmp_path / "out", karaoke)
    assert read_comment(record["audio"]) == read_comment(record["accompaniment"]) == SYNTHETIC_COMMENT


def test_command_accepts_directory(tmp_path, karaoke, dereverb):
    for name in "ab":
        write_song(tmp_path / "songs" / f"{name}.flac")
    models = ("--model", karaoke, "--dereverb-model", dereverb, "--precision", "float32")
    records = parse_jsonl(run_lemas("separate", "songs", "-d", "stems", *models, cwd=tmp_path).stdout)
    assert [list(record["models"]) for record in records] == [["separate", "dereverb"]] * 2
    assert [compute_reconstruction_error(record) for record in records] == [0, 0]


def test_command_accepts_single_file(tmp_path):
    write_song(tmp_path / "song.mp3", 20_000)
    (record,) = parse_jsonl(
        run_lemas("separate", "song.mp3", "-o", "v.wav", "--tier", "light", cwd=tmp_path).stdout
    )
    names = [record[field] for field in ("audio", "accompaniment", "mixture")]
    assert names == [str(tmp_path / name) for name in ("v.wav", "v.accompaniment.wav", "song.mp3")]
    assert read_comment(record["audio"]) == SEPARATED_COMMENT
