"""The authors' cases for G2P and MIDI. Cases that record a bug or a misreading are corrected here."""

import json
from itertools import accumulate, pairwise

import mido
import pytest

from lemas_tools.formats.inputs import ReadOptions
from lemas_tools.phonetics.sung import phonemize_lyrics
from lemas_tools.stages.export import export_records
from lemas_tools.stages.import_ import import_records
from lemas_tools.text.languages import normalize_lang
from support.shared_data import get_shared_path
from tests.conftest import parse_jsonl

pytestmark = pytest.mark.conformance

KIT = "conformance/soulx-singer"

# By line of g2p.jsonl, then by word index.
CORRECTED_PRONUNCIATIONS = {
    1: {5: "zh_hua2"},  # g2pM misreads the polyphones of lines 1, 4 and 5
    4: {1: "zh_chang2", 6: "zh_zhang3"},
    5: {1: "zh_hang2"},
    10: {0: "zh_feng1", 2: "zh_guo4", 3: "zh_lu:4", 4: "zh_ye4"},
    12: {0: "zh_ni3 zh_hao3", 2: "zh_kong1", 3: "zh_san1", 4: None, 6: None},
    13: {1: None, 2: None, 3: "zh_hao3", 4: "zh_ma5"},
    14: {1: None},  # the model has `nou` in no tone
    18: {1: "yue_cin1"},
    24: {2: "en_L-AA1-L-AA1-L-AA1", 4: "en_M"},  # in no dictionary; the authors' values are model predictions
    25: {
        0: "en_S-IH1-NG-IH0-N",
        1: "en_K-AH0-Z",
        2: "en_D-OW1-N-T",
        3: "en_W-EH1-L-N-OW1-N",
        4: "en_B-OW1",
        5: "en_K-AH0-F-EY1",
        6: "en_F-AO1-R-T-IY0-T-UW1",
        7: None,
    },
}
SLURRED_LINES = {
    7: ("音乐让我快乐", "yin1 yue4 rang4 wo3 kuai4 le4"),
    8: ("重新睡觉", "chong2 xin1 shui4 jiao4"),
}

# For each segment of a case with a bug: time, duration, text and note_type.
CORRECTED_SEGMENTS = {
    "melisma": [([0, 2000], "0.5 0.25 0.25 0.5 0.5", "月 月 月 月 光", "2 3 3 3 2")],
    "slur_first_and_after_rest": [([0, 3000], "0.5 " * 5 + "0.5", "啦 <SP> 啦 风 <SP> 风", "2 1 3 2 1 3")],
    "no_lyrics": [([0, 1500], "0.5 0.5 0.5", "啦 啦 啦", "2 2 3")],
    "tempo_change": [([0, 1500], "0.5 1.0", "fast slow", "2 2")],
    "gbk_lyrics": [([0, 1000], "0.5 0.5", "春 天", "2 2")],
    "karaoke_syllables": [([0, 2000], "0.5 0.5 0.25 0.25 0.5", "golden golden on the sea.", "2 3 2 2 2")],
    "over_sixty_seconds": [
        ([0, 49000], "7.0 " * 6 + "7.0", "啦 " * 6 + "啦", "2 " * 6 + "2"),
        ([49000, 70000], "7.0 7.0 7.0", "啦 啦 啦", "2 3 2"),
    ],
}


@pytest.mark.parametrize("line", range(1, 27))
def test_g2p(line):
    row = parse_jsonl(get_shared_path(f"{KIT}/g2p.jsonl").read_text())[line - 1]
    phone_set = set(json.loads(get_shared_path(f"{KIT}/phone_set.json").read_text()))
    words, expected = (
        row["words"],
        [CORRECTED_PRONUNCIATIONS.get(line, {}).get(*pair) for pair in enumerate(row["phonemes"])],
    )
    if line in SLURRED_LINES:  # each word is read once
        words, expected = list(SLURRED_LINES[line][0]), [f"zh_{x}" for x in SLURRED_LINES[line][1].split()]
    assert phonemize_lyrics(words, normalize_lang(row["language"]), phone_set) == expected


