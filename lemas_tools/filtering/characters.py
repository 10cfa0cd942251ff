"""The characters that are allowed in a transcript, and those that count as symbols."""

import re
from functools import cache

import regex

from lemas_tools.errors import UsageError

ANY_SCRIPT = "any"
_EMOJI = r"\p{Emoji_Presentation}\p{Extended_Pictographic}\ufe0f\u20e3"
_ENCODING_ARTIFACTS = r"\ufffd\p{Cc}\p{Co}\p{Cn}"  # typical of incorrectly decoded text
_PUNCTUATION = r"\p{Terminal_Punctuation}\p{Quotation_Mark}\p{Pd}¿¡…·・《》〈〉()（）\u0f0b"
_SPEECH_CHARACTER = regex.compile(rf"[\p{{L}}\p{{M}}\p{{N}}\p{{Cf}}\s{_PUNCTUATION}]")

# The most common characters, as ranges, which match many times faster than Unicode properties.
_COMMON_PUNCTUATION = " .,;:!?'\"()¿¡«»‘’“”„…–—，。、！？：；-"
_COMMON_LETTERS = {"latin": "0-9A-Za-zÀ-ÖØ-öø-ɏḀ-ỹ", "cyrillic": "Ѐ-џ", "han": "\u4e00-\u9fa5"}


class Alphabet:
    """Latin plus the scripts in `names`. `any` allows every script, and `emoji` allows emoji."""

    def __init__(self, names: str) -> None:
        self.names = names
        allowed = set(names.lower().replace(",", " ").split())
        scripts = sorted(allowed - {ANY_SCRIPT, "emoji"} | {"latin", "common", "inherited"})
        for script in scripts:
            if not _is_script(script):
                raise UsageError(f"{script!r} is not a Unicode script such as Greek or Han, `any` or `emoji`")
        letters = "".join(rf"\p{{Script={script}}}" for script in scripts)
        disallowed_letters = "" if ANY_SCRIPT in allowed else rf"[\p{{L}}--[{letters}]]"
        emoji = "" if "emoji" in allowed else _EMOJI
        self._forbidden = regex.compile(
            rf"[[{_ENCODING_ARTIFACTS}{emoji}{disallowed_letters}]--[\s©®™‼⁉]]", regex.V1
        )
        common = "".join(
            row for name, row in _COMMON_LETTERS.items() if name in scripts or not disallowed_letters
        )
        self.is_plain = re.compile(f"[{common}][{common}{_COMMON_PUNCTUATION}]*").fullmatch
        self._ordinary_characters: set[str] = set()

    def find_unusual(self, text: str) -> str:
        """Return the symbols and forbidden characters in `text`."""
        unknown = set(text) - self._ordinary_characters
        self._ordinary_characters.update(
            c for c in unknown if _SPEECH_CHARACTER.match(c) and not self.find_forbidden(c)
        )
        return (
            ""
            if unknown <= self._ordinary_characters
            else "".join(c for c in text if c not in self._ordinary_characters)
        )

    def find_forbidden(self, text: str) -> str:
        return "".join(dict.fromkeys(self._forbidden.findall(text)))


get_alphabet = cache(Alphabet)


def count_symbols(text: str) -> int:
    return len(_SPEECH_CHARACTER.sub("", text))


def _is_script(name: str) -> bool:
    try:
        return name.isidentifier() and bool(regex.compile(rf"\p{{Script={name}}}"))
    except regex.error:
        return False
