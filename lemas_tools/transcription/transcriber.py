"""Transcribe a recording of one singer into phrases with words and notes."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from lemas_tools.alignment.align import Alignment
from lemas_tools.audio.read import read_audio_info, stream_mono
from lemas_tools.audio.time_conversion import SPEECH_SAMPLE_RATE
from lemas_tools.errors import RecordError
from lemas_tools.models.runtime import Runtime
from lemas_tools.music.notes import Note, make_contiguous
from lemas_tools.records.schema import Record
from lemas_tools.runner.threads import map_in_order
from lemas_tools.transcription.aligner import extract_words
from lemas_tools.transcription.contour import ContourTracker
from lemas_tools.transcription.lyrics_transcriber import LyricsTranscriber
from lemas_tools.transcription.notation import (
    attach_notes,
    fill_phrase_words,
    find_untranscribed_spans,
    transcribe_with_rosvot,
)
from lemas_tools.transcription.phrases import HasTimeSpan, find_phrases, move_boundaries_outside
from lemas_tools.transcription.segmenter import find_notes
from lemas_tools.transcription.song import Song, SungPhrase, with_progress
from lemas_tools.transcription.underlay import clip_notes
from lemas_tools.transcription.words import SungWord, assign_line_numbers, read_lyrics

SEGMENTER = "segmenter"


class SongTranscript(NamedTuple):
    song: Song
    phrases: list[SungPhrase]
    lang: str | None
    models: Record

    @property
    def words(self) -> list[SungWord]:
        return [word for phrase in self.phrases for word in phrase.words]

    @property
    def notes(self) -> list[Note]:
        """The notes and rests, covering the whole recording."""
        return make_contiguous(
            (note for phrase in self.phrases for note in phrase.notes), self.song.contour.duration
        )


class Transcriber:
    """`transcriber.transcribe(transcriber.listen("vocal.wav"), text="...", lang="en")`

    The aligner and the recogniser are loaded when a song first needs them.
    """

    def __init__(
        self,
        runtime: Runtime,
        *,
        model: str | None = None,
        pitch_model: str | None = None,
        align_model: str | None = None,
        asr_model: str | None = None,
        tracker: ContourTracker | None = None,
    ) -> None:
        """`tracker` is one that is already loaded, in place of `pitch_model`."""
        self._thread_count = runtime.concurrency
        self._tracker = tracker or ContourTracker(runtime, pitch_model)
        self._lyrics_transcriber = LyricsTranscriber(runtime, align_model, asr_model)
        self._rosvot, description = None, self._tracker.description | {"model": SEGMENTER, "revision": None}
        if model != SEGMENTER and (model or runtime.tier == "full"):
            from lemas_tools.models.rosvot.loader import RosvotTranscriber

            files = runtime.fetch("notes", model)
            self._rosvot, description = RosvotTranscriber(files, runtime), runtime.describe(files)
        self.models = {"pitch": self._tracker.description, "notes": description}

    def listen(self, path: str | Path, offset: float = 0, duration: float | None = None) -> Song:
        """Track the pitch of `path` from `offset` for `duration` seconds, and return the song."""
        seconds = duration or read_audio_info(path).duration - offset
        blocks = with_progress(
            stream_mono(path, SPEECH_SAMPLE_RATE, offset, duration),
            SPEECH_SAMPLE_RATE,
            Path(path).name,
            seconds,
        )
        return Song(path, offset, self._tracker.track(blocks))

    def detect_language(self, song: Song) -> str:
        """Return the language detected in the longest phrases of `song`."""
        spans = sorted(find_phrases(song.contour, keep_short=True), key=lambda span: span.start - span.end)
        return self._lyrics_transcriber.identify_language(song, spans)

    def transcribe(
        self,
        song: Song,
        *,
        words: Sequence[SungWord] = (),
        text: str | None = None,
        lang: str | None = None,
        is_reference: bool = False,
        no_lyrics: bool = False,
        fill_words: bool = False,
        keep_short: bool = True,
    ) -> SongTranscript:
        """Return the phrases of `song`, with their words and notes.

        `words` are used unchanged. Without them `text` is aligned, and without `text` lyrics are recognized.
        With `is_reference`, lyrics are recognized and `text` corrects them. `fill_words` starts notes at
        the consonant, as SoulX-Singer's scores do, instead of the vowel.
        """
        notes = find_notes(song.contour)
        spans = move_boundaries_outside(find_phrases(song.contour, keep_short=keep_short), notes)
        if not any(_select_notes(span, notes) for span in spans):
            raise RecordError("no_singing", "no pitched voice was found in the audio")
        if no_lyrics:
            words, text = (), None
        lyrics = read_lyrics("" if words else text or "", song.contour.duration)
        if text and text.strip() and not (words or lyrics.text):
            raise RecordError(
                "no_words", "the lyrics contain only headings, or lines timed after the end of the audio"
            )
        lyrics_models: Record = {}
        if no_lyrics:
            phrases = [SungPhrase(*span) for span in spans]
        elif words:
            phrases = _split_into_phrases(assign_line_numbers(words, text or ""), song, notes)
        elif lyrics.text and not is_reference:
            lang = lang or self._lyrics_transcriber.identify_language(song, spans, lyrics.text)
            alignment, lyrics_models = self._lyrics_transcriber.align(song, lyrics, lang)
            aligned_words = assign_line_numbers(extract_words(alignment), alignment.targets.text)
            phrases = list(_add_match_scores(_split_into_phrases(aligned_words, song, notes), alignment))
        else:
            phrases, lang, lyrics_models = self._lyrics_transcriber.recognize(song, spans, lang, lyrics.text)
        has_lyrics = lyrics.text or any(phrase.words for phrase in phrases)

        def transcribe_phrase(phrase: SungPhrase) -> SungPhrase:
            phrase_notes = _select_notes(phrase, notes)
            phrase = attach_notes(phrase, phrase_notes, song, bool(words))
            if fill_words:
                phrase = fill_phrase_words(phrase, song.contour, bool(words), lang or "en")
            if has_lyrics:
                phrase = phrase._replace(untranscribed=find_untranscribed_spans(phrase_notes, phrase))
            return (
                transcribe_with_rosvot(phrase, song, self._rosvot)
                if self._rosvot and phrase.notes
                else phrase
            )

        transcribed = song.report_progress(
            map_in_order(transcribe_phrase, phrases, self._thread_count), phrases, "notating"
        )
        return SongTranscript(
            song,
            [phrase for phrase in transcribed if phrase.notes or phrase.words],
            lang,
            self.models | lyrics_models,
        )


def _select_notes(span: HasTimeSpan, notes: Sequence[Note]) -> list[Note]:
    first = bisect_right(notes, span.start, key=lambda note: note.end)
    return clip_notes(
        notes[first : bisect_left(notes, span.end, key=lambda note: note.start)], span.start, span.end
    )


def _add_match_scores(phrases: Sequence[SungPhrase], alignment: Alignment) -> Iterator[SungPhrase]:
    first = 0
    for phrase in phrases:
        tokens = range(first, first := first + len(phrase.words))
        yield phrase._replace(
            match=alignment.compute_match_score(tokens, phrase.start, phrase.end) if tokens else None
        )


def _split_into_phrases(words: Sequence[SungWord], song: Song, notes: Sequence[Note]) -> list[SungPhrase]:
    """Return phrases such that each word lies entirely within one."""
    sung_words = [word for word in words if word.is_sung]
    spans = move_boundaries_outside(
        move_boundaries_outside(find_phrases(song.contour, words, keep_short=True), notes), sung_words
    )
    midpoints = [(word.start + word.end) / 2 for word in words]
    cuts = [0, *(bisect_right(midpoints, span.start) for span in spans[1:]), len(words)]
    return [
        SungPhrase(*span, words[first:stop]) for span, first, stop in zip(spans, cuts, cuts[1:], strict=False)
    ]
