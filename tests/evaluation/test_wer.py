import jiwer
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lemas_tools.evaluation.metrics.wer import count_word_errors, split_units
from lemas_tools.text.languages import PAPER_LANGUAGES
from lemas_tools.text.numerals import can_spell
from lemas_tools.text.spoken import readings
from tests.evaluation.conftest import create_utterance, evaluate_records, with_error

WORDS = st.sampled_from(["red", "boat", "small", "the", "sea"])


def compute_wer(text, hyp, lang, **options):
    return evaluate_records([{"id": "a", "text": text, "hyp": hyp, "lang": lang}], **options)[1]["wer"]


def test_pitfall_36_both_sides_get_one_named_normaliser_and_chinese_goes_by_character():
    english = {"id": "en", "lang": "en", "text": "She has twelve cats.", "hyp": "she has 12 cats"}
    chinese = {"id": "zh", "lang": "zh", "text": "今天的天气真的很不错。", "hyp": "今天的天汽真的很不错"}
    scored, summary = evaluate_records([english, chinese])
    assert [record["metrics"]["wer"] for record in scored] == [0, 0.1]
    assert summary["normalizer"] == "lemas:en, lemas:zh"

    scored, summary = evaluate_records([english, chinese], preset="seed-tts")
    assert [record["metrics"]["wer"] for record in scored] == [0.25, 0.1]
    assert summary["normalizer"] == "seed-tts:en, seed-tts:zh"


def test_pitfall_37_pooled_and_mean_are_both_given_and_labelled():
    records = [create_utterance("short", 2, error_count=1), create_utterance("long", 98)]
    summary = evaluate_records(records)[1]
    assert (summary["wer"], summary["wer_pooled"], summary["wer_mean"]) == (0.01, 0.01, 0.25)
    assert summary["labels"]["wer"] == summary["labels"]["wer_pooled"] != summary["labels"]["wer_mean"]
    assert summary["counts"].items() >= {"wer_units": 100, "wer_substitutions": 1, "missing": 0}.items()
    assert "hyp" in summary["models"]["asr"]["model"]

    summary = evaluate_records(records, preset="seed-tts")[1]
    assert (summary["wer"], summary["wer_pooled"]) == (0.25, 0.01)
    assert summary["labels"]["wer"] == summary["labels"]["wer_mean"]


def test_pitfall_37_missing_outputs_are_counted_as_deleted():
    records = [
        create_utterance("fine", 6),
        with_error(create_utterance("failed", 3)),
        create_utterance("gone", 1, hyp=None),
    ]
    scored, summary = evaluate_records(records, "wer")
    assert scored[1] == records[1]
    assert scored[2]["error"]["code"] == "no_output"
    assert (summary["wer"], summary["wer_mean"]) == (0.4, pytest.approx(2 / 3))
    assert summary["counts"].items() >= {"missing": 2, "wer_scored": 1, "wer_deletions": 4}.items()


@given(st.lists(st.tuples(st.lists(WORDS, min_size=1), st.lists(WORDS)), min_size=1, max_size=5))
def test_wer_equals_jiwers(pairs):
    texts, hyps = ([" ".join(words) for words in side] for side in zip(*pairs, strict=True))
    records = [{"text": text, "hyp": hyp, "lang": "en"} for text, hyp in zip(texts, hyps, strict=True)]
    scored, summary = evaluate_records(records)
    assert [record["metrics"]["wer"] for record in scored] == list(map(jiwer.wer, texts, hyps))
    assert summary["wer"] == pytest.approx(jiwer.wer(texts, hyps))


@pytest.mark.parametrize(
    ("lang", "first", "second"),
    [
        ("en", "In 1998, $5 million", "in one thousand nine hundred and ninety-eight five million dollars"),
        ("en", "Mr. Lee’s 2 FBI men — in the U.S.", "mister lee's two fbi men in the US"),
        ("en", "R&D: 1,000 km", "R&D 1000 kilometers"),
        ("de", "4,50 € für die Straße", "vier Euro fünfzig für die STRASSE"),
        ("fr", "L’eau à 21 h", "l eau à vingt et une heures"),
        ("ru", "Ещё 2 книги", "еще две книги"),
        ("vi", "Vie\u0302\u0323t Nam", "việt nam"),
        ("zh", "我有2个iPhone，涨了7.5%", "我有兩個 iphone 漲了百分之七點五"),
        ("zh", "你看着这里", "妳看著這裡"),
        (None, "这里", "這 裡!"),
        ("en", "€52.4 million", "€52400000"),
        ("en", "two point five million people", "2,500,000 people"),
        ("en", "twenty-five hundred dollars", "$2,500"),
        ("en", "seventy six per cent", "76%"),
        ("en", "Five kilometres of colourful organisations", "5 km of colorful organizations"),
        ("en", "JOHN: [noise] hello <unk> there (laughs)", "hello there [Music]"),
        ("de", "zwei Komma fünf Millionen", "2.500.000"),
        ("de", "zwei hundert", "200"),
        ("es", "52,4 millones de euros", "52400000 euros"),
        ("fr", "1,5 milliard, le cœur", "1 500 000 000, le coeur"),
        ("id", "2,5 juta", "2500000"),
        ("it", "due virgola cinque milioni", "2500000"),
        ("pt", "1,2 milhão", "1.200.000"),
        ("ru", "2,5 миллиона", "2500000"),
        ("vi", "2,5 triệu", "2.500.000"),
        ("vi", "hoà bình, thuỷ, khoẻ, kỹ", "hòa bình, thủy, khỏe, kĩ"),
        ("zh", "1.2亿人", "120000000人"),
        ("tr", "IŞIK İstanbul'da", "ışık istanbulda"),
    ],
)
def test_spelling_is_no_error(lang, first, second):
    assert compute_wer(first, second, lang) == compute_wer(second, first, lang) == 0


