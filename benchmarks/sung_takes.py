"""The take checker on singing: false alarms before and after retakes, and detection of injected faults."""

import random
from collections import defaultdict

import numpy as np

from benchmarks.common import Table, load_records
from benchmarks.guide_vocal import read_songs, sing_song
from lemas_tools.audio.read import stream_mono
from lemas_tools.audio.time_conversion import to_samples
from lemas_tools.models.runtime import Runtime
from lemas_tools.music.notes import split_into_words
from lemas_tools.singing.checking import check_sung_take
from lemas_tools.singing.guide import GuideSinger
from lemas_tools.synthesis.engine import SYNTH_SAMPLE_RATE
from lemas_tools.takes.checker import TakeChecker
from lemas_tools.takes.selector import TakeOptions

COLUMNS = ("False alarms", "After retakes", "One word silent", "Three words from another song")


def measure_sung_takes() -> Table:
    runtime = Runtime.choose("light")
    checker, singer = TakeChecker(runtime), GuideSinger(runtime.fetch("synth", "kokoro"), runtime)
    flags = defaultdict(lambda: defaultdict(list))
    for lang in ("en", "zh"):
        test_songs = list(read_songs("test", lang))
        takes = [sing_song(singer, song) for song in test_songs]
        for index, song in enumerate(test_songs):
            for column, flag in check_song(checker, singer, song, takes[index], takes[index - 1], index):
                flags[f"Guide vocal, {lang}"][column].append(flag)
    for record in load_records("singing"):
        if record.get("text"):
            samples = np.concatenate(list(stream_mono(record["audio"], SYNTH_SAMPLE_RATE)))
            result = checker.check(samples, SYNTH_SAMPLE_RATE, record["text"], record["lang"])
            flags[f"Recordings, {record['lang']}"][COLUMNS[0]].append(bool(result.faults))
    rows = [
        (name, *(f"{sum(row[column])}/{len(row[column])}" if row[column] else "" for column in COLUMNS))
        for name, row in flags.items()
    ]
    return [("Singing", *COLUMNS), *rows]


def check_song(checker, singer, song, take, other_take, seed):
    """Yield (column, is_flagged) pairs. Faults are injected only into a take with no false alarm."""

    def has_faults(samples):
        return bool(check_sung_take(checker, samples, song.notes, song.lang).faults)

    yield COLUMNS[0], (is_flagged := has_faults(take))
    retakes = (sing_song(singer, song, retake_seed) for retake_seed in range(1, TakeOptions().tries))
    yield COLUMNS[1], is_flagged and all(map(has_faults, retakes))
    if not is_flagged:
        generator = random.Random(seed)
        yield COLUMNS[2], has_faults(replace_words(take, song, 1, np.zeros_like(take), generator))
        yield (
            COLUMNS[3],
            has_faults(replace_words(take, song, 3, np.resize(other_take, len(take)), generator)),
        )


def replace_words(take, song, word_count, replacement, generator):
    words = list(split_into_words(song.notes))
    first = generator.randrange(len(words) - word_count + 1)
    times = words[first][0].start, words[first + word_count - 1][-1].end
    start, end = (to_samples(time - 0.08, SYNTH_SAMPLE_RATE) for time in times)  # consonants precede the beat
    return np.concatenate([take[:start], replacement[start:end], take[end:]])
