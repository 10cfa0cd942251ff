"""IPA phonemization with libespeak-ng, in the format that the models were trained on."""

import ctypes
import re
import threading
import unicodedata
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

import espeakng_loader

from lemas_tools.errors import RecordError, UnavailableError

GAP = " "
MARKS = frozenset(';:,.!?¡¿—…"«»“”(){}[]')

_VOICES = {"en": "en-us", "pt": "pt-br", "zh": "cmn", "no": "nb"}
_SYNCHRONOUS, _DO_NOT_EXIT, _UTF8 = 2, 0x8000, 1
_IPA_WITH_UNDERSCORES = ord("_") << 8 | 2
_MARK_SPLITTER = re.compile(f"( ?[{re.escape(''.join(MARKS))}] ?)")
_UNPRINTABLE = re.compile(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff]")  # NUL ends the text and \x01 is a command
_OVERLONG_WORD = re.compile(r"\S{50}(?=\S)")  # espeak-ng has fixed buffers for a word
_PHONE = re.compile(r"\([a-z-]+\)|[^_(]+")
_STRESS = re.compile(r"[ˈˌ'-]")
# Numbers that espeak-ng pronounces correctly as digits but not as words.
_NUMBER_REPAIRS = {
    "en": (re.compile(r"(?<=ty)-(?=(?:one|two|three|four|five|six|seven|eight|nine)\b)"), " "),
    "de": (re.compile(r"(und|hundert|tausend)(?=vier)"), r"\1 "),
    "ru": (re.compile(r"\b[Сс]орок\b"), "40"),
}

# The library keeps its voice, its text position and its output in globals.
_lock = threading.Lock()
_current_voice: str | None = None


def phonemize_text(text: str, lang: str, *, stress: bool = False) -> list[str]:
    """Return phones, with GAP between words, MARKS in position, and language flags such as `(en)`.

    A pair of flags surrounds a span that espeak-ng detects as another language. With `stress`, a stressed
    vowel starts with `ˈ` or `ˌ`. Each segment between two marks is phonemized separately.
    """
    text = unicodedata.normalize("NFC", " ".join(_UNPRINTABLE.sub(" ", text).split()))
    if lang in _NUMBER_REPAIRS:
        pattern, replacement = _NUMBER_REPAIRS[lang]
        text = pattern.sub(replacement, text)
    symbols: list[str] = []
    for index, segment in enumerate(_MARK_SPLITTER.split(text)):
        if index % 2:
            symbols += segment
        elif segment:
            symbols += _phonemize_segment(_OVERLONG_WORD.sub(r"\g<0> ", segment), lang, stress)
    return symbols


def parse_language_flag(symbol: str) -> str | None:
    """Return the language that a flag such as `(en)` switches to, or None for any other symbol."""
    if len(symbol) < 4 or symbol[0] != "(":
        return None
    code = symbol[1:-1].partition("-")[0]
    return "zh" if code == "cmn" else code


@contextmanager
def use_voice(lang: str) -> Iterator[ctypes.CDLL]:
    """Lock the library, set its voice to `lang`, and yield it."""
    global _current_voice
    with _lock:
        library = _load_library()
        if lang != _current_voice:
            _current_voice = None
            if not lang.isalpha() or library.espeak_SetVoiceByName(_VOICES.get(lang, lang).encode()):
                raise RecordError("bad_language", f"espeak-ng cannot pronounce the language {lang!r}")
            _current_voice = lang
        yield library


@cache
def _load_library() -> ctypes.CDLL:
    library = ctypes.CDLL(espeakng_loader.get_library_path())
    library.espeak_TextToPhonemes.restype = ctypes.c_char_p
    data_directory = espeakng_loader.get_data_path()
    if library.espeak_Initialize(_SYNCHRONOUS, 0, data_directory.encode(), _DO_NOT_EXIT) <= 0:
        raise UnavailableError(
            f"espeak-ng cannot read {data_directory}; reinstall espeakng-loader on a shorter path"
        )
    return library


def _phonemize_segment(text: str, lang: str, stress: bool) -> list[str]:
    encoded = text.encode()
    position = ctypes.c_char_p(encoded)
    clauses = []
    with use_voice(lang) as library:
        while position:  # each call reads one clause and advances the pointer
            clauses.append(
                library.espeak_TextToPhonemes(ctypes.byref(position), _UTF8, _IPA_WITH_UNDERSCORES)
            )
    phones: list[str] = []
    for word in b" ".join(filter(None, clauses)).decode(errors="ignore").split():
        word_phones = (
            phone if stress or phone[0] == "(" else _STRESS.sub("", phone) for phone in _PHONE.findall(word)
        )
        phones += [GAP, *filter(None, word_phones)]
    return phones[1:]
