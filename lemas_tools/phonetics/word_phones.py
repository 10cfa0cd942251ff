"""The phones of each word, as it is pronounced in its sentence."""

import re
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from itertools import accumulate, groupby

from rapidfuzz.distance import Levenshtein

from lemas_tools.phonetics import pinyin
from lemas_tools.phonetics.espeak import GAP, MARKS, parse_language_flag, phonemize_text
from lemas_tools.phonetics.kokoro_phones import VOWEL, convert_pinyin_to_phones, split_ipa
from lemas_tools.phonetics.sentence import Word

type Respelling = Callable[[str, str], str]
"""Maps an IPA phone and its language to a model's symbols."""

_LATIN_WORD_OR_CHARACTER = re.compile(r"[A-Za-z']+|.", re.DOTALL)
_STRESS_MARKS = str.maketrans("", "", "ˈˌ'-")
_MANDARIN_TO_IPA = str.maketrans(
    {"ʨ": "tɕ", "ꭧ": "ʈʂ", "ʦ": "ts", "→": "˥", "↗": "˧˥", "↓": "˨˩˦", "↘": "˥˩"}
)
_VOWEL_AND_LIQUID = re.compile(f"({VOWEL.pattern}.*?)([ɹlɚ])")


def phonemize_words(words: Sequence[Word], respell: Respelling, unknown: list[str]) -> list[list[str]]:
    """Return the phones of each word, and GAP at its end. Characters with no reading go to `unknown`."""
    phones: list[list[str]] = []
    for lang, group in groupby(words, lambda word: word.lang):
        run = list(group)
        phones += (
            _phonemize_mandarin(run, unknown, respell)
            if lang == "zh"
            else _phonemize_alphabetic(run, lang, respell)
        )
    return phones


def to_ipa_phones(words: Sequence[Word]) -> list[list[str]]:
    """Return the IPA phones of each word, without stress marks."""

    def convert_phone(phone: str) -> Sequence[str]:
        ipa = unicodedata.normalize("NFC", phone.translate(_STRESS_MARKS | _MANDARIN_TO_IPA))
        return match.groups() if (match := _VOWEL_AND_LIQUID.fullmatch(ipa)) else [ipa]

    return [
        [part for phone in phones for part in convert_phone(phone) if part.strip()]
        for phones in phonemize_words(words, lambda phone, _: phone, [])
    ]


def _phonemize_alphabetic(words: Sequence[Word], lang: str, respell: Respelling) -> list[list[str]]:
    """Phonemize in context, for weak forms and liaison, and in isolation, to find word boundaries."""
    in_context = _phonemize_with_espeak(" ".join(word.spoken for word in words), lang, respell)
    isolated = [
        [*_phonemize_with_espeak(word.spoken, lang, respell), GAP] if word.is_spoken else [] for word in words
    ]
    word_indices = [index for index, phones in enumerate(isolated) for _ in phones]
    expected = [_get_phone_class(phone) for phones in isolated for phone in phones]
    phones_by_word: list[list[str]] = [[] for _ in words]
    for edit in (
        Levenshtein.opcodes(expected, list(map(_get_phone_class, in_context))) if word_indices else ()
    ):
        for step, phone in enumerate(in_context[edit.dest_start : edit.dest_end]):
            position = edit.src_start + (0 if edit.tag == "insert" else step)
            phones_by_word[word_indices[min(position, len(word_indices) - 1)]].append(phone)
    for index, word in enumerate(words):
        if word.phonemes:
            phones_by_word[index] = [respell(phone, lang) for phone in split_ipa(word.phonemes)]
    return [[*phones, GAP] for phones in phones_by_word]


def _get_phone_class(phone: str) -> str:
    """Return an alignment class that merges context-dependent phones: vowels, and the English flap."""
    return "a" if VOWEL.search(phone) else phone.replace("T", "t")


def _phonemize_with_espeak(text: str, lang: str, respell: Respelling) -> list[str]:
    phones = []
    for phone in phonemize_text(text, lang, stress=True):
        if switch_lang := parse_language_flag(phone):
            lang = switch_lang
        elif phone not in MARKS:
            phones.append(respell(phone, lang))
    return phones


def _phonemize_mandarin(
    words: Sequence[Word], unknown: list[str], respell: Respelling
) -> Iterator[list[str]]:
    """Yield each token's phones. Gaps separate Chinese words, most of which span several characters."""
    text = "".join(word.spoken for word in words)
    syllables, word_ends = pinyin.to_pinyin(text), set(accumulate(map(len, pinyin.split_chinese_words(text))))
    offset = 0
    for word in words:
        phones: list[str] = []
        for segment in _LATIN_WORD_OR_CHARACTER.findall(word.spoken):
            if pinyin.HAN.match(segment):
                syllable = word.phonemes or syllables[offset]
                syllable_phones = convert_pinyin_to_phones(syllable) if syllable else []
                phones += syllable_phones
                unknown += [] if syllable_phones else [word.phonemes or segment]
            elif segment[0].isalnum():
                phones += _phonemize_with_espeak(segment, "en", respell)
            offset += len(segment)
            phones += [GAP] * (offset in word_ends)
        yield phones
