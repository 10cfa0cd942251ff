import csv
import io
import json
import tarfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import soundfile
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from lemas_tools.errors import LemasError, UsageError
from lemas_tools.formats import shards
from lemas_tools.formats.names import DiskUniqueNames
from lemas_tools.stages.export import choose_writer, export_records, open_export
from tests.formats.conftest import (
    create_aligned_record,
    get_texts_or_error_codes,
    import_files,
    write_file,
    write_noise,
)

LAYOUTS = ["parquet", "webdataset", "f5", "ljspeech", "kaldi", "csv"]
PHONES = [{"phone": "j", "start": 0.1, "end": 0.2}]


@pytest.fixture
def corpus(talk):
    labels = [
        ('"Go," he said.', "a.1", "Ann", "train"),
        ("=2 apples", "a2", "Ann-Marie", "train"),
        ("File", "b1", "Bo", "dev"),
        ("naïve café", "b2", "Cy", "test"),
    ]
    return [
        create_aligned_record(text, talk, id=name, offset=2.0 * index, speaker=speaker, split=split)
        | {"quality": {"dnsmos": 3.25}, "phones": PHONES}
        for index, (text, name, speaker, split) in enumerate(labels)
    ]


def select_fields(records, *names):
    return sorted([record.get(name) for name in names] for record in records)


def read_lines(path):
    return path.read_text().splitlines()


def write_tar(path, members):
    with tarfile.open(path, "w") as archive:
        for name, content in members.items():
            member = tarfile.TarInfo(name)
            member.size = len(content or b"")
            if content is None:
                member.type, member.linkname = tarfile.SYMTYPE, "../talk.wav"
            archive.addfile(member, io.BytesIO(content or b""))
    return path


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_data_set_is_read_back_after_a_move(tmp_path, corpus, layout):
    missing = corpus[0] | {"id": "missing", "audio": str(tmp_path / "missing.wav")}
    results = export_records([missing, *corpus], layout, folder=tmp_path / "set")
    assert get_texts_or_error_codes(results) == ["missing_audio", *(record["text"] for record in corpus)]
    records = import_files((tmp_path / "set").rename(tmp_path / "moved"), audio_directory=tmp_path / "audio")
    names = ["id", "text", "split"] + ["speaker", "lang", "duration"] * (layout != "ljspeech")
    names += ["words", "phones", "quality", "confidence"] * (layout in ("parquet", "webdataset", "csv"))
    assert select_fields(records, *names) == select_fields(corpus, *names)
    assert all(Path(record["audio"]).is_file() for record in records)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_the_audio_options_apply_to_every_layout(tmp_path, layout):
    record = create_aligned_record("a b", write_noise(tmp_path / "wide.wav", 1, 44100, 2))
    export_records([record], layout, folder=tmp_path / "set", sample_rate=16000, mono=True, loudness=-40)
    (clip,) = import_files(tmp_path / "set", audio_directory=tmp_path / "audio")
    samples, sample_rate = soundfile.read(clip["audio"])
    assert (samples.shape, sample_rate) == ((12800,), 16000)
    assert 20 * np.log10(samples.std()) == pytest.approx(-42.5, abs=1)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_data_set_replaces_only_its_previous_export(tmp_path, corpus, layout):
    def export_and_list_ids(records, **options):
        export_records(records, layout, folder=tmp_path / "set", **options)
        return sorted(
            record["id"] for record in import_files(tmp_path / "set", audio_directory=tmp_path / "in")
        )

    export_records(corpus[1:], layout, folder=tmp_path / "set")
    assert export_and_list_ids([corpus[1] | {"offset": 1.0}], force=False) == ["a2"]
    other = create_aligned_record("a", write_noise(tmp_path / "other.wav"), id="other", split="train")
    with pytest.raises(LemasError, match="another source"):
        export_and_list_ids([other])
    assert not list(tmp_path.glob("set/**/other*"))


