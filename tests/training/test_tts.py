"""`train tts` and its runs as models, on a corpus that espeak-ng reads."""

import logging

import pytest
import soundfile
import torch

from lemas_tools.errors import UsageError
from lemas_tools.model_check import espeak
from lemas_tools.models.fetch import fetch_model
from lemas_tools.models.flow_tts.loader import PROSODY_PREFIX, open_tts
from lemas_tools.models.runtime import Runtime
from lemas_tools.networks.flow import create_seeded_noise
from lemas_tools.networks.tts_mel import BAND_COUNT
from lemas_tools.stages.synth import Synth
from lemas_tools.stages.train import train
from lemas_tools.synthesis.full import FullEngine, FullOptions
from lemas_tools.synthesis.infill import InfillRequest
from lemas_tools.synthesis.schedules import FlowSampling
from lemas_tools.takes.selector import TakeOptions
from lemas_tools.training.tts.default_prompt import DefaultPromptSelector
from lemas_tools.training.tts.model import SYMBOL_TABLE
from support.shared_data import get_shared_path
from support.standins.synthesis import write_from_kit, write_tiny
from tests.training.support import read_log, read_saved_run

TEXTS = ["Good morning, all.", "One more good thing.", "All in one ring.", "Sing in the morning."]
SMALLEST = {"width": 64, "depth": 1, "text_width": 64, "text_depth": 1, "samples": 0, "device": "cpu"}


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    directory, records = tmp_path_factory.mktemp("corpus"), []
    for number, text in enumerate(TEXTS):
        soundfile.write(
            path := directory / f"{number}.wav", wave := espeak.synthesize_speech(text), espeak.SAMPLE_RATE
        )
        share = len(wave) / espeak.SAMPLE_RATE / len(text.split())
        words = [{"word": w, "start": i * share, "end": (i + 1) * share} for i, w in enumerate(text.split())]
        records.append({"id": str(number), "audio": str(path), "text": text, "lang": "en", "words": words})
    return records


@pytest.fixture(scope="module")
def timed_run(corpus, tmp_path_factory):
    directory = tmp_path_factory.mktemp("timed") / "run"
    train("tts", corpus, directory, "tiny", steps=30, **SMALLEST | {"samples": 1})
    return directory


def synthesize_text(model, corpus, directory, text="Good thing.", lang="en", vocoder=None, **options):
    voice = {"prompt": corpus[0]["audio"], "prompt_text": TEXTS[0], "prompt_lang": "en"}
    full, takes = FullOptions(FlowSampling(steps=2), vocoder), TakeOptions(check=False)
    synth = Synth(
        directory, model=str(model), full=full, takes=takes, precision="float32", **voice, **options
    )
    return next(iter(synth([{"id": "said", "text": text, "lang": lang}])))


def test_every_part_of_a_word_timed_loss_falls(timed_run):
    first, *_, last = read_log(timed_run)
    assert all(last["parts"][part] < 0.8 * first["parts"][part] for part in ("flow", "sketch", "duration"))
    assert len(list(timed_run.glob("samples/*/*"))) == 1


def test_a_run_speaks_with_nothing_else(timed_run, corpus, tmp_path):
    record = synthesize_text(timed_run, corpus, tmp_path)
    assert record["models"]["synth"]["vocoder"] == "griffin-lim"
    assert 0.3 < record["duration"] < 2
    assert (
        synthesize_text(timed_run, corpus, tmp_path / "slow", speed=0.5)["duration"]
        > 1.3 * record["duration"]
    )
    assert synthesize_text(timed_run, corpus, tmp_path / "exact", duration=1.25)["duration"] == 1.25


def test_a_single_speaker_run_needs_no_prompt(timed_run):
    synth = Synth(
        model=str(timed_run), full=FullOptions(FlowSampling(steps=2)), takes=TakeOptions(check=False)
    )
    [record] = synth([{"text": "Good thing.", "lang": "en"}])
    assert record["prompt"] == str(timed_run / "prompt.flac") and record["prompt_text"] in TEXTS
    assert 0.3 < record["duration"] < 2


@pytest.mark.parametrize(("speakers", "has_prompt"), [("aaaa", True), ("aaab", False)])
def test_only_one_speaker_gives_a_default_prompt(corpus, tmp_path, speakers, has_prompt):
    selector = DefaultPromptSelector()
    selector.add_record(corpus[0] | {"audio": "absent.wav", "duration": 7})
    for record, speaker in zip(corpus, speakers, strict=True):
        selector.add_record(record | {"speaker": speaker})
    selector.write_prompt(tmp_path)
    assert (tmp_path / "prompt.flac").exists() == has_prompt


def test_a_run_speaks_through_a_trained_vocoder(timed_run, corpus, tmp_path):
    train("vocoder", corpus, tmp_path / "vocoder", "tiny", steps=1, samples=0, device="cpu")
    record = synthesize_text(timed_run, corpus, tmp_path / "out", vocoder=str(tmp_path / "vocoder"))
    assert record["models"]["synth"]["vocoder"] == str(tmp_path / "vocoder") and record["duration"] > 0.3


