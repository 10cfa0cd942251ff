"""`lemas train edit`. Its loss is compared with recorded cases in tests/editing/codec/test_conformance.py."""

from itertools import pairwise
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from lemas_tools.editing.codec.editor import get_special_tokens
from lemas_tools.editing.codec.layout import build_layout
from lemas_tools.errors import RecordError, UsageError
from lemas_tools.models.codec_editor.loader import read_codec_checkpoint
from lemas_tools.models.fetch import fetch_model
from lemas_tools.training.edit.config import EditConfig
from lemas_tools.training.edit.loss import count_target_frames
from lemas_tools.training.edit.model import SYMBOL_TABLE, create_editor
from lemas_tools.training.edit.objective import EditObjective
from lemas_tools.training.edit.spans import draw_spans
from support.standins.editing import write_editor
from tests.conftest import parse_jsonl, run_lemas
from tests.editing.codec.support import FLOAT32, load_editor, read_case
from tests.training.kinds import assert_gradients_match_differences, assert_released_layout, train_and_read
from tests.training.stored_runs import write_tone

SMALLEST = {"width": 16, "layers": 1, "heads": 2, "batch_frames": 300}


@pytest.fixture(scope="module")
def base(tmp_path_factory):
    return write_editor(tmp_path_factory.mktemp("editor"))


@pytest.fixture(scope="module")
def records(tmp_path_factory):
    directory, texts = tmp_path_factory.mktemp("speech"), {"en": "see you soon", "de": "schöne Bücher hier"}
    return [
        {
            "id": lang,
            "audio": write_tone(directory / f"{lang}.wav", 2, 110 * number),
            "lang": lang,
            "text": text,
        }
        | {
            "words": [
                {"word": w, "start": t, "end": t + 0.3}
                for w, t in zip(text.split(), (0.1, 0.4, 1.5), strict=True)
            ]
        }
        for number, (lang, text) in enumerate(texts.items(), 1)
    ]


@given(st.lists(st.integers(0, 300), min_size=2, max_size=30), st.integers(1, 300), st.integers(0, 99))
def test_spans_are_valid_whatever_the_word_times(times, frames, seed):
    words = np.sort(times)[: len(times) // 2 * 2].reshape(-1, 2)
    spans = draw_spans(words, frames, 3, np.random.default_rng(seed))
    assert 1 <= len(spans) <= 3 and all(1 <= start <= stop <= frames for start, stop in spans)
    assert all(earlier[1] < later[0] for earlier, later in pairwise(spans))


def test_spans_hold_whole_words_or_only_a_join():
    words, random = np.array([(at, at + 50) for at in range(50, 500, 50)]), np.random.default_rng(0)
    spans = np.array([span for _ in range(200) for span in draw_spans(words, 600, 3, random)])
    assert (-spans[:, 0] % 50 < 10).all() and (spans[:, 1] % 50 < 10).all()
    assert set(np.diff(spans)[:, 0] // 50) >= set(range(8))


@pytest.mark.conformance
def test_the_gradients_of_the_kits_loss(base):
    case, params = read_case("lemas-edit/tiny.forward")
    model = read_codec_checkpoint(files := fetch_model(str(base)))
    rows = [
        (text[:symbols], build_layout(codes[:, :frames], spans, get_special_tokens(model)))
        for text, symbols, codes, frames, spans in zip(
            case["text"], case["text_lens"], case["codes"], case["code_lens"], params["spans"], strict=True
        )
    ]
    objective = EditObjective(EditConfig(heads=model.head_count, dropout=0), files, FLOAT32.hardware)
    network = objective.create_model(SimpleNamespace(symbols={})).model

    def compute_loss():
        sums = objective.compute_losses(network, rows)
        return sum(
            sums[part].double() * weight for part, weight in objective.get_loss_weights().items()
        ) / count_target_frames(rows)

    assert compute_loss().item() == pytest.approx(float(case["loss"] / case["n_targets"]), rel=1e-5)
    assert_gradients_match_differences(compute_loss, dict(network.named_parameters()))


def test_base_has_the_released_layout():
    config = EditObjective.presets["base"]
    with torch.device("meta"):
        tensors = create_editor(config, 128, torch.empty(4, 2048, 128)).state_dict()
    assert_released_layout(tensors, "lemas-edit", ignored=("eog", "eos"))


def test_a_run_from_scratch_is_all_that_edit_needs(base, records, tmp_path):
    codec = base / "encodec_4cb2048_giga.th"
    run = train_and_read("edit", records, tmp_path / "run", codec=str(codec), samples=1, **SMALLEST)
    assert {"(en)", "(de)", "#2"} <= set(run.card.vocabulary)
    assert list((tmp_path / "run" / "samples").rglob("*.wav"))
    assert torch.equal(load_editor(tmp_path / "run").codec.vectors, load_editor(base).codec.vectors)
    options = (
        "--model",
        tmp_path / "run" / "model.safetensors",
        "-d",
        tmp_path / "out",
        "--precision",
        "float32",
    )
    [edited] = parse_jsonl(
        run_lemas("edit", *options, stdin=[records[0] | {"new_text": "see soon soon"}]).stdout
    )
    assert [edit["new"] for edit in edited["edits"]] == ["soon"]


@pytest.mark.parametrize(
    ("size", "keys"),
    [("tiny", {"lora_rank": 2}), ("voicecraft-tiny", {"checkpointing": True, "dropout": 0.1})],
)
def test_pitfall_21_a_warm_start_keeps_every_old_symbol(size, keys, records, tmp_path, caplog):
    old = read_codec_checkpoint(fetch_model(str(write_editor(tmp_path / "base", size))))
    run = train_and_read("edit", records, tmp_path / "run", model=tmp_path / "base", **keys)
    new, rows = read_codec_checkpoint(fetch_model(str(tmp_path / "run"))), len(old.tensors[SYMBOL_TABLE])
    assert old.vocabulary.items() < new.vocabulary.items()
    assert all(repr(symbol) in caplog.text for symbol in run.card.vocabulary[rows:])
    torch.testing.assert_close(new.tensors[SYMBOL_TABLE][:rows], old.tensors[SYMBOL_TABLE], atol=1e-4, rtol=0)
    assert not torch.equal(*(one.tensors["decoder.layers.0.linear1.weight"] for one in (old, new)))
    assert (get_special_tokens(new), new.head_count, new.codebook_weights) == (
        get_special_tokens(old),
        old.head_count,
        old.codebook_weights,
    )
    assert {"(de)", "øː"} <= load_editor(tmp_path / "run").vocabulary.keys()


@pytest.mark.parametrize(
    ("change", "code"),
    [
        ({"words": None}, "no_words"),
        ({"text": "quite another line of verse"}, "bad_field"),
        ({"duration": 61}, "too_long"),
        ({"lang": "ru", "text": "да", "words": [{"word": "да", "start": 0, "end": 1}]}, "bad_language"),
    ],
)
def test_records_that_cannot_be_learnt_from(base, records, change, code):
    with pytest.raises(RecordError) as refusal:
        EditObjective(EditConfig(), fetch_model(str(base)), FLOAT32.hardware).compute_features(
            records[0] | change
        )
    assert refusal.value.code == code


def test_a_base_model_keeps_its_codec(base):
    with pytest.raises(UsageError, match="its own codec"):
        EditObjective(EditConfig(codec="other.th"), fetch_model(str(base)), FLOAT32.hardware)
