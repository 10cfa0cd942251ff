import numpy as np
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st

from lemas_tools.errors import LemasError
from lemas_tools.records.read import read_records
from lemas_tools.training.batches import partition_by_length, split_by_padding, upsample_languages
from lemas_tools.training.cache import Cache, CacheWriter, Origin
from lemas_tools.training.corpus import CachedCorpus
from lemas_tools.training.objective import Features
from tests.training import toy
from tests.training.conftest import write_toy_corpus
from tests.training.support import read_log


def build_corpus(directory, origins, held_out=0):
    writer, keys = CacheWriter(directory), [number.to_bytes(16, "little") for number in range(len(origins))]
    for number, (key, origin) in enumerate(zip(keys, origins, strict=True)):
        arrays = {"x": np.full((3, 2), number, np.float16).T, "none": np.empty((0, 4), np.int8)}
        writer.add(key, origin, [Features(3, arrays, ["b", "a", "b"], "en", {"number": number})])
    writer.commit()
    cache = Cache(directory)
    return CachedCorpus(cache, map(cache.find, keys), held_out)


def test_examples_come_back_as_they_were_stored(tmp_path):
    corpus = build_corpus(tmp_path, [Origin(f"id{n}", "ann", "a.wav", 0) for n in range(300)])
    example = corpus[256]
    assert (example.id, example.speaker, example.metadata) == ("id256", "ann", {"number": 256})
    np.testing.assert_array_equal(example.arrays["x"], np.full((2, 3), 256, np.float16), strict=True)
    assert example.arrays["none"].shape == (0, 4) and not example.arrays["x"].flags.writeable
    assert list(corpus.symbols.items()) == [("a", 300), ("b", 600)]
    assert [one.index for one in corpus.sample_evenly(3)] == [0, 100, 200]


def test_prompts_never_come_from_held_out_examples(tmp_path):
    origins = [Origin(f"id{n}", "ann" if n < 30 else "", f"{n // 10}.wav", -n) for n in range(50)]
    corpus = build_corpus(tmp_path, origins, held_out=32)
    training = set(corpus.training)
    assert len(corpus.held_out) == 5 and len(training) == 45
    for n in range(50):
        voice = range(30) if n < 30 else range(n // 10 * 10, n // 10 * 10 + 10)
        assert set(corpus.find_same_speaker(n)) == training.intersection(voice) - {n}
        near = tuple(m if m in training and m // 10 == n // 10 else None for m in (n + 1, n - 1))
        assert corpus.find_neighbours(n) == near


def test_only_new_and_changed_records_are_computed(train_toy, tmp_path, monkeypatch):
    computed, features = [], toy.Toy.compute_features
    monkeypatch.setattr(
        toy.Toy, "compute_features", lambda it, one: computed.append(one["id"]) or features(it, one)
    )
    records = list(read_records(write_toy_corpus(tmp_path, 12)))

    def list_computed_ids(run):
        computed.clear()
        train_toy(run, records, steps=1, cache=tmp_path / "cache")
        return sorted(computed)

    assert len(list_computed_ids("first")) == 12
    (index,) = tmp_path.glob("cache/*/*.index")
    index.write_bytes(index.read_bytes()[:-5])
    assert len(list_computed_ids("after a kill")) == 1
    records[3]["text"] = "z"
    soundfile.write(records[5]["audio"], np.zeros(400), 8000)
    assert list_computed_ids("changed") == ["clip03", "clip05"]
    monkeypatch.setattr(toy.Toy, "get_feature_key", lambda _: 2)
    assert len(list_computed_ids("other features")) == 12


def test_a_corpus_without_a_usable_record_is_an_error(train_toy):
    with pytest.raises(LemasError, match="nothing to train on"):
        train_toy(records=[{"id": "a", "audio": "missing.wav"}])


def test_an_empty_later_stage_is_found_before_the_first_step(train_toy, monkeypatch, tmp_path):
    monkeypatch.setattr(toy.Toy, "get_lengths", lambda _, corpus, stage: corpus.frame_counts * (1 - stage))
    with pytest.raises(LemasError, match="no example suits stage 2"):
        train_toy()
    assert not (tmp_path / "run" / "log.jsonl").exists()


@given(st.lists(st.integers(1, 3000), min_size=1, max_size=300), st.integers(1, 20_000))
def test_batches_hold_each_example_once_within_budget_and_with_little_padding(lengths, budget):
    lengths = np.array(lengths)
    batches = partition_by_length(lengths, budget, np.random.default_rng(0))
    assert sorted(np.concatenate(batches)) == list(range(len(lengths)))
    for batch in batches:
        rows = np.sort(lengths[batch])[::-1]
        assert len(rows) == 1 or len(rows) * rows[0] <= budget
        micro_batches = [rows[run] for run in split_by_padding(rows, np.inf)]
        assert sum(map(len, micro_batches)) == len(rows)
        assert all(one.mean() > 0.95 * one[0] for one in micro_batches)


@pytest.mark.parametrize(("balance", "ratio"), [(0, 100), (0.5, 10), (1, 1)])
def test_languages_are_balanced_by_their_frames(balance, ratio):
    lengths, languages = np.repeat([200, 100], [5000, 100]), np.repeat([0, 2], [5000, 100])
    drawn = upsample_languages(lengths, languages, balance, np.random.default_rng(0))
    frames = np.bincount(languages[drawn], lengths[drawn])
    assert frames[0] / frames[2] == pytest.approx(ratio, rel=0.02) and len(set(drawn)) == len(lengths)


def test_a_run_keeps_to_its_budget_and_its_stages(train_toy):
    steps = read_log(train_toy())
    assert all(line["frames"] <= 400 and line["padding"] < 0.05 for line in steps)
    assert [line["stage"] for line in steps] == [1] * 12 + [2] * 8
