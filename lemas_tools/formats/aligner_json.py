"""The JSON that the ctc-forced-aligner command writes beside a recording."""

import math
from collections.abc import Sequence

import msgspec

from lemas_tools.formats.utterance import Utterance, normalize_whitespace

_MIN_SCORE = 0.0005  # scores have three decimals, and 0 has no logarithm


def encode_aligner_json(utterances: Sequence[Utterance]) -> bytes:
    """Return the JSON file for the utterances of one recording, with times from the start of the file."""
    segments = [
        {"start": word.start, "end": word.end, "text": word.word, "score": _to_log_score(word.score)}
        for utterance in utterances
        for word in utterance.get_absolute_words()
    ]
    text = normalize_whitespace(" ".join(utterance.text for utterance in utterances))
    return msgspec.json.format(msgspec.json.encode({"text": text, "segments": segments}), indent=4) + b"\n"


def _to_log_score(score: float | None) -> float | None:
    """The format stores log probabilities. A negative `score` is already one."""
    return score if score is None or score < 0 else round(math.log(max(score, _MIN_SCORE)), 4)
