"""The diff of a hypothesis against its reference text, in the units that WER counts."""

from collections.abc import Iterator
from itertools import groupby, zip_longest
from typing import NamedTuple

from rapidfuzz.distance import Levenshtein

from lemas_tools.errors import RecordError
from lemas_tools.evaluation.metrics.wer import split_unit_pair
from lemas_tools.evaluation.presets import DEFAULT_PRESET, PRESETS
from lemas_tools.evaluation.score_table import get_eval_models
from lemas_tools.records.schema import Record
from lemas_tools.report.fields import as_text
from lemas_tools.text.languages import normalize_lang
from lemas_tools.text.tokens import join_words

_MAX_UNITS = 150
_MAX_RUN_LENGTH = 2000


class DiffRun(NamedTuple):
    """A run of units. Both sides are the same where nothing changed."""

    reference: str
    hypothesis: str


_ELLIPSIS_RUN = DiffRun("…", "…")


class TextDiff:
    def __init__(self, reference: list[str], hypothesis: list[str]) -> None:
        self._reference, self._hypothesis = reference, hypothesis
        self._edits = Levenshtein.editops(reference, hypothesis)

    def get_error_fractions(self) -> list[float]:
        """Return the position of each error in the reference, from 0 to 1."""
        return [edit.src_pos / max(1, len(self._reference)) for edit in self._edits]

    def get_runs(self, centre_fraction: float) -> list[DiffRun]:
        """Return the runs of the `_MAX_UNITS` units around `centre_fraction` of the reference."""
        unit_count = len(self._reference)
        first = max(0, min(int(centre_fraction * unit_count) - _MAX_UNITS // 2, unit_count - _MAX_UNITS))
        last = first + _MAX_UNITS
        visible = [
            (reference, hypothesis)
            for index, reference, hypothesis in self._iter_pairs()
            if first <= index <= last
        ]
        runs = [
            DiffRun(*(as_text(join_words(side), _MAX_RUN_LENGTH) for side in zip(*run, strict=True)))
            for _, run in groupby(visible, key=lambda pair: pair[0] == pair[1])
        ]
        return [_ELLIPSIS_RUN] * (first > 0) + runs + [_ELLIPSIS_RUN] * (last + 1 < unit_count)

    def _iter_pairs(self) -> Iterator[tuple[int, str, str]]:
        """Yield (reference index, reference unit, hypothesis unit). An absent unit is empty."""
        for run in self._edits.as_opcodes():
            sides = (
                self._reference[run.src_start : run.src_end],
                self._hypothesis[run.dest_start : run.dest_end],
            )
            for index, (reference, hypothesis) in enumerate(zip_longest(*sides, fillvalue=""), run.src_start):
                yield min(index, run.src_end), reference, hypothesis


def get_target_text(record: Record) -> str:
    return str(record.get("new_text") or record.get("text") or "")


def build_diff(record: Record) -> TextDiff | None:
    """Return the diff of `hyp`, if any. Uses the score's normalizer, so only counted errors appear."""
    if not isinstance(hypothesis := record.get("hyp"), str):
        return None
    preset, _, scored_lang = as_text(get_eval_models(record).get("normalizer")).partition(":")
    normalizer = next((known for known in PRESETS if known.name == preset), DEFAULT_PRESET).normalizer
    try:
        lang = normalize_lang(scored_lang or as_text(record.get("lang")))
    except RecordError:
        lang = None
    return TextDiff(*split_unit_pair(get_target_text(record), hypothesis, lang, normalizer))
