import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from lemas_tools.errors import RecordError
from lemas_tools.model_check import espeak
from lemas_tools.phonetics.codec import get_codec_pause_mark, to_codec_symbols
from lemas_tools.phonetics.espeak import phonemize_text
from lemas_tools.phonetics.f5 import to_f5_symbols
from lemas_tools.phonetics.lemas import get_pause_mark, to_lemas_symbols
from lemas_tools.phonetics.phrases import lookup_longest_phrase
from lemas_tools.phonetics.pinyin import split_syllable, to_pinyin
from lemas_tools.phonetics.reading import read_words
from lemas_tools.text.languages import PAPER_LANGUAGES
from tests.phonetics.support import VocabularyExcept, make_sentence

FULL_VOCABULARY = VocabularyExcept()


def get_lemas_tokens(text, lang="en", vocabulary=FULL_VOCABULARY):
    known, unknown = to_lemas_symbols(make_sentence(text, lang), vocabulary, "edit")
    return " ".join(known).replace(f"({lang})", ""), unknown


def test_phonemize_keeps_marks_flags_and_stress():
    assert "|".join(phonemize_text("Team, ja!", "de", stress=True)) == "(en)|t|ˈiː|m|(de)|,| |j|ˈɑː|!"
    assert phonemize_text("one\0two", "en") == phonemize_text("one two", "en")
    with pytest.raises(RecordError, match="cannot pronounce"):
        phonemize_text("a", "qqq")


@pytest.mark.parametrize(
    ("number_words", "lang", "expected_phones"),
    [("forty-two", "en", "i tuː"), ("zweiundvierzig", "de", "f"), ("сорок", "ru", "sor")],
)
def test_number_words_are_pronounced_like_digits(number_words, lang, expected_phones):
    assert expected_phones in "".join(phonemize_text(number_words, lang))


def test_phonemization_and_synthesis_are_thread_safe():
    jobs = [("Das Team spielt 3", lang) for lang in PAPER_LANGUAGES]
    expected = [phonemize_text(*job) for job in jobs]

    def speak_then_phonemize(job):
        assert len(espeak.synthesize_speech("Hello there", "en")) > espeak.SAMPLE_RATE // 2
        return phonemize_text(*job)

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(speak_then_phonemize, jobs[::-1] * 3)) == expected[::-1] * 3


def test_front_end_prints_nothing_and_imports_no_slow_module():
    code = (
        "import sys; from lemas_tools.phonetics import lemas, reading, sentence\n"
        "for lang in 'en', 'ru', 'zh':\n"
        "    words = tuple(reading.read_words('Hi 3 好 да', lang))\n"
        "    lemas.to_lemas_symbols(sentence.Sentence(words, lang), (), 'target')\n"
        "assert not {'numpy', 'pypinyin'} & set(sys.modules)"
    )
    result = subprocess.run([sys.executable, "-c", code], capture_output=True)
    assert (result.returncode, result.stdout, result.stderr) == (0, b"", b"")


def test_bisecting_the_phrase_tables_equals_importing_them():
    from pypinyin_dict.phrase_pinyin_data import large_pinyin_9, large_pinyin_10

    for part in (large_pinyin_9, large_pinyin_10):
        entries = list(part.phrases_dict.items())
        for phrase, reading in [*entries[::200], entries[-1]]:
            assert lookup_longest_phrase(phrase + "x") == [choices[0] for choices in reading]
    assert lookup_longest_phrase("\U0010ffff" * 2) == lookup_longest_phrase("!!") == []


def test_pinyin():
    assert to_pinyin("银行a行走") == ["yin2", "hang2", "", "xing2", "zou3"]
    assert to_pinyin("虎头虎脑") == ["hu3", "tou2", "hu2", "nao3"]
    assert to_pinyin("一下") == ["yi1", "xia4"]
    assert to_pinyin("一下，看一看", for_editor=True) == ["yi2", "xia4", "", "kan4", "yi5", "kan4"]
    split = [" ".join(split_syllable(s)) for s in ("you3", "qu4", "dui4", "wo3", "an1", "yuan2")]
    assert split == ["y iou3", "q v4", "d uei4", "w uo3", " an1", "y van2"]


def test_reference_implementation_bugs_are_fixed():
    assert get_lemas_tokens("[#2] go (twice)") == ("#2 ɡ oʊ _ t w aɪ s ,", [])
    assert get_lemas_tokens("Dr. Lee has 3.5")[0].count(",") == 1
    assert get_lemas_tokens("，呣10.25", "zh") == (",  en2 _ sh i2 _ d ian3 _  er4 _ w u3 .", [])


