"""The validated view of a record that writers receive."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from lemas_tools.audio.decoders import AudioInfo
from lemas_tools.audio.read import read_audio_info, require_complete
from lemas_tools.errors import RecordError
from lemas_tools.formats.names import UniqueNames
from lemas_tools.formats.words import WordInterval, parse_phones, parse_turns, parse_words
from lemas_tools.records.schema import Record, get_audio_span, get_language, get_text_field
from lemas_tools.text.tokens import join_words

_ROUNDING_SECONDS = 0.1  # manifests round durations, and decoders disagree on an MP3's padding
_read_cached_info = lru_cache(maxsize=1024)(read_audio_info)


@dataclass(frozen=True)
class Utterance:
    record: Record
    id: str
    audio: str
    offset: float
    duration: float
    text: str
    lang: str | None
    speaker: str | None
    words: list[WordInterval]
    """Times are relative to the start of the record."""

    @classmethod
    def from_record(cls, record: Record) -> "Utterance":
        """Validate `record`. Reads the audio file's length if `duration` is absent."""
        audio, offset, duration = get_audio_span(record)
        duration = duration or round(require_complete(audio, _read_cached_info(audio)).duration - offset, 6)
        if duration <= 0:
            raise RecordError("empty_audio", f"{audio} contains no audio after {offset} s")
        words = parse_words(record.get("words"))
        text = get_text_field(record, "text") or join_words(word.word for word in words)
        speaker = None if record.get("speaker") in (None, "") else str(record["speaker"])
        lang = get_language(record)
        return cls(record, str(record.get("id", "")), audio, offset, duration, text, lang, speaker, words)

    @property
    def end(self) -> float:
        return round(self.offset + self.duration, 6)

    def get_audio_info(self) -> AudioInfo:
        return _read_cached_info(self.audio)

    def get_file_duration(self) -> float | None:
        """Return seconds, or None if the file is unreadable: most formats need only its path."""
        try:
            return self.get_audio_info().duration
        except RecordError:
            return None

    def is_whole_file(self) -> bool:
        if self.offset:
            return False
        total_duration = self.get_file_duration()
        return (
            "offset" not in self.record
            if total_duration is None
            else total_duration - self.duration <= _ROUNDING_SECONDS
        )

    def get_phones(self) -> list[WordInterval]:
        return parse_phones(self.record.get("phones"))

    def get_turns(self) -> list[WordInterval]:
        return parse_turns(self.record.get("turns"))

    def get_absolute_words(self) -> list[WordInterval]:
        return self.to_file_times(self.words)

    def to_file_times(self, intervals: Iterable[WordInterval]) -> list[WordInterval]:
        """Return the intervals with times relative to the start of the audio file."""
        offset = self.offset
        return [
            WordInterval(item.word, round(offset + item.start, 6), round(offset + item.end, 6), item.score)
            for item in intervals
        ]


def parse_record_with_phones(record: Record) -> Utterance:
    """Validate `phones` too, since a document is encoded only when the input ends."""
    (utterance := Utterance.from_record(record)).get_phones()
    return utterance


class RecordingNames:
    """Assigns unique recording names: the record's ID for a whole file, else the file's stem."""

    def __init__(self, sanitize: Callable[[str], str] = str) -> None:
        self._sanitize = sanitize
        self._names = UniqueNames(key=str.casefold)  # some file systems ignore case, as sclite does
        self._name_by_audio: dict[str, str] = {}

    def get_name(self, utterance: Utterance) -> str:
        if utterance.is_whole_file():
            return self.claim(utterance.id)
        if utterance.audio not in self._name_by_audio:
            self._name_by_audio[utterance.audio] = self.claim(Path(utterance.audio).stem)
        return self._name_by_audio[utterance.audio]

    def claim(self, name: str) -> str:
        return self._names.claim(self._sanitize(name))


def normalize_whitespace(text: str) -> str:
    """Replace each run of whitespace or control characters with one space, and strip the ends."""
    return re.sub(r"[\s\x00-\x1f]+", " ", text).strip()


def format_seconds(seconds: float) -> str:
    return f"{seconds:.6f}".rstrip("0").rstrip(".")


def escape_field(text: str) -> str:
    """Return `text` as one non-empty field of a line that is split at whitespace."""
    return (text if is_plain_field(text) else normalize_whitespace(text).replace(" ", "_")) or "_"


def is_plain_field(text: str) -> bool:
    return text.isprintable() and " " not in text
