"""F5-TTS tokenization: one token per character, and one pinyin syllable per Han character."""

import unicodedata
from collections.abc import Container, Iterator, Sequence

from lemas_tools.phonetics.overrides import get_edge_punctuation
from lemas_tools.phonetics.pinyin import HAN, split_chinese_words
from lemas_tools.phonetics.runs import iter_syllable_overrides
from lemas_tools.phonetics.sentence import Sentence, Symbols, Word
from lemas_tools.text.japanese import create_kanji_error, find_kanji
from lemas_tools.text.polyphones import find_contextual_readings
from lemas_tools.text.tokens import join_words

_PLAIN_MARKS = str.maketrans(";“”‘’", ",\"\"''")


def to_f5_symbols(
    prompt: Sentence, target: Sentence, vocabulary: Container[str], per_character: bool = False
) -> Symbols:
    """Return the prompt's tokens, then the target's. Unsupported overrides are reported as unknown."""
    text = _append_final_stop(_join_spoken_text(prompt.words)) + _join_spoken_text(target.words)
    words = [*prompt.words, *target.words]
    if not per_character and (kanji := find_kanji("".join(w.spoken for w in words if w.lang == "ja"), "ja")):
        raise create_kanji_error(kanji)
    tokens = list(text) if per_character else tokenize_f5(text, _iter_syllables(text, words))
    unknown = [token for token in tokens if token not in vocabulary and not _is_silent(token)]
    unknown += [
        f"/{word.phonemes}/" for word in words if word.phonemes and (per_character or word.lang != "zh")
    ]
    return Symbols([token for token in tokens if token in vocabulary], unknown)


def tokenize_f5(text: str, syllable_overrides: Iterator[str | None]) -> list[str]:
    """Return the tokens of `text`. `syllable_overrides` yields a syllable or None per Han character.

    A space precedes most segments, even inside `Fä hre`, because the weights were trained that way.
    """
    tokens: list[str] = []
    for text_segment in split_chinese_words(text.translate(_PLAIN_MARKS)):
        if text_segment.isascii():
            if len(text_segment) > 1 and tokens and tokens[-1] not in (" ", ":", "'", '"'):
                tokens.append(" ")
            tokens += text_segment
            continue
        for character, syllable in zip(text_segment, _convert_to_pinyin(text_segment), strict=True):
            override = next(syllable_overrides, None) if HAN.match(character) else None
            if override or syllable != character:
                tokens += [" ", override.removesuffix("5") if override else syllable]
            else:
                tokens.append(character)
    return tokens


def _iter_syllables(text: str, words: Sequence[Word]) -> Iterator[str | None]:
    """Yield the user's syllable, else that of a context rule, else None, for each Han character."""
    by_context = find_contextual_readings(text)
    for character, override in zip(HAN.finditer(text), iter_syllable_overrides(words), strict=True):
        yield override or by_context.get(character.start())


def _convert_to_pinyin(text_segment: str) -> Sequence[str]:
    """Return pinyin from pypinyin's built-in phrases, which have fewer neutral tones than LEMAS-TTS's."""
    if not HAN.search(text_segment):
        return text_segment
    from pypinyin import Style, lazy_pinyin

    parts = [text_segment] if all(map(HAN.match, text_segment)) else list(text_segment)
    return [
        syllable
        for part in parts
        for syllable in lazy_pinyin(part, Style.TONE3, errors=list, tone_sandhi=True)
    ]


def _join_spoken_text(words: Sequence[Word]) -> str:
    """Join the spoken forms. F5-TTS has no pause marks, so each becomes a comma."""
    commas = ("，" if word.lang == "zh" else "," for word in words)
    spoken = (
        word.spoken + comma * bool(word.pause and word.is_spoken and not get_edge_punctuation(word.spoken)[1])
        for word, comma in zip(words, commas, strict=True)
    )
    return unicodedata.normalize("NFC", join_words(spoken))


def _append_final_stop(prompt: str) -> str:
    return prompt if prompt.endswith("。") or not prompt else prompt.removesuffix(".") + ".  "


def _is_silent(token: str) -> bool:
    return len(token) == 1 and unicodedata.category(token).startswith(("P", "Cf"))
