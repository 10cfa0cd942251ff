"""DiffSinger: `.ds` files for synthesis, and data sets of `wavs/` and `transcriptions.csv`."""

import csv
import io
import json
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import accumulate, pairwise
from pathlib import Path

import msgspec
import numpy as np

from lemas_tools.audio.f0 import F0
from lemas_tools.errors import RecordError, UsageError
from lemas_tools.formats.clips import ClipOptions
from lemas_tools.formats.dataset import DatasetOptions, DatasetWriter
from lemas_tools.formats.inputs import InputFile, ReadOptions, convert_row, find_audio_by_stem
from lemas_tools.formats.song_utterance import (
    SongUtterance,
    collect_song_notes,
    concatenate_f0,
    create_score_record,
    get_song_language,
    parse_record_with_notes,
)
from lemas_tools.formats.utterance import Utterance
from lemas_tools.music.ds_groups import (
    PhonemeGroup,
    TimedPhoneme,
    assign_phonemes,
    build_groups,
    cut_phrases,
    fit_to_recording,
    format_sequences,
    group_labeled_phonemes,
)
from lemas_tools.music.ds_phonemes import pronounce_words
from lemas_tools.music.ds_read import DsNotes, parse_ds_notes, parse_durations, resolve_ds_lyrics
from lemas_tools.music.notes import infer_language_from_script, join_lyrics, make_contiguous, parse_notes
from lemas_tools.music.score_text import HUMMED_SYLLABLE
from lemas_tools.music.voice import create_format_error
from lemas_tools.records.schema import Record
from lemas_tools.text.languages import parse_lang_option

_TABLE_NAME, _DICTIONARY_NAME = "transcriptions.csv", "dictionary.txt"
_F0_HOP_SECONDS = 0.01
_RELEASE_SECONDS = 0.25
_MAX_CLIP_SECONDS = 30


def parse_diffsinger_record(record: Record) -> SongUtterance:
    """Validate everything that the writers need, so that an error fails only this record."""
    utterance = parse_record_with_notes(record).with_f0()
    pronounce_words([HUMMED_SYLLABLE], get_song_language([utterance]))  # raises for an unsupported language
    return utterance


def encode_ds_document(utterances: Sequence[SongUtterance]) -> bytes:
    """Return the phrases of one song. Notes keep their times, and consonants precede them."""
    phrases = []
    if notes := collect_song_notes(utterances):
        spans = assign_phonemes(notes, get_song_language(utterances), {})
        f0 = concatenate_f0(utterances, _F0_HOP_SECONDS)
        for groups in cut_phrases(build_groups(spans, notes[-1].end + _RELEASE_SECONDS)):
            start, end = groups[0].start, groups[-1].end
            phrases.append(
                {"offset": round(start, 6), **format_sequences(groups), **_format_f0(f0, start, end)}
            )
    return json.dumps(phrases, ensure_ascii=False, indent=2).encode() + b"\n"


def _format_f0(f0: F0 | None, start: float, end: float) -> dict[str, str]:
    times = np.arange(start, end + _F0_HOP_SECONDS, _F0_HOP_SECONDS)
    if f0 is None or not (hz := f0.sample_at(times)).any():
        return {}
    interpolated = np.exp(np.interp(times, times[hz > 0], np.log(hz[hz > 0])))
    return {"f0_seq": " ".join(f"{value:.1f}" for value in interpolated), "f0_timestep": str(_F0_HOP_SECONDS)}


