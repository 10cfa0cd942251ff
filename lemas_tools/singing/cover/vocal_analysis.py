"""Analyze a song's vocal: its F0 and, for the guide vocal, its notes and lyrics."""

import logging
from collections.abc import Iterable, Iterator
from dataclasses import replace

import msgspec
import numpy as np

from lemas_tools.audio.f0 import to_f0_frame
from lemas_tools.audio.read import stream_mono
from lemas_tools.audio.time_conversion import SPEECH_SAMPLE_RATE
from lemas_tools.errors import RecordError
from lemas_tools.music.notes import Note, create_rest, make_contiguous
from lemas_tools.phonetics.sung import guess_sung_lang
from lemas_tools.records.schema import Record
from lemas_tools.singing.analysis_models import AnalysisModels
from lemas_tools.singing.cover.gate import compute_smoothed_level_db, detect_leakage, remove_residue
from lemas_tools.singing.cover.legato import close_gaps, fill_dropouts
from lemas_tools.singing.cover.stems import StemFiles
from lemas_tools.singing.guide import LANGUAGES, can_sing
from lemas_tools.singing.request import TuneOptions
from lemas_tools.singing.tune import Tune
from lemas_tools.transcription.song import Song, SungPhrase
from lemas_tools.transcription.transcriber import SongTranscript

log = logging.getLogger(__name__)

_MIN_MATCH_SCORE = 0.1


class VocalAnalysis(msgspec.Struct):
    """Serialized in the step cache. `hz` is the F0 with a 10 ms hop."""

    hz: list[float]
    notes: list[Note]
    lang: str | None
    models: Record

    def build_tune(self, vocals: str, options: TuneOptions) -> Tune:
        """Return the tune to sing. `vocals` is the path of the analyzed stem."""
        tune = Tune(self.notes, self.lang, None if options.control == "score" else np.array(self.hz))
        return replace(tune.with_vowel(options.vowel) if options.vowel else tune, recording=vocals)


def analyze_vocals(
    stems: StemFiles, analysis_models: AnalysisModels, options: TuneOptions, is_guide: bool
) -> VocalAnalysis:
    """Return the F0 of the dry vocal, with its notes and lyrics for the guide vocal or `options.replace`.

    `options.lyrics` are the song's original lyrics. If given, they are aligned and ASR is skipped.
    """
    song = Song(stems.dry, 0, remove_residue(analysis_models.tracker().of_file(stems.dry)))
    if not song.contour.voiced.any():
        raise _create_no_singing_error()
    hz = song.contour.f0().hz.round(2).tolist()
    if not (is_guide or options.replace):
        return VocalAnalysis(
            hz,
            [create_rest(0, song.contour.duration)],
            options.lang,
            {"pitch": analysis_models.tracker().description},
        )
    transcript = _transcribe_song(song, analysis_models, options, is_guide)
    if not is_guide:
        return VocalAnalysis(hz, transcript.notes, transcript.lang, transcript.models)
    notes = list(
        remove_unsingable_lyrics(transcript.phrases, str(transcript.lang), is_recognised=not options.lyrics)
    )
    vocal_db, backing_db = (
        compute_smoothed_level_db(stream_mono(stem, SPEECH_SAMPLE_RATE), len(hz))
        for stem in (stems.vocals, stems.accompaniment)
    )
    leakage_mask = detect_leakage(song.contour, vocal_db - backing_db)
    sung_notes = [
        note for note in notes if note.lyric or not leakage_mask[min(to_f0_frame(note.start), len(hz) - 1)]
    ]
    if not sung_notes:
        raise _create_no_singing_error()
    notes = make_contiguous(close_gaps(sung_notes, song.contour, leakage_mask), song.contour.duration)
    hz = fill_dropouts(np.array(hz), notes).round(2).tolist()
    return VocalAnalysis(hz, notes, transcript.lang, transcript.models)


def remove_unsingable_lyrics(phrases: Iterable[SungPhrase], lang: str, is_recognised: bool) -> Iterator[Note]:
    """Yield the notes, without lyrics where the original vocal should be converted.

    That applies to words in another script, and to Whisper's hallucinations on an `ooh` or an instrument.
    """
    for phrase in phrases:
        is_hallucinated = is_recognised and (len(phrase.words) < 2 or (phrase.match or 0) < _MIN_MATCH_SCORE)
        for note in phrase.notes:
            keeps_lyric = note.lyric and not is_hallucinated and can_sing(note.lyric, lang)
            yield note if keeps_lyric else Note(note.start, note.end, note.pitch)


def _transcribe_song(
    song: Song, analysis_models: AnalysisModels, options: TuneOptions, is_guide: bool
) -> SongTranscript:
    text, lang = options.lyrics, options.lang
    if not (lang or options.vowel):
        lang = guess_sung_lang(text or "") or analysis_models.transcriber().detect_language(song)
        log.info("the song's language seems to be %r; if not, give --lang", lang)
    is_unsupported = is_guide and not options.vowel and lang not in LANGUAGES
    if is_unsupported and options.replace:
        raise RecordError(
            "bad_language", f"the guide vocal sings new words in {', '.join(LANGUAGES)}, not {lang!r}"
        )
    if is_unsupported:
        log.info("the guide vocal does not support %r, so the original vocal is converted", lang)
    return analysis_models.transcriber().transcribe(
        song,
        text=text,
        lang=lang,
        is_reference=bool(text) and (options.start, options.end) != (None, None),  # they cover the whole song
        no_lyrics=bool(options.vowel) or is_unsupported,
        fill_words=not is_guide,
    )


def _create_no_singing_error() -> RecordError:
    return RecordError("no_singing", "no singing was found in the song")
