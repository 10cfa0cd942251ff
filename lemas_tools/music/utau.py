"""UTAU's UST files, which are read, and OpenUtau's USTX projects, which are read and written."""

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import msgspec
import yaml

from lemas_tools.music.notes import HOLD, NEXT_SYLLABLE, Note
from lemas_tools.music.score_text import HUMMED_SYLLABLE, list_lyric_marks, quantize_notes
from lemas_tools.music.syllables import merge_syllables
from lemas_tools.music.voice import (
    DEFAULT_TEMPO,
    MAX_NESTING_DEPTH,
    PartSummary,
    ScoreFile,
    TempoMap,
    Voice,
    check_note_count,
    choose_part,
    create_format_error,
    make_monophonic,
)
from lemas_tools.text.tokens import is_unspaced

_TICKS_PER_BEAT = 480
_MIN_NOTE_TICKS = 10
_MAX_YAML_EVENTS = 2_000_000
_YAML_LOADER = getattr(yaml, "CBaseLoader", yaml.BaseLoader)  # reads every scalar, such as `no`, as a string
_UST_SECTION = re.compile(r"(?<![^\r\n])[ \t]*\[#(\w+)\]")
# A voice bank's alias may add the previous vowel, and a pitch or a variant: `a か_C4`. `a -` is a release.
_ALIAS_SUFFIX = r"(?:_?[A-G]#?\d)?"
_REST_LYRIC = re.compile(rf"([Rr]|[-aiueonN] [-R息吸]){_ALIAS_SUFFIX}|pau|sil|br\d?|息.*|SP|AP|")
_HOLD_LYRIC = re.compile(r"[-ー]|\+[~*-]")
_KANA_ALIAS = re.compile(r"(?:[-*aiueonN] )?([ぁ-ヺー]+)[_#A-Z\d・↑↓強弱囁裏]*")
_TRANSITION_ALIAS = re.compile(rf"[aiueonN] (?:[kstnhmyrwgzjdbpfv]y?|sh|ch|ts){_ALIAS_SUFFIX}")


class _UstxNote(msgspec.Struct):
    position: float
    duration: float
    tone: int
    lyric: str = ""
    tuning: float = 0


class _UstxPart(msgspec.Struct):
    track_no: int = 0
    position: float = 0
    notes: Any = ()
    """Converted after they are counted, since YAML aliases can repeat them."""


class _UstxTrack(msgspec.Struct):
    track_name: str = ""


class _UstxTempo(msgspec.Struct):
    position: float
    bpm: float


class _UstxProject(msgspec.Struct):
    tracks: list[_UstxTrack] = []
    voice_parts: list[_UstxPart] = []
    tempos: list[_UstxTempo] = []
    bpm: float = DEFAULT_TEMPO


