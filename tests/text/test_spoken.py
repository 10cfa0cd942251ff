import re

import pytest
from hypothesis import given
from hypothesis import strategies as st
from num2words import num2words

from lemas_tools.text.languages import PAPER_LANGUAGES
from lemas_tools.text.lexicon import load_lexicon
from lemas_tools.text.numerals import spell_number
from lemas_tools.text.spoken import readings
from lemas_tools.text.tokens import join_words, tokenize
from tests.text.support import edge_case_text, languages, seeded

FIRST_READINGS = {
    "en": {
        "1998 cost €4.50, or 12% more": "nineteen ninety-eight cost four euros fifty, or twelve percent more",
        "KX40712": "kay ex four zero seven one two",
        "the 3rd of the 1990s": "the third of the nineteen nineties",
        "$5 million or $3bn or £0.20": "five million dollars or three billion dollars or twenty pence",
        "at 10:05 or 9:00 or 5:30pm": "at ten oh five or nine o'clock or five thirty pee em",
        "2031-03-08": "March eighth twenty thirty-one",
        "May 3, but 5 may go": "May third, but five may go",
        "10–20 km or 1 kg at -5 °C": "ten to twenty kilometers or one kilogram at minus five degrees Celsius",
        "2/3 or ¾ or 3.14": "two thirds or three quarters or three point one four",
        "R&D at the FBI & NASA": "ar and dee at the eff bee eye and NASA",
        "Mr. J. Lee, etc.": "mister jay Lee, et cetera.",
        "Henry VIII and I read Chapter I": "Henry the eighth and I read Chapter one",
        "THE CAT SAT ON MY MIX": "THE CAT SAT ON MY MIX",
        "٣٤ or ３４": "thirty-four or thirty-four",
    },
    "de": {
        "1.250,75 €": "eintausendzweihundertfünfzig Euro fünfundsiebzig",
        "€ 4,50": "vier Euro fünfzig",
        "am 3. Mai um 14:30 Uhr": "am dritten Mai um vierzehn Uhr dreißig",
        "z. B. die 80er": "zum Beispiel die achtziger",
        "Er war 30. Dann": "Er war dreißig. Dann",
    },
    "fr": {
        "1 250 ou 10 000 €": "mille deux cent cinquante ou dix mille euros",
        "le 1er à 14h30": "le premier à quatorze heures trente",
        "XIXe, n°5, Le 95%": "dix-neuvième, numéro cinq, Le quatre-vingt-quinze pour cent",
    },
    "es": {"2º y 1.ª": "segundo y primera", "21000 o 21 €": "veintiún mil o veintiún euros"},
    "pt": {"R$ 10,50": "dez reais e cinquenta centavos", "16 às 2h": "dezesseis às duas horas"},
    "it": {"l'80% del 1°": "l'ottanta per cento del primo", "1.000.000": "un milione"},
    "ru": {
        "в 1998 году": "в тысяча девятьсот девяносто восьмом году",
        "5 мая 22 км": "пятого мая двадцать два километра",
        "1 250 ₽": "тысяча двести пятьдесят рублей",
        "В 90-х 7,5%": "В девяностых семь целых пять десятых процента",
    },
    "id": {"Rp5.000 ke-3": "lima ribu rupiah ketiga", "Rp 5 juta": "lima juta rupiah"},
    "vi": {
        "2024": "hai nghìn không trăm hai mươi bốn",
        "21, 15, 105": "hai mươi mốt, mười lăm, một trăm linh năm",
        "thứ 4": "thứ tư",
    },
    "zh": {
        "2031年3月8日涨了7.5%": "二零三一年三月八日涨了百分之七点五",
        "第2次2个人": "第二次两个人",
        "10010，110，15，2200": "一万零一十，一百一十，十五，两千二百",
        "¥4.50或3-5%或1/3": "四元五角或百分之三到五或三分之一",
    },
    "nl": {"21": "eenentwintig"},
    "sw": {"12 na 3,5%": "12 na 3,5%"},
}


def get_readings(text, lang):
    return readings([token.text for token in tokenize(text)], lang)


@pytest.mark.parametrize(
    ("lang", "text", "expected"),
    [(lang, *case) for lang, cases in FIRST_READINGS.items() for case in cases.items()],
)
def test_first_reading(lang, text, expected):
    assert join_words(options[0] for options in get_readings(text, lang)) == expected