def test_a_language_that_the_corpus_lacked_is_refused(timed_run, corpus, tmp_path):
    assert (
        synthesize_text(timed_run, corpus, tmp_path, "Guten Morgen.", "de")["error"]["code"] == "bad_language"
    )


def test_a_word_timed_model_refuses_to_edit(timed_run):
    infiller = FullEngine(
        fetch_model(str(timed_run)), Runtime.choose("light", "cpu", "float32"), FullOptions()
    ).infiller()
    with pytest.raises(UsageError, match="word_timed: false"):
        infiller.fill(
            InfillRequest(
                infiller.extract_features(espeak.synthesize_speech("Good."), espeak.SAMPLE_RATE),
                [0],
                create_seeded_noise(200, BAND_COUNT, 0),
            )
        )


def test_bad_records_are_named(corpus, tmp_path, caplog):
    good = corpus[0]
    bad = [
        good | {"id": "untimed", "words": None},
        good | {"id": "wordless", "text": "..."},
        good | {"id": "endless", "duration": 60},
        good | {"id": "crammed", "duration": 0.1},
        good | {"id": "nowhere", "lang": None},
    ]
    assert train("tts", [*corpus, *bad], tmp_path, "tiny", steps=1, **SMALLEST).failed_count == len(bad)
    assert all(record["id"] in caplog.text for record in bad) and "unexpected" not in caplog.text


@pytest.mark.parametrize("model", ["grl", "prosody"])
def test_pitfall_21_new_symbols_join_a_released_vocabulary(model, corpus, tmp_path, caplog):
    base = open_tts(fetch_model(str(write_tiny(tmp_path / "base" / "model", model))))
    records = [*corpus, corpus[0] | {"id": "fr", "text": "Bonjour, vous.", "lang": "fr", "words": None}]
    train(
        "tts", records, tmp_path / "run", "tiny", model=base.files.name, steps=1, learning_rate=0, samples=0
    )

    tuned, old = read_saved_run(tmp_path / "run"), len(base.symbols)
    assert "(fr)ʒ" in caplog.text and "(fr)ʒ" in tuned.card.vocabulary[old:]
    assert tuned.card.vocabulary[:old] == base.symbols and not tuned.card.config["word_timed"]
    assert torch.equal(tuned.tensors[SYMBOL_TABLE][: old + 1], base.tensors[SYMBOL_TABLE])
    blanks = (one.tensors["ctc.ctc_proj.weight"][-1] for one in (tuned, base))
    assert torch.equal(*blanks)
    assert "unknown_symbols" not in (
        record := synthesize_text(tmp_path / "run", corpus, tmp_path / "out", "Bonjour.", "fr")
    )
    assert record["duration"] > 0.3


def test_pitfall_22_synth_says_which_weights_it_has(timed_run, corpus, tmp_path, caplog):
    caplog.set_level(logging.INFO, "lemas_tools")
    synthesize_text(timed_run, corpus, tmp_path)
    assert "the averaged weights of step 30" in caplog.text
    assert next(timed_run.glob("samples/*")).name.endswith("30-averaged")


def test_a_fresh_model_can_borrow_a_prosody_encoder(corpus, tmp_path):
    source = write_tiny(tmp_path / "lender" / "model", "prosody")
    options = SMALLEST | {"prosody": str(source), "steps": 4, "samples": 1}
    with pytest.raises(UsageError, match="word_timed: false"):
        train("tts", corpus, tmp_path / "run", "tiny", **options)
    train("tts", corpus, tmp_path / "run", "tiny", word_timed=False, **options)

    tensors, source_tensors = (
        read_saved_run(tmp_path / "run").tensors,
        open_tts(fetch_model(str(source))).tensors,
    )
    assert torch.equal(tensors[f"{PROSODY_PREFIX}fc.weight"], source_tensors[f"{PROSODY_PREFIX}fc.weight"])
    assert tensors["prosody_to_mel.weight"].any() and tensors["transformer.prosody_text_proj.weight"].any()
    assert synthesize_text(tmp_path / "run", corpus, tmp_path / "out")["duration"] > 0.3


def test_f5_tts_is_fine_tuned_with_its_characters_and_variant(corpus, tmp_path):
    base = write_from_kit(get_shared_path("conformance"), "v0", "tiny", tmp_path / "base")
    train("tts", corpus, tmp_path / "run", "tiny", model=base, steps=2, lora_rank=2, samples=1)
    old, tuned = (open_tts(fetch_model(str(directory))) for directory in (base, tmp_path / "run"))
    assert (tuned.family, tuned.variant, tuned.symbols) == ("f5", old.variant, old.symbols)
    name = "transformer.transformer_blocks.0.attn.to_q.weight"
    assert not torch.equal(tuned.tensors[name], old.tensors[name])
    assert synthesize_text(tmp_path / "run", corpus, tmp_path / "out")["duration"] > 0.3
