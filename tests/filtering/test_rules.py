import copy
import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st

from lemas_tools.errors import UsageError
from lemas_tools.filtering.limits import RULE_BY_LIMIT
from lemas_tools.records.read import read_records
from lemas_tools.stages.filter import Filter
from support.shared_data import get_shared_path
from tests.filtering.samples import (
    get_ids,
    get_rejecting_rule,
    get_rejection,
    make_align_models,
    make_even_words,
    make_record,
    make_words,
    run_filter,
)

REJECTED_CASES = [
    (make_record(match=0.49), ("match", 0.49, 0.5)),
    (make_record(confidence=0.29), ("confidence", 0.29, 0.3)),
    (make_record(duration=0.49), ("duration", 0.49, 0.5)),
    (make_record(duration=31), ("duration", 31, 30)),
    (make_record(untranscribed=make_words((0, 0.5), (3.3, 4))), ("untranscribed", 1.2, 1)),
    (make_record(words=make_words((0, 1), (5.5, 6)), duration=6), ("pause", 4.5, 4)),
    (make_record(words=make_words((1, 2))), ("rate", 43, 38.9)),
    (make_record(words=make_even_words(10, step=2), duration=20), ("rate", 2.205, 3.9)),
    (make_record(text="The ferry to Москва leaves."), ("characters", "Москва", "Latin")),
    (make_record(text="see <b>#{x}</b> here"), ("symbols", 0.4, 0.2)),
    (make_record(error={"code": "no_audio"}), ("error", {"code": "no_audio"}, None)),
]


@pytest.mark.parametrize(("record", "expected"), REJECTED_CASES)
def test_each_rule_reports_value_and_limit_and_can_be_skipped(record, expected):
    assert get_rejection(record) == expected
    assert get_rejection(record, skip=expected[0]) is None


def test_without_defaults_only_errors_and_explicit_limits_reject():
    records = [record for record, _ in REJECTED_CASES]
    assert [r["rejected"]["rule"] for r in run_filter(records, defaults=False)[1]] == ["error"]
    assert len(run_filter(records, defaults=False, max_duration=30)[1]) == 2


def test_limits_are_inclusive():
    assert (
        get_rejecting_rule(
            make_record(match=0.5, confidence=0.3, duration=30, words=make_words((4, 4.3), (8.3, 9)))
        )
        is None
    )


@pytest.mark.parametrize(
    ("model", "lang", "confidence", "expected"),
    [
        ("mms-300m", "zh", 0.29, "confidence"),
        ("mms-300m", "en", 0.35, None),
        ("wav2vec2-base", "en-GB", 0.35, "confidence"),
        ("wav2vec2-base", "vi", 0.1, None),
        ("someone/other", "en", 0.1, None),
    ],
)
def test_default_confidence_depends_on_the_model(model, lang, confidence, expected):
    record = make_record(models=make_align_models(model), lang=lang, confidence=confidence)
    assert get_rejecting_rule(record) == expected
    assert get_rejecting_rule(record, min_confidence=0.4) == "confidence"


def test_limit_precedence_is_source_then_language_then_global():
    limits = ["yodas=0.5", "German=0.6", "0.7", "mls=off"]
    assert (
        get_rejection(make_record(confidence=0, source="yodas", lang="de"), min_confidence=limits)[2] == 0.5
    )
    assert (
        get_rejection(make_record(confidence=0, source="other", lang="de-AT"), min_confidence=limits)[2]
        == 0.6
    )
    assert get_rejection(make_record(confidence=0), min_confidence=limits)[2] == 0.7
    assert get_rejection(make_record(confidence=0, source="mls"), min_confidence=limits) is None
    assert get_rejection(make_record(confidence=0), min_confidence={"de": 0.6})[2] == 0.3


@pytest.mark.parametrize("name", RULE_BY_LIMIT)
def test_a_missing_field_passes_a_default_and_fails_an_explicit_limit(name):
    assert get_rejection({"id": "bare"}) is None
    limit = {"characters": "Greek", "min_loudness": -30}.get(name, 1)
    assert get_rejection({"id": "bare"}, **{name: limit}) == (RULE_BY_LIMIT[name], None, limit)


def test_an_aligned_record_without_untranscribed_has_none():
    assert get_rejecting_rule(make_record(), max_untranscribed=0) is None


def test_pauses_ignore_dashes_and_edge_silence_but_not_edge_speech():
    assert get_rejection(make_record(words=make_words((0, 1), (3, 3), (6, 7)), duration=7)) == ("pause", 5, 4)
    late = make_record(words=make_even_words(7, start=20), duration=29)
    assert get_rejecting_rule(late) is None
    assert get_rejection(late | {"untranscribed": make_words((2, 8))}, max_untranscribed="off") == (
        "pause",
        6,
        4,
    )