@pytest.mark.parametrize("line", range(2, 16))
def test_midi_to_metadata(line, tmp_path):
    row = parse_jsonl(get_shared_path(f"{KIT}/midi.jsonl").read_text())[line - 1]
    options = ReadOptions(lang=row["language"], encoding="gbk" if "gbk" in row["name"] else None)
    (record,) = import_records([get_shared_path(f"{KIT}/{row['file']}")], options=options)
    if "upstream_error" in row:
        assert record["error"]["code"] == "no_notes"
        return
    export_records([record | {"id": "song"}], "soulx", tmp_path / "song.json")
    segments = json.loads((tmp_path / "song.json").read_text())
    if row["name"] == "lyric_tolerance":  # the authors drop a word that is five ticks late; lemas keeps it
        row["metadata"][0] |= {"text": "near far early", "phoneme": "en_N-IH1-R en_F-AA1-R en_ER1-L-IY0"}
    if "bug" not in row:
        assert segments == row["metadata"]
        return
    fields = [(x["time"], x["duration"], x["text"], x["note_type"]) for x in segments]
    assert fields == CORRECTED_SEGMENTS[row["name"]]
    for segment in segments:
        assert [x == "<SP>" for x in segment["phoneme"].split()] == [
            x == "1" for x in segment["note_type"].split()
        ]


def test_metadata_to_midi_and_back_to_metadata(tmp_path):
    def read_events(path):
        """Without the authors' rests, which are notes of number 0 that any other player would sound."""
        midi, time, timed_events = mido.MidiFile(path, charset="utf-8"), 0.0, []
        for event in midi:
            time += event.time
            if event.type == "lyrics" and event.text != "<SP>":
                timed_events.append((round(time, 6), event.text))
            elif event.type in ("note_on", "note_off") and event.note:
                timed_events.append(
                    (round(time, 6), f"{event.note} {event.type == 'note_on' and event.velocity > 0}")
                )
        return midi.ticks_per_beat, sorted(timed_events)

    row = parse_jsonl(get_shared_path(f"{KIT}/midi.jsonl").read_text())[0]
    (tmp_path / "song.json").write_text(json.dumps(row["metadata"]))
    records = list(import_records([tmp_path / "song.json"]))
    export_records(records, output=tmp_path / "song.mid")
    assert read_events(tmp_path / "song.mid") == read_events(get_shared_path(f"{KIT}/{row['file']}"))
    export_records(records, "soulx", tmp_path / "again.json")
    assert json.loads((tmp_path / "again.json").read_text()) == [x | {"f0": ""} for x in row["metadata"]]


@pytest.mark.parametrize("name", ["gaps_become_rests", "gap_limit"])
def test_phrases_merge(name, tmp_path):
    row = next(
        x for x in parse_jsonl(get_shared_path(f"{KIT}/segments.jsonl").read_text()) if x["name"] == name
    )
    records = []
    for phrase in row["phrases"]:
        times = [0, *accumulate(phrase["note_dur"])]
        spans = zip(pairwise(times), phrase["note_pitch"], phrase["note_text"], strict=True)
        notes = [{"start": a, "end": b, "pitch": pitch, "lyric": text} for (a, b), pitch, text in spans]
        span = {"offset": phrase["start_time_ms"] / 1000, "duration": times[-1]}
        records.append({"audio": "/vocal.wav", "lang": phrase["language"], "notes": notes} | span)
    export_records(records, "soulx", tmp_path / "song.json")
    for actual, expected in zip(
        json.loads((tmp_path / "song.json").read_text()), row["segments"], strict=True
    ):
        assert (actual["index"], actual["language"]) == (expected["item_name"], expected["language"])
        assert actual["time"] == [expected["start_time_ms"], expected["end_time_ms"]]
        assert actual["text"].split() == expected["note_text"]
        assert [*map(float, actual["duration"].split())] == [round(x, 2) for x in expected["note_dur"]]
        for field in ("note_pitch", "note_type"):
            assert [*map(int, actual[field].split())] == expected[field]
