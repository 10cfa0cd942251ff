"""The mapping from a CTC model's output classes to emission columns and letters."""

import re
import unicodedata
from collections.abc import Callable, Mapping
from functools import cache, lru_cache

import torch

from lemas_tools.alignment.ctc_graph import (
    BLANK,
    FIRST_LETTER,
    INSERTION,
    INSERTION_LETTER_COST,
    PAUSE,
    Spelling,
)
from lemas_tools.alignment.viterbi import Float32Array

_SPECIAL_TOKEN = re.compile(r"<.+>|\[.+\]")
_UNUSED_COLUMN = INSERTION  # computed last, so it can accumulate the excluded classes
_MIN_PROBABILITY = 1e-30
_CACHED_WORD_COUNT = 1 << 15


class CtcAlphabet:
    def __init__(
        self, vocabulary: Mapping[str, int], split_word: Callable[[str], list[str]] | None = None
    ) -> None:
        self.is_mms = "<blank>" in vocabulary and "|" not in vocabulary
        self._split_word = split_word
        self._letters: dict[str, int] = {}
        tokens = {class_id: token for token, class_id in vocabulary.items()}
        class_ids = range(max(tokens) + 1)
        self._column_of_class = [self._assign_column(tokens.get(index, "<unused>")) for index in class_ids]
        self.column_count = FIRST_LETTER + len(self._letters)
        self._is_roman = all(letter.isascii() for letter in self._letters)
        self._spell_with_coverage = lru_cache(_CACHED_WORD_COUNT)(self._compute_spelling)
        self._get_columns = cache(self._create_columns)

    def _assign_column(self, token: str) -> int:
        if _SPECIAL_TOKEN.fullmatch(token):
            # Models disagree on which special class is the blank, and never emit the others.
            # MMS names its blank, and the paper's scores leave the others out.
            return _UNUSED_COLUMN if self.is_mms and token != "<blank>" else BLANK
        if not any(map(_is_letter, token)):
            return PAUSE
        return self._letters.setdefault(token.lower(), FIRST_LETTER + len(self._letters))

    def spell(self, written: str, romanized: str) -> Spelling:
        """Return a word's letters as emission columns, without those outside the vocabulary.

        Uses `written` or `romanized`, whichever the vocabulary covers better.
        """
        if self._is_roman:
            return self._spell_with_coverage(romanized)[1]
        native = "".join(c if _is_letter(c) else " " for c in unicodedata.normalize("NFC", written).lower())
        return max(
            self._spell_with_coverage(native),
            self._spell_with_coverage(romanized),
            key=lambda candidate: candidate[0],
        )[1]

    def _compute_spelling(self, text: str) -> tuple[float, Spelling]:
        """Return the fraction of `text` that is in the vocabulary, and the columns of that part."""
        units = self._split_word(text) if self._split_word else text.replace(" ", "")
        letters = [self._letters[unit.lower()] for unit in units if unit.lower() in self._letters]
        return len(letters) / max(1, len(units)), letters

    def compute_log_probs(self, logits: torch.Tensor) -> Float32Array:
        """Convert `logits` [frames, classes] to log-probabilities [frames, column_count].

        Both blank columns hold the sum of the blank, the word separators and punctuation.
        """
        columns = self._get_columns(logits.shape[1], logits.device)
        probabilities = logits.masked_fill(columns == _UNUSED_COLUMN, -torch.inf).softmax(1)
        merged = logits.new_zeros(len(logits), self.column_count).index_add_(1, columns, probabilities)
        merged[:, BLANK] = merged[:, PAUSE] = merged[:, BLANK] + merged[:, PAUSE]
        log_probs = merged.clamp_(min=_MIN_PROBABILITY).log_()
        log_probs[:, INSERTION] = torch.maximum(
            log_probs[:, PAUSE], log_probs[:, FIRST_LETTER:].amax(1) - INSERTION_LETTER_COST
        )
        return log_probs.cpu().numpy()

    def _create_columns(self, class_count: int, device: torch.device) -> torch.Tensor:
        return torch.tensor((self._column_of_class + class_count * [BLANK])[:class_count], device=device)


def _is_letter(character: str) -> bool:
    return character == "'" or unicodedata.category(character)[0] in "LM"