@pytest.mark.parametrize(
    ("lang", "text", "hyp", "expected"),
    [
        ("en", "she has 12 cats", "she has 13 cats", 0.25),
        ("en", "we'll see", "well see", 0.5),
        ("vi", "má tôi", "ma tôi", 0.5),
        ("hi", "किताब दो", "कताब दो", 0.5),
        ("ja", "きょうです", "きようです", 0.2),
        ("en", "yes", "", 1),
        ("en", "yes", "yes yes yes", 2),
    ],
)
def test_a_different_pronunciation_is_an_error(lang, text, hyp, expected):
    assert compute_wer(text, hyp, lang) == expected


@pytest.mark.parametrize(
    ("lang", "first", "second"),
    [
        ("en", "a 4.5-star hotel", "a four-five-star hotel"),
        ("en", "1.5x", "15x"),
        ("en", "two point five million", "2050000"),
        ("en", "10²", "102"),
        ("en", "C++ or C#", "C++ or C"),
        ("en", "he left (after lunch)", "he left"),
        ("de", "die Maße", "die Masse"),
        ("tr", "ILIK", "ilik"),
        ("vi", "hòa", "hóa"),
        ("vi", "tay", "tai"),
        *((lang, *pair) for lang in (None, "sw", "tr") for pair in [("-5", "5"), ("5%", "5"), ("$5", "€5")]),
        (None, "1.5", "1/5"),
    ],
)
def test_normalization_keeps_a_difference_in_speech(lang, first, second):
    assert count_word_errors(first, second, lang).errors and count_word_errors(second, first, lang).errors


@given(st.integers(0, 10**6), st.sampled_from([lang for lang in PAPER_LANGUAGES if can_spell(lang)]))
def test_every_reading_of_a_number_matches_its_digits(number, lang):
    for reading in readings([str(number)], lang)[0]:
        assert count_word_errors(str(number), reading, lang).errors == 0


@settings(derandomize=True, max_examples=60)
@given(
    st.integers(11, 999), st.integers(11, 999), st.sampled_from([2, 5, 8]), st.sampled_from(PAPER_LANGUAGES)
)
def test_round_numbers_are_equal_only_if_their_values_are(first, second, zero_count, lang):
    texts = (str(number * 10**zero_count) for number in (first, second))
    assert bool(count_word_errors(*texts, lang).errors) == (first != second)


def test_each_number_in_a_long_text_selects_its_reading_independently():
    spoken_forms = ["nineteen ninety eight", "one thousand nine hundred ninety eight"] * 100
    filler = " and so the years went by, one after another, until at last it was "
    assert (
        count_word_errors(filler.join(["1998"] * 200), "well " + filler.join(spoken_forms), "en").errors == 1
    )


@given(st.text(max_size=40), st.sampled_from([None, "en", "zh", "de", "th"]))
def test_any_text_equals_itself(text, lang):
    assert count_word_errors(text, text, lang) == (len(split_units(text, lang)), 0, 0, 0)


def test_presets_use_the_benchmark_normalizers():
    assert compute_wer("[noise] per cent", "percent", "en", preset="seed-tts") == 1
    assert compute_wer("Don't re-use it.", "dont reuse it", "en", preset="seed-tts") == pytest.approx(1 / 3)
    assert compute_wer("Don't re-use it.", "dont reuse it", "en", preset="soulx-singer") == 0
    assert compute_wer("用iPhone，这样", "用 iPhon 這樣", "zh", preset="seed-tts") == pytest.approx(1 / 9)


def test_an_edit_is_scored_against_its_new_text():
    record = {"text": "see you Monday", "new_text": "see you Friday", "hyp": "see you Friday", "lang": "en"}
    assert evaluate_records([record])[1]["wer"] == 0
