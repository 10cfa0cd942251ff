"""Gather a stream of records into one self-contained HTML page."""

from collections import defaultdict
from pathlib import Path
from typing import Any

from lemas_tools.files import open_output
from lemas_tools.records.schema import Record, has_failed
from lemas_tools.report.card import RecordCard, build_card
from lemas_tools.report.corpus import FailureStats, StatsByLanguage
from lemas_tools.report.distribution import Distribution
from lemas_tools.report.fields import as_number, format_redacted
from lemas_tools.report.measures import MEASURES, METRICS, RANKED_MEASURES, get_figures
from lemas_tools.report.ranking import WorstRecords
from lemas_tools.report.render import render_page


class Report:
    """Keeps counts and the `worst` records by each metric. Audio is read only by `write`."""

    def __init__(self, title: str, worst: int = 12) -> None:
        self._title = title
        self._record_count = 0
        self._languages = StatsByLanguage()
        self._failures = FailureStats()
        self._distributions: defaultdict[str, Distribution] = defaultdict(Distribution)
        self._worst = {name: WorstRecords(worst) for name in RANKED_MEASURES}

    def add(self, record: Record) -> None:
        self._record_count += 1
        figures = get_figures(record)
        self._languages.add(record, figures)
        if has_failed(record):
            self._failures.add(_get_display_name(record, self._record_count), record["error"])
        for name, value in figures.items():
            self._distributions[name].add(value)
            if name in self._worst:
                severity = -value if MEASURES[name].higher_is_better else value
                self._worst[name].add(severity, self._record_count, record)

    def write(self, path: str | Path, summary: dict[str, Any] | None = None) -> None:
        """Write the page to `path`. `summary` is the object of `--summary`, if there is one."""
        rankings, summary = self._get_rankings(), summary or {}
        page = render_page(
            title=self._title,
            record_count=self._record_count,
            languages=self._languages,
            failures=self._failures,
            distributions={
                name: self._distributions[name] for name in MEASURES if name in self._distributions
            },
            summary=summary,
            scored=[name for name in METRICS if as_number(summary.get(name)) is not None],
            rankings=rankings,
            cards=_build_cards(rankings),
        )
        with open_output(Path(path)) as file:
            file.write(page)

    def _get_rankings(self) -> dict[str, dict[int, Record]]:
        """Return the worst records by measure. Confidence depends on the language, so it is a fallback."""
        rankings = {name: ranked for name, worst in self._worst.items() if (ranked := worst.get_ranking())}
        if len(rankings) > 1:
            rankings.pop("confidence", None)
        return rankings


def _build_cards(rankings: dict[str, dict[int, Record]]) -> dict[int, RecordCard]:
    """A record that is among the worst by several figures is embedded once."""
    cards: dict[int, RecordCard] = {}
    for measure, ranked in rankings.items():
        for position, record in ranked.items():
            if position not in cards:
                cards[position] = build_card(
                    _get_display_name(record, position), record, get_figures(record), measure
                )
    return cards


def _get_display_name(record: Record, position: int) -> str:
    return format_redacted(record.get("id")) or f"record {position}"
