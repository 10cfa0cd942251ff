"""Build the tune to sing from a record. Command options are defaults for the fields that it lacks."""

import logging
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from lemas_tools.audio.f0 import F0
from lemas_tools.errors import RecordError, UsageError
from lemas_tools.formats.fields import parse_seconds
from lemas_tools.music.encodings import check_encoding
from lemas_tools.music.lyric_edits import edit_lyrics, replace_words, to_word_key
from lemas_tools.music.midi_read import Score, read_score
from lemas_tools.music.notes import Note, format_time, join_lyrics
from lemas_tools.music.soulx import parse_segment
from lemas_tools.music.verses import check_verse
from lemas_tools.phonetics.sung import count_syllables, guess_sung_lang, parse_solfege
from lemas_tools.records.schema import Record, get_language, get_text_field, remove_offset
from lemas_tools.singing.sections import (
    build_song_f0,
    convert_segment_to_section,
    get_object_list,
    join_sections,
    read_sections,
)
from lemas_tools.singing.tune import Span, Tune
from lemas_tools.text.languages import parse_lang_option
from lemas_tools.transcription.words import read_lyrics

log = logging.getLogger(__name__)

MAX_TRANSPOSE_SEMITONES = 48

_TEMPO_FACTOR_RANGE = (0.1, 10)
# These describe the input, or an earlier take.
_STALE_FIELDS = {
    *("audio", "offset", "duration", "words", "confidence", "match", "untranscribed", "mismatch", "hyp"),
    *("metrics", "mixture", "vocals", "f0", "midi", "original", "edits", "sentences", "subtitles", "faults"),
    *("text", "new_text", "notes", "phrases", "soulx", "pieces", "prompt_span", "normalized_text"),
    *("phones", "turns", "overlaps", "quality", "tempo", "excerpt", "out_of_range", "replacements"),
}


