"""Convert the lyrics of a chunk to Kokoro's input words."""

import re
from collections.abc import Sequence
from dataclasses import replace

from lemas_tools.errors import RecordError
from lemas_tools.models.kokoro.voices import DEFAULT_VOICES
from lemas_tools.music.notes import Note
from lemas_tools.phonetics.reading import read_words
from lemas_tools.phonetics.sentence import Word
from lemas_tools.phonetics.sung import parse_solfege, tokenize_lyrics
from lemas_tools.text.sentences import Break

_MIN_BREATH_SECONDS = 0.15
_WORDS_PER_PHRASE = 24
_PUNCTUATION = re.compile(r"^[^\w'’]+|[^\w'’]+$")
_SOLFEGE_VOWELS = {"a": "ɑ", "e": "eɪ", "i": "i", "o": "oʊ", "u": "u"}


def phonemize_lyrics(lyrics: Sequence[Sequence[Note]], lang: str) -> list[list[Word]]:
    """Return the words of each lyric, given as its notes. Breaks follow rests, not punctuation."""
    words_by_lyric, word_count = [], 0
    for notes, next_notes in zip(lyrics, [*lyrics[1:], None], strict=True):
        words = _phonemize_lyric(notes[0].lyric, lang)
        word_count += len(words)
        if words and next_notes and next_notes[0].start - notes[-1].end >= _MIN_BREATH_SECONDS:
            pause, word_count = (1, 0) if word_count >= _WORDS_PER_PHRASE else (0, word_count)
            words[-1] = replace(words[-1], break_after=Break.CLAUSE, pause=pause)
        words_by_lyric.append(words)
    return words_by_lyric


def phonemize_vowel(vowel: str) -> list[Word]:
    """Return the words for `vowel`. `a`, `la` and `mi` are solfège; others are English or Mandarin."""
    if letters := parse_solfege(vowel):
        return [Word(vowel, vowel, "en", f"{letters[0]}ˈ{_SOLFEGE_VOWELS[letters[1]]}")]
    return _phonemize_lyric(vowel, "en")


def can_sing(lyric: str, lang: str) -> bool:
    """Return whether the guide vocal can pronounce `lyric` in `lang`."""
    try:
        _phonemize_lyric(lyric, lang)
    except RecordError:
        return False
    return True


def _phonemize_lyric(lyric: str, lang: str) -> list[Word]:
    if not any(map(str.isalnum, lyric)):
        return []
    _require_language(lang)
    text = " ".join(_PUNCTUATION.sub("", token) for token in tokenize_lyrics(lyric, lang))
    words = [replace(word, break_after=Break.NONE) for word in read_words(text.lower(), lang, markup=False)]
    for word in words:
        _require_language(word.lang)
    return words


def _require_language(lang: str) -> None:
    if lang not in DEFAULT_VOICES:
        message = f"the guide vocal sings {', '.join(DEFAULT_VOICES)}, not {lang!r}"
        hint = "sing the tune on one syllable with --vowel la" + ", or use --tier full" * (lang == "yue")
        raise RecordError("bad_language", f"{message}; {hint}")
