"""`lemas transcribe-notes`: phrases, lyrics, pitch and notes of a sung recording."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import count, pairwise
from pathlib import Path
from typing import Any

from lemas_tools.errors import RecordError, UsageError
from lemas_tools.formats.f0 import encode_f0_csv
from lemas_tools.models.fetch import check_model_name
from lemas_tools.music.midi_write import check_tempo, encode_midi
from lemas_tools.music.notes import serialize_notes
from lemas_tools.records.schema import Record, get_audio_span, get_language, get_models, get_text_field
from lemas_tools.runner.destination import Destination, WritingStage
from lemas_tools.runner.stage import Outcome
from lemas_tools.stages.options import NOT_IN_KEY, StageOptions
from lemas_tools.text.languages import parse_lang_option
from lemas_tools.transcription.fields import build_lyric_fields, collect_notes
from lemas_tools.transcription.outputs import (
    OUTPUT_SUFFIXES,
    has_lemas_signature,
    index_transcriptions,
    list_outputs,
)
from lemas_tools.transcription.phrases import TimeSpan, find_phrases, group_phrases
from lemas_tools.transcription.song import Song, SungPhrase
from lemas_tools.transcription.transcriber import Transcriber
from lemas_tools.transcription.words import parse_timed_words, read_lyrics

log = logging.getLogger(__name__)

_MAX_UTTERANCE_SECONDS = 30
_MIN_SPLIT_GAP_SECONDS = 1.5  # a 2 s pause minus the phrase margins
_MAX_CONCURRENCY = 8  # each song also has a thread pool for its phrases
_RECORDING_LEVEL_FIELDS = {"hyp", "metrics", "normalized_text", "turns", "overlaps", "quality"}
_ALIGNMENT_FIELDS = {"words", "phones", "confidence", "match", "untranscribed", "mismatch"}


@dataclass(frozen=True, kw_only=True)
class TranscribeNotesOptions(StageOptions):
    folder: str | Path
    force: bool = field(default=False, metadata=NOT_IN_KEY)
    lang: str | None = None
    whole: bool = False
    merge: float | None = None
    """The maximum duration of merged phrases, in seconds."""
    reference_lyrics: bool = False
    no_lyrics: bool = False
    fill_words: bool = False
    picture: bool = False
    tempo: float = 120
    model: str | None = None
    pitch_model: str | None = None
    align_model: str | None = None
    asr_model: str | None = None


class TranscribeNotes(WritingStage):
    """Outputs a record per phrase, with `text`, `lang`, `words`, `notes`, `f0` and `midi`.

    See `TranscribeNotesOptions`.
    """

    name = "transcribe-notes"
    options_class = TranscribeNotesOptions
    files_per_record = 100  # a pitch curve and a MIDI file for each phrase

    def __init__(self, **keywords: Any) -> None:
        self._options = options = TranscribeNotesOptions(**keywords)
        super().__init__(Destination.from_options(options.folder, force=options.force))
        if options.reference_lyrics and options.no_lyrics:
            raise UsageError("give --reference-lyrics or --no-lyrics, not both")
        if options.whole and options.merge:
            raise UsageError("give --whole or --merge, not both")
        self._lang, self._tempo = parse_lang_option(options.lang), check_tempo(options.tempo)
        for name, job in ((options.align_model, "align"), (options.asr_model, "asr")):
            if name and name != "paper":
                check_model_name(name, job)
        self._runtime = runtime = options.create_runtime()
        self._transcriber = Transcriber(
            runtime,
            model=options.model,
            pitch_model=options.pitch_model,
            align_model=options.align_model,
            asr_model=options.asr_model,
        )
        self._models = used_models = dict(self._transcriber.models)
        log.info(
            "%s tier: pitch by %s, notes by %s",
            runtime.tier,
            used_models["pitch"]["model"],
            used_models["notes"]["model"],
        )
        self.concurrency = min(runtime.concurrency, _MAX_CONCURRENCY)

    def get_resume_key(self) -> dict[str, Any]:
        return self._options.build_resume_key(self._runtime, self._models)

    @classmethod
    def register_outputs(cls, manifest: Path, destination: Destination) -> None:
        assert destination.directory
        index_transcriptions(manifest, destination.directory, cls.name)

    def resume(self, record: Record, outcome: Outcome) -> bool:
        paths = (path for result in outcome for path in list_outputs(result, self._options.picture))
        return super().resume(record, outcome) and all(map(Path.exists, paths))

    def make(self, record: Record) -> Outcome:
        # The files of an earlier transcription are not read, so they are no inputs.
        inputs = record | {"f0": None, "midi": None} if "notes" in get_models(record) else record
        self._check_existing_files(inputs)
        contents: dict[Path, bytes] = {}
        outcome = self._transcribe(record, contents)
        self.destination.write_all(inputs, contents)
        return outcome

    def _check_existing_files(self, record: Record) -> None:
        """Fail before any model runs. The phrase count is unknown, so check the numbered files on disk."""
        is_whole = self._options.whole or "ref" in record
        suffixes = OUTPUT_SUFFIXES if self._options.picture else OUTPUT_SUFFIXES[:2]
        for suffix in suffixes if is_whole else [".mid"]:
            self.destination.allocate_path(record, suffix, may_be_identical=has_lemas_signature)
        for number in () if is_whole else count(1):
            names = [f".{number:04d}{suffix}" for suffix in suffixes]
            paths = [
                self.destination.allocate_path(record, name, may_be_identical=has_lemas_signature)
                for name in names
            ]
            if not any(map(Path.exists, paths)):
                break

    def _transcribe(self, record: Record, contents: dict[Path, bytes]) -> Outcome:
        """Return the output records, and add the files to write to `contents`."""
        path, offset, duration = get_audio_span(record)
        text, lang, models = (
            get_text_field(record, "text"),
            get_language(record) or self._lang,
            get_models(record),
        )
        if self._options.reference_lyrics and not (text and text.strip()):
            raise RecordError("no_words", "--reference-lyrics needs the lyrics, in `text` or --text-file")
        song = self._transcriber.listen(path, offset, duration)
        full_span = TimeSpan(0, song.contour.duration)
        has_word_times = record.get("words") and not (
            self._options.no_lyrics or self._options.reference_lyrics
        )
        words = parse_timed_words(record["words"], full_span.end) if has_word_times else []
        is_unsplit = self._options.whole or "ref" in record or _is_single_utterance(song)
        _, phrases, lang, used_models = self._transcriber.transcribe(
            song,
            words=words,
            text=text,
            lang=lang,
            is_reference=self._options.reference_lyrics,
            no_lyrics=self._options.no_lyrics,
            fill_words=self._options.fill_words,
            keep_short=is_unsplit,
        )
        labels = ({"lang": lang} if lang else {}) | {"models": models | used_models}
        base_record = {
            name: value for name, value in record.items() if name not in _ALIGNMENT_FIELDS
        } | labels
        if not is_unsplit:
            song_midi = encode_midi(collect_notes(phrases, full_span), self._tempo)
            contents[self.destination.get_path(record, ".mid")] = song_midi
            groups = enumerate(group_phrases(phrases, self._options.merge or 0), 1)
            segments = [
                self._create_segment_record(base_record, song, number, group, contents)
                for number, group in groups
            ]
            # In a song with lyrics, notes without words are usually instrument bleed.
            has_lyrics = any(segment["words"] for segment in segments)
            return [
                segment | {"match": 0.0} if has_lyrics and not segment["words"] else segment
                for segment in segments
            ]

        lyrics = build_lyric_fields(phrases, full_span)
        if words:
            lyrics |= {name: record[name] for name in (*_ALIGNMENT_FIELDS, "text") if record.get(name)}
        elif text and not self._options.reference_lyrics:
            lyrics["text"] = read_lyrics(text, full_span.end).text or lyrics["text"]
        # Keep the record's `duration` unless the decoded audio is shorter.
        output_duration = duration if duration and abs(duration - full_span.end) < 0.01 else full_span.end
        music_fields = self._render_music_files(record, song, phrases, TimeSpan(0, output_duration), contents)
        return [
            (record | labels if self._options.no_lyrics else base_record | lyrics)
            | {"duration": output_duration}
            | music_fields
        ]

    def _create_segment_record(
        self,
        record: Record,
        song: Song,
        number: int,
        phrases: Sequence[SungPhrase],
        contents: dict[Path, bytes],
    ) -> Record:
        span = TimeSpan(phrases[0].start, phrases[-1].end)
        line = next((word.line for phrase in phrases for word in phrase.words), None)
        return {name: value for name, value in record.items() if name not in _RECORDING_LEVEL_FIELDS} | {
            "id": f"{record.get('id', 'phrase')}-{number:04d}",
            "offset": round(song.offset + span.start, 6),
            "duration": round(span.end - span.start, 6),
            **build_lyric_fields(phrases, span),
            **({"line": line} if line else {}),
            **self._render_music_files(record, song, phrases, span, contents, f".{number:04d}"),
        }

    def _render_music_files(
        self,
        record: Record,
        song: Song,
        phrases: Sequence[SungPhrase],
        span: TimeSpan,
        contents: dict[Path, bytes],
        name_suffix: str = "",
    ) -> Record:
        notes, f0 = collect_notes(phrases, span), song.contour.crop(*span).f0()
        midi_file, f0_file, svg_file = (
            self.destination.get_path(record, name_suffix + suffix) for suffix in OUTPUT_SUFFIXES
        )
        contents |= {f0_file: encode_f0_csv(f0), midi_file: encode_midi(notes, self._tempo)}
        if self._options.picture:
            from lemas_tools.transcription.piano_roll import draw_transcription

            contents[svg_file] = draw_transcription(notes, f0).encode()
        return {"notes": serialize_notes(notes), "f0": str(f0_file), "midi": str(midi_file)}


def _is_single_utterance(song: Song) -> bool:
    return song.contour.duration <= _MAX_UTTERANCE_SECONDS and all(
        later.start - earlier.end < _MIN_SPLIT_GAP_SECONDS
        for earlier, later in pairwise(find_phrases(song.contour))
    )
