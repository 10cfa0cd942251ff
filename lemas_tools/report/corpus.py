"""Records and hours by language, and the records that failed."""

from collections import Counter, defaultdict
from typing import NamedTuple

from lemas_tools.records.schema import Record
from lemas_tools.report.distribution import RunningMean
from lemas_tools.report.fields import as_dict, as_text, format_redacted

_MAX_GROUPS = 200  # a column mistaken for the language may hold a new value in every record
_MAX_FAILURES_PER_KIND = 10
_MAX_FAILURES = 100


class LanguageStats:
    def __init__(self) -> None:
        self.record_count = 0
        self.figures: defaultdict[str, RunningMean] = defaultdict(RunningMean)

    @property
    def seconds(self) -> float:
        return self.figures["duration"].total


class StatsByLanguage(dict[str, LanguageStats]):
    def add(self, record: Record, figures: dict[str, float]) -> None:
        name = as_text(record.get("lang"), 20) or "unknown"
        if name not in self and len(self) >= _MAX_GROUPS:
            name = "other"
        language = self[name] = self.get(name) or LanguageStats()
        language.record_count += 1
        for measure, value in figures.items():
            language.figures[measure].add(value)


class FailureExample(NamedTuple):
    id: str
    kind: str
    message: str


class FailureStats:
    """Counts all failures, and keeps the first few of each kind as examples."""

    def __init__(self) -> None:
        self.count_by_kind: Counter[str] = Counter()
        self.examples: list[FailureExample] = []

    def add(self, name: str, error: object) -> None:
        fields = as_dict(error)
        kind = ": ".join(filter(None, (as_text(fields.get(key), 40) for key in ("stage", "code"))))
        if not kind or (kind not in self.count_by_kind and len(self.count_by_kind) >= _MAX_GROUPS):
            kind = "other"
        self.count_by_kind[kind] += 1
        if self.count_by_kind[kind] <= _MAX_FAILURES_PER_KIND and len(self.examples) < _MAX_FAILURES:
            self.examples.append(FailureExample(name, kind, format_redacted(fields.get("message", error))))
