"""Build a synthesis request from a record, with the command's options as defaults."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from lemas_tools.errors import RecordError, UsageError
from lemas_tools.phonetics.reading import guess_lang, read_words, strip_markup
from lemas_tools.phonetics.sentence import Word
from lemas_tools.records.arrays import AudioSource
from lemas_tools.records.paths import convert_path_objects
from lemas_tools.records.schema import Record, get_language, get_number_field, get_text_field
from lemas_tools.synthesis.duration_plan import MAX_SPEED, MIN_SPEED
from lemas_tools.synthesis.prompts import PromptFile

MAX_TARGET_SECONDS = 24 * 3600

# These describe a record's input audio or a previous take, and are stale after synthesis.
AUDIO_DEPENDENT_FIELDS = {
    *("audio", "offset", "duration", "words", "confidence", "match", "untranscribed", "hyp", "metrics"),
    *("mixture", "accompaniment", "vocals", "notes", "f0", "midi", "original", "edits"),
    *("markup", "sentences", "faults", "unknown_symbols", "subtitles", "phones", "turns", "quality", "cues"),
    *("overlaps", "backing"),
}
VOICE_FIELDS = ("prompt", "prompt_text", "prompt_lang", "voice")


@dataclass(frozen=True)
class SynthRequest:
    record: Record
    """The input record with the defaults applied and the audio-dependent fields removed."""
    words: list[Word]
    lang: str
    prompt: PromptFile | None
    voice: str | None
    speed: float
    seconds: float | None


@dataclass(frozen=True)
class SynthDefaults:
    lang: str | None = None
    voice: Record = field(default_factory=dict)
    """The `prompt` fields, or `voice`."""
    speed: float | None = None
    target_duration: float | None = None
    pronunciations: Mapping[str, str] = field(default_factory=dict)
    cast: Mapping[str, AudioSource] = field(default_factory=dict)
    """Prompts, by case-folded speaker name."""

    def __post_init__(self) -> None:
        try:
            _check_speed_and_duration(self.speed, self.target_duration)
        except RecordError as error:
            raise UsageError(str(error)) from None

    def find_cast_prompt(self, speaker: object) -> AudioSource | None:
        return None if speaker is None else self.cast.get(str(speaker).casefold())

    def get_voice_fields(self, record: Record) -> Record:
        """Return the voice for a record that has none: that of its `speaker`, or else the default."""
        if get_text_field(record, "prompt") or get_text_field(record, "voice"):
            return {}
        prompt = self.find_cast_prompt(record.get("speaker"))
        return {"prompt": prompt, "prompt_text": None, "prompt_lang": None} if prompt else self.voice

    def create_request(self, record: Record) -> SynthRequest:
        text, markup = get_text_field(record, "text"), get_text_field(record, "markup")
        if not text or not text.strip():
            raise RecordError("no_text", "the record has no `text` to speak")
        markup = markup if markup and strip_markup(markup) == text else text
        plain = strip_markup(markup)
        if not (lang := get_language(record) or self.lang or guess_lang(plain)):
            raise RecordError("no_language", "the record has no `lang`; pass --lang")

        fields = {name: value for name, value in record.items() if name not in AUDIO_DEPENDENT_FIELDS}
        fields |= {"text": plain, "lang": lang} | ({} if plain == markup else {"markup": markup})
        voice = convert_path_objects(self.get_voice_fields(record))
        fields = {
            name: value for name, value in (fields | voice).items() if value is not None or name not in voice
        }
        for name, option in (("speed", self.speed), ("target_duration", self.target_duration)):
            if option is not None and get_number_field(record, name) is None:
                fields[name] = option
        _check_speed_and_duration(
            speed := get_number_field(fields, "speed"), seconds := get_number_field(fields, "target_duration")
        )
        words = read_words(markup, lang, self.pronunciations)
        return SynthRequest(
            fields,
            words,
            lang,
            get_prompt_file(fields),
            get_text_field(fields, "voice"),
            speed or 1.0,
            seconds,
        )


def get_prompt_file(record: Record) -> PromptFile | None:
    if not (path := get_text_field(record, "prompt")):
        return None
    text = (get_text_field(record, "prompt_text") or "").strip()
    return PromptFile(path, text or None, get_language({"lang": get_text_field(record, "prompt_lang")}))


def _check_speed_and_duration(speed: float | None, seconds: float | None) -> None:
    if speed is not None and not MIN_SPEED <= speed <= MAX_SPEED:
        raise RecordError("bad_field", f"speed must be between {MIN_SPEED} and {MAX_SPEED}, got {speed}")
    if seconds is not None and not 0 < seconds <= MAX_TARGET_SECONDS:
        raise RecordError(
            "bad_field", f"duration must be above 0 and at most {MAX_TARGET_SECONDS} s, got {seconds}"
        )
