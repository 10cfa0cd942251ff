"""Examples of each class of written form, and of agreement, as `synth` reads them."""

import pytest

from lemas_tools.phonetics.pinyin import to_pinyin
from lemas_tools.text.romanize import romanize
from tests.phonetics.support import make_sentence

SPOKEN_FORMS = {
    "en": {
        "a 3.5-star inn, 2.5x more": "a three point five star inn, two point five ex more",
        "$30/year, $4M, $2.25/hr": "thirty dollars per year, four million dollars, "
        "two dollars twenty-five cents per hour",
        "mid-1970s—a boom": "mid nineteen seventies—a boom",
        "-2/3, 5 1/2 lbs, 1/2 oz": "minus two thirds, five and a half pounds, half an ounce",
        "won 4-1 in 4:3": "won four to one in four to three",
        "1:02:03": "one hour two minutes and three seconds",
        "555-0142 or 1914-1918": "five five five zero one four two or nineteen fourteen to nineteen eighteen",
        "3/14/07, Feb. 2, 9 Oct 1999": "March fourteenth oh seven, February second, "
        "the ninth of October nineteen ninety-nine",
        "2 cm³, 9 m/s², 4 sq ft": "two cubic centimeters, nine meters per second squared, four square feet",
        "7 CZK, 1 kWh": "seven Czech korunas, one kilowatt hour",
        "On Oak St. We met Dr. Ng at Oak Dr.": "On Oak street. We met doctor Ng at Oak drive.",
        "### the #3 seed": "the number three seed",
        "don`t go t' town": "don't go to' town",
        "a $5 bill, $2 million dollars, 6'1": "a five dollar bill, two million dollars, six foot one",
        "between 5-8, 2x4 cm, 7 - 2 = 5": "between five and eight, two by four centimeters, "
        "seven minus two equals five",
        "the book I read, Rocky II, Leo X": "the book I read, Rocky two, Leo the tenth",
        "Sat, 3 May; he sat 3 in a row": "Saturday, the third of May; he sat three in a row",
        "Reno, NV 89501": "Reno, Nevada eight nine five zero one",
        "to_do@mail.io": "to underscore do at mail dot io",
        "Part C, 4Q25": "Part see, the fourth quarter of twenty-five",
    },
    "de": {
        "1 Milliarde, mit 1 Katze, für 1 Tag": "eine Milliarde, mit einer Katze, für einen Tag",
        "der 2. Juni, vom 3.-5. Mai": "der zweite Juni, vom dritten bis fünften Mai",
        "seit dem 03.10.1990": "seit dem dritten Oktober neunzehnhundertneunzig",
        "2,5 Mio. € und 1/2 Stunde": "zwei Komma fünf Millionen Euro und eine halbe Stunde",
        "Poststr. 2, 3x, unter Karl V.": "Poststraße zwei, dreimal, unter Karl dem fünften.",
        "089 12-34-56": "null acht neun eins zwei drei vier fünf sechs",
    },
    "es": {
        "31 mesas, 300 mil personas, 1 día": "treinta y una mesas, trescientas mil personas, un día",
        "2.000.000 £ y 3 M€": "dos millones de libras y tres millones de euros",
        "3/14 y 1/2 h": "tres catorceavos y media hora",
        "el 21.º día, 18.ª, 1234567": "el vigésimo primer día, decimoctava, "
        "un millón doscientos treinta y cuatro mil quinientos sesenta y siete",
        "$50 pesos a las 9 a. m. hoy": "cincuenta pesos a las nueve de la mañana hoy",
        "2 h 5 min, 2 3/4 kg": "dos horas y cinco minutos, dos y tres cuartos de kilogramo",
        "la Lic. Gil, s. XIX": "la licenciada Gil, siglo diecinueve",
        "2'5 kg el 3-IV-2001, red 5G": "dos coma cinco kilogramos el tres de abril de dos mil uno, "
        "red cinco ge",
        "Felipe V en 2021 había": "Felipe quinto en dos mil veintiuno había",
    },
    "fr": {
        "21 voitures, 1 homme": "vingt et une voitures, un homme",
        "2 000 000 €": "deux millions d'euros",
        "les 3/4 mai": "les trois quatre mai",
        "01 23 45 67 89": "zéro un vingt-trois quarante-cinq soixante-sept quatre-vingt-neuf",
    },
    "it": {
        "1 miliardo, 1 casa, 1 zaino": "un miliardo, una casa, uno zaino",
        "fa 30°, il 3° piano, la V classe": "fa trenta gradi, il terzo piano, la quinta classe",
        "5 ha di vigna, ma 5 ha senso": "cinque ettari di vigna, ma cinque ha senso",
        "l'art. 2, l'8%, un 23enne": "l'articolo due, l'otto per cento, un ventitreenne",
        "lun 3 feb, erano otto. 2 restano": "lunedì tre febbraio, erano otto. due restano",
        "€ 3 mln": "tre milioni di euro",
    },
    "pt": {"2 casas, 2 dias, 200 £": "duas casas, dois dias, duzentas libras", "2/15": "dois quinze avos"},
    "ru": {
        "2 книги, 1 окно, за 1 мин": "две книги, одно окно, за одну минуту",
        "до 3 км, к 2 кг, с 5 детьми": "до трёх километров, к двум килограммам, с пятью детьми",
        "в 1812 г. и в XIX веке": "в тысяча восемьсот двенадцатом году и в девятнадцатом веке",
        "до 2,5 кг, к 9 мая, при Петре I": "до двух целых пяти десятых килограмма, "
        "к девятому мая, при Петре первом",
        "21-летний, 50 кв. м, 5 тыс.руб": "двадцатиоднолетний, "
        "пятьдесят квадратных метров, пять тысяч рублей",
        "в XIX–XX вв. и в 2019г": "в девятнадцатом двадцатом веках и в две тысячи девятнадцатом году",
        "музей им. Чехова дал им. Они": "музей имени Чехова дал им. Они",
        "3 млрд руб. в 80-е годы": "три миллиарда рублей в восьмидесятые годы",
    },
    "id": {
        "Rp 2 jt pukul 09.15": "dua juta rupiah pukul sembilan lima belas",
        "anak2 3x": "anak-anak tiga kali",
    },
    "vi": {
        "ngày 2/9, 3tr5": "ngày hai tháng chín, ba triệu năm trăm nghìn",
        "quý II/2020, 1 000 đ": "quý hai năm hai nghìn không trăm hai mươi, một nghìn đồng",
        "20k/kg": "hai mươi nghìn trên ki lô gam",
    },
    "zh": {
        "以2-1获胜，09年，尾号4321": "以二比一获胜，零九年，尾号四三二一",
        "5元/斤，3*4，上半场0-1": "五元每斤，三乘四，上半场零比一",
        "20ms和300dpi": "二十毫秒和三零零dpi",
    },
}


@pytest.mark.parametrize(
    ("lang", "text", "expected"),
    [(lang, *case) for lang, cases in SPOKEN_FORMS.items() for case in cases.items()],
)
def test_spoken_form(lang, text, expected):
    assert make_sentence(text, lang).spoken == expected


@pytest.mark.parametrize(
    ("text", "index", "expected"),
    [
        *(
            ("他还没还贷", 1, "hai2"),
            ("他还没还贷", 3, "huan2"),
            ("头发太长", 3, "chang2"),
            ("你得去", 1, "dei3"),
        ),
        *(("轻轻地说", 2, "de5"), ("一块地", 2, "di4"), ("第五行", 2, "hang2"), ("他种了花", 1, "zhong4")),
    ],
)
def test_polyphones_are_read_in_context(text, index, expected):
    assert to_pinyin(text)[index] == expected
    assert romanize(list(text), "zh")[index] == expected[:-1]
