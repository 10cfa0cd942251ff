"""One syllable for each Han character, read in context, without tone sandhi: singing has none."""

from lemas_tools.phonetics.phrases import get_default_reading, lookup_longest_phrase
from lemas_tools.phonetics.pinyin import HAN, split_chinese_words
from lemas_tools.text.chinese_script import load_converter

# The tables change the tones of the first two, and give the others readings that the model lacks.
_FIXED_READINGS = {"一": "yi1", "不": "bu4", "嗯": "en1", "呣": "en1", "哦": "o4"}


def to_sung_pinyin(text: str) -> list[str | None]:
    """Return a syllable or None per character, in SoulX-Singer's pinyin spelling (`lu:4`, `de5`)."""
    # tw2s converts 看著 to 看着, but would corrupt 么 in text that is already simplified.
    is_traditional = load_converter("t2s").convert(text) != text
    simplified = load_converter("tw2s").convert(text) if is_traditional else text
    text = simplified if len(simplified) == len(text) else text
    accented = (syllable for word in split_chinese_words(text) for syllable in _read_word(word))
    return [_format_syllable(character, syllable) for character, syllable in zip(text, accented, strict=True)]


def _read_word(word: str) -> list[str]:
    readings: list[str] = []
    while rest := word[len(readings) :]:
        readings += (HAN.match(rest) and lookup_longest_phrase(rest)) or [get_default_reading(rest[0])]
    return readings


def _format_syllable(character: str, accented: str) -> str | None:
    from pypinyin.contrib.tone_convert import to_tone3

    if character in _FIXED_READINGS or not accented:
        return _FIXED_READINGS.get(character)
    contextual, default = (
        to_tone3(x, neutral_tone_with_five=True) for x in (accented, get_default_reading(character))
    )
    is_neutralized = contextual == default[:-1] + "5"  # as in 星星; a sung syllable has its full tone
    return (default if is_neutralized else contextual).replace("v", "u:")


def to_jyutping(text: str) -> list[str | None]:
    """Return a Jyutping syllable or None per character. A two-syllable character (瓩) uses its first."""
    import ToJyutping

    return [reading.split()[0] if reading else None for _, reading in ToJyutping.get_jyutping_list(text)]