def read_ust(file: ScoreFile) -> Voice:
    has_byte_order_mark = file.content.startswith((b"\xff\xfe", b"\xfe\xff"))
    _, *sections = _UST_SECTION.split(file.decode_text(None if has_byte_order_mark else "cp932"))
    check_note_count(len(sections) // 2)
    notes, tempos, position = [], {0.0: DEFAULT_TEMPO}, 0.0
    for name, body in zip(sections[::2], sections[1::2], strict=True):
        if not (name.isdigit() or name.upper() in ("SETTING", "INSERT")):
            continue
        pairs = (line.partition("=") for line in body.splitlines())
        fields = {key.strip().lower(): value.strip() for key, _, value in pairs}
        if fields.get("tempo"):
            tempos[position] = _parse_ust_number(fields, "Tempo", name)
        if name.upper() != "SETTING":
            length, pitch = (_parse_ust_number(fields, key, name) for key in ("Length", "NoteNum"))
            notes.append(Note(position, position := position + length, pitch, fields.get("lyric", "")))
    choose_part([PartSummary("", len(notes))], file)
    return _build_voice(notes, tempos, file)


def _parse_ust_number(fields: dict[str, str], key: str, section: str) -> float:
    text = fields.get(key.lower(), "")
    if not re.fullmatch(r"\d{1,12}([.,]\d*)?", text):
        raise create_format_error(f"{key} of [#{section}] is {text!r:.40}, expected a number from 0")
    return float(text.replace(",", "."))


def read_ustx(file: ScoreFile) -> Voice:
    try:
        project = msgspec.convert(_load_yaml(file.decode_text()), _UstxProject, strict=False)
        check_note_count(sum(len(part.notes) for part in project.voice_parts))
        tracks: list[list[Note]] = [[] for _ in project.tracks]
        for part in project.voice_parts:
            if not 0 <= part.track_no < len(tracks):
                raise create_format_error(f"`track_no` is {part.track_no}, but it has {len(tracks)} tracks")
            for note in msgspec.convert(part.notes or [], list[_UstxNote], strict=False):
                start, pitch = part.position + note.position, note.tone + note.tuning / 100
                tracks[part.track_no].append(Note(start, start + note.duration, pitch, note.lyric))
    except (yaml.YAMLError, msgspec.ValidationError) as error:
        raise create_format_error(error) from None
    summaries = [
        PartSummary(track.track_name, len(notes)) for track, notes in zip(project.tracks, tracks, strict=True)
    ]
    tempos = {0.0: project.bpm} | {tempo.position: tempo.bpm for tempo in project.tempos}
    return _build_voice(sorted(tracks[choose_part(summaries, file)]), tempos, file)


def _load_yaml(text: str) -> Any:
    """Check the limits on the stream of events first: the loader recurses on the C stack."""
    depth = 0
    for index, event in enumerate(yaml.parse(text, _YAML_LOADER)):
        depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
        if depth > MAX_NESTING_DEPTH or index > _MAX_YAML_EVENTS:
            raise create_format_error(
                f"it is over the limit of {MAX_NESTING_DEPTH} levels or {_MAX_YAML_EVENTS:,} YAML nodes"
            )
    return yaml.load(text, _YAML_LOADER)


def _build_voice(notes: Iterable[Note], tempos: dict[float, float], file: ScoreFile) -> Voice:
    """`notes` and the keys of `tempos` are in ticks."""
    tempo_map = TempoMap(tempos, _TICKS_PER_BEAT)
    timed = [
        Note(tempo_map.to_seconds(start), tempo_map.to_seconds(end), round(pitch, 2), lyric)
        for start, end, pitch, lyric, *_ in _normalize_lyrics(notes)
    ]
    words = merge_syllables(make_monophonic(timed, file), "words", file.lang)
    return Voice(words, tempo_map.get_tempo(timed[0].start if timed else 0))


def _normalize_lyrics(notes: Iterable[Note]) -> Iterator[Note]:
    """Yield the sung notes, each with a word, `+` or `-`."""
    word = ""
    for note in notes:
        lyric = re.sub(r"\[.*|^\?", "", note.lyric[:1000]).strip()  # a phoneme hint, and a raw alias's prefix
        if _REST_LYRIC.fullmatch(lyric) and "[" not in note.lyric:
            continue
        if _HOLD_LYRIC.fullmatch(lyric) or (
            is_unspaced(word) and (lyric == NEXT_SYLLABLE or _TRANSITION_ALIAS.fullmatch(lyric))
        ):
            lyric = HOLD
        elif lyric != NEXT_SYLLABLE:
            word = lyric = alias[1] if (alias := _KANA_ALIAS.fullmatch(lyric)) else lyric
        yield note._replace(lyric=lyric)


def encode_ustx(notes: Sequence[Note], name: str, tempo: float) -> bytes:
    """Return a project with one track. `notes` have syllable indices, and `tempo` changes no time."""
    quantized = quantize_notes(notes, 60 / tempo / _TICKS_PER_BEAT, _MIN_NOTE_TICKS)
    rows = [
        {
            "position": note.start,
            "duration": note.end - note.start,
            "tone": round(note.pitch),
            "lyric": "+~" if mark == HOLD else mark or HUMMED_SYLLABLE,
            "pitch": {"data": [{"x": x, "y": 0, "shape": "io"} for x in (-40, 40)], "snap_first": True},
            "vibrato": {"length": 0, "period": 175, "depth": 25, "in": 10, "out": 10, "shift": 0, "drift": 0},
            "tuning": round(100 * (note.pitch - round(note.pitch))),
        }
        for note, mark in zip(quantized, list_lyric_marks(quantized), strict=True)
    ]
    duration = quantized[-1].end if quantized else 0
    project = {
        "ustx_version": "0.7",  # OpenUtau refuses a version that is newer than its own
        "name": name,
        "time_signatures": [{"bar_position": 0, "beat_per_bar": 4, "beat_unit": 4}],
        "tempos": [{"position": 0, "bpm": tempo}],
        "tracks": [{"track_name": "Vocal"}],
        "voice_parts": [
            {"name": name, "track_no": 0, "position": 0, "duration": duration, "notes": rows, "curves": []}
        ],
        "wave_parts": [],
    }
    dumper = getattr(yaml, "CSafeDumper", yaml.SafeDumper)
    return yaml.dump(project, None, dumper, allow_unicode=True, sort_keys=False).encode()
