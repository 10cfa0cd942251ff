"""Integer spelling without num2words, which lacks Mandarin, misspells Vietnamese and is slow to import."""

import re

_ENGLISH_ONES = (
    "zero one two three four five six seven eight nine ten "
    "eleven twelve thirteen fourteen fifteen sixteen seventeen eighteen nineteen"
)
_ENGLISH_BELOW_TWENTY = _ENGLISH_ONES.split()
_ENGLISH_TENS = ("twenty", "thirty", "forty", "fifty", "sixty", "seventy", "eighty", "ninety")
_ENGLISH_POWERS = (
    (10**12, "trillion"),
    (10**9, "billion"),
    (10**6, "million"),
    (1000, "thousand"),
    (100, "hundred"),
)
# The first matching ending of the cardinal is replaced.
_ENGLISH_ORDINAL_ENDINGS = {
    "one": "first",
    "two": "second",
    "three": "third",
    "ve": "fth",
    "eight": "eighth",
    "nine": "ninth",
    "y": "ieth",
    "": "th",
}
_MANDARIN_DIGITS = "零一二三四五六七八九"
_MANDARIN_POWERS = ((10**8, "亿"), (10**4, "万"), (1000, "千"), (100, "百"), (10, "十"))
_VIETNAMESE_DIGITS = ("không", "một", "hai", "ba", "bốn", "năm", "sáu", "bảy", "tám", "chín")
_VIETNAMESE_POWERS = ((10**9, "tỷ"), (10**6, "triệu"), (1000, "nghìn"))


def spell_english(number: int, to: str) -> str:
    """Return `number` as a cardinal, an ordinal or a year, as num2words spells it."""
    century, year = divmod(number, 100)
    if to == "year" and 0 < century < 100 and (century % 10 or year >= 10):
        rest = "oh-" * (year < 10) + _spell_english_cardinal(year) if year else "hundred"
        return f"{_spell_english_cardinal(century)} {rest}"
    words = _spell_english_cardinal(number)
    if to != "ordinal":
        return words
    ending = next(filter(words.endswith, _ENGLISH_ORDINAL_ENDINGS))
    return words.removesuffix(ending) + _ENGLISH_ORDINAL_ENDINGS[ending]


def _spell_english_cardinal(number: int) -> str:
    if number < 20:
        return _ENGLISH_BELOW_TWENTY[number]
    if number < 100:
        tens, ones = divmod(number, 10)
        return _ENGLISH_TENS[tens - 2] + f"-{_ENGLISH_BELOW_TWENTY[ones]}" * bool(ones)
    power, name = next(entry for entry in _ENGLISH_POWERS if number >= entry[0])
    count, rest = divmod(number, power)
    head = f"{_spell_english_cardinal(count)} {name}"
    return f"{head} {'and ' * (rest < 100)}{_spell_english_cardinal(rest)}" if rest else head


def spell_mandarin(number: int) -> str:
    return re.sub("^一十", "十", _spell_mandarin_groups(number))


def _spell_mandarin_groups(number: int) -> str:
    for power, name in _MANDARIN_POWERS:
        if number >= power:
            count, rest = divmod(number, power)
            head = ("两" if count == 2 and power >= 1000 else _spell_mandarin_groups(count)) + name
            if rest == 0:
                return head
            return head + ("零" if rest < power // 10 else "") + _spell_mandarin_groups(rest)
    return _MANDARIN_DIGITS[number]


def spell_vietnamese(number: int, follows_higher_group: bool = False) -> str:
    for power, name in _VIETNAMESE_POWERS:
        if number >= power:
            count, rest = divmod(number, power)
            head = f"{spell_vietnamese(count, follows_higher_group)} {name}"
            return f"{head} {spell_vietnamese(rest, follows_higher_group=True)}" if rest else head
    hundreds, tens, ones = number // 100, number // 10 % 10, number % 10
    words = [_VIETNAMESE_DIGITS[hundreds], "trăm"] if hundreds or follows_higher_group else []
    if tens:
        words += ["mười"] if tens == 1 else [_VIETNAMESE_DIGITS[tens], "mươi"]
    elif words and ones:
        words.append("linh")
    if ones == 5 and tens:
        words.append("lăm")
    elif ones == 1 and tens > 1:
        words.append("mốt")
    elif ones or not words:
        words.append(_VIETNAMESE_DIGITS[ones])
    return " ".join(words)