class DiffSingerWriter(DatasetWriter):
    file_patterns = (_TABLE_NAME, _DICTIONARY_NAME)
    clip_defaults = ClipOptions(audio_format="wav", sample_rate=44100, mono=True, subtype="PCM_16")
    requires_wav = True

    def __init__(self, options: DatasetOptions) -> None:
        super().__init__(options)
        self._dictionary: dict[str, str] = {}

    def add(self, utterance: Utterance) -> Record:
        assert isinstance(utterance, SongUtterance)
        if not utterance.record.get("audio"):
            raise RecordError("no_audio", "a data set needs `audio`; export a score with --to ds")
        groups = self._build_groups(utterance)
        name = self.claim_name(utterance.id)
        if utterance.duration <= _MAX_CLIP_SECONDS:
            return self._write_row(utterance.record | {"duration": utterance.duration}, name, groups)
        for number, phrase in enumerate(cut_phrases(groups), 1):
            span = {
                "offset": utterance.offset + phrase[0].start,
                "duration": phrase[-1].end - phrase[0].start,
            }
            self._write_row(
                {"audio": utterance.audio} | span, self.claim_name(f"{name}-{number:04d}"), phrase
            )
        return utterance.record

    def finish(self) -> None:
        rows = (f"{entry}\t{phonemes}\n" for entry, phonemes in sorted(self._dictionary.items()))
        if self._dictionary:
            self.get_file(_DICTIONARY_NAME).write("".join(rows).encode())

    def _build_groups(self, utterance: SongUtterance) -> list[PhonemeGroup]:
        record, dictionary = utterance.record, dict[str, str]()
        notes = make_contiguous(parse_notes(record), utterance.duration)
        if not (spans := assign_phonemes(notes, get_song_language([utterance]), dictionary)):
            raise RecordError("no_notes", "`notes` has only rests")
        phonemes = [TimedPhoneme(phone.word, phone.start) for phone in utterance.get_phones()]
        if groups := group_labeled_phonemes(spans, phonemes, utterance.duration):
            return groups
        if not join_lyrics(notes):
            raise RecordError("no_words", "the notes have no lyrics, so the phonemes are unknown")
        self._dictionary |= dictionary
        word_starts = [word.start for word in utterance.words] if record.get("words") else []
        # As after `--fill-words`, with ROSVOT, and in SoulX-Singer's metadata.
        onsets = {round(note.start, 3) for note in notes}
        has_consonant_onsets = "soulx_phonemes" in record or (
            bool(word_starts) and np.mean([round(start, 3) in onsets for start in word_starts]) >= 0.9
        )
        return build_groups(
            fit_to_recording(spans, word_starts, bool(has_consonant_onsets)), utterance.duration
        )

    def _write_row(self, record: Record, name: str, groups: list[PhonemeGroup]) -> Record:
        clip = self.write_clip(record, f"wavs/{name}")
        row, file = {"name": Path(clip["audio"]).stem, **format_sequences(groups)}, self.get_file(_TABLE_NAME)
        file.write(_encode_csv([row.values()] if file.tell() else [row, row.values()]))
        return clip


def _encode_csv(rows: Iterable[Iterable[str]]) -> bytes:
    csv.writer(text := io.StringIO(), lineterminator="\n").writerows(rows)
    return text.getvalue().encode()


def read_diffsinger_datasets(inputs: Sequence[InputFile], options: ReadOptions) -> Iterator[Record]:
    for source in inputs:
        rows = csv.DictReader(io.StringIO(source.read_text(options.encoding), newline=None), restval="")
        convert = partial(_create_record, source.base_directory / "wavs", options)
        try:
            rows.fieldnames = [name.strip().lower() for name in rows.fieldnames or ()]
            if not {"name", "ph_seq", "ph_dur"} <= set(rows.fieldnames):
                raise csv.Error(f"the header is {rows.fieldnames!r:.80}, expected name,ph_seq,ph_dur")
            for row in rows:
                fields = {name: value.strip() for name, value in row.items() if name}
                if any(fields.values()):
                    yield convert_row(f"{source.name}, line {rows.line_num}", fields, convert)
        except csv.Error as error:
            raise UsageError(f"{source.name}, line {rows.line_num}: {error}") from None


def _create_record(audio_directory: Path, options: ReadOptions, row: Record) -> Record:
    name, names = row.get("name"), row.get("ph_seq", "").split()
    times = [round(time, 6) for time in (0, *accumulate(parse_durations(row.get("ph_dur", ""), "ph_dur")))]
    if not (name and 0 < len(names) == len(times) - 1):
        raise create_format_error(
            f"`name` is {name!r:.40}, `ph_seq` has {len(names)} entries and `ph_dur` {len(times) - 1}"
        )
    notes = []
    if row.get("note_seq"):
        phrase = msgspec.convert(row, DsNotes, strict=False)
        phrase.note_slur = phrase.note_slur or _infer_slurs(
            parse_durations(phrase.note_dur, "note_dur"), times
        )
        notes = make_contiguous(resolve_ds_lyrics(parse_ds_notes(phrase)), times[-1])
    lang = parse_lang_option(options.lang) or infer_language_from_script(join_lyrics(notes))
    phones = [
        {"phone": phone, "start": start, "end": end}
        for phone, (start, end) in zip(names, pairwise(times), strict=True)
    ]
    audio = next(find_audio_by_stem(audio_directory / name), audio_directory / f"{name}.wav")
    record = create_score_record({"id": name, "duration": times[-1], "lang": lang}, notes, audio, options)
    return {field: value for field, value in record.items() if value != []} | {"phones": phones}


def _infer_slurs(note_durations: list[float], phoneme_times: list[float]) -> str:
    """A note that starts inside a phoneme continues its group."""
    starts = np.cumsum([0, *note_durations])[:-1]
    return " ".join(str(int(np.abs(np.subtract(phoneme_times, start)).min() > 1e-3)) for start in starts)