def test_parquet_has_the_schema_and_splits_of_hugging_face(tmp_path, corpus, talk):
    export_records(corpus, "parquet", folder=tmp_path / "set")
    table = pq.read_table(tmp_path / "set/data/train-00000.parquet")
    assert table.schema.field("audio").type == pa.struct([("bytes", pa.binary()), ("path", pa.string())])
    assert json.loads(table.schema.metadata[b"huggingface"])["info"]["features"]["audio"] == {
        "_type": "Audio"
    }
    samples, _ = soundfile.read(io.BytesIO(table["audio"][1]["bytes"].as_py()))
    np.testing.assert_array_equal(samples, soundfile.read(talk)[0][16000:22400])
    (config,) = next(yaml.safe_load_all((tmp_path / "set/README.md").read_text()))["configs"]
    assert [entry["split"] for entry in config["data_files"]] == ["train", "validation", "test"]
    assert all(list((tmp_path / "set").glob(entry["path"])) for entry in config["data_files"])


def test_an_edited_data_set_card_is_kept(tmp_path, corpus):
    export_records(corpus, "parquet", folder=tmp_path / "set")
    card = write_file(tmp_path / "set/README.md", "My corpus")
    export_records(corpus[:1], "parquet", folder=tmp_path / "set")
    assert (card.read_text(), len(list(tmp_path.glob("set/data/*.parquet")))) == ("My corpus", 1)


def test_a_foreign_parquet_file_is_imported(tmp_path, talk):
    audio = [{"bytes": talk.read_bytes(), "path": path} for path in ("../../x.wav", None)]
    columns = {
        "speech": [*audio, {"bytes": b"", "path": None}],
        "Sentence": ["a", "b", "c"],
        "snr": [1, np.nan, 2],
    }
    pq.write_table(pa.table(columns), path := tmp_path / "validation-00000-of-00001.parquet")
    records = import_files(path, audio_directory=tmp_path / "audio")
    assert get_texts_or_error_codes(records) == ["a", "b", "empty_audio"]
    assert select_fields(records[:1], "split", "snr") == [["dev", 1]]
    assert {Path(record["audio"]).parent.parent for record in records[:2]} == {tmp_path / "audio"}
    with pytest.raises(UsageError, match="cannot be read as Parquet"):
        import_files(write_file(tmp_path / "cut.parquet", path.read_bytes()[:-20]))


def test_tar_samples_have_emilia_keys_and_uniform_metadata(tmp_path, corpus):
    anonymous = {name: corpus[0][name] for name in ("audio", "duration", "lang", "split")}
    export_records([*corpus[:2], corpus[0], anonymous], "webdataset", folder=tmp_path / "set")
    with tarfile.open(tmp_path / "set/train/EN/EN-B000000.tar") as archive:
        names = archive.getnames()
        rows = [json.load(archive.extractfile(name)) for name in names[1::2]]
        assert soundfile.info(io.BytesIO(archive.extractfile(names[0]).read())).samplerate == 24000
    keys = ["S00000_W000000", "S00001_W000000", "S00000_W000001", "S00002_W000000"]
    assert names == [f"EN_B00000_{key}.{suffix}" for key in keys for suffix in ("mp3", "json")]
    assert len({tuple((name, type(value)) for name, value in row.items()) for row in rows}) == 1
    assert rows[0]["dnsmos"] == 3.25


