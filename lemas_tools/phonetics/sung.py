"""Lyrics front end: SoulX-Singer phonemes and syllable counts."""

import re
import unicodedata
from collections.abc import Collection, Sequence

import regex

from lemas_tools.errors import RecordError
from lemas_tools.phonetics.espeak import phonemize_text
from lemas_tools.phonetics.pinyin import HAN
from lemas_tools.phonetics.scripts import guess_lang
from lemas_tools.phonetics.sung_chinese import to_jyutping, to_sung_pinyin
from lemas_tools.phonetics.sung_english import count_vowels, is_in_dictionary, to_arpabet
from lemas_tools.text.spoken import readings
from lemas_tools.text.tokens import tokenize

REST = "<SP>"

_SUNG_WITH_ENGLISH = ("en", "zh", "yue")
_BREATHS = (REST, "<AP>")
_SYLLABIC_CHARACTER = regex.compile(r"[\p{Han}\p{Hiragana}\p{Katakana}]")
IPA_VOWEL = re.compile("[aeiouyæøœɐɑɒɔəɘɚɛɜɝɞɤɨɪɯɵɶʉʊʌʏᵻ\u0329]")
# What espeak-ng writes as a separate vowel in `nuit`, `cuore`, `sei` and `mãe`.
_GLIDES = {"fr": "y(?= i)", "it": "ʊ(?= [aeiɛoɔ])|(?<=[aeɛoɔu] )i$", "pt": "y"}
_TONES = "123456"
_SOLFEGE = re.compile("([bdfklmnpstv]?)([aeiou])")
_SOLFEGE_VOWELS = {"a": "AA1", "e": "EY1", "i": "IY1", "o": "OW1", "u": "UW1"}
_MIN_ENGLISH_FRACTION = 0.9  # the dictionary holds many short words of other languages, as names


def guess_sung_lang(text: str) -> str | None:
    """Return the language by script, else `en` if CMUdict has nearly all the words, else None."""
    words = set(regex.findall(r"\p{L}[\p{L}'’]*", text.lower()))
    if (lang := guess_lang(text)) or not words:
        return lang
    known_count = sum(
        word.isascii() and is_in_dictionary(word) for word in (word.replace("’", "'") for word in words)
    )
    return "en" if known_count >= _MIN_ENGLISH_FRACTION * len(words) else None


def parse_solfege(syllable: str) -> tuple[str, str] | None:
    """Return the consonant (or "") and vowel of a solfège syllable (`a`, `la`, `mi`), else None."""
    match = _SOLFEGE.fullmatch(syllable.strip().lower())
    return (match[1], match[2]) if match else None


def get_solfege_phoneme(syllable: str) -> str | None:
    if not (letters := parse_solfege(syllable)):
        return None
    return "en_" + "-".join([*letters[0].upper(), _SOLFEGE_VOWELS[letters[1]]])


def tokenize_lyrics(text: str, lang: str) -> list[str]:
    """Return the words and Han characters of `text`, with punctuation. Numbers and signs are expanded."""
    tokens = [token.text for token in tokenize(unicodedata.normalize("NFC", text))]
    literal_mask = [any(map(str.isalpha, token)) and not any(map(str.isdigit, token)) for token in tokens]
    if not all(literal_mask):
        spoken = zip(tokens, literal_mask, readings(tokens, lang), strict=True)
        tokens = [
            spoken_token.text
            for token, is_literal, candidates in spoken
            for spoken_token in tokenize(token if is_literal else candidates[0])
        ]
    return [token for token in tokens if any(map(str.isalnum, token))]


def phonemize_lyrics(
    words: Sequence[str], lang: str, vocabulary: Collection[str] | None = None
) -> list[str | None]:
    """Return a phoneme per word (`en_R-IH1-V-ER0`, `zh_lu:4`, `yue_hoi2`), or None for an unreadable word.

    Pass each word once, without its slurs. Han characters are Mandarin unless `lang` is `yue`, and Latin
    letters are always English. An entry of several words gets space-separated phonemes.
    """
    entries = [[] if word in _BREATHS else tokenize_lyrics(word, lang) for word in words]
    tokens = [token for entry in entries for token in entry]
    characters = [match[0] if (match := HAN.search(token)) else " " for token in tokens]
    prefix, transcribe = ("yue_", to_jyutping) if lang == "yue" else ("zh_", to_sung_pinyin)
    line = "".join(characters)
    syllables = transcribe(line) if line.strip() else [None] * len(line)
    phonemes = (
        prefix + syllable if syllable else "en_" + "-".join(to_arpabet(token)) if to_arpabet(token) else None
        for token, syllable in zip(tokens, syllables, strict=True)
    )
    fitted = (
        map_to_vocabulary(phoneme, vocabulary) if phoneme and vocabulary else phoneme for phoneme in phonemes
    )
    phonemes_by_entry = [[next(fitted) for _ in entry] for entry in entries]
    return [
        REST
        if word in _BREATHS
        else " ".join(filter(None, entry_phonemes))
        if entry_phonemes and all(entry_phonemes)
        else None
        for word, entry_phonemes in zip(words, phonemes_by_entry, strict=True)
    ]


def map_to_vocabulary(phoneme: str, vocabulary: Collection[str]) -> str | None:
    """Return `phoneme` if known, else the syllable in another tone (the melody masks it), else None."""
    if phoneme.startswith("en_"):
        return phoneme if all(f"en_{phone}" in vocabulary for phone in phoneme[3:].split("-")) else None
    return next(
        (
            candidate
            for candidate in (phoneme, *(phoneme[:-1] + tone for tone in _TONES))
            if candidate in vocabulary
        ),
        None,
    )


def count_syllables(word: str, lang: str) -> int:
    """Return the number of syllables, which is 0 for a word with no vowel, such as `hmm`."""
    return sum(_count_token_syllables(token, lang) for token in tokenize_lyrics(word, lang))


def _count_token_syllables(token: str, lang: str) -> int:
    if _SYLLABIC_CHARACTER.search(token):
        return 1
    if block_count := len(re.findall("[가-힣]", token)):
        return block_count
    if lang in _SUNG_WITH_ENGLISH:
        return count_vowels(to_arpabet(token))
    if lang == "vi":  # each written word is one syllable
        return 1
    try:
        phones = " ".join(phone for phone in phonemize_text(token, lang) if phone[0] != "(")
    except RecordError:  # espeak-ng lacks the language, but its melodies can still take words
        return len(re.findall("[aeiou]+", unicodedata.normalize("NFD", token.lower())))
    phones = re.sub(_GLIDES[lang], "", phones) if lang in _GLIDES else phones
    return sum(bool(IPA_VOWEL.search(phone)) for phone in phones.split())


def split_hyphenated_syllables(word: str, lang: str) -> list[str]:
    """Return the syllables of `twin-kle`, or [] if the word has no hyphens or is spelled with them."""
    parts = re.split(r"(?<=\w)-+(?=[\w'’])", word)
    if len(parts) < 2:
        return []
    if lang in _SUNG_WITH_ENGLISH:
        is_split = is_in_dictionary("".join(parts)) or not (
            is_in_dictionary(word) or all(map(is_in_dictionary, parts))
        )
    else:
        is_split = len(parts) >= count_syllables("".join(parts), lang)
    return parts if is_split else []
