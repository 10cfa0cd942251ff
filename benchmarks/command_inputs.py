"""Inputs for `commands.py`. Each writer takes a path and a size, and returns a label for the input."""

import csv
from itertools import cycle, islice

from benchmarks.common import DATA, load_records
from benchmarks.filter_speed import SENTENCES, write_manifest
from lemas_tools.audio.read import Audio, read_audio
from lemas_tools.audio.write import write_audio
from lemas_tools.records.write import write_records

PROMPT = DATA / "singing" / "audio" / "gtsinger-en-alto-1-my-love.flac"

_LYRIC_WORDS = "down by the stream we will sing all through the night till the spring".split()  # noqa: SIM905
_CLIPS_PER_STEP = 5


def _format_count(number, noun):
    return f"{number:,} {noun}{'s' * (number != 1)}"


def _write_fields(path, selected_records, *fields):
    write_records(
        ({name: record[name] for name in ("id", "lang", *fields)} for record in selected_records), path
    )
    seconds = sum(record["duration"] for record in selected_records)
    return f"{_format_count(len(selected_records), 'clip')}, {seconds:.0f} s"


def _select_ljspeech_records(count):
    return [record for record in load_records("timing") if record["source"] == "ljspeech"][1 : 1 + count]


def write_clips(path, count):
    return _write_fields(path, _select_ljspeech_records(count), "audio", "text")


def write_sentences(path, count):
    _write_fields(path, _select_ljspeech_records(count), "text")
    return _format_count(count, "sentence")


def write_edits(path, count):
    """Write records that replace the second word. They have no word times, so the command aligns them."""
    tokenized = [(record, record["text"].split()) for record in _select_ljspeech_records(count)]
    edit_records = [
        record | {"new_text": " ".join([words[0], "yellow", *words[2:]])} for record, words in tokenized
    ]
    return _write_fields(path, edit_records, "audio", "text", "new_text")


def write_generated_clips(path, count):
    generated_records = [
        record
        for record in load_records("anchors")
        if record["task"] == "tts" and record["system"] == "lemas-tts"
    ]
    return _write_fields(path, generated_records[::2][:count], "audio", "text", "prompt")


def write_corpus(path, step_count):
    timed_records = []
    for record in [record for record in load_records("timing") if record["source"] == "timit"][
        : _CLIPS_PER_STEP * step_count
    ]:
        words = record["ref"]["words"]
        timed_records.append(record | {"words": words, "text": " ".join(word["word"] for word in words)})
    return f"{step_count} steps on {_write_fields(path, timed_records, 'audio', 'text', 'words', 'speaker')}"


def _write_excerpt(path, record, start_seconds, seconds):
    samples, sample_rate = read_audio(record["audio"])
    write_audio(
        audio := path.with_suffix(".flac"),
        Audio(samples[start_seconds * sample_rate :][: seconds * sample_rate], sample_rate),
    )
    write_records([{"id": "song", "audio": str(audio), "lang": record["lang"]}], path)
    return f"{seconds} s"


def write_song(path, seconds):
    song_record = next(record for record in load_records("stems") if record["id"] == "jamendo-veraenderung")
    return (
        f"{_write_excerpt(path, song_record, int(song_record['ref']['words'][0]['start']), seconds)} of song"
    )


def write_vocal(path, seconds):
    longest_record = max(load_records("train-singing"), key=lambda record: record["duration"])
    return f"{_write_excerpt(path, longest_record, 0, seconds)} of singing"


def write_score(path, seconds):
    """Write a score with two notes per second and a rest every 4 s."""
    beats = zip((beat for beat in range(2 * seconds) if beat % 8 != 7), cycle(_LYRIC_WORDS))
    notes = [
        {"start": beat / 2, "end": (beat + 1) / 2, "pitch": 60 + beat % 7, "lyric": word}
        for beat, word in beats
    ]
    write_records([{"id": "tune", "lang": "en", "notes": notes}], path)
    return f"{seconds} s of score"


def write_aligned_records(path, count):
    write_manifest(path, count, is_aligned=True)
    return _format_count(count, "record")


def write_csv(path, count):
    with path.open("w", encoding="utf-8", newline="") as file:
        rows = enumerate(islice(cycle(SENTENCES.items()), count))
        writer = csv.writer(file)
        writer.writerow(["id", "audio", "duration", "lang", "text"])
        writer.writerows([f"clip{index}", PROMPT, 5, *lang_and_text] for index, lang_and_text in rows)
    return _format_count(count, "row")
