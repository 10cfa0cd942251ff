"""`lemas train sing`. Its loss is compared with recorded cases in test_conformance.py."""

import json

import numpy as np
import pytest
import torch

from lemas_tools.audio.f0 import read_f0
from lemas_tools.errors import RecordError, UnavailableError
from lemas_tools.models.fetch import fetch_model
from lemas_tools.models.runtime import Runtime
from lemas_tools.models.soulx.loader import SoulxCheckpoint
from lemas_tools.music.notes import make_contiguous, parse_notes
from lemas_tools.music.soulx_segments import build_soulx_segment
from lemas_tools.singing.full import SoulxSinger
from lemas_tools.synthesis.schedules import FlowSampling
from lemas_tools.training.objective import BatchItem, Example
from lemas_tools.training.sing.config import SingConfig
from lemas_tools.training.sing.model import PHONE_TABLE, create_singer
from lemas_tools.training.sing.objective import SingObjective
from lemas_tools.training.sing.rows import (
    LONG_STAGE,
    SHORT_STAGE,
    FrameSpan,
    build_row,
    compute_row_lengths,
    select_long_excerpts,
    select_short_excerpts,
)
from support.standins.singing import create_tone, write_tiny
from tests.training.kinds import assert_gradients_match_differences, assert_released_layout, train_and_read
from tests.training.stored_runs import write_tone

EXACT = Runtime.choose("full", "cpu", "float32")
SMALLEST = {"width": 16, "layers": 1, "heads": 2, "note_width": 8, "note_layers": 1, "batch_frames": 200}
STAGES = {"short_seconds": (0.5, 0.8), "long_seconds": (2, 2.5), "prompt_seconds": 0.4, "long_share": 0.5}
CONFIG = SingConfig(**SMALLEST, **STAGES)


class Song(list):
    """A corpus of one recording."""

    frame_counts = property(lambda self: np.array([example.frame_count for example in self]))

    def find_same_speaker(self, index):
        return np.delete(np.arange(len(self)), index)

    def find_neighbours(self, index):
        return tuple(near if 0 <= near < len(self) else None for near in (index - 1, index + 1))


@pytest.fixture(scope="module")
def records(tmp_path_factory):
    """Six phrases of one song, as `transcribe-notes` writes them."""
    directory = tmp_path_factory.mktemp("song")
    (directory / "f0.csv").write_text("time,hz\n" + "".join(f"{at / 100},{200 + at}\n" for at in range(100)))
    song = {
        "audio": write_tone(directory / "song.wav", 6),
        "lang": "en",
        "duration": 1,
        "f0": str(directory / "f0.csv"),
    }
    notes = [{"start": 0.1, "end": 0.5, "lyric": "river"}, {"start": 0.5, "end": 0.9, "lyric": "山"}]
    return [
        song | {"id": str(at), "offset": at, "notes": [note | {"pitch": 57 + at} for note in notes]}
        for at in range(6)
    ]


@pytest.fixture(scope="module")
def song(records):
    features = [SingObjective(CONFIG, None, EXACT.hardware).compute_features(record)[0] for record in records]
    return Song(Example(**vars(one), index=at, id=str(at), speaker="") for at, one in enumerate(features))


def create_item(example, seed=0):
    return BatchItem(example, 0, np.random.default_rng(seed))


def create_model(config, song):
    objective, corpus = SingObjective(config, None, EXACT.hardware), Song(song)
    corpus.symbols, corpus.sample_evenly = sorted(set(song[0].symbols)), lambda _: song
    torch.manual_seed(0)
    return objective, objective.create_model(corpus).model


def test_the_first_stage_takes_a_distant_prompt_and_the_second_the_one_before(song):
    rows = [select_short_excerpts(create_item(song[2], seed), song, CONFIG) for seed in range(20)]
    assert {prompt.example.index for [prompt], _ in rows} == {0, 4, 5}
    assert {sum(one.stop - one.start for one in prompt + target) for prompt, target in rows} == {60}
    assert compute_row_lengths(song, CONFIG, SHORT_STAGE).tolist() == 6 * [60]

    prompt, target = select_long_excerpts(create_item(song[2]), song, CONFIG)
    spans = [(one.example.index, one.start, one.stop) for one in prompt + target]
    assert spans == [(1, 30, 50), (2, 0, 50), (3, 0, 50), (4, 0, 25)]
    assert compute_row_lengths(song, CONFIG, LONG_STAGE).tolist() == [0, 145, 145, 145, 120, 0]

    [prompt], [target] = select_short_excerpts(create_item(song[0]), Song(song[:1]), CONFIG)
    assert prompt.start < prompt.stop == target.start < target.stop


