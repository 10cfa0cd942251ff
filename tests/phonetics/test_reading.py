from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lemas_tools.errors import RecordError
from lemas_tools.phonetics.reading import guess_lang, read_words, strip_markup
from lemas_tools.text.tokens import tokenize
from tests.phonetics.support import make_sentence


def get_field_values(field, text, lang="en", **options):
    return [getattr(word, field) for word in read_words(text, lang, **options)]


@pytest.mark.parametrize(
    ("text", "plain"),
    [
        ("Wait #2 now", "Wait now"),
        ("wait#2now", "wait now"),
        ("Wait #2, now [1s].", "Wait, now."),
        ('He said [#1] "go"', 'He said "go"'),
        ("We are #1 in sales, #2 in size", "We are #1 in sales, #2 in size"),
        ("#1 hits: tracks #2, #3 and #4. 排名#1", "#1 hits: tracks #2, #3 and #4. 排名#1"),
        ("So, #2 what now? #4", "So, what now?"),
        ("等一下#2我来", "等一下我来"),
        (r"#12 #5 #1.5 \#1 \[2s] [sic] (a)", "#12 #5 #1.5 #1 [2s] [sic] (a)"),
        ("[300ms] [SQL](sequel)'s end [1.5s]", "SQL's end"),
        ("One. [1s]\r\n\r\nTwo", "One.\r\n\r\nTwo"),
    ],
)
def test_plain_text(text, plain):
    assert strip_markup(text) == plain


def test_pitfall_29_pauses_and_silences_attach_to_the_preceding_word():
    first, second, third = read_words("[300ms] #3 One [#1] two, [1.5s] [0,5 s] three", "en")
    assert (first.silence_before, first.pause_before, first.pause) == (0.3, 3, 1)
    assert (first.silence, second.silence, third.silence) == (None, 2.0, None)


def test_markup_can_be_turned_off():
    assert get_field_values("text", "#1 [a](b", markup=False) == ["#1", "[a](b"]


@pytest.mark.parametrize(
    "text",
    [
        *("[a]()", "[](b)", "[a](b", "[a](/b)", "[a](//)", "[a [b](c) d](lang=fr)", "[1990s]", "[a](lang=)"),
        *("[银行](hang2)", "[行](hang7)", "[行](/xaŋ/)", "[Sio](/ʃɪ/)bhan", "[a](...)", "[a](b)-[c](d)"),
    ],
)
def test_malformed_markup_is_rejected(text):
    with pytest.raises(RecordError):
        read_words(text, "en")


def test_pitfall_28_numbers_are_read_in_the_language_of_the_record():
    assert make_sentence("2031年3月8日涨了7.5%", "zh").spoken == "二零三一年三月八日涨了百分之七点五"
    assert make_sentence("1.250,75 €", "de").spoken == "eintausendzweihundertfünfzig Euro fünfundsiebzig"
    assert make_sentence("看NBA, 5 km，iPhone 15。", "zh").spoken == "看NBA,五公里，iPhone十五。"


def test_pitfall_28_one_word_can_be_overridden():
    assert get_field_values("phonemes", "行[行](hang2)，[女儿](Nü3er2)", "zh") == [
        None,
        "hang2",
        "nv3",
        "er2",
    ]
    assert get_field_values("phonemes", '"[Siobhan](/ʃɪvɔːn/)," she said') == ["ʃɪvɔːn", None, None]
    assert get_field_values("spoken", "([SQL](sequel 2)'s) [New York](the city)!") == [
        "(sequel twos)",
        "the city!",
        "",
    ]
    assert get_field_values("spoken", "[the docs](https://example.org/a)") == ["the", "docs"]


def test_table_ignores_case_and_markup_and_longer_entries_take_precedence():
    table = {"sql": "sequel", "SQL Server": "the server", "行": "xing2", "银行": "yin2 hang2", "C++": "see"}
    spoken = make_sentence(
        "Sql, [SQL](squeal) (sql server) SQL. Server MySQL c++", pronunciations=table
    ).spoken
    assert spoken == "sequel, squeal (the server) sequel. Server MySQL see"
    assert get_field_values("phonemes", "“银行”银，行", "zh", pronunciations=table) == [
        "yin2",
        "hang2",
        None,
        "xing2",
    ]


def test_code_switching():
    assert make_sentence("Say [j'ai 3](lang=French) 3 times").spoken == "Say j'ai trois three times"
    assert get_field_values("lang", "On 5月 say привет") == ["en", "zh", "zh", "en", "ru"]
    assert get_field_values("lang", "XIX век и Windows", "ru") == ["ru", "ru", "ru", "en"]
    assert make_sentence("他说：I have 3.", "zh").spoken == "他说：I have three."
    assert get_field_values("lang", "日本の", "ja") == ["ja"] * 3


def test_capitals_and_emphasis_are_not_spelled_out():
    assert make_sentence("Say NO to *this* A4 by Henry VIII").spoken.startswith(
        "Say NO to this eigh four by Henry"
    )


def test_spaces_are_kept_beside_wide_punctuation():
    assert make_sentence("他说hello world。好", "zh").text == "他说hello world。好"


@pytest.mark.parametrize(
    ("text", "lang"),
    [
        *(("我用Python写", "zh"), ("こんにちは世界", "ja"), ("Ты здесь?", "ru"), ("Київ", "uk")),
        *(("Bạn có thể mở cửa", "vi"), ("Hola.", None), ("Добро утро", None), ("42", None), ("", None)),
        ("The sign on the door said 好 in red paint", None),
    ],
)
def test_guess_lang(text, lang):
    assert guess_lang(text) == lang


FRAGMENTS = ["a", "Dr.", "3", "行", "да", " ", "\n", ".", "，", '"', "[", "]", "(", ")", "#", "#2", "\\", "*"]
MARKUP = ["[1s]", "[b c](/d/)", "[行](hang2)", "[e f](g)", "[h](lang=fr)", "[ i ](j k)"]


@settings(max_examples=300)
@given(st.lists(st.sampled_from(FRAGMENTS + MARKUP)).map("".join), st.sampled_from(["en", "zh", "ru"]))
def test_words_are_the_tokens_of_the_plain_text(text, lang):
    with suppress(RecordError):
        words = read_words(text, lang, {"a": "b", "行行": "xing2 xing2"})
        assert [word.text for word in words] == [token.text for token in tokenize(strip_markup(text))]
