"""SoulX-Singer's metadata. A segment is a record, and the phrases of a song are merged into segments."""

import zlib
from collections import Counter
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from functools import partial
from pathlib import Path

import msgspec

from lemas_tools.audio.f0 import F0
from lemas_tools.errors import RecordError, UsageError
from lemas_tools.files import open_atomic_file, to_safe_stem
from lemas_tools.formats.f0 import encode_f0_csv
from lemas_tools.formats.inputs import InputFile, ReadOptions, convert_row, find_audio_by_stem
from lemas_tools.formats.names import UniqueNames
from lemas_tools.formats.song_utterance import (
    SongUtterance,
    concatenate_f0,
    create_score_record,
    get_song_name,
    parse_record_with_notes,
)
from lemas_tools.music.notes import Note, make_contiguous, resolve_slurs
from lemas_tools.music.segments import MAX_SEGMENT_SECONDS, cut_score
from lemas_tools.music.soulx import (
    FRAME_SECONDS,
    SoulxSegment,
    format_segments,
    parse_json_rows,
    parse_segment,
)
from lemas_tools.music.soulx_segments import build_soulx_segment, resolve_soulx_language
from lemas_tools.records.schema import Record
from lemas_tools.text.languages import parse_lang_option

_MAX_GAP_SECONDS = 10
_PHONEMES_FIELD = "soulx_phonemes"


def read_soulx_metadata(inputs: Sequence[InputFile], options: ReadOptions) -> Iterator[Record]:
    songs = UniqueNames()
    for source in inputs:
        try:
            rows = parse_json_rows(source.read_text(options.encoding))
        except RecordError as error:
            raise UsageError(f"{source.name}: {error}") from None
        stem = Path(source.name).stem
        song, audio = (
            songs.claim(stem),
            options.audio or next(find_audio_by_stem(source.base_directory / stem), None),
        )
        for index, row in enumerate(rows):
            convert = partial(_create_record, f"{song}_{index}", song, audio, options)
            yield convert_row(
                f"{source.name}, segment {index + 1}", row if isinstance(row, dict) else {}, convert
            )


def _create_record(name: str, song: str, audio: Path | None, options: ReadOptions, row: Record) -> Record:
    segment = parse_segment(row)
    duration = round(max(segment.end - segment.start, segment.notes[-1].end), 6)
    fields = {"id": segment.name or name, "song": song, "offset": segment.start, "duration": duration}
    fields["lang"] = segment.lang or parse_lang_option(options.lang)
    if len(segment.hz):
        fields["f0"] = str(_save_f0(segment.f0, segment.name or name, options.folder))
    if segment.phonemes:
        pairs = zip(segment.notes, segment.phonemes, strict=True)
        fields[_PHONEMES_FIELD] = [[note.lyric, phoneme] for note, phoneme in pairs if note.type == "lyric"]
    notes = resolve_slurs(make_contiguous(segment.notes, duration, keep_rest_pitch=True))
    return create_score_record(fields, list(notes), audio, options)


def _save_f0(f0: F0, name: str, output_directory: Path) -> Path:
    """Write `f0` and return its path. Segment names recur across files, so the name has a checksum."""
    content = encode_f0_csv(f0)
    path = output_directory.absolute() / f"{to_safe_stem(name)}-{zlib.crc32(content):08x}.f0.csv"
    if not path.exists():  # otherwise it has this content, or a user's corrections
        with open_atomic_file(path) as file:
            file.write(content)
    return path


def parse_soulx_record(record: Record) -> SongUtterance:
    """Validate everything that `encode_soulx_metadata` needs, so that an error fails only this record."""
    utterance = parse_record_with_notes(record)
    resolve_soulx_language(utterance.lang, utterance.notes)
    _parse_phonemes(record)
    return utterance.with_f0()


def encode_soulx_metadata(utterances: Sequence[SongUtterance]) -> bytes:
    """Return the metadata JSON for the utterances of one song."""
    segments: list[SoulxSegment] = []
    for group in _merge_phrases(utterances):
        language_counts = Counter(
            utterance.lang for utterance in group if utterance.lang and utterance.text
        ).most_common(1)
        lang = resolve_soulx_language(
            language_counts[0][0] if language_counts else group[0].lang,
            [note for member in group for note in member.notes],
        )
        f0 = concatenate_f0(group, FRAME_SECONDS)
        first_index = len(segments)
        for notes in _split_segments(group):
            span = f"{round(notes[0].start * 1000)}_{round(notes[-1].end * 1000)}"
            name = f"{get_song_name(utterances)}_{span if _is_phrase(group[0]) else len(segments)}"
            segments.append(build_soulx_segment(notes, lang, name, f0))
        if imported_phonemes := _parse_phonemes(group[0].record):
            _restore_phonemes(segments[first_index:], imported_phonemes)
    return format_segments(segments).encode()


def _parse_phonemes(record: Record) -> list[tuple[str, str]]:
    try:
        return msgspec.convert(record.get(_PHONEMES_FIELD) or [], list[tuple[str, str]])
    except msgspec.ValidationError as error:
        raise RecordError(
            "bad_field", f"`{_PHONEMES_FIELD}` must be a list of [lyric, phoneme]: {error}"
        ) from None


def _restore_phonemes(segments: list[SoulxSegment], imported: list[tuple[str, str]]) -> None:
    """Each word that is unchanged since import gets the file's phoneme, which a person may have corrected."""
    lyrics = [note.lyric for segment in segments for note in segment.notes if note.type == "lyric"]
    matcher = SequenceMatcher(None, lyrics, [lyric for lyric, _ in imported], autojunk=False)
    phonemes = {
        block.a + offset: imported[block.b + offset][1]
        for block in matcher.get_matching_blocks()
        for offset in range(block.size)
    }
    word_index = -1
    for segment in segments:
        for note_index, note in enumerate(segment.notes):
            word_index += note.type == "lyric"
            phoneme = phonemes.get(word_index, "")
            if note.type != "rest" and phoneme.startswith(("en_", f"{segment.lang}_")):
                segment.phonemes[note_index] = phoneme


def _is_phrase(utterance: SongUtterance) -> bool:
    """Return whether `utterance` is a span of a recording, not a score or an imported segment."""
    return bool(utterance.record.get("audio")) and "song" not in utterance.record


def _merge_phrases(utterances: Sequence[SongUtterance]) -> list[list[SongUtterance]]:
    """Group phrases up to the maximum segment duration. An imported segment remains one group."""
    groups: list[list[SongUtterance]] = []
    for utterance in utterances:
        group = groups[-1] if groups else []
        is_near = group and round(utterance.offset - group[-1].end, 6) <= _MAX_GAP_SECONDS
        if is_near and utterance.end - group[0].offset <= MAX_SEGMENT_SECONDS and _is_phrase(utterance):
            group.append(utterance)
        else:
            groups.append([utterance])
    return groups


def _split_segments(group: list[SongUtterance]) -> list[list[Note]]:
    """Keep a recording's boundaries where possible, since a prompt must start where its audio does."""
    start = group[0].offset
    end = max(max(utterance.end, utterance.notes[-1].end) for utterance in group)
    notes = make_contiguous(
        (note for utterance in group for note in utterance.notes), end, keep_rest_pitch=True
    )
    is_score = not (group[0].record.get("audio") or "offset" in group[0].record)
    if is_score or end - start > MAX_SEGMENT_SECONDS:
        return cut_score(notes)
    clipped_notes = [note._replace(start=max(start, note.start)) for note in notes if note.end > start + 1e-6]
    return [clipped_notes] if any(note.type != "rest" for note in clipped_notes) else []
