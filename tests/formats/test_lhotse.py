"""Against Lhotse itself, which also reads CTM."""

import lhotse
import numpy as np
import pytest
from lhotse.supervision import AlignmentItem

from lemas_tools.audio.read import read_audio
from lemas_tools.errors import UsageError
from lemas_tools.stages.export import export_records
from tests.formats.conftest import create_aligned_record, get_texts_or_error_codes, import_files, write_noise


@pytest.fixture
def manifests(talk):
    items = [
        AlignmentItem("", 2.0, 0.1),
        AlignmentItem("hello", 2.1, 0.4, 0.8),
        AlignmentItem("you", 2.5, 0.25, 0.6),
    ]
    labels = {"text": "Hello, you.", "language": "English", "speaker": "Ann", "custom": {"mood": "glad"}}
    supervision = lhotse.SupervisionSegment("s1", "talk", 2.0, 1.0, alignment={"word": items}, **labels)
    recordings = lhotse.RecordingSet.from_recordings([lhotse.Recording.from_file(talk)])
    return recordings, lhotse.SupervisionSet.from_segments([supervision])


@pytest.fixture
def expected(talk):
    words = [
        {"word": "Hello,", "start": 0.1, "end": 0.5, "score": 0.8},
        {"word": "you.", "start": 0.5, "end": 0.75, "score": 0.6},
    ]
    span = {"id": "s1", "audio": str(talk), "offset": 2.0, "duration": 1.0, "text": "Hello, you."}
    return [span | {"lang": "en", "speaker": "Ann", "words": words, "confidence": 0.7, "mood": "glad"}]


def test_recordings_and_supervisions(tmp_path, manifests, expected):
    paths = [tmp_path / f"corpus_{kind}.jsonl.gz" for kind in ("recordings", "supervisions")]
    for manifest, path in zip(manifests, paths, strict=True):
        manifest.to_file(path)
    assert import_files(*paths) == import_files(*paths[::-1]) == import_files(paths[1]) == expected
    assert import_files(paths[0]) == [{"id": "talk", "audio": expected[0]["audio"], "duration": 10.0}]
    paths[0].unlink()
    with pytest.raises(UsageError, match="recordings too"):
        import_files(paths[1])


@pytest.mark.parametrize("offset", [0, 1.5])
def test_cuts(tmp_path, manifests, expected, offset):
    (cut,) = lhotse.CutSet.from_manifests(*manifests)
    lhotse.CutSet([cut.truncate(offset=offset, duration=4)]).to_file(tmp_path / "cuts.jsonl")
    assert import_files(tmp_path / "cuts.jsonl") == expected


def test_cuts_without_a_source_file_fail(tmp_path, manifests):
    (cut,) = lhotse.CutSet.from_manifests(*manifests)
    lhotse.CutSet([cut.pad(12), cut.perturb_speed(1.1), cut.resample(16000)]).to_file(tmp_path / "cuts.jsonl")
    assert get_texts_or_error_codes(import_files(tmp_path / "cuts.jsonl")) == [
        "no_audio",
        "no_audio",
        "Hello, you.",
    ]


def test_lhotse_loads_exported_cuts(tmp_path, segments):
    stereo = write_noise(tmp_path / "other" / "talk.wav", 3, channels=2)
    records = [
        *segments,
        create_aligned_record("both sides", stereo, id="s3", offset=1.0, models={"align": {"model": "m"}}),
    ]
    export_records(records, "lhotse", tmp_path / "cuts.jsonl.gz")
    cuts = lhotse.CutSet.from_file(tmp_path / "cuts.jsonl.gz").to_eager()
    lhotse.validate(cuts, read_data=True)
    for cut, record in zip(cuts, records, strict=True):
        expected_samples = read_audio(record["audio"], record["offset"], record["duration"]).samples
        np.testing.assert_array_equal(cut.load_audio().T, expected_samples)
    assert [cut.recording_id for cut in cuts] == ["talk", "talk", "talk-2"]
    word_cut = list(cuts[1].trim_to_alignments("word"))[1]
    assert (word_cut.supervisions[0].text, word_cut.start, word_cut.duration) == ("said", 5.4, 0.25)
    assert import_files(tmp_path / "cuts.jsonl.gz") == records


def test_a_cut_past_the_end_of_its_file_fails(tmp_path, talk):
    assert get_texts_or_error_codes(
        export_records([create_aligned_record("a b c d", talk, offset=9.5)], "lhotse", tmp_path / "c")
    ) == ["short_audio"]


def test_lhotse_reads_exported_ctm(tmp_path, segments):
    export_records(segments, output=tmp_path / "words.ctm")
    supervisions = lhotse.SupervisionSet.from_segments([lhotse.SupervisionSegment("s2", "talk", 5.0, 2.0)])
    (supervision,) = supervisions.with_alignment_from_ctm(tmp_path / "words.ctm")
    assert supervision.alignment["word"][1:3] == [("said", 5.4, 0.25, 0.9), ('"no"', 5.7, 0.25, 0.9)]


def test_a_supervision_on_one_channel_gets_only_that_channel(tmp_path):
    recording = lhotse.Recording.from_file(write_noise(tmp_path / "call.wav", 3, channels=2))
    supervisions = [lhotse.SupervisionSegment(f"s{n}", "call", 1, 1, channel=n % 2) for n in range(3)]
    lhotse.RecordingSet.from_recordings([recording]).to_file(tmp_path / "recordings.jsonl")
    lhotse.SupervisionSet.from_segments(supervisions).to_file(tmp_path / "supervisions.jsonl")
    records = import_files(tmp_path / "supervisions.jsonl", channel_directory=tmp_path / "channels")
    assert len(list((tmp_path / "channels").iterdir())) == 2
    for record, supervision in zip(records, supervisions, strict=True):
        actual = read_audio(record["audio"], record["offset"], record["duration"]).samples
        assert np.array_equal(actual.T, recording.load_audio(supervision.channel, 1, 1))