def test_a_crop_keeps_each_frames_token(song):
    ids = {phone: at for at, phone in enumerate(set(song[0].symbols))}
    for start in range(0, 50, 3):
        parts = [
            FrameSpan(song[0], start, start + 1),
            FrameSpan(song[1], start // 2, 50),
            FrameSpan(song[2], 0, start + 1),
        ]
        row = build_row(parts[:1], parts[1:], ids, uses_melody=False)
        sources = [(one, at) for one, first, stop in parts for at in one.arrays["places"][first:stop]]
        assert row.tokens[row.token_indices].tolist() == [
            [ids[one.symbols[at]], *one.arrays["notes"][at]] for one, at in sources
        ]


@pytest.mark.parametrize("control", ["score", "melody"])
def test_a_row_is_what_the_singer_will_be_given(control, records, song, tmp_path):
    singer = SoulxSinger(fetch_model(str(write_tiny(tmp_path))), EXACT, FlowSampling())
    first, second = (
        build_soulx_segment(make_contiguous(parse_notes(one), 1), "en", f0=read_f0(one["f0"]))
        for one in records[:2]
    )
    expected = singer.build_inputs(singer.encode_prompt(create_tone(1), first), second, control, 0)
    row = build_row(
        [FrameSpan(song[0], 0, 50)], [FrameSpan(song[1], 0, 50)], singer.phone_table, control == "melody"
    )
    assert all(map(torch.equal, (row.tokens, row.token_indices, row.pitch_bins), expected))


def test_rows_are_independent_and_gradients_match_finite_differences(song):
    objective, model = create_model(SingConfig(**SMALLEST, **STAGES, predicts_mel=True), song)
    for parameter in model.parameters():
        parameter.data += 0.2 * torch.randn_like(parameter)

    def compute_loss(rows, stage=LONG_STAGE):
        batch = objective.collate([create_item(song[at], at) for at in rows], song, stage)
        return objective.compute_losses(model, batch.inputs)["flow"].double()

    torch.testing.assert_close(compute_loss([1, 4]), compute_loss([1]) + compute_loss([4]), rtol=1e-5, atol=0)
    assert_gradients_match_differences(
        lambda: compute_loss(range(4), SHORT_STAGE) / 160, dict(model.named_parameters())
    )


def test_base_has_the_released_layout(monkeypatch):
    monkeypatch.setattr(
        "lemas_tools.training.sing.model.create_mel_tensors", lambda: {"mel_basis": torch.empty(128, 961)}
    )
    with torch.device("meta"):
        tensors = create_singer(SingObjective.presets["base"], 3000, torch.empty(128)).state_dict()
    assert_released_layout(tensors, "soulx-singer", ignored=("vocoder.", "mel."))


def test_a_run_goes_through_both_stages_and_sings(records, tmp_path):
    train_and_read("sing", records, tmp_path, samples=1, **SMALLEST, **STAGES)
    log = [json.loads(line) for line in (tmp_path / "log.jsonl").read_text().splitlines()]
    assert [line["stage"] for line in log if line["event"] == "train"] == [1, 2]
    assert list((tmp_path / "samples").rglob("*.wav"))
    segment, takes = build_soulx_segment(make_contiguous(parse_notes(records[0]), 1), "en"), []
    for guidance in (None, 0, 3):
        singer = SoulxSinger(fetch_model(str(tmp_path)), EXACT, FlowSampling(steps=2, guidance=guidance))
        takes.append(singer.sing(singer.encode_prompt(create_tone(1), segment), segment, "score", 0, seed=0))
    assert (
        len(takes[0]) == 24_000 and np.array_equal(takes[0], takes[1]) and not np.allclose(takes[0], takes[2])
    )
    with pytest.raises(UnavailableError, match="notes and words"):
        SoulxCheckpoint(fetch_model(str(tmp_path)), "convert", EXACT.hardware)


def test_pitfall_21_fine_tuning_keeps_old_phones_and_the_vocoder(records, tmp_path, caplog):
    old = SoulxCheckpoint(fetch_model(str(write_tiny(tmp_path / "base"))), "sing", EXACT.hardware)
    more = [record | {"notes": [record["notes"][0] | {"lyric": "我"}], "lang": "zh"} for record in records]
    keys = {"short_seconds": (0.5, 1), "checkpointing": True, "precision": "bfloat16"}
    run = train_and_read("sing", more, tmp_path / "run", model=tmp_path / "base" / "model.pt", **keys)
    assert run.card.vocabulary == [*old.load_phone_table(3000), "zh_wo3"]
    assert "'zh_wo3'" in caplog.text and "no second stage" in caplog.text
    torch.testing.assert_close(run.tensors[PHONE_TABLE], old.tensors[PHONE_TABLE], atol=2e-4, rtol=0)
    assert all(torch.equal(run.tensors[name], x) for name, x in old.tensors.items() if "vocoder." in name)
    new = SoulxCheckpoint(fetch_model(str(tmp_path / "run")), "sing", EXACT.hardware)
    assert (new.head_count, new.predicts_mel, new.guidance) == (old.head_count, False, None)


def test_a_long_record_is_cut_at_its_rests(records, tmp_path):
    notes = [{"start": at, "end": at + 9, "pitch": 60, "lyric": "la"} for at in (0, 10)]
    record = {"audio": write_tone(tmp_path / "long.wav", 19), "notes": notes}
    assert [
        one.frame_count for one in SingObjective(CONFIG, None, EXACT.hardware).compute_features(record)
    ] == [475, 475]


@pytest.mark.parametrize(
    ("change", "code"),
    [
        ({"notes": []}, "no_notes"),
        ({"notes": [{"start": 4, "end": 5, "pitch": 60}]}, "bad_notes"),
        ({"notes": [{"start": 1.05, "end": 2, "pitch": 60}]}, "bad_notes"),
        ({"lang": "de"}, "bad_language"),
    ],
)
def test_records_that_cannot_be_learnt_from(records, change, code):
    with pytest.raises(RecordError) as refusal:
        SingObjective(CONFIG, None, EXACT.hardware).compute_features(records[0] | change)
    assert refusal.value.code == code
