"""Lyric edits on real transcriptions, and the speed of the options that edit or mix a song."""

import json
import tempfile
import time
from pathlib import Path

import numpy as np

from benchmarks.common import DATA, LEMAS, Table, load_records, measure_command
from lemas_tools.audio.pitch_shift import shift_pitch
from lemas_tools.audio.read import read_audio, stream_audio
from lemas_tools.errors import RecordError
from lemas_tools.music.lyric_edits import edit_lyrics
from lemas_tools.music.notes import Note, serialize_notes, split_into_words
from lemas_tools.singing.request import TuneOptions
from lemas_tools.singing.songs import merge_phrase_records
from lemas_tools.stages.sing_notes import SingNotes
from lemas_tools.text.tokens import join_words

_PHRASE = DATA / "singing" / "audio" / "gtsinger-en-alto-1-my-love.flac"
_SONG = DATA / "stems" / "jamendo-veraenderung.mp3"
_NEW_WORDS = {"zh": "风", "yue": "风"}


def _list_words(notes):
    return [word for word in split_into_words(notes) if word[0].lyric]


def count_moved_words(notes, text, lang):
    """Return the words that `text` moves, the one-word edits tried, and the other words that those move."""
    words = _list_words(notes)
    spans = [[note[:3] for note in word] for word in words]

    def count_missing(new_text, expected):
        try:
            edited = _list_words(edit_lyrics(notes, new_text, lang))
        except RecordError:
            return len(expected)
        actual = {tuple(note[:3] for note in word) for word in edited}
        return sum(tuple(span) not in actual for span in expected)

    lyrics, new_word = [word[0].lyric for word in words], _NEW_WORDS.get(lang, "banana")
    moved_count = sum(
        count_missing(join_words([*lyrics[:n], new_word, *lyrics[n + 1 :]]), spans[:n] + spans[n + 1 :])
        for n in range(0, len(words), 1 + len(words) // 50)
    )
    return np.array(
        [count_missing(text, spans), len(range(0, len(words), 1 + len(words) // 50)), moved_count]
    )


def measure_lyric_edits() -> Table:
    """Transcribe each clip with its lyrics, then give them again, unchanged and with each word changed."""
    from lemas_tools import TranscribeNotes

    clips = [clip for name in ("singing", "stems") for clip in load_records(name) if clip["text"]]
    totals = np.zeros(3, int)
    with tempfile.TemporaryDirectory() as directory:
        transcribe = TranscribeNotes(folder=directory, tier="light")
        for clip in clips:
            record = {name: clip[name] for name in ("id", "text", "lang")}
            record["audio"] = clip["ref"].get("vocals", clip["audio"])
            (song,) = merge_phrase_records(transcribe([record]))
            totals += count_moved_words(TuneOptions().build_tune(song).notes, clip["text"], clip["lang"])
    return [
        ("Clips", "Words moved by unchanged lyrics", "One-word edits", "Other words moved"),
        (str(len(clips)), *map(str, totals)),
    ]


def _measure_seconds(function):
    start_time = time.perf_counter()
    function()
    return time.perf_counter() - start_time


def _measure_command_time(directory, *arguments):
    command = [*LEMAS, "sing", "--tier", "light", "--force", *map(str, arguments)]
    return measure_command(command, directory / "record.json").seconds


def _format_row(label, command_seconds, library_seconds, baseline, baseline_seconds):
    ratio = f"{library_seconds / baseline_seconds:.1f}x {baseline}"
    return label, f"{command_seconds:.2f}", f"{library_seconds:.3f}", ratio


def _measure_score_edits(directory, size, word_count):
    words = [("river", "my", "love", "forever")[index % 4] for index in range(word_count)]
    notes = [Note(n / 2, n / 2 + 0.4, 60 + n % 7, word) for n, word in enumerate(words)]
    record = {"lang": "en", "tempo": 120, "notes": serialize_notes(notes)}
    (directory / "score.jsonl").write_text(json.dumps(record))
    lyrics = " ".join(["friend", *words[1:]])

    def measure_library(**options):
        return min(
            _measure_seconds(lambda: list(SingNotes(TuneOptions(**options))([record]))) for _ in range(3)
        )

    for label, arguments, options in (
        ("`--lyrics`", ("--lyrics", lyrics), {"lyrics": lyrics}),
        ("`--replace`", ("--replace", "love", "friend"), {"replace": [("love", "friend")]}),
        ("`--tempo --start`", ("--tempo", 90, "--start", 1), {"tempo": 90, "start": 1}),
    ):
        command_seconds = _measure_command_time(directory, directory / "score.jsonl", "--dry-run", *arguments)
        yield _format_row(
            f"{label}, {size}",
            command_seconds,
            measure_library(**options),
            "a plain dry run",
            measure_library(),
        )


def _measure_mixing(directory, size, path):
    from python_stretch import Signalsmith

    from lemas_tools import Sing

    mix = Sing(file=directory / "mix.wav", backing=path, tier="light", force=True)
    command_seconds = _measure_command_time(directory, path, "--backing", path, "-o", directory / "mix.wav")
    library_seconds = _measure_seconds(lambda: list(mix([{"id": "mix", "audio": str(path)}])))
    decode_seconds = 2 * _measure_seconds(lambda: read_audio(path))
    yield _format_row(
        f"`--backing`, {size}", command_seconds, library_seconds, "decoding both", decode_seconds
    )

    samples, sample_rate = read_audio(path)
    stretcher = Signalsmith.Stretch()
    stretcher.preset(samples.shape[1], sample_rate)
    stretcher.setTransposeSemitones(2)
    peer_seconds = _measure_seconds(lambda: stretcher.process(samples.T.copy()))
    seconds = _measure_seconds(lambda: list(shift_pitch(stream_audio(path), sample_rate, 2)))
    yield (
        f"Transposing a backing, {size}",
        "",
        f"{seconds:.3f}",
        f"{seconds / peer_seconds:.1f}x Signalsmith alone",
    )


def measure_song_edit_speed(sizes=(("phrase", 10, _PHRASE), ("song", 400, _SONG))) -> Table:
    """Time dry runs of a score, and the mix of a finished vocal. Neither loads a model."""
    table = [("Path", "Command, s", "Library, s", "Library against its baseline")]
    with tempfile.TemporaryDirectory() as directory:
        for size, word_count, path in sizes:
            table += [
                *_measure_score_edits(Path(directory), size, word_count),
                *_measure_mixing(Path(directory), size, path),
            ]
    return table
