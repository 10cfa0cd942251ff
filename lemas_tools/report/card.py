"""The content of one record's card on the page."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from lemas_tools.audio.tags import derive_comment
from lemas_tools.errors import LemasError
from lemas_tools.records.schema import Record
from lemas_tools.report import media
from lemas_tools.report.diff import DiffRun, build_diff, get_target_text
from lemas_tools.report.excerpt import Excerpt, choose_excerpt
from lemas_tools.report.fields import (
    LabelledSpan,
    as_dict,
    as_text,
    format_redacted,
    parse_note_spans,
    parse_spans,
)
from lemas_tools.report.piano_roll import PianoRoll, build_piano_roll
from lemas_tools.report.record_audio import load_f0, read_duration, read_samples

_METADATA_FIELDS = ("lang", "speaker", "system", "source", "audio", "offset")
_MAX_OTHER_AUDIO_SECONDS = 10.0
_MAX_TEXT_LENGTH = 1200


@dataclass
class RecordCard:
    name: str
    figures: dict[str, float]
    metadata: dict[str, str]
    text: str
    duration: float = 0
    excerpt: Excerpt | None = None
    audio_url: str | None = None
    spectrogram_url: str | None = None
    other_audio_urls: dict[str, str] = field(default_factory=dict)
    """Data URLs of the prompt, references and stems, by label."""
    words: list[LabelledSpan] = field(default_factory=list)
    ref_words: list[LabelledSpan] = field(default_factory=list)
    untranscribed: list[LabelledSpan] = field(default_factory=list)
    roll: PianoRoll | None = None
    changes: list[DiffRun] = field(default_factory=list)
    error_messages: list[str] = field(default_factory=list)

    @contextmanager
    def capture_error(self, part: str) -> Iterator[None]:
        """Catch a `LemasError` and list it on the card, so that only `part` is omitted."""
        try:
            yield
        except LemasError as error:
            self.error_messages.append(f"{part} is not shown: {format_redacted(error)}")


def build_card(name: str, record: Record, figures: dict[str, float], ranking_measure: str) -> RecordCard:
    """Return the card of `record`. A long record is cropped to where `ranking_measure` is worst."""
    metadata = {key: format_redacted(record[key], 200) for key in _METADATA_FIELDS if record.get(key)}
    card = RecordCard(name, figures, metadata, as_text(get_target_text(record), _MAX_TEXT_LENGTH))
    if message := as_dict(record.get("error")).get("message"):
        card.error_messages.append(format_redacted(message))
    words, ref, diff = parse_spans(record.get("words")), as_dict(record.get("ref")), build_diff(record)
    # Without audio, the words can still be laid out in time.
    card.duration = figures.get("duration") or max((word.end for word in words), default=0)
    with card.capture_error("The audio"):
        card.duration = read_duration(record)
        card.excerpt = choose_excerpt(record, card.duration, ranking_measure, diff)
        samples = read_samples(record, card.excerpt.start, card.excerpt.seconds, media.SAMPLE_RATE)
        card.audio_url = media.encode_audio_url(samples, derive_comment(record["audio"]))
        card.spectrogram_url = media.encode_spectrogram_url(samples)
        metadata["peak"] = f"{media.measure_peak_db(samples):.0f} dBFS"
    if card.duration > 0:
        excerpt = card.excerpt = card.excerpt or choose_excerpt(record, card.duration, ranking_measure, diff)
        card.words, card.ref_words = (
            excerpt.select_overlapping(words),
            excerpt.select_overlapping(parse_spans(ref.get("words"))),
        )
        card.untranscribed = excerpt.select_overlapping(parse_spans(record.get("untranscribed")))
        card.roll = _build_piano_roll(card, record, excerpt)
    if diff:
        card.changes = diff.get_runs(_estimate_text_fraction(card, words))
    _add_other_audio(card, record)
    return card


def _build_piano_roll(card: RecordCard, record: Record, excerpt: Excerpt) -> PianoRoll | None:
    ref = as_dict(record.get("ref"))
    sides = {"output": record, "reference": ref}
    notes = {
        side: excerpt.select_overlapping(parse_note_spans(source.get("notes")))
        for side, source in sides.items()
    }
    curves = {}
    if ref.get("f0") or (ref.get("audio") and "ffe" in card.figures):
        with card.capture_error("The reference pitch"):
            curves["reference"] = load_f0(ref, excerpt.start, excerpt.seconds)
    if record.get("f0") or (card.audio_url and (curves or any(notes.values()))):
        with card.capture_error("The pitch"):
            curves["output"] = load_f0(record, excerpt.start, excerpt.seconds)
    return build_piano_roll(notes, curves, excerpt)


def _estimate_text_fraction(card: RecordCard, words: list[LabelledSpan]) -> float:
    """Return the position of the excerpt's centre in the text, from 0 to 1."""
    if not card.excerpt:
        return 0
    middle = card.excerpt.start + card.excerpt.seconds / 2
    return sum(word.start < middle for word in words) / len(words) if words else middle / card.duration


def _add_other_audio(card: RecordCard, record: Record) -> None:
    """Stems are time-aligned with the record and use its excerpt. Other audio plays from its start."""
    ref = as_dict(record.get("ref"))
    for label, other, aligned_excerpt in (
        ("Prompt", {"audio": record.get("prompt")}, None),
        ("Original", {"audio": record.get("original")}, None),
        ("Vocal", record | {"audio": record.get("vocals")}, card.excerpt),
        ("Reference", ref, None),
        ("Reference vocal", record | ref | {"audio": ref.get("vocals")}, card.excerpt),
        ("Mixture", record | ref | {"audio": record.get("mixture")}, card.excerpt),
    ):
        if audio_path := other.get("audio"):
            with card.capture_error(f"The {label.lower()}"):
                excerpt = aligned_excerpt or Excerpt(0, min(read_duration(other), _MAX_OTHER_AUDIO_SECONDS))
                samples = read_samples(other, excerpt.start, excerpt.seconds, media.SAMPLE_RATE)
                card.other_audio_urls[label] = media.encode_audio_url(samples, derive_comment(audio_path))
