"""Draw a piano roll with lyrics and the pitch contour as SVG, one row per 10 s that contain notes."""

import re
from collections.abc import Iterator, Sequence
from html import escape

from lemas_tools.audio.f0 import F0
from lemas_tools.music.notes import Note, format_time
from lemas_tools.report.excerpt import Excerpt
from lemas_tools.report.fields import LabelledSpan
from lemas_tools.report.piano_roll import build_piano_roll, format_note_name

_ROW_SECONDS = 10
_LEFT_MARGIN, _WIDTH, _HEIGHT, _ROW_GAP = 44, 1200, 220, 36
_NOT_XML = re.compile(r"[\x00-\x1f\ufffe\uffff]")
_STYLE = """text{font:11px sans-serif;fill:#667}.lyric{font-size:14px;fill:#111}line{stroke:#e3e5ea}
.note{fill:#8db8ec;stroke:#fff}.slur{fill:#c5daf5}path{fill:none;stroke:#d9480f;stroke-width:1.5}"""


def draw_transcription(notes: Sequence[Note], f0: F0) -> str:
    """Return the SVG document. `notes` must cover the recording without gaps."""
    starts = range(0, int(notes[-1].end - 1e-6) + 1, _ROW_SECONDS)
    rows = [
        row
        for start in starts
        if (row := "\n".join(_draw_row(notes, f0, Excerpt(start, start + _ROW_SECONDS))))
    ]
    width, height = _LEFT_MARGIN + _WIDTH + 10, len(rows) * (_HEIGHT + _ROW_GAP) + 10
    row_groups = (
        f'<g transform="translate({_LEFT_MARGIN} {10 + index * (_HEIGHT + _ROW_GAP)})">{row}</g>'
        for index, row in enumerate(rows)
    )
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}"><style>{_STYLE}</style>'
        f'<rect width="{width}" height="{height}" fill="#fff"/>{"".join(row_groups)}</svg>\n'
    )


def _draw_row(notes: Sequence[Note], f0: F0, excerpt: Excerpt) -> Iterator[str]:
    visible = [
        note
        for note in notes
        if note.type != "rest" and note.end > excerpt.start and note.start < excerpt.end
    ]
    frames = slice(*f0.times.searchsorted(excerpt))
    spans = [LabelledSpan(note.start, note.end, pitch=note.pitch) for note in visible]
    if not (
        spans
        and (
            roll := build_piano_roll(
                {"transcription": spans}, {"transcription": F0(f0.times[frames], f0.hz[frames])}, excerpt
            )
        )
    ):
        return
    semitone_height = _HEIGHT / (roll.high - roll.low)

    def to_x(time: float) -> float:
        return round(excerpt.to_fraction(time) * _WIDTH, 1)

    def to_y(pitch: float) -> float:
        return round((roll.high - pitch) * semitone_height, 1)

    for pitch in roll.rows:
        yield f'<line x2="{_WIDTH}" y1="{to_y(pitch)}" y2="{to_y(pitch)}"/>'
        yield f'<text x="-36" y="{to_y(pitch) + 4}">{format_note_name(pitch)}</text>'
    for second in excerpt.get_ticks():
        yield f'<line x1="{to_x(second)}" x2="{to_x(second)}" y2="{_HEIGHT}"/>'
        yield f'<text x="{to_x(second)}" y="{_HEIGHT + 14}">{format_time(second)[:-3]}</text>'
    for note in visible:
        left = to_x(note.start)
        top = to_y(note.pitch + 0.5)
        css_class = "note slur" if note.type == "slur" else "note"
        size = f'width="{to_x(note.end) - left:.1f}" height="{semitone_height:.1f}"'
        yield f'<rect class="{css_class}" x="{left}" y="{top}" {size}/>'
        if note.type == "lyric" and (lyric := escape(_NOT_XML.sub("", note.lyric))):
            yield f'<text class="lyric" x="{left}" y="{top - 4}">{lyric}</text>'
    curve = re.sub(
        r"([\d.]+) (-?[\d.]+)",
        lambda point: f"{to_x(float(point[1]))} {to_y(-float(point[2]))}",
        roll.curves["transcription"],
    )
    yield f'<svg width="{_WIDTH}" height="{_HEIGHT}"><path d="{curve}"/></svg>'  # clips octave errors
