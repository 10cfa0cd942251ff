import re
from dataclasses import replace
from itertools import accumulate

import pytest

from lemas_tools.phonetics.chunks import split_sentences
from lemas_tools.phonetics.codec import to_codec_symbols
from lemas_tools.phonetics.f5 import tokenize_f5
from lemas_tools.phonetics.lemas import to_lemas_symbols
from lemas_tools.phonetics.reading import read_words
from lemas_tools.phonetics.runs import to_phone_symbols
from lemas_tools.phonetics.sentence import Sentence, Word
from tests.phonetics.support import VocabularyExcept, load_cases, load_vocabulary, make_sentence

pytestmark = pytest.mark.conformance


def remove_brackets(symbols):
    """The reference implementations merge the brackets of `(twice)` with its first and last phone."""
    unfused = {"(t": "t", "s)": "s", "(en)(t": "(en)t", "(en)s)": "(en)s"}
    return [unfused.get(symbol, symbol) for symbol in symbols]


def make_reference_sentence(row):
    """The reference passes digits to espeak-ng, and reads some Chinese numbers digit by digit."""
    if row["lang"] == "zh":
        return make_sentence(row["text"].replace("305", "三零五").replace("2000", "二零零零"), "zh")
    normalized = make_sentence(row["text"], row["lang"])
    if not re.search(r"(?<!#)\d", row["text"]):
        return normalized
    return Sentence(tuple(replace(word, spoken=word.text) for word in normalized.words), normalized.lang)


def test_lemas_tts_tokens():
    rows = load_cases("lemas-tts/frontend.jsonl")
    assert len(rows) == 77
    for row in rows:
        known = VocabularyExcept("(zh)") if row["role"] == "edit" else VocabularyExcept()
        symbols = to_lemas_symbols(make_reference_sentence(row), known, row["role"])
        assert symbols == (remove_brackets(row["tokens"]), []), row["text"]


def test_lemas_tts_ids_where_the_vocabulary_has_every_token():
    tokens = load_vocabulary("lemas-tts/vocab.standin.txt")
    rows = [
        row for row in load_cases("lemas-tts/frontend.jsonl") if 0 not in row["ids"] and row["role"] != "edit"
    ]
    assert len(rows) > 60
    for row in rows:
        symbols = to_lemas_symbols(make_reference_sentence(row), set(tokens), row["role"])
        assert [tokens.index(token) for token in symbols.known] == row["ids"], row["text"]


def test_f5_tokens():
    rows = load_cases("f5-tts/tokeniser.jsonl")
    assert len(rows) == 16
    for row in rows:
        assert tokenize_f5(row["text"], iter(())) == row["tokens"]


def test_splits_include_those_of_f5_and_sentence_ends():
    limits = [("en", 2.2), ("en", 5), ("zh", 2), ("en", 4)]
    for row, (lang, limit) in zip(load_cases("f5-tts/chunks.jsonl"), limits, strict=True):
        words = read_words(row["text"], lang)
        parts = split_sentences(words, lang, limit)
        assert [word for chunk in parts for word in chunk.words] == words
        assert get_split_offsets(row["chunks"]) <= get_split_offsets(chunk.text for chunk in parts)
        assert all(chunk.words[-1].break_after for chunk in parts)


def get_split_offsets(chunks):
    return set(accumulate(len(chunk.replace(" ", "")) for chunk in chunks))


def make_editor_words(lang, text):
    """The cases contain prepared runs, so the text between two tags is one word, without normalization."""
    parts = re.split(r"#(\d)", text)
    pauses = [*map(int, parts[1::2]), 0]
    return [Word(chunk, chunk, lang, pause=pause) for chunk, pause in zip(parts[::2], pauses, strict=True)]


def test_codec_symbols():
    rows = load_cases("lemas-edit/text.jsonl")
    assert len(rows) == 23
    for row in rows:
        if "voicecraft_text" in row:
            symbols = to_codec_symbols(
                read_words(row["voicecraft_text"], "en"), VocabularyExcept("(en)")
            ).known
        elif row["runs"][0][1].startswith("今天"):  # of the two forms of Mandarin, we use pinyin
            symbols = [
                "(cmn)",
                *(s.replace(" ", "_") for s in to_phone_symbols(row["runs"][0][1], "zh", ",")),
            ]
        else:
            words = [word for run in row["runs"] for word in make_editor_words(*run)]
            symbols = to_codec_symbols(words, VocabularyExcept()).known
        assert symbols == remove_brackets(row["symbols"]), row


def test_codec_symbols_from_plain_text():
    for row in load_cases("lemas-edit/text.jsonl")[:12]:
        [(lang, text)] = row["runs"]
        assert to_codec_symbols(read_words(text, lang), VocabularyExcept()).known == remove_brackets(
            row["symbols"]
        )
