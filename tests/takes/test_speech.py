"""The light models on real voices."""

import numpy as np
import pytest

from lemas_tools.audio.read import stream_mono
from lemas_tools.audio.time_conversion import SPEECH_SAMPLE_RATE, to_samples
from lemas_tools.models.runtime import Runtime
from lemas_tools.records.read import read_records
from lemas_tools.stages.synth import Synth
from lemas_tools.synthesis.engine import SYNTH_SAMPLE_RATE
from lemas_tools.takes.checker import TakeChecker
from lemas_tools.takes.ranking import SpeakerSimilarity, compute_ranking_score
from lemas_tools.takes.selector import TakeOptions
from support.shared_data import get_shared_path
from tests.conftest import load_or_skip


@pytest.fixture(scope="module")
def checker():
    return load_or_skip(TakeChecker, Runtime.choose("light"))


def list_short_clips(source):
    records = read_records(get_shared_path("data/timing/manifest.jsonl"))
    return [record for record in records if record["source"] == source and record["duration"] < 6]


def read_samples(record):
    return np.concatenate(list(stream_mono(record["audio"], SPEECH_SAMPLE_RATE)))


@pytest.mark.parametrize("source", ["timit", "css10"])
def test_pitfall_27_a_deleted_or_doubled_word_is_detected(checker, source):
    record = list_short_clips(source)[0]
    samples = read_samples(record)
    word = max(record["ref"]["words"], key=lambda word: len(word["word"]))
    start, end = (to_samples(word[edge], SPEECH_SAMPLE_RATE) for edge in ("start", "end"))
    takes = samples, np.r_[samples[:start], samples[end:]], np.r_[samples[:end], samples[start:]]
    correct, cut, doubled = (
        checker.check(take, SPEECH_SAMPLE_RATE, record["text"], record["lang"]) for take in takes
    )
    assert not correct.faults
    for result, kind in ((cut, "skipped"), (doubled, "repeated")):
        assert [fault.kind for fault in result.faults] == [kind]
        assert word["word"].lower() in result.faults[0].word.lower()
        assert compute_ranking_score(result) < compute_ranking_score(correct)


def test_a_single_word_passes_only_with_the_matching_text(checker):
    stage = load_or_skip(Synth, tier="light", takes=TakeOptions(check=False))
    for record in stage([{"text": "Hello.", "lang": "en"}, {"text": "Non.", "lang": "fr"}]):
        [sentence] = record["sentences"]
        start, end = (to_samples(sentence[edge], SYNTH_SAMPLE_RATE) for edge in ("start", "end"))
        correct, other, doubled = (
            checker.check(record["audio"]["array"][start:end], SYNTH_SAMPLE_RATE, text, record["lang"])
            for text in (record["text"], "Taxi.", f"{record['text']} {record['text']}")
        )
        assert not correct.faults and 0 <= correct.times[0, 0] < 0.1
        assert [(fault.kind, fault.start) for fault in other.faults] == [("garbled", 0)]
        assert doubled.faults
        assert other.faults[0].end == pytest.approx((end - start) / SYNTH_SAMPLE_RATE, abs=1e-3)


def test_similarity_ranks_the_prompt_speaker_first_and_silence_last():
    prompt, *others = list_short_clips("timit")
    same = next(record for record in others if record["speaker"] == prompt["speaker"])
    scorer = load_or_skip(SpeakerSimilarity, Runtime.choose("light"))
    embedding = scorer.embed(read_samples(prompt), SPEECH_SAMPLE_RATE)
    takes = (
        read_samples(same),
        read_samples(list_short_clips("css10")[0]),
        np.zeros(SPEECH_SAMPLE_RATE, np.float32),
    )
    same_speaker, other_speaker, silence = (
        scorer.compute_similarity(take, SPEECH_SAMPLE_RATE, embedding) for take in takes
    )
    assert same_speaker > other_speaker > silence


def test_a_word_replaced_by_noise_is_detected(checker):
    record = list_short_clips("timit")[0]
    samples, word = read_samples(record), record["ref"]["words"][-1]
    start, end = (to_samples(word[edge], SPEECH_SAMPLE_RATE) for edge in ("start", "end"))
    samples[start:end] = np.random.default_rng(0).normal(0, samples.std(), end - start)
    [fault] = checker.check(samples, SPEECH_SAMPLE_RATE, record["text"], "en").faults
    assert word["word"].lower() in fault.word.lower()