def test_pitfall_28_overrides_reach_the_tokens():
    english = {"_", ",", '"', *(f"(en){phone}" for phone in ("ʃ", "ɪ", "v", "ɔː", "n", "ɡ", "ɹ", "eɪ"))}
    assert get_lemas_tokens('"[Siobhan Gray](/ʃɪˈvɔːn greɪ/),"', "en", english) == (
        '" ʃ ɪ v ɔː n _ ɡ ɹ eɪ , " ,',
        [],
    )
    assert get_lemas_tokens("银[行](xing2)", "zh") == ("y in2 _ x ing2 .", [])
    assert get_lemas_tokens("go [oui](lang=fr)") == ("ɡ oʊ _ (fr)w (fr)i ,", [])
    overridden, plain = (
        to_codec_symbols(read_words(t, "zh"), FULL_VOCABULARY) for t in ("银[行](xing2)", "银形")
    )
    assert overridden == plain


def test_pitfall_28_unknown_symbols_are_reported():
    assert get_lemas_tokens("go", "en", VocabularyExcept("(en)oʊ")) == ("ɡ ,", ["(en)oʊ"])
    assert get_lemas_tokens("go \ue000", "en", VocabularyExcept("(en)\ue000")) == ("ɡ oʊ ,", ["(en)\ue000"])
    assert get_lemas_tokens("好🙂", "zh", VocabularyExcept("(zh)🙂")) == ("h ao3 .", ["(zh)🙂"])
    assert to_codec_symbols(read_words("go; #2 go", "en"), {"(en)", "ɡ", "_"}) == (
        ["(en)", "ɡ", "_", "ɡ"],
        ["oʊ"] * 2,
    )


def test_marks_that_the_vocabulary_lacks_become_untagged_marks():
    vocabulary = VocabularyExcept("(es)¿", "(es);", "(es)«", "(es)»")
    assert get_lemas_tokens("¿Sí; «no»?", "es", vocabulary) == ('s i , " n o " ?', [])


@pytest.mark.parametrize(("text", "lang"), [("Hallo", "nl"), ("Say ไทย", "en"), ("Say שלום", "en")])
def test_other_languages_are_rejected(text, lang):
    with pytest.raises(RecordError, match="LEMAS-TTS speaks"):
        get_lemas_tokens(text, lang)
    with pytest.raises(RecordError, match="VoiceCraft speaks en"):
        to_codec_symbols(read_words(text, lang), set())


def test_pause_marks_from_gaps():
    assert [get_pause_mark(gap) for gap in (0.39, 0.45, 0.9, 1.6, 3.2)] == [0, 1, 2, 3, 4]
    assert [get_codec_pause_mark(gap) for gap in (0.5, 0.51, 1.49, 1.5, 2.5, 2.51)] == [0, 2, 2, 3, 3, 4]


def test_f5_joins_before_tokenising():
    def get_f5_text(prompt, target, lang="en", **options):
        known, unknown = to_f5_symbols(
            make_sentence(prompt, lang), make_sentence(target, lang), VocabularyExcept("«", "🙂"), **options
        )
        return "".join(known), unknown

    assert (
        get_f5_text("Hi", "Wait #2 for 3")
        == get_f5_text("Hi.", "Wait, for three")
        == ("Hi.  Wait, for three", [])
    )
    assert get_f5_text("好。", "行[行](hang2)[的](de5)", "zh") == (" hao3。 xing2 hang2 de", [])
    assert get_f5_text("Ja", "«Fähre🙂", "de") == ("Ja.  Fä hre", ["🙂"])
    assert get_f5_text("Ja", "Fähre", "de", per_character=True) == ("Ja.  Fähre", [])
    assert get_f5_text("Hi", "[Sean](/ʃɔːn/)") == ("Hi.  Sean", ["/ʃɔːn/"])


@given(st.text(max_size=40), st.sampled_from(PAPER_LANGUAGES))
def test_any_text_gives_well_formed_tokens_or_a_record_error(text, lang):
    with suppress(RecordError):
        utterance = make_sentence(text, lang)
        assert to_f5_symbols(utterance, utterance, FULL_VOCABULARY).unknown == []
        tokens = to_lemas_symbols(utterance, FULL_VOCABULARY, "target").known
        assert tokens[-1] in ",." and tokens[0] != "_" and "_ _" not in " ".join(tokens)
        assert "" not in to_codec_symbols(utterance.words, FULL_VOCABULARY).known
