"""Inject the typical faults of a speech model into clean speech.

Each public function returns (samples, text). Its name is part of the random seed in takes.py.
"""

from typing import NamedTuple

import numpy as np
import soxr

from lemas_tools.audio.time_conversion import SPEECH_SAMPLE_RATE, to_samples
from lemas_tools.text.tokens import join_words, tokenize

_FADE_SAMPLES = SPEECH_SAMPLE_RATE // 200
_MIN_WORD_SECONDS = 0.04  # a shorter word was not found by the aligner


class CleanSpeech(NamedTuple):
    samples: np.ndarray
    text: str
    times: np.ndarray
    """[tokens, 2]"""


def cut_word(speech, generator):
    start, stop = _choose_word_span(speech, generator, 1)
    return _join_chunks(speech.samples[:start], speech.samples[stop:]), speech.text


def copy_words(speech, generator):
    return _insert_repetition(speech, generator, 1.0)


def repeat_words(speech, generator):
    """Repeat words with tempo, pitch and formants shifted by 5 to 10 %: a model never repeats exactly."""
    return _insert_repetition(speech, generator, generator.uniform(1.05, 1.1) ** generator.choice([-1, 1]))


def leak_prompt(speech, generator):
    """Prepend the last one to three words, as if the end of a prompt in the same voice had leaked."""
    word_times = speech.times[_find_aligned_tokens(speech)]
    start, stop = _to_sample_indices(
        word_times[-generator.randint(1, min(3, len(word_times))), 0], word_times[-1, 1]
    )
    speech_start = max(0, to_samples(word_times[0, 0] - 0.1, SPEECH_SAMPLE_RATE))
    return _join_chunks(speech.samples[start:stop], speech.samples[speech_start:]), speech.text


def add_to_text(speech, generator):
    words = [token.text for token in tokenize(speech.text)]
    words.insert(generator.randint(0, len(words)), words[generator.choice(_find_aligned_tokens(speech))])
    return speech.samples, join_words(words)


def remove_from_text(speech, generator):
    words = [token.text for token in tokenize(speech.text)]
    del words[generator.choice(_find_aligned_tokens(speech))]
    return speech.samples, join_words(words)


def _insert_repetition(speech, generator, stretch_factor):
    start, stop = _choose_word_span(speech, generator, generator.randint(1, 2))
    copy = soxr.resample(speech.samples[start:stop], 1, stretch_factor)
    return _join_chunks(speech.samples[:stop], copy, speech.samples[stop:]), speech.text


def _find_aligned_tokens(speech):
    return np.flatnonzero(np.ptp(speech.times, axis=1) >= _MIN_WORD_SECONDS).tolist()


def _choose_word_span(speech, generator, word_count):
    token_indices = _find_aligned_tokens(speech)
    first = generator.randrange(len(token_indices) - word_count + 1)
    return _to_sample_indices(
        speech.times[token_indices[first], 0], speech.times[token_indices[first + word_count - 1], 1]
    )


def _to_sample_indices(*times):
    return (to_samples(time, SPEECH_SAMPLE_RATE) for time in times)


def _join_chunks(*chunks):
    def apply_fades(chunk):
        edge_distances = np.minimum(np.arange(len(chunk)), np.arange(len(chunk))[::-1])
        return chunk * np.minimum(1, edge_distances / _FADE_SAMPLES)

    return np.concatenate([apply_fades(chunk) for chunk in chunks], dtype=np.float32)
