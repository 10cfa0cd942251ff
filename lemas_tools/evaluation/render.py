"""Render a summary as a terminal table, Markdown or JUnit XML, with user text escaped."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple
from xml.etree import ElementTree

from lemas_tools.evaluation.catalog import METRICS
from lemas_tools.evaluation.summary import get_model_name
from lemas_tools.records.schema import Record

_MAX_GROUPS = 50
_MARKUP = re.compile(r"[\\`*\[\]<>|&~$@#!]|:(?! )|(?<![^\W_])_|_(?![^\W_])|(?<=www)\.")


class SummaryTable(NamedTuple):
    title: str
    rows: list[Sequence[str]]
    """The first row is the header."""


def render_text(summary: Record) -> str:
    """Return the figures and the baseline comparison as plain-text tables."""
    blocks = []
    for table in filter(_has_rows, (_build_figures_table(summary), _build_baseline_table(summary))):
        rows = [list(map(to_printable, row)) for row in table.rows]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        blocks.append("\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows))
    return "\n\n".join(blocks)


def render_markdown(summary: Record) -> str:
    """Return the whole summary as Markdown."""
    tables = [
        _build_gates_table(summary),
        _build_figures_table(summary),
        _build_baseline_table(summary),
        *_build_group_tables(summary),
    ]
    blocks = ["## lemas eval"]
    for title, (header, *rows) in filter(
        _has_rows, [*tables, _build_failures_table(summary), _build_run_info_table(summary)]
    ):
        cells = [
            map(_escape_markdown, header),
            ["---"] * len(header),
            *(map(_escape_markdown, row) for row in rows),
        ]
        blocks += [f"### {_escape_markdown(title)}", "\n".join(f"| {' | '.join(row)} |" for row in cells)]
    if summary["warnings"]:
        blocks += [
            "### Warnings",
            "\n".join(f"- {_escape_markdown(warning)}" for warning in summary["warnings"]),
        ]
    return "\n\n".join(blocks) + "\n"


def render_junit(summary: Record, too_many_errors: bool = False) -> str:
    """Return JUnit XML with a test case per gate and one for the records. Cases fail iff the command does."""
    counts = "{failed:,} of {records:,} records failed".format(**summary["counts"])
    failures = [f"{failure['id']}: {failure['message']}" for failure in summary["failures"]]
    cases = [(gate["require"], gate["passed"], [gate["detail"]]) for gate in summary["gates"]]
    cases.append(("records", not too_many_errors, [counts, *failures]))

    totals = {"tests": str(len(cases)), "failures": str(sum(not passed for _, passed, _ in cases))}
    root = ElementTree.Element("testsuites", totals)
    suite = ElementTree.SubElement(root, "testsuite", totals, name="lemas eval", errors="0")
    properties = ElementTree.SubElement(suite, "properties")
    for name in summary["labels"]:
        ElementTree.SubElement(properties, "property", name=name, value=str(summary[name]))
    for name, passed, lines in cases:
        case = ElementTree.SubElement(suite, "testcase", classname="lemas.eval", name=to_printable(name))
        if not passed:
            ElementTree.SubElement(case, "failure", message=lines[0])
        ElementTree.SubElement(case, "system-out").text = "\n".join(map(to_printable, lines))
    ElementTree.SubElement(suite, "system-out").text = render_text(summary)
    ElementTree.indent(root)
    return ElementTree.tostring(root, "utf-8", xml_declaration=True).decode() + "\n"


def _build_figures_table(summary: Record) -> SummaryTable:
    rows = [
        (name, _format_number(summary[name]), _format_interval(summary["intervals"].get(name)), label)
        for name, label in summary["labels"].items()
        if name == "wer" or label != summary["labels"].get("wer")
    ]
    return SummaryTable("Figures", [("figure", "value", "95 % interval", "what it is"), *rows])


def _build_baseline_table(summary: Record) -> SummaryTable:
    rows = [
        (
            name,
            *(_format_number(result[key]) for key in ("baseline", "current", "difference")),
            _format_interval(result["interval"]),
            "{records_better:,} / {records_worse:,} of {pairs:,}".format(**result),
            result["verdict"] + (f": {result['records_lost']:,} lost" if result["records_lost"] else ""),
        )
        for name, result in summary.get("baseline", {}).get("metrics", {}).items()
    ]
    header = "figure", "baseline", "now", "change", "95 % interval", "better / worse", "verdict"
    return SummaryTable("Against the baseline", [header, *rows])


def _build_gates_table(summary: Record) -> SummaryTable:
    rows = [(g["require"], "met" if g["passed"] else "MISSED", g["detail"]) for g in summary["gates"]]
    return SummaryTable("Gates", [("require", "result", "why"), *rows])


def _build_group_tables(summary: Record) -> Iterator[SummaryTable]:
    names = [metric.name for metric in METRICS if metric.name in summary]
    for field, groups in summary["by"].items():
        rows = [
            (value, f"{group['records']:,}", *(_format_number(group.get(name)) for name in names))
            for value, group in list(groups.items())[:_MAX_GROUPS]
        ]
        truncation_note = f" (the first {len(rows)} of {len(groups):,})" if len(groups) > len(rows) else ""
        yield SummaryTable(f"By {field}{truncation_note}", [(field, "records", *names), *rows])


def _build_failures_table(summary: Record) -> SummaryTable:
    rows = [(failure["id"], failure["message"]) for failure in summary["failures"]]
    return SummaryTable(f"Failures ({len(rows)} of {summary['counts']['failed']:,})", [("id", "why"), *rows])


def _build_run_info_table(summary: Record) -> SummaryTable:
    models = [(job, get_model_name(model)) for job, model in summary["models"].items()]
    rules = [(name, summary[name]) for name in ("preset", "normalizer") if summary[name]]
    counts = [(name, f"{count:,}") for name, count in summary["counts"].items()]
    return SummaryTable("Judges and counts", [("name", "value"), *models, *rules, *counts])


def _has_rows(table: SummaryTable) -> bool:
    return len(table.rows) > 1


def _format_number(value: float | None) -> str:
    return "" if value is None else f"{value:.4f}" if abs(value) < 1 else f"{value:.2f}"


def _format_interval(bounds: Sequence[float] | None) -> str:
    return " to ".join(map(_format_number, bounds or ()))


def to_printable(text: str) -> str:
    """Replace newlines, terminal control codes and characters that XML forbids with spaces."""
    return "".join(character if character.isprintable() else " " for character in text)


def _escape_markdown(text: str) -> str:
    return _MARKUP.sub(r"\\\g<0>", to_printable(text))
