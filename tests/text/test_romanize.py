import re
import subprocess
import sys
import unicodedata
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given
from hypothesis import strategies as st

from lemas_tools.text.languages import PAPER_LANGUAGES, to_iso3
from lemas_tools.text.romanize import romanize
from lemas_tools.text.tokens import tokenize
from lemas_tools.text.uroman_engine import load_full_engine, transliterate_word
from tests.text.support import edge_case_text, languages, load_shared_records, seeded

CONFORMANCE_CASES = "conformance/mms-aligner/text.jsonl"
# LEMAS deletes the curly apostrophe, and its two-letter codes turn uroman's Russian rules off.
LEMAS_BUGS = {"didn’t", "Ещё", "тёплый", "Елена"}
EUROPEAN_LETTERS = [
    letter
    for letter in map(chr, [*range(0x61, 0x250), *range(0x300, 0x500), *range(0x1E00, 0x1F00)])
    if unicodedata.category(letter) in ("Ll", "Lo", "Lm", "Mn") and letter == letter.lower()
]


def romanize_without_spaces(words, lang):
    return [result.replace(" ", "") for result in romanize(words, lang)]


@pytest.mark.conformance
def test_equals_ctc_forced_aligner():
    for case in load_shared_records(CONFORMANCE_CASES):
        assert romanize_without_spaces(case["cfa_words"], case["language"]) == case["cfa"]


@pytest.mark.conformance
def test_equals_lemas_except_for_known_bugs():
    differing = set()
    for case in load_shared_records(CONFORMANCE_CASES):
        if case["lemas"] is not None:
            words = [token.text for token in tokenize(case["text"])]
            rows = zip(words, romanize_without_spaces(words, case["language"]), case["lemas"], strict=True)
            differing |= {word for word, actual, expected in rows if actual != expected}
    assert differing == LEMAS_BUGS


@pytest.mark.parametrize(
    ("word", "expected"),
    [
        ("“didn’t,”", "didn't"),
        ("'tis'", "tis"),
        ("well-known/new—ish", "well known new ish"),
        ("nai\u0308ve", "naive"),
        ("ｆｉﬁ", "fifi"),
        ("नमस्ते", "namaste"),
        ("안녕", "annyeong"),
        ("きょう", "kyou"),
        ("λόγος", "logos"),
        *[(silent, "") for silent in ("😀", "❤️", "1️⃣", "ℹ", "™", "€", "–", "20", "½", "^", "'", "\u0301", "")],
    ],
)
def test_word_romanization(word, expected):
    assert romanize([word], "en") == [expected]


def test_mandarin_polyphones_depend_on_context():
    assert romanize(["银", "行，", "行", "走", "重", "庆", "绿", "一百"], "zh") == [
        *["yin", "hang", "xing", "zou", "chong", "qing", "lu", "yibai"]
    ]


def test_trimmed_tables_equal_full_uroman_on_real_transcripts():
    records = load_shared_records("data/speech/manifest.jsonl")
    words = {
        (word, to_iso3(record["lang"]))
        for record in records
        if record["lang"] != "zh"
        for word in re.findall(r"[^\W\d_]+", record["text"].lower())
    }
    assert len(words) > 500
    for word, code in words:
        actual = word if word.isascii() else transliterate_word(word, code)
        assert actual == load_full_engine().romanize_string(word, lcode=code)


def test_trimmed_tables_equal_full_uroman_on_every_letter():
    for letter in EUROPEAN_LETTERS:
        word = f"{letter}a{letter}"
        assert transliterate_word(word, "rus") == load_full_engine().romanize_string(word, lcode="rus")


@seeded
@given(st.text(st.sampled_from([*EUROPEAN_LETTERS, *"аеёиоуйьъ'" * 60]), max_size=8), languages)
def test_trimmed_tables_equal_full_uroman_on_any_word(word, lang):
    assert transliterate_word(word, to_iso3(lang)) == load_full_engine().romanize_string(
        word, lcode=to_iso3(lang)
    )


@seeded
@given(st.lists(edge_case_text, max_size=4), languages)
def test_output_alphabet(words, lang):
    results = romanize(words, lang)
    assert len(results) == len(words)
    assert all(re.fullmatch(r"([a-z]+('+[a-z]+| [a-z]+)*)?", result) for result in results)


def test_romanize_is_thread_safe():
    words = [f"{first}{second}ё" for first in "бвгдж" for second in "аеиоу"]
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda _: romanize(words, "ru"), range(8)))
    assert results == [[load_full_engine().romanize_string(word, lcode="rus") for word in words]] * 8


def test_only_the_tables_needed_are_loaded():
    script = f"""
import sys
from lemas_tools.text.romanize import romanize
from lemas_tools.text.uroman_engine import load_full_engine
romanize(["“Don’t”", "–", "😀"], "en")
assert "uroman" not in sys.modules
for lang in {PAPER_LANGUAGES}:
    romanize(["Größe", "ещё", "trời", "我们。"], lang)
assert load_full_engine.cache_info().currsize == 0
"""
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 0