def test_tar_members_are_extracted_only_into_the_audio_directory(tmp_path, talk):
    content = talk.read_bytes()
    members = {"../up.wav": content, "../up.txt": b"up", f"{tmp_path}/root.wav": content, "link.wav": None}
    members |= {
        "k.mp3": content,
        "k.json": b'{"_id": "EN_1", "text": " hi", "language": "en", "dnsmos": 3.1}',
    }
    members |= {"bad.wav": content, "bad.json": b"{", "picture.png": b"x"}
    path = write_tar(tmp_path / "shard.tar", members)
    records = import_files(path, audio_directory=tmp_path / "audio")
    assert get_texts_or_error_codes(records) == ["up", None, "hi", "bad_json", "no_audio"]
    assert select_fields(records[2:3], "id", "lang", "quality") == [["EN_1", "en", {"dnsmos": 3.1}]]
    assert set(tmp_path.rglob("*.wav")) == {
        talk,
        tmp_path / "audio/shard/up.wav",
        tmp_path / "audio/shard/root.wav",
    }
    for size in (2000, 512 + -(-len(content) // 512) * 512):
        cut = write_tar(tmp_path / "cut.tar", {"a.wav": content, "b.wav": content})
        with pytest.raises(UsageError, match="cannot be read as a tar"):
            import_files(write_file(cut, cut.read_bytes()[:size]), audio_directory=tmp_path / "audio")


@pytest.mark.parametrize("layout", ["parquet", "webdataset"])
@pytest.mark.parametrize(("changed_index", "expected_count"), [(None, 3), (3, 5), (0, 5)])
def test_a_killed_export_keeps_its_complete_shards(
    tmp_path, talk, monkeypatch, layout, changed_index, expected_count
):
    def read_shards(directory):
        return {path.relative_to(directory): path.read_bytes() for path in directory.glob("*/[!.]*")}

    records = [create_aligned_record("a", talk, id=f"r{index}", offset=index) for index in range(7)]
    records.insert(1, {"id": "bad", "audio": str(talk), "offset": 99, "duration": 1, "lang": "en"})
    options = {"audio_format": "wav", "sample_rate": 8000, "shard_size": 0.012}  # two clips
    with (
        pytest.raises(KeyboardInterrupt),
        open_export(choose_writer(layout, None), folder=tmp_path / "set", **options) as stage,
    ):
        list(map(stage.try_apply, records[:6]))
        raise KeyboardInterrupt
    if changed_index is not None:
        records[changed_index + bool(changed_index)]["text"] = "changed"
    export_records(records, layout, folder=tmp_path / "expected", **options)
    encoded_ids, write_clips = [], shards.write_clips
    monkeypatch.setattr(
        shards,
        "write_clips",
        lambda record, *rest: encoded_ids.append(record["id"]) or write_clips(record, *rest),
    )
    export_records(records, layout, folder=tmp_path / "set", **options)
    assert len(set(encoded_ids) - {"bad"}) == expected_count
    assert read_shards(tmp_path / "set") == read_shards(tmp_path / "expected")
    assert len(read_shards(tmp_path / "set")) == 4 and not list(tmp_path.glob("set/*/.*.journal"))


def test_f5_has_the_files_of_its_trainer_without_held_out_rows(tmp_path, corpus):
    chinese = corpus[0] | {"id": "zh", "text": "你好; a|b", "lang": "zh"}
    export_records([*corpus, chinese], "f5", folder=(directory := tmp_path / "set"))
    rows = pa.ipc.open_stream((directory / "raw.arrow").read_bytes()).read_all().to_pylist()
    assert [row["id"] for row in rows] == ["a.1", "a2", "zh"]
    assert rows[2]["text"][:5] == [" ", "ni2", " ", "hao3", ","]
    assert json.loads((directory / "duration.json").read_text()) == {"duration": [1.1, 0.8, 1.1]}
    vocabulary = (directory / "vocab.txt").read_text().split("\n")
    assert (vocabulary[0], vocabulary[-1]) == (" ", "") and {"ni2", "ï"} <= set(vocabulary)
    header, *lines = csv.reader(read_lines(directory / "metadata.csv"), delimiter="|")
    assert header == ["audio_file", "text"]
    assert lines == [[row["audio_path"], row["raw_text"]] for row in rows]


def test_ljspeech_has_three_unquoted_columns(tmp_path, corpus):
    records = [
        corpus[0],
        corpus[1] | {"text": "I have 2|more\napples"},
        corpus[2] | {"text": " ", "words": []},
    ]
    results = export_records(records, "ljspeech", folder=tmp_path / "set")
    assert read_lines(tmp_path / "set/metadata.csv") == [
        'a.1|"Go," he said.|"Go," he said.',
        "a2|I have 2 more apples|I have two more apples",
    ]
    assert results[2]["error"]["code"] == "no_text"
    assert soundfile.info(tmp_path / "set/wavs/a2.wav").samplerate == 22050


def test_lhotse_reads_a_kaldi_directory(tmp_path, corpus, talk):
    from lhotse.kaldi import load_kaldi_data_dir

    flac = create_aligned_record("a b", write_noise(tmp_path / "x y.flac"), speaker="Di", split="train")
    export_records([*corpus, flac], "kaldi", folder=tmp_path / "set")
    recordings, supervisions, _ = load_kaldi_data_dir(tmp_path / "set/train", 8000)
    assert [recording.sources[0].source for recording in recordings] == [
        str(tmp_path / "set/wavs/one.wav"),
        str(talk),
    ]
    assert [(item.speaker, item.start, item.duration, item.text) for item in supervisions] == [
        ("Ann", 0, 1.1, '"Go," he said.'),
        ("Ann-Marie", 2, 0.8, "=2 apples"),
        ("Di", 0, 0.8, "a b"),
    ]


_NAMES = st.text("ab-+#! _é", max_size=3)


@given(st.lists(st.tuples(_NAMES, _NAMES), min_size=1, max_size=8))
@settings(max_examples=25, deadline=None, derandomize=True)
def test_kaldi_keys_are_unique_and_sorted_by_speaker_too(scratch, labels):
    records = [
        create_aligned_record("a", scratch / "talk.wav", id=name, speaker=speaker) for name, speaker in labels
    ]
    export_records(records, "kaldi", folder=scratch / "kaldi")
    pairs = [line.split() for line in (scratch / "kaldi/utt2spk").read_bytes().splitlines()]
    assert len(dict(pairs)) == len(labels)
    assert pairs == sorted(pairs) == sorted(pairs, key=lambda pair: pair[::-1])


def test_kaldi_commands_are_never_run(tmp_path, talk):
    entries = [
        f"touch {tmp_path}/ran |",
        f"sox {talk} -t wav - speed 0.9 |",
        f"sox {talk} -r 16000 -t wav - |",
        "talk.wav",
    ]
    write_file(
        tmp_path / "data/train/wav.scp", "".join(f"r{index} {entry}\n" for index, entry in enumerate(entries))
    )
    write_file(
        tmp_path / "data/train/segments", "a r0 0 1\nb r1 0 1\nc r2 1.5 2\nd r3 2 -1\ne r9 0 1\nf r3 0\n"
    )
    write_file(tmp_path / "data/train/text", "c good  day\r\nd\n")
    records = import_files(tmp_path / "data/train")
    assert get_texts_or_error_codes(records) == [
        "no_audio",
        "no_audio",
        "good  day",
        None,
        "no_audio",
        "bad_row",
    ]
    assert select_fields(records[2:4], "offset", "duration", "audio") == [
        [1.5, 0.5, str(talk)],
        [2, None, str(talk)],
    ]
    assert not (tmp_path / "ran").exists()


_TEXTS = st.lists(
    st.sampled_from([*"=+-@'\",;\t\r\n {[é", "1", "e5", "true", "x.wav", "007"]), min_size=1, max_size=5
).map("".join)


@given(st.lists(st.tuples(_TEXTS, _TEXTS.map(str.rstrip).filter(bool)), min_size=1, max_size=4))
@settings(max_examples=150, deadline=None, derandomize=True)
def test_csv_text_is_never_a_formula_and_is_read_back_unchanged(scratch, texts):
    records = [
        {
            "id": f"00{index}",
            "audio": str(scratch / "talk.wav"),
            "duration": 1.5,
            "text": text,
            "speaker": note,
        }
        | {f"Note{index}": note, "metrics": {"gain": -1e-07, "hyp": note}, "flags": [True, note]}
        for index, (text, note) in enumerate(texts)
    ]
    export_records(records, output=scratch / "table.csv")
    with (scratch / "table.csv").open(newline="") as file:
        rows = list(csv.reader(file))
    assert len(set(map(len, rows))) == 1
    assert {cell for row in rows for cell in row if cell.startswith(tuple("=+-@\t\r"))} == {"-1e-07"}
    assert import_files(scratch / "table.csv") == records


def test_an_exported_table_is_read_after_editing_in_a_spreadsheet(tmp_path, talk):
    header = "notes;Text;Quality.Snr;ID;Audio;Offset;Duration;Lang;Speaker;Source;Split"
    (record,) = import_files(
        write_file(tmp_path / "a.csv", f"{header}\r\nok;'=a;1,5;1;talk.wav;;2,5;;;;\r\n")
    )
    expected = {"id": "1", "audio": str(talk), "duration": 2.5, "text": "=a"}
    assert record == expected | {"column_notes": "ok", "quality": {"snr": 1.5}}


def test_names_stay_unique_when_they_spill_to_disk(monkeypatch):
    monkeypatch.setattr("lemas_tools.formats.names._MAX_KEYS_IN_MEMORY", 2)
    assert list(map(DiskUniqueNames().claim, "abcAcc")) == ["a", "b", "c", "A-2", "c-2", "c-3"]


def test_an_unrelated_metadata_table_does_not_hide_transcripts(tmp_path, talk):
    write_file(tmp_path / "talk.txt", "hello")
    write_file(tmp_path / "metadata.csv", "id,age\n1,30\n")
    assert get_texts_or_error_codes(import_files(tmp_path)) == ["hello"]


@pytest.mark.parametrize("layout", ["parquet", "webdataset"])
def test_fields_named_like_columns_survive_a_shard(tmp_path, corpus, layout):
    fields = {"start": "noon", "language": "English", "file": "a.doc", "source": "radio"}
    export_records([corpus[0] | fields], layout, folder=tmp_path / "set")
    (record,) = import_files(tmp_path / "set", audio_directory=tmp_path / "audio")
    assert record.items() >= fields.items() and "offset" not in record


def test_embedded_audio_is_not_cut_again_and_class_labels_are_names(tmp_path, talk):
    row = {
        "audio": {"bytes": Path(talk).read_bytes(), "path": "a.wav"},
        "language": 1,
        "start": 90,
        "end": 91,
    }
    features = {"language": {"names": ["en", "de"], "_type": "ClassLabel"}}
    metadata = {"huggingface": json.dumps({"info": {"features": features}})}
    pq.write_table(pa.Table.from_pylist([row], metadata=metadata), tmp_path / "a.parquet")
    (record,) = import_files(tmp_path / "a.parquet", audio_directory=tmp_path / "audio")
    assert (record["lang"], record["start"]) == ("de", 90) and not record.keys() & {"offset", "duration"}


@pytest.mark.parametrize("layout", ["clips", "parquet"])
def test_a_conversion_updates_the_quality_that_it_changes(tmp_path, corpus, layout):
    record = corpus[0] | {"quality": {"snr": 30, "bandwidth": 7000, "loudness": -35}}
    (result,) = export_records([record], layout, folder=tmp_path / "set", sample_rate=8000, loudness=-23)
    assert result["quality"] == {"snr": 30, "bandwidth": 4000}


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("metadata.csv", "file_name,text\na.wav,hi\n"),
        ("metadata.jsonl", '{"file_name": "a.wav", "text": "hi"}'),
    ],
)
def test_every_split_of_an_audio_folder_is_imported(tmp_path, name, content):
    for split in ("train", "validation"):
        (tmp_path / split).mkdir()
        write_noise(tmp_path / split / "a.wav", 1)
        (tmp_path / split / name).write_text(content)
    assert get_texts_or_error_codes(import_files(tmp_path)) == ["hi", "hi"]
