"""The figures that the page plots, and their extraction from a record."""

from typing import NamedTuple

from lemas_tools.evaluation.catalog import METRIC_BY_FIGURE
from lemas_tools.filtering.measures import get_length_function
from lemas_tools.records.schema import Record, has_failed
from lemas_tools.report.fields import as_dict, as_number, parse_spans


class Measure(NamedTuple):
    label: str
    format_string: str
    higher_is_better: bool = True

    def format(self, value: float) -> str:
        return self.format_string.format(value)


_LABELS_AND_FORMATS = {
    "wer": ("WER", "{:.1%}"),
    "cer": ("CER", "{:.1%}"),
    "sim": ("SIM", "{:.3f}"),
    "mos": ("MOS", "{:.2f}"),
    "dnsmos": ("DNSMOS", "{:.2f}"),
    "utmos": ("UTMOS", "{:.2f}"),
    "singmos": ("SingMOS", "{:.2f}"),
    "sheet": ("Sheet", "{:.2f}"),
    "stoi": ("STOI", "{:.3f}"),
    "ffe": ("FFE", "{:.1%}"),
    "mcd": ("MCD", "{:.2f} dB"),
    "timing": ("Timing error", "{:.1f} ms"),
    "notes": ("Note F1", "{:.3f}"),
    "sdr": ("SDR", "{:.1f} dB"),
    "si_sdr": ("SI-SDR", "{:.1f} dB"),
    "der": ("DER", "{:.1%}"),
}
METRICS = {
    name: Measure(*_LABELS_AND_FORMATS.get(name, (name, "{:.3f}")), metric.higher_is_better)
    for name, metric in METRIC_BY_FIGURE.items()
    if name == metric.name or name in _LABELS_AND_FORMATS
}
MEASURES = METRICS | {
    "match": Measure("Match", "{:.2f}"),
    "confidence": Measure("Confidence", "{:.2f}"),
    "duration": Measure("Duration", "{:,.1f} s"),
    "rate": Measure("Characters/s", "{:.1f}"),
}
RANKED_MEASURES = (*METRICS, "match", "confidence")


def get_figures(record: Record) -> dict[str, float]:
    """Return the record's figures by name. Scores are stale, and omitted, if another stage failed on it."""
    values = {"duration": record.get("duration")}
    if not has_failed(record) or as_dict(record["error"]).get("stage") == "eval":
        values |= {name: value for name, value in as_dict(record.get("metrics")).items() if name in METRICS}
        values |= {name: record.get(name) for name in ("match", "confidence")}
        values["rate"] = _compute_speaking_rate(record)
    return {name: value for name, raw in values.items() if (value := as_number(raw)) is not None}


def _compute_speaking_rate(record: Record) -> float | None:
    """Return characters per second from the first word to the last, as in `filter`."""
    text, words = record.get("text"), record.get("words")
    ends = parse_spans([words[0], words[-1]]) if words and isinstance(words, list) else []
    if not ends or not isinstance(text, str) or (seconds := ends[-1].end - ends[0].start) <= 0:
        return None
    return get_length_function(str(record.get("lang") or ""))(text) / seconds