@pytest.mark.parametrize(
    ("lang", "word", "other"),
    [
        ("en", "1998", "one nine nine eight"),
        ("en", "1998", "one thousand nine hundred and ninety-eight"),
        ("en", "€4.50", "four euros and fifty cents"),
        ("en", "NASA", "en ay ess ay"),
        ("en", "St.", "street."),
        ("ru", "25", "двадцати пяти"),
        ("vi", "1000", "một ngàn"),
    ],
)
def test_alternative_readings_are_included(lang, word, other):
    assert other in get_readings(word, lang)[0][1:]


def test_ordinary_words_and_unknown_signs_are_unchanged():
    words = ["“Well-known", "naïve", "don’t", "I", "m", "iPhone", "million", "no.", "–", "😀", "", "☂x"]
    assert readings(words, "en") == [(word,) for word in words]


@pytest.mark.parametrize("lang", PAPER_LANGUAGES)
@pytest.mark.parametrize("shape", ["{}", "${}.{}", "{}%", "{}th", "{}-{}", "A{}"])
def test_huge_numbers_are_read(lang, shape):
    (options,) = readings([shape.format("7" * 5000, "8" * 5000)], lang)
    assert not re.search(r"\d", options[0])


def test_a_number_that_num2words_cannot_spell_is_read_digit_by_digit():
    assert get_readings("1,234,567", "am")[0][0] == spell_number("1234567", load_lexicon("am"), "digits")


@pytest.mark.parametrize("lang", PAPER_LANGUAGES)
def test_every_lexicon_form_can_be_spelled(lang):
    lexicon = load_lexicon(lang)
    lists = [lexicon.cardinals, lexicon.counting, lexicon.years, lexicon.days, lexicon.romans, lexicon.dotted]
    lists += [lexicon.days_before_month, lexicon.telephone, *lexicon.suffixes.values()]
    lists += [forms for _, forms in lexicon.number_rules + lexicon.roman_rules + lexicon.ordinal_rules]
    lists += [[form] for _, form in lexicon.genders + lexicon.cases]
    names = {lexicon.hour, lexicon.numerator, *lexicon.denominators}.union(*lists) - {"digits", "dialled"}
    for name in names:
        assert spell_number("123", lexicon, name) != spell_number("123", lexicon, "digits"), name
    assert len(lexicon.month_names) == 12
    assert "z" in lexicon.letter_names


@seeded
@given(st.integers(0, 3000) | st.integers(0, 10**15 - 1), st.sampled_from(["cardinal", "ordinal", "year"]))
def test_english_spelling_equals_num2words(number, form):
    assert spell_number(str(number), load_lexicon("en"), form) == num2words(number, to=form).replace(",", "")


@pytest.mark.parametrize("lang", PAPER_LANGUAGES)
def test_every_lexicon_rule_is_valid(lang):
    lexicon = load_lexicon(lang)
    rules = lexicon.number_rules + lexicon.roman_rules + lexicon.word_rules
    for pattern in [*dict(rules), *lexicon.cues.values(), *lexicon.unit_cues.values()]:
        assert not re.search(pattern, "<?>"), pattern
    for pattern, templates in lexicon.token_rules:
        assert (
            max(map(int, re.findall(r"\{(\d)", "".join(templates))), default=0) <= re.compile(pattern).groups
        )
    assert all(any(rule in rules for rules in lexicon.rules_by_word.values()) for rule in lexicon.word_rules)


@seeded
@given(st.integers(0, 10**12), st.sampled_from(["zh", "vi"]))
def test_builtin_cardinals_are_distinct_for_nearby_numbers(number, lang):
    lexicon = load_lexicon(lang)
    numbers = {number, number + 1, number + 10, number * 10}
    assert len({spell_number(str(other), lexicon) for other in numbers}) == len(numbers)


@pytest.mark.parametrize("lang", [*PAPER_LANGUAGES, "nl", "sw"])
@seeded
@given(text=edge_case_text)
def test_any_text_gets_a_few_distinct_readings_without_digits(lang, text):
    token_readings = get_readings(text, lang)
    assert len(token_readings) == len(tokenize(text))
    for options in token_readings:
        assert 1 <= len(options) == len(set(options)) <= 4
        assert lang == "sw" or not re.search(r"\d", "".join(options))


@seeded
@given(st.lists(edge_case_text, max_size=4), languages)
def test_words_need_not_come_from_the_tokeniser(words, lang):
    assert len(readings(words, lang)) == len(words)


def test_am_is_expanded_only_after_an_hour():
    assert [options[0] for options in readings(["I", "am", "up", "at", "9", "am."], "en")][1::4] == [
        "am",
        "ay em.",
    ]
    assert readings(["um", "9", "am", "Morgen"], "de")[2] == ("am",)
