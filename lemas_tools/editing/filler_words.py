"""The fillers that a transcript spells out, by language."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import replace

from lemas_tools.phonetics.overrides import get_edge_punctuation
from lemas_tools.phonetics.sentence import Word
from lemas_tools.text.sentences import Break

# No entry is also a word of its language: German and Portuguese have `um`, and `mm` is a unit.
_HUMS = "h+m+|m{3,}|u+h+m+|e+h+m+|um{2,}"
_FILLERS_BY_LANG = {
    "de": "ä+h+m*|ä+m+|ö+h+m*|u+h+",
    "en": "u+m+|u+h+|er|e+r+m+|a+h+|e+h+",
    "es": "e+h+|e+m+|e{3,}|a+h+|u+m+|u+h+",
    "fr": "e+u+h+|h+e+u+h*|h+u+m+|u+m+|u+h+",
    "id": "e+h+|e+m+|e{2,}|u+m+|u+h+",
    "it": "e+h+|e+m+|e{2,}|u+m+|u+h+",
    "pt": "h?ã+h*|a+h+n*|e+h+|é+h+|é{2,}|h+u+m+|u+h+",
    "ru": "э[-э]*м*|м[-м]+м|м-м|х+м+|а[-а]+",
    "vi": "ờ+m*|ừ+m+|ơ+m+|u+h+",
    "yue": "呃|嗯",
    "zh": "呃|嗯|u+m+|u+h+",
}


def find_filler_words(texts: Sequence[str], lang: str) -> list[int]:
    """Return the indices of the tokens in `texts` that are fillers. An acronym such as `ER` is not."""
    pattern = re.compile(f"{_HUMS}|{_FILLERS_BY_LANG.get(lang, _HUMS)}")
    has_lower_case = any(text != text.upper() for text in texts)
    cores = (unicodedata.normalize("NFC", _strip_punctuation(text)) for text in texts)
    return [
        index
        for index, core in enumerate(cores)
        if pattern.fullmatch(core.lower()) and not (has_lower_case and len(core) > 1 and core.isupper())
    ]


def transfer_sentence_marks(words: Sequence[Word], filler_indices: Sequence[int]) -> list[Word]:
    """Give the words beside the fillers the capital letter and the final punctuation of their sentences."""
    words, fillers = list(words), set(filler_indices)
    for index in filler_indices:
        filler = words[index]
        previous = next((other for other in range(index - 1, -1, -1) if other not in fillers), None)
        if previous is None or words[previous].break_after >= Break.SENTENCE:
            if index + 1 < len(words) and filler.text[0].isupper():
                text = words[index + 1].text
                words[index + 1] = replace(words[index + 1], text=text[0].upper() + text[1:])
        elif filler.break_after >= Break.SENTENCE and words[previous].is_spoken:
            text = words[previous].text.rstrip(",，、") + get_edge_punctuation(filler.text)[1]
            words[previous] = replace(words[previous], text=text, break_after=filler.break_after)
    return words


def _strip_punctuation(text: str) -> str:
    opening, closing = get_edge_punctuation(text)
    return text.removeprefix(opening).removesuffix(closing)
