"""Map between the written words of a text and the spoken-form tokens that a take is checked against."""

from collections.abc import Sequence
from itertools import accumulate, pairwise

import numpy as np

from lemas_tools.phonetics.sentence import Word
from lemas_tools.records.schema import Record
from lemas_tools.takes.check_result import CheckResult
from lemas_tools.text.tokens import tokenize


def join_spoken_forms(words: Sequence[Word]) -> str:
    return " ".join(word.spoken for word in words)


def compute_token_offsets(words: Sequence[Word]) -> list[int]:
    """Return the index of each word's first spoken token, followed by the token count."""
    return [0, *accumulate(len(tokenize(word.spoken)) for word in words)]


def format_word_fields(words: Sequence[Word], check_result: CheckResult, time_offset: float) -> list[Record]:
    """Return entries for a record's `words` field, with `time_offset` seconds added to their times."""
    times, fields = (check_result.times + time_offset).round(3), []
    valid_scores = check_result.scores[~np.isnan(check_result.scores)]
    for word, (first, stop) in zip(words, pairwise(compute_token_offsets(words)), strict=True):
        end = times[stop - 1, 1] if stop else times[0, 0]
        word_scores = [score for score in check_result.scores[first:stop] if not np.isnan(score)]
        # As in `lemas align`, a word without scored tokens gets the mean score.
        score = float(np.mean(word_scores or (valid_scores if len(valid_scores) else 0.0)))
        start = times[first, 0] if stop > first else end
        fields.append({"word": word.text, "start": float(start), "end": float(end), "score": round(score, 3)})
    return fields
