"""Language detection from Unicode scripts."""

from collections.abc import Sequence

import regex

from lemas_tools.phonetics.pinyin import HAN
from lemas_tools.text.languages import PAPER_LANGUAGES
from lemas_tools.text.patterns import compile_lazily
from lemas_tools.text.sentences import Break

LATIN = regex.compile(r"\p{Latin}")

_CYRILLIC = compile_lazily(regex.compile, r"\p{Cyrillic}")
_LETTER = compile_lazily(regex.compile, r"\p{L}")
_OTHER_SCRIPT = compile_lazily(regex.compile, r"(?V1)[\p{L}--[\p{Latin}\p{Greek}\p{Common}]]|\p{Greek}{3}")
_UNDETERMINED = "und"
_WRITTEN_IN_HAN = {"zh", "yue", "ja", "ko", "hak", "nan", "wuu"}
_WRITTEN_IN_CYRILLIC = {"ru", "uk", "be", "bg", "mk", "sr", "kk", "ky", "mn", "tg", "tt", "ba", "cv", "uz"}
_NEVER_IN_LATIN = (_WRITTEN_IN_HAN | _WRITTEN_IN_CYRILLIC) - {"sr", "uz", "hak", "nan"}

# Tried in order. Each row: language, pattern of its distinctive letters, pattern of its alphabet.
_DISTINCTIVE_LETTERS = (
    ("ja", r"[\p{Hiragana}\p{Katakana}]", r"[\p{Hiragana}\p{Katakana}\p{Han}ー]"),
    ("ko", r"\p{Hangul}", r"[\p{Hangul}\p{Han}]"),
    ("yue", r"[嘅咗喺佢哋唔冇嘢啲嚟]", r"\p{Han}"),
    ("zh", r"\p{Han}", r"\p{Han}"),
    ("uk", r"[їєґ]", r"[а-яіїєґ]"),
    ("ru", r"[ыэё]|ь(?!о)", r"[а-яё]"),
    ("el", r"\p{Greek}{2}", r"\p{Greek}"),
    ("th", r"\p{Thai}", r"\p{Thai}"),
    ("ka", r"\p{Georgian}", r"\p{Georgian}"),
    ("hy", r"\p{Armenian}", r"\p{Armenian}"),
    ("vi", r"[ơưảấầẩẫậắằẳẵặẻếềểễệỉỏốồổỗộớờởỡợủứừửữựỷỹỵ]", r"\p{Latin}"),
)


def guess_lang(text: str) -> str | None:
    """Return the language whose distinctive letters dominate `text`, else None (as for most Latin text)."""
    text = text.lower()
    for lang, distinctive, alphabet in _DISTINCTIVE_LETTERS:
        if not regex.search(distinctive, text):
            continue
        other_letters = _LETTER.findall(regex.sub(alphabet, "", text))
        if lang == "vi":  # a Vietnamese name does not make a text Vietnamese
            is_majority = 6 * len(regex.findall(distinctive, text)) >= len(text.split())
        else:
            weight = 4 if lang in _WRITTEN_IN_HAN else 1  # one character counts as several letters
            is_majority = weight * len(regex.findall(alphabet, text)) > len(other_letters)
        if is_majority and all(map(LATIN.match, other_letters)):
            return lang
    return None


def detect_word_lang(word: str, lang: str) -> str | None:
    """Return the language of `word` in a text in `lang`, or None if it has no letters."""
    if not _LETTER.search(word) and not HAN.search(word):
        return None
    if not word.isascii():
        if HAN.search(word):
            return lang if lang in _WRITTEN_IN_HAN else "zh"
        if _CYRILLIC.search(word):
            return lang if lang in _WRITTEN_IN_CYRILLIC else "ru"
        if lang in PAPER_LANGUAGES and _OTHER_SCRIPT.search(word):  # espeak-ng would name each letter
            return guess_lang(word) or _UNDETERMINED
    return "en" if lang in _NEVER_IN_LATIN and LATIN.search(word) else lang


def fill_missing_langs(langs: Sequence[str | None], token_breaks: Sequence[Break], lang: str) -> list[str]:
    """Replace each None (a number or mark) with `lang`, unless its clause neighbours share another."""
    filled: list[str] = []
    for stop, break_after in enumerate(token_breaks, 1):
        if break_after:
            filled += _fill_clause(langs[len(filled) : stop], lang)
    return filled


def _fill_clause(langs: Sequence[str | None], lang: str) -> list[str]:
    known = [token_lang for token_lang in langs if token_lang]
    if len(known) > 1 and len(set(known)) == 1:
        return known[:1] * len(langs)
    filled: list[str] = []
    previous = None
    for index, token_lang in enumerate(langs):
        if token_lang:
            filled += [token_lang if token_lang == previous else lang] * (index - len(filled)) + [token_lang]
            previous = token_lang
    return filled + [lang] * (len(langs) - len(filled))
