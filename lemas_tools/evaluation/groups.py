"""Group records by field value, for the breakdowns of `--by` and for gates on a group."""

import re
from array import array
from contextlib import suppress
from typing import TYPE_CHECKING

import numpy as np

from lemas_tools.errors import RecordError, UsageError
from lemas_tools.evaluation.bootstrap import compute_weighted_mean, round_figure
from lemas_tools.filtering.expression import make_field_reader
from lemas_tools.records.redaction import redact_labels
from lemas_tools.records.schema import Record, has_failed
from lemas_tools.text.languages import normalize_lang

if TYPE_CHECKING:
    from lemas_tools.evaluation.score_table import MetricScores

_NO_VALUE = "(none)"
_FIELD_TEST = re.compile(r"""\s*([^\s=!]+)\s*(!=|==?)\s*(["']?)([^\s=].*?)\3\s*""")
_TEST_SEPARATOR = re.compile(r""",(?![^"'=]*["']\s*(?:,|$))""")  # a comma outside a quoted value


class RecordSelector:
    """Matches records by comma-separated tests, as in `lang=de,speaker!=anna`."""

    def __init__(self, text: str) -> None:
        self.text = text
        self._tests = []
        for part in _TEST_SEPARATOR.split(text):
            if not (match := _FIELD_TEST.fullmatch(part)):
                raise UsageError(f"--require selects [{text}]; expected FIELD=VALUE or FIELD!=VALUE")
            path, operator, _, value = match.groups()
            self._tests.append((path, make_field_reader(path), operator != "!=", _to_label(path, value)))

    def matches(self, record: Record) -> bool:
        """A failed record that lacks a field passes its test, since it may belong to the group."""
        for path, read, expects_equal, expected in self._tests:
            label = _to_label(path, read(record))
            if (label == expected) != expects_equal and not (label == _NO_VALUE and has_failed(record)):
                return False
        return True


def _to_label(path: str, value: object) -> str:
    if value in (None, ""):
        return _NO_VALUE
    if path == "lang":
        with suppress(RecordError):
            return normalize_lang(str(value)) or _NO_VALUE
    return str(value).lower() if isinstance(value, bool) else str(value)


class Breakdown:
    def __init__(self, name: str) -> None:
        """`name` is a field or a path, or several joined by `+`."""
        self.name = name
        self._fields = [make_field_reader(path.strip()) for path in name.split("+")]
        self._group_index_by_label: dict[str, int] = {}
        self._group_indices = array("q")

    def add(self, record: Record) -> None:
        values = (read(record) for read in self._fields)
        label = "+".join(_NO_VALUE if value in (None, "") else str(value) for value in values)
        self._group_indices.append(
            self._group_index_by_label.setdefault(label, len(self._group_index_by_label))
        )

    def pool_scores(self, metric_scores: list["MetricScores"]) -> dict[str, Record]:
        """Return each group's record count and pooled figures, sorted by label."""
        groups = np.array(self._group_indices)
        rows: list[Record] = [{"records": count} for count in np.bincount(groups).tolist()]
        for scores in metric_scores:
            for figure in scores.figures:
                indices, column = scores.get_column(figure)
                sums = np.array([np.bincount(groups[indices], part, len(rows)) for part in column], float)
                for group in np.unique(groups[indices]):
                    rows[group][figure.name] = round_figure(compute_weighted_mean(sums[:, [group]]))
        return dict(sorted(zip(redact_labels(list(self._group_index_by_label)), rows, strict=True)))