@dataclass(frozen=True)
class TuneOptions:
    lang: str | None = None
    lyrics: str | None = None
    vowel: str | None = None
    control: Literal["score", "melody"] | None = None
    transpose: int | None = None
    """In semitones. None fits the song to the prompt's range."""
    track: int | str | None = None
    encoding: str | None = None
    verse: int | None = None
    replace: Sequence[tuple[str, str]] = ()
    """Pairs of old and new words."""
    tempo: float | str | None = None
    """Beats per minute, or a percentage of the score's tempo such as `80%`."""
    start: float | str | None = None
    end: float | str | None = None
    """In seconds, or as `m:ss`."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "lang", parse_lang_option(self.lang))
        check_encoding(self.encoding)
        check_verse(self.verse)
        self._get_tempo_factor(120)
        start, end = self._parse_excerpt()
        if not 0 <= start < end:
            raise UsageError(f"--start must be at least 0 and before --end, got {start:g} and {end:g} s")
        object.__setattr__(self, "replace", tuple(self.replace))
        for pair in self.replace:
            if isinstance(pair, str) or len(pair) != 2 or not to_word_key(pair[0]):
                raise UsageError(f"--replace takes the old words and the new ones, got {pair!r:.60}")
        if self.control not in (None, "score", "melody"):
            raise UsageError(f"unknown control {self.control!r}; use score or melody")
        if abs(self.transpose or 0) > MAX_TRANSPOSE_SEMITONES:
            raise UsageError(
                f"--transpose takes -{MAX_TRANSPOSE_SEMITONES} to {MAX_TRANSPOSE_SEMITONES} semitones, "
                f"not {self.transpose}"
            )
        if (self.lyrics is not None or self.replace) and self.vowel is not None:
            raise UsageError(f"give {'--replace' if self.replace else '--lyrics'} or --vowel, not both")
        if self.lyrics is not None and not self.lyrics.strip():
            raise UsageError("the lyrics are empty")
        if (
            self.vowel is not None
            and not parse_solfege(self.vowel)
            and count_syllables(self.vowel, "en") != 1
        ):
            raise UsageError(f"--vowel takes one syllable, such as la, a or ooh, not {self.vowel!r:.40}")

    def build_tune(self, record: Record, track_pitch: Callable[[Record], F0] | None = None) -> Tune:
        """Return the tune of `record`.

        `track_pitch` returns the F0 of a record with `audio` and no `f0`. If it is None, no F0 is loaded.
        """
        segments = sorted(
            map(parse_segment, get_object_list(record, "soulx")), key=lambda segment: segment.start
        )
        sections = [*map(convert_segment_to_section, segments)] or read_sections(record, self._read_score)
        notes = join_sections(sections, record)
        if self.verse and (segments or sections[0].record.get("notes")):
            log.warning("%s: --verse does not apply to `notes`; give it to `lemas import`", record.get("id"))
        lang = (
            get_language(record)
            or next((segment.lang for segment in segments if segment.lang), None)
            or self.lang
        )
        tune = Tune(
            notes,
            lang,
            build_song_f0(sections, notes, track_pitch) if self.control == "melody" and track_pitch else None,
            segments=segments if all(segment.phonemes for segment in segments) else (),
            recording=get_text_field(record, "audio") or get_text_field(record, "song"),
        )
        if lyrics := self._get_new_lyrics(record, notes):
            lyrics = read_lyrics(lyrics, math.inf).text
            lang = self._resolve_lyrics_language(lyrics, lang, record)
            tune = tune.with_lyrics(
                edit_lyrics(notes, lyrics, lang, is_transcribed=bool(tune.recording)), lang
            )
        elif self.vowel:
            tune = tune.with_vowel(self.vowel)
        lang = tune.lang or sections[0].lang or guess_sung_lang(join_lyrics(notes))
        tune = self.apply_replacements(replace(tune, lang=lang))
        if self.tempo is not None:
            tune = tune.scale_time(1 / self._get_tempo_factor(sections[0].tempo))
        return tune.crop(excerpt) if (excerpt := self.get_excerpt(tune.seconds)) else tune

    def drop_stale_fields(self, record: Record) -> Record:
        """Return `record` without the fields that do not describe the generated vocal or its timeline."""
        stale_fields = set(_STALE_FIELDS)
        if (self.start, self.end, self.tempo) != (None, None, None):
            stale_fields |= {"ref", "accompaniment"}
        if record.get("offset") and "phrases" not in record:
            stale_fields.add("accompaniment")
        return {name: value for name, value in remove_offset(record).items() if name not in stale_fields}

    def apply_replacements(self, tune: Tune) -> Tune:
        if not self.replace:
            return tune
        if not tune.lang:
            raise create_no_language_error()
        return tune.with_lyrics(replace_words(tune.notes, self.replace, tune.lang), tune.lang)

    def get_excerpt(self, seconds: float) -> Span | None:
        """Return the span of a song of `seconds` that `start` and `end` select, or None without them."""
        start, end = self._parse_excerpt()
        if start and start >= seconds:
            raise RecordError(
                "bad_field", f"--start is {format_time(start)}, but the song ends at {format_time(seconds)}"
            )
        return None if self.start is None and self.end is None else (start, min(end, seconds))

    def _parse_excerpt(self) -> Span:
        try:
            end = math.inf if self.end is None else parse_seconds(self.end, "--end")
            return (parse_seconds(self.start or 0, "--start"), end)
        except RecordError as error:
            raise UsageError(str(error)) from None

    def _get_tempo_factor(self, score_tempo: float | None) -> float:
        text, (low, high) = str("100%" if self.tempo is None else self.tempo).strip(), _TEMPO_FACTOR_RANGE
        try:
            value = float(text.removesuffix("%"))
        except ValueError:
            raise UsageError(f"--tempo takes beats per minute or a percentage, not {text!r:.40}") from None
        if text.endswith("%"):
            if not low <= value / 100 <= high:
                raise UsageError(f"--tempo takes {low:.0%} to {high:.0%}, not {text}")
            return value / 100
        if not (score_tempo and score_tempo > 0):
            raise RecordError("no_tempo", "the notes have no `tempo`; give --tempo as a percentage, like 80%")
        from lemas_tools.music.midi_write import check_tempo  # pretty_midi is slow to import

        return check_tempo(value) / score_tempo

    def _read_score(self, path: str, record: Record) -> Score:
        try:
            return read_score(
                path,
                record.get("track", self.track),
                get_text_field(record, "encoding") or self.encoding,
                get_language(record) or self.lang,
                record.get("verse", self.verse),
            )
        except UsageError as error:
            raise RecordError("bad_field", str(error)) from None

    def _get_new_lyrics(self, record: Record, notes: Sequence[Note]) -> str | None:
        """The record's `text` applies only if the notes have no lyrics."""
        if self.vowel:
            return None
        is_hummed = not (join_lyrics(notes) or record.get("audio"))
        return (
            get_text_field(record, "new_text")
            or self.lyrics
            or (get_text_field(record, "text") if is_hummed else None)
        )

    def _resolve_lyrics_language(self, lyrics: str, original_lang: str | None, record: Record) -> str:
        """New lyrics may be in a different language from the original ones."""
        guessed_lang = guess_sung_lang(lyrics)
        keeps_original = original_lang and (
            not guessed_lang or record.get("new_text") or (guessed_lang, original_lang) == ("zh", "yue")
        )
        if not (
            lang := (self.lang if self.lyrics else None)
            or (original_lang if keeps_original else guessed_lang)
        ):
            raise create_no_language_error()
        return lang


def create_no_language_error() -> RecordError:
    return RecordError("no_language", "the language of the lyrics is not clear; give --lang")