def test_a_han_character_counts_as_a_syllable():
    chinese = make_record(lang="zh", text="我们明天早上七点出发" * 2, words=None)
    assert get_rejecting_rule(chinese | {"duration": 4.8}) is None
    assert get_rejection(chinese | {"duration": 1.6}) == ("rate", 62.5, 52.2)


@pytest.mark.parametrize(
    "record",
    [
        make_record(text="No", words=None, duration=1.5),
        make_record(text="Right.", words=make_words((0.5, 0.6))),
        make_record(text="Ah, love", words=make_even_words(2, step=6), duration=12, notes=[{"pitch": 60}]),
    ],
)
def test_default_rates_exempt_short_clips_and_singing(record):
    assert get_rejecting_rule(record) is None
    assert get_rejecting_rule(record, min_rate=5, max_rate=30) == "rate"


@pytest.mark.parametrize(
    ("lang", "text", "expected"),
    [
        ("zh", "我用iPhone拍的，好看吗？《红楼梦》", None),
        ("ru", "«Ёлка» — это Wi-Fi № 5", None),
        ("vi", unicodedata.normalize("NFD", "Phà rời bến lúc bảy giờ"), None),
        ("fr", "Ça coûte 4,50\u00a0€, l’œuf™", None),
        ("en", "$5", None),
        ("el", "Καλημέρα κόσμε", None),
        ("hi", "नमस्ते, दुनिया।", None),
        ("en", "Good 早上 morning", "characters"),
        ("zh", "你好こんにちは", "characters"),
        ("en", "Good morning 😀", "characters"),
        ("el", "Καλημέρα ❤️", "characters"),
        ("de", "Gr\ufffd\ufffde", "characters"),
        ("en", "bell\x07", "characters"),
        ("en", "... ?!", "symbols"),
    ],
)
def test_characters(lang, text, expected):
    assert get_rejecting_rule({"lang": lang, "text": text}) == expected


def test_scripts_and_emoji_can_be_allowed():
    record = {"lang": "en", "text": "Good morning, Αθήνα 😀"}
    assert get_rejection(record, characters="Greek") == ("characters", "😀", "Greek")
    assert get_rejection(record, characters="en=greek,emoji") is None


@pytest.mark.parametrize(
    "invalid_field",
    [
        {"confidence": "0.9"},
        {"match": True},
        {"duration": [4]},
        {"text": 7},
        {"words": "one two"},
        {"words": [{"word": "untimed"}]},
        {"untranscribed": 3},
    ],
)
def test_a_field_of_the_wrong_type_is_named(invalid_field):
    assert get_rejection(make_record(**invalid_field))[:2] == ("bad_field", invalid_field)
    assert get_rejection(make_record(**invalid_field), defaults=False) is None


JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.just(10**400) | st.floats() | st.text(max_size=4),
    lambda inner: (
        st.lists(inner, max_size=2)
        | st.dictionaries(st.sampled_from(["start", "end", "align", "model"]), inner, max_size=2)
    ),
    max_leaves=4,
)
FIELDS = st.sampled_from([*make_record(), "source", "models", "untranscribed", "notes", "audio", "offset"])


@given(st.dictionaries(FIELDS, JSON, max_size=3), st.sampled_from([None, "eval"]))
def test_arbitrary_records_are_not_lost_or_modified(changes, preset):
    record = make_record() | changes
    before = repr(copy.deepcopy(record))
    kept, dropped = run_filter([record], preset=preset, unique=["text", "audio"], min_match="mls=0.6")
    assert len(kept) + len(dropped) == 1
    assert repr(record) == before


@pytest.mark.parametrize(
    "options",
    [
        {"min_confidence": 30},
        {"min_confidence": "en=high"},
        {"max_pause": "nan"},
        {"min_duration": 5, "max_duration": 2},
        {"characters": "Klingon"},
        {"skip": "pauses"},
        {"min_loudness": 1},
        {"lang": "elvish"},
        {"unique": "a b"},
        {"preset": "train"},
    ],
)
def test_bad_options_are_usage_errors(options):
    with pytest.raises(UsageError):
        Filter(**options)


@pytest.mark.parametrize("name", ["speech", "timing", "train"])
def test_real_transcripts_pass_the_defaults(name):
    records = list(read_records(get_shared_path(f"data/{name}/manifest.jsonl")))
    assert get_ids(run_filter(records)[1]) == [record["id"] for record in records if record["duration"] > 30]


def test_real_word_times_pass_the_defaults():
    records = [
        r | {"words": r["ref"]["words"]} for r in read_records(get_shared_path("data/timing/manifest.jsonl"))
    ]
    assert run_filter(records)[1] == []
