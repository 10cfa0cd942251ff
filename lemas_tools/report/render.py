"""The Jinja environment and its filters. All template output is escaped."""

from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from lemas_tools import __version__
from lemas_tools.evaluation.summary import get_model_name
from lemas_tools.report.measures import MEASURES
from lemas_tools.report.media import to_height_fraction
from lemas_tools.report.piano_roll import format_note_name
from lemas_tools.text.tokens import is_unspaced

_GOOD_SCORE, _FAIR_SCORE = 0.6, 0.3


def render_page(**content: Any) -> bytes:
    environment = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
        undefined=StrictUndefined,
    )
    environment.filters.update(percent="{:.2%}".format, count="{:,}".format, note_name=format_note_name)
    environment.filters.update(
        timestamp=_format_timestamp,
        duration=_format_duration,
        score_class=_get_score_class,
        model_name=get_model_name,
    )
    environment.filters.update(label=lambda name: MEASURES[name].label)
    environment.tests.update(unspaced=is_unspaced)
    environment.globals.update(measures=MEASURES, to_height_fraction=to_height_fraction, version=__version__)
    environment.globals.update(GOOD_SCORE=_GOOD_SCORE, FAIR_SCORE=_FAIR_SCORE)
    # File names that are not UTF-8 reach records as lone surrogates.
    return environment.get_template("page.html").render(content).encode(errors="replace")


def _format_timestamp(seconds: float) -> str:
    minutes, second = divmod(round(seconds), 60)
    hours, minute = divmod(minutes, 60)
    return f"{hours}:{minute:02}:{second:02}" if hours else f"{minute}:{second:02}"


def _format_duration(seconds: float) -> str:
    unit, unit_seconds = ("h", 3600) if seconds >= 3600 else ("min", 60) if seconds >= 60 else ("s", 1)
    return f"{seconds / unit_seconds:,.1f} {unit}"


def _get_score_class(score: float | None) -> str:
    if score is None:
        return ""
    return "good" if score >= _GOOD_SCORE else "fair" if score >= _FAIR_SCORE else "poor"
