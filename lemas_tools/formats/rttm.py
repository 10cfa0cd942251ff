"""NIST RTTM: a line for each turn, `SPEAKER recording channel start duration <NA> <NA> speaker <NA> <NA>`."""

import io
from collections import defaultdict
from collections.abc import Iterator, Sequence
from operator import itemgetter
from pathlib import Path

from lemas_tools.errors import RecordError, UsageError
from lemas_tools.formats.fields import finalize_record, parse_seconds
from lemas_tools.formats.inputs import InputFile, ReadOptions, create_failed_record, find_recording
from lemas_tools.formats.utterance import RecordingNames, Utterance, escape_field
from lemas_tools.formats.words import WordInterval
from lemas_tools.records.schema import Record

_OTHER_LINE_TYPES = frozenset(
    {"SPKR-INFO", "SEGMENT", "NOSCORE", "NO_RT_METADATA", "LEXEME", "NON-LEX", "NON-SPEECH"}
    | {"FILLER", "EDIT", "IP", "SU", "CB", "A/P"}
)


class RttmEncoder:
    """Encodes a record's `turns`, or else its span as one turn of its `speaker`."""

    def __init__(self, output_directory: Path | None) -> None:
        self._recordings = RecordingNames(escape_field)

    def __call__(self, utterance: Utterance) -> bytes:
        turns = _get_turns(utterance)
        recording, lines = self._recordings.get_name(utterance), []
        for turn in turns:
            start, end = round(utterance.offset + turn.start, 3), round(utterance.offset + turn.end, 3)
            speaker = escape_field(turn.word)
            lines.append(
                f"SPEAKER {recording} 1 {start:.3f} {end - start:.3f} <NA> <NA> {speaker} <NA> <NA>\n"
            )
        return "".join(lines).encode()


def parse_record_with_turns(record: Record) -> Utterance:
    """Validate the turns, since a document is encoded only when the input ends."""
    _get_turns(utterance := Utterance.from_record(record))
    return utterance


def encode_rttm(utterances: Sequence[Utterance]) -> bytes:
    return b"".join(map(RttmEncoder(None), utterances))


def _get_turns(utterance: Utterance) -> list[WordInterval]:
    if utterance.record.get("turns") is not None:
        return utterance.get_turns()
    if not utterance.speaker:
        raise RecordError("no_speaker", "this format needs `turns` or `speaker`; run `lemas diarize` first")
    return [WordInterval(utterance.speaker, 0, utterance.duration)]


def read_rttm_files(inputs: Sequence[InputFile], options: ReadOptions) -> Iterator[Record]:
    """Yield a record for each recording, with its turns both in `turns` and, as labels, in `ref`."""
    for source in inputs:
        turns_by_recording: dict[str, list[Record]] = defaultdict(list)
        failures = []
        for number, line in enumerate(io.StringIO(source.read_text(options.encoding), None), 1):
            cells = line.split()
            if cells and not cells[0].startswith((";", "#")) and cells[0].upper() not in _OTHER_LINE_TYPES:
                try:
                    turn = _parse_turn(cells)
                    turns_by_recording[cells[1]] += [turn] if turn["end"] > turn["start"] else []
                except RecordError as error:
                    failures.append(create_failed_record(f"{source.name}:{number}", line.strip(), error))
        if failures and not turns_by_recording:
            raise UsageError(f"{failures[0]['id']}: {failures[0]['error']['message']}")
        if options.audio and len(turns_by_recording) > 1:
            raise UsageError(f"--audio names one recording, but {source.name} has {len(turns_by_recording)}")
        yield from failures
        for name, turns in turns_by_recording.items():
            turns.sort(key=itemgetter("start", "end"))
            stems = [name, name.replace("_", " ")] + [Path(source.name).stem] * (len(turns_by_recording) == 1)
            fields: Record = {"id": name, "audio": find_recording(source, stems, options), "turns": turns}
            fields["ref"] = {"turns": list(map(dict, turns))}
            yield finalize_record(fields, None, source.base_directory, options)


def _parse_turn(cells: list[str]) -> Record:
    if cells[0].upper() != "SPEAKER" or not 8 <= len(cells) <= 10 or cells[7] == "<NA>":
        raise RecordError(
            "bad_row",
            f"expected `SPEAKER RECORDING CHANNEL START DURATION <NA> <NA> NAME`: {' '.join(cells)!r:.80}",
        )
    start, duration = parse_seconds(cells[3], "start"), parse_seconds(cells[4], "duration")
    if min(start, duration) < 0:
        raise RecordError("bad_row", f"the start and duration must not be negative: {start} and {duration}")
    return {"speaker": cells[7], "start": start, "end": round(start + duration, 6)}
