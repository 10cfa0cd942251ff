"""Records and hours kept and dropped, by language and rule."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

KEPT = "kept"


@dataclass(slots=True)
class OutcomeTotal:
    records: int = 0
    seconds: float = 0.0


Outcomes = defaultdict[str, OutcomeTotal]
"""One language's totals, keyed by KEPT or a rule name."""


class Tally:
    def __init__(self) -> None:
        self.languages: defaultdict[str, Outcomes] = defaultdict(lambda: defaultdict(OutcomeTotal))

    def as_json(self) -> dict[str, Any]:
        by_language = {
            lang: _summarize_outcomes([outcomes]) for lang, outcomes in sorted(self.languages.items())
        }
        return _summarize_outcomes(self.languages.values()) | {"languages": by_language}

    def table(self) -> str:
        report = self.as_json()
        sections = report["languages"] | ({"all": report} if len(self.languages) > 1 else {})
        rows = [("language", "outcome", "records", "share", "hours")]
        for lang, section in sections.items():
            total = max(1, section[KEPT]["records"] + section["dropped"]["records"])
            dropped = [("", f"dropped: {rule}", row) for rule, row in section["rules"].items()]
            for label, outcome, row in [(lang, KEPT, section[KEPT]), *dropped]:
                record_count, hours = row["records"], row["hours"]
                rows.append(
                    (label, outcome, f"{record_count:,}", f"{record_count / total:.1%}", f"{hours:,.3f}")
                )
        return format_table(rows)


def format_table(rows: Sequence[Sequence[str]]) -> str:
    """Return aligned columns: two of labels, then numbers."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    layout = "  ".join(f"{{:{'<' if index < 2 else '>'}{width}}}" for index, width in enumerate(widths))
    return "\n".join(layout.format(*row) for row in rows)


def _summarize_outcomes(languages: Iterable[Mapping[str, OutcomeTotal]]) -> dict[str, Any]:
    by_outcome = defaultdict(list)
    for outcomes in languages:
        for outcome, subtotal in outcomes.items():
            by_outcome[outcome].append(subtotal)
    kept = _combine_totals(by_outcome.pop(KEPT, []))
    rules = sorted(
        ((rule, _combine_totals(subtotals)) for rule, subtotals in by_outcome.items()), key=_get_sort_key
    )
    dropped = _combine_totals([subtotal for subtotals in by_outcome.values() for subtotal in subtotals])
    return {KEPT: kept, "dropped": dropped, "rules": dict(rules)}


def _combine_totals(subtotals: list[OutcomeTotal]) -> dict[str, float]:
    hours = sum(subtotal.seconds for subtotal in subtotals) / 3600
    return {"records": sum(subtotal.records for subtotal in subtotals), "hours": round(hours, 6)}


def _get_sort_key(row: tuple[str, dict[str, float]]) -> tuple[float, str]:
    return -row[1]["records"], row[0]
