"""Spelling of integers in the forms that a lexicon defines."""

import threading
from collections.abc import Iterable
from functools import cache, lru_cache
from typing import cast

from lemas_tools.text.lexicon import Lexicon, NumberForm, Spelling
from lemas_tools.text.patterns import apply_replacements, compile_pattern
from lemas_tools.text.spellers import spell_english, spell_mandarin, spell_vietnamese

# Longer numbers are treated as serial numbers and read digit by digit.
MAX_DIGITS = 15
_NUM2WORDS_CODES = {"pt": "pt_BR", "kk": "kz", "nb": "no", "nn": "no"}
_NUM2WORDS_LIMITS = {"am": 10**6}  # num2words hangs on larger numbers

# num2words shares one converter per language, and some converters are not thread-safe.
_lock = threading.Lock()


def can_spell(lang: str) -> bool:
    return _spell_basic(1, lang, "cardinal") is not None


@lru_cache(1 << 12)
def spell_number(digits: str, lexicon: Lexicon, form_name: str = "cardinal") -> str:
    """Return ASCII `digits` as words in the form `form_name`, or digit by digit if that fails."""
    form = _resolve_form(digits, lexicon, form_name)
    to = form.to or "cardinal"
    if to == "digits" or len(digits) > MAX_DIGITS:
        words = _spell_digits(digits, lexicon)
    elif to == "padded":
        words = spell_padded(digits, lexicon)
    elif to == "pairs":
        words = _spell_pairs(digits, lexicon)
    else:
        words = _spell_basic(int(digits), lexicon.lang, to, **form.options) or _spell_digits(digits, lexicon)
    return apply_replacements(words, form.replace)


def inflect_words(words: str, lexicon: Lexicon, form_name: str) -> str:
    """Apply the replacements of `form_name` to a number that is already spelled."""
    return apply_replacements(words, _resolve_form("", lexicon, form_name).replace)


def spell_forms(digits: str, lexicon: Lexicon, form_names: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(spell_number(digits, lexicon, name) for name in form_names))


def spell_padded(digits: str, lexicon: Lexicon, zero: str = "", form_name: str = "cardinal") -> str:
    """Spell each leading zero, then the remainder as a number: `05` is "zero five"."""
    rest = digits.lstrip("0")
    zeros = [zero or spell_number("0", lexicon)] * (len(digits) - len(rest))
    return lexicon.space.join([*zeros, spell_number(rest, lexicon, form_name)] if rest else zeros)


def _resolve_form(digits: str, lexicon: Lexicon, form_name: str) -> NumberForm:
    form = _merge_forms(lexicon, form_name)
    if form.when:
        form = _merge_forms(
            lexicon, " ".join(_select_form(digits, lexicon, name) for name in form_name.split())
        )
    return form


def _select_form(digits: str, lexicon: Lexicon, name: str) -> str:
    """Return the name of the form that replaces `name` for `digits`, or `name` itself."""
    conditions = _merge_forms(lexicon, name).when.items()
    return next((other for pattern, other in conditions if compile_pattern(pattern).fullmatch(digits)), name)


@cache
def _merge_forms(lexicon: Lexicon, form_name: str) -> NumberForm:
    """Return one form that applies each of the space-separated forms in `form_name` in order."""
    forms = []
    for name in form_name.split():
        form = lexicon.forms.get(name) or NumberForm(cast(Spelling, name))
        if form.to and form.to != name and form.to in lexicon.forms:
            forms.append(lexicon.forms[form.to])  # a form named after a spelling corrects num2words
        forms.append(form)
    return NumberForm(
        next((form.to for form in reversed(forms) if form.to), None),
        {name: value for form in forms for name, value in form.options.items()},
        [replacement for form in forms for replacement in form.replace],
        {pattern: other for form in forms for pattern, other in form.when.items()},
    )


def _spell_digits(digits: str, lexicon: Lexicon) -> str:
    return lexicon.space.join(_spell_basic(int(digit), lexicon.lang, "cardinal") or digit for digit in digits)


def _spell_pairs(digits: str, lexicon: Lexicon) -> str:
    """Spell two digits at a time: `747` is "seven forty-seven"."""
    pairs = (digits[max(end - 2, 0) : end] for end in range(2 - len(digits) % 2, len(digits) + 1, 2))
    return lexicon.space.join(spell_padded(pair, lexicon, lexicon.oh) for pair in pairs)


@lru_cache(1 << 14)
def _spell_basic(number: int, lang: str, to: str, **options: str | bool) -> str | None:
    if lang == "en":
        return spell_english(number, to)
    if lang == "zh":
        return spell_mandarin(number)
    if lang == "vi":
        return spell_vietnamese(number)
    from num2words import CONVERTER_CLASSES, num2words

    code = _NUM2WORDS_CODES.get(lang, lang)
    if code not in CONVERTER_CLASSES or number > _NUM2WORDS_LIMITS.get(code, number):
        return None
    try:
        with _lock:
            words = num2words(number, lang=code, to=to, **options)
    except Exception:  # the exception type for an unsupported number differs by language
        return None
    return " ".join(words.replace(",", "").split()) if isinstance(words, str) else None
