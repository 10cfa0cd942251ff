import random
from collections import Counter, defaultdict

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lemas_tools.errors import UsageError
from lemas_tools.stages.split import Split
from tests.conftest import as_jsonl, parse_jsonl, run_lemas


def make_corpus(speaker_count=200, languages=("en", "en", "en", "de"), directory="/a"):
    """Speakers n and n + 8 share a recording, and have the same language."""
    rng = random.Random(0)
    return [
        {
            "id": f"{speaker}-{clip}",
            "audio": f"{directory}/{speaker // 16}-{speaker % 8}.mp3",
            "speaker": f"s{speaker}",
            "lang": languages[speaker % len(languages)],
            "duration": round(rng.uniform(2, 20), 2),
        }
        for speaker in range(speaker_count)
        for clip in range(rng.randint(1, 8))
    ]


def get_splits(records, **options):
    return {record["id"]: record["split"] for record in Split(**options)(records)}


def sum_seconds(records):
    seconds = Counter()
    for record in records:
        for key in (record["split"], record["lang"], (record["lang"], record["split"])):
            seconds[key] += record["duration"]
    return seconds


def test_each_language_is_divided_by_the_fractions():
    seconds = sum_seconds(Split(dev="10%", test=0.2)(make_corpus(800)))
    for lang in ("en", "de"):
        assert seconds[lang, "dev"] / seconds[lang] == pytest.approx(0.1, abs=0.005)
        assert seconds[lang, "test"] / seconds[lang] == pytest.approx(0.2, abs=0.005)


def test_durations_are_totals_over_all_languages():
    seconds = sum_seconds(Split(dev="30m", test="1h")(make_corpus(800)))
    assert (seconds["dev"], seconds["test"]) == pytest.approx((1800, 3600), rel=0.03)


def test_the_result_depends_on_the_seed_but_not_on_the_order_or_the_directory():
    expected = get_splits(make_corpus())
    assert get_splits(reversed(make_corpus(directory="/b"))) == expected
    assert get_splits(make_corpus(), seed=1) != expected


@settings(max_examples=60, deadline=None, derandomize=True)
@given(
    st.lists(
        st.tuples(
            st.none() | st.integers(0, 25), st.integers(0, 25), st.sampled_from("ab"), st.integers(1, 99)
        ),
        max_size=30,
    ),
    st.floats(0.01, 0.45),
    st.floats(0.01, 0.45),
    st.randoms(),
)
def test_no_speaker_or_recording_is_in_two_sets(rows, dev, test, rng):
    rows = [*rows, *((None, name, "c", 5) for name in "xyz")]
    fields = ("speaker", "mixture", "lang", "duration")
    records = [{"id": index, **dict(zip(fields, row, strict=True))} for index, row in enumerate(rows)]
    records = [
        record | {"mixture": f"{record['mixture']}.wav", "audio": str(record["id"])} for record in records
    ]
    splits = get_splits(records, dev=dev, test=test)
    assert list(splits) == list(range(len(records))) and set(splits.values()) == {"train", "dev", "test"}
    splits_by_key = defaultdict(set)
    for record in records:
        for name in ("speaker", "mixture"):
            if record[name] is not None:
                splits_by_key[name, record[name]].add(splits[record["id"]])
    assert all(len(names) == 1 for names in splits_by_key.values())
    assert get_splits(rng.sample(records, len(records)), dev=dev, test=test) == splits


def test_one_speaker_is_an_error_whose_hint_works():
    records = [{"id": index, "audio": f"{index}.wav", "speaker": "lj"} for index in range(100)]
    with pytest.raises(UsageError, match=r"there are only 1\..*--by recording"):
        get_splits(records)
    assert Counter(get_splits(records, by="recording").values()) == {"train": 90, "dev": 5, "test": 5}


def test_a_language_with_too_few_groups_stays_in_train(caplog):
    guest = {"id": "guest", "speaker": "guest", "lang": "French", "duration": 3}
    assert get_splits([*make_corpus(), guest])["guest"] == "train"
    assert "lang fr: fewer than 3" in caplog.text
    with pytest.raises(UsageError, match="--stratify none"):
        get_splits([guest | {"speaker": lang, "lang": lang} for lang in ("en", "de", "fr")])


@pytest.mark.parametrize(
    "options",
    [
        {"dev": "2"},
        {"dev": "nan"},
        {"test": "-1h"},
        {"dev": ""},
        {"dev": 0.5, "test": 0.5},
        {"dev": "90h"},
        {"by": ","},
    ],
)
def test_invalid_sizes_are_usage_errors(options):
    with pytest.raises(UsageError, match=f"--{next(iter(options))}"):
        get_splits(make_corpus(), **options)


def test_the_command_reads_stdin_and_passes_on_bad_records():
    records = [{"id": "old", "error": {"code": "x"}}, *make_corpus(), {"id": "bad", "duration": "long"}]
    result = run_lemas("split", stdin=as_jsonl(records) + "{torn\n", expected_status=1)
    old, *good, bad, torn = parse_jsonl(result.stdout)
    assert old == records[0] and (bad["error"]["code"], torn["error"]["code"]) == ("bad_field", "bad_json")
    assert {record["id"]: record["split"] for record in good} == get_splits(make_corpus())
    assert "de dev" in " ".join(result.stderr.split())
