"""The syntax of `--require`, as in `wer<=0.05`, `max(wer[lang=de])<=0.5` and `sim>=baseline-0.02`."""

import re
from dataclasses import dataclass

from lemas_tools.errors import UsageError
from lemas_tools.evaluation.bootstrap import round_figure
from lemas_tools.evaluation.catalog import FIGURE_NAMES, METRIC_BY_FIGURE, Metric
from lemas_tools.evaluation.groups import RecordSelector

REGRESSIONS = "regressions"
FAULTS = "faults"

_COUNT_NAMES = ("records", "failed", "missing", FAULTS, REGRESSIONS)
_NUMBER = r"(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d\d?)?"
_CONDITION = re.compile(
    r"""(?:(?P<aggregate>max|min)\s*\(\s*)? (?P<name>[\w-]+) \s* (?:\[(?P<selector>[^\]]*)\]\s*)?
    (?(aggregate) \) \s* (?(selector)|(?:\[(?P<outer_selector>[^\]]*)\]\s*)?))
    (?P<comparison><=|>=|==|<|>) (?P<threshold>.+)""",
    re.ASCII | re.IGNORECASE | re.VERBOSE,
)
_THRESHOLD = re.compile(
    rf"""(?:(?P<factor>{_NUMBER})\*)? (?P<baseline>baseline) (?(factor)|(?:\*(?P<right_factor>{_NUMBER}))?)
    (?P<offset>[-+]{_NUMBER}%?)? | (?P<constant>[-+]?{_NUMBER}%?)""",
    re.ASCII | re.IGNORECASE | re.VERBOSE,
)
_SEPARATOR = re.compile(r",(?=\s*[a-zA-Z])(?![^\[]*\])")


@dataclass(frozen=True)
class Condition:
    text: str
    name: str
    aggregate: str | None
    """`max` or `min` over records. None tests the pooled figure."""
    selector: RecordSelector | None
    comparison: str
    offset: float
    baseline_factor: float | None
    """The threshold is `offset`, plus this multiple of the baseline's value unless it is None."""

    @property
    def metric(self) -> Metric | None:
        return METRIC_BY_FIGURE.get(self.name)

    @property
    def needs_baseline(self) -> bool:
        return self.name == REGRESSIONS or self.baseline_factor is not None

    @property
    def subject(self) -> str:
        """The left side, for messages."""
        name = f"{self.name}[{self.selector.text}]" if self.selector else self.name
        return f"{self.aggregate}({name})" if self.aggregate else name


def parse_conditions(texts: list[str]) -> list[Condition]:
    """Parse the values of `--require`, each of which may hold comma-separated conditions."""
    return [_parse_condition(part.strip()) for text in texts for part in _SEPARATOR.split(text)]


def _parse_condition(text: str) -> Condition:
    match = _CONDITION.fullmatch(text)
    threshold = match and _THRESHOLD.fullmatch(re.sub(r"(?<!\d)\s+|\s+(?!\d)", "", match["threshold"]))
    if not match or not threshold:
        raise UsageError(
            f"--require is {text!r}; expected a figure, an operator and a number, quoted: 'wer<=0.05', "
            "'wer[lang=de]<=0.1', 'max(wer)<=0.5' or 'wer<=baseline+0.01'"
        )
    name = match["name"].lower().replace("-", "_")
    if name not in METRIC_BY_FIGURE and name not in _COUNT_NAMES:
        raise UsageError(
            f"unknown --require name {name!r}; choose from {', '.join([*METRIC_BY_FIGURE, *_COUNT_NAMES])}"
        )
    if (match["aggregate"] or threshold["baseline"]) and name not in FIGURE_NAMES:
        raise UsageError(
            f"--require {text}: `max`, `min` and `baseline` need a figure, and {name} is a count"
        )
    selector = match["outer_selector"] if match["selector"] is None else match["selector"]
    offset = threshold["offset"] or threshold["constant"] or "0"
    return Condition(
        text=re.sub(r"(\[.*\])|\s+", r"\1", text),
        name=name,
        aggregate=match["aggregate"] and match["aggregate"].lower(),
        selector=None if selector is None else RecordSelector(selector),
        comparison=match["comparison"],
        offset=round_figure(float(offset.removesuffix("%")) / (100 if offset.endswith("%") else 1)),
        baseline_factor=(
            float(threshold["factor"] or threshold["right_factor"] or 1) if threshold["baseline"] else None
        ),
    )
