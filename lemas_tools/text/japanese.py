"""Detection of Japanese kanji, which the Mandarin dictionaries would misread."""

import regex

from lemas_tools.errors import RecordError
from lemas_tools.text.patterns import compile_lazily

_HAN = compile_lazily(regex.compile, r"\p{Han}")
_KANA_BESIDE_HAN = compile_lazily(
    regex.compile, r"\p{Han}[\p{Hiragana}\p{Katakana}]|[\p{Hiragana}\p{Katakana}]\p{Han}"
)


def find_kanji(text: str, lang: str) -> str:
    """Return the Han characters of `text` if `lang` is `ja` or kana touches one of them, else ""."""
    is_japanese = not text.isascii() and (lang == "ja" or _KANA_BESIDE_HAN.search(text))
    return "".join(_HAN.findall(text)) if is_japanese else ""


def create_kanji_error(kanji: str) -> RecordError:
    return RecordError(
        "bad_language",
        f"the text is Japanese, and this model cannot read its kanji ({kanji[:10]}); "
        "write it in kana, or pass a --model with kanji in its vocabulary",
    )
