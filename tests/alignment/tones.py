"""A synthetic language in which each letter is a tone, with an error-free CTC model.

Word times are known exactly, and an hour of audio aligns in seconds, so the whole stage can be tested.
"""

import random
import string

import numpy as np
import torch

from lemas_tools.audio.read import Audio
from lemas_tools.audio.time_conversion import SPEECH_SAMPLE_RATE
from lemas_tools.audio.write import write_audio
from lemas_tools.models.wav2vec2.loader import CtcModel

LETTERS = string.ascii_lowercase + "'"
_LETTER_FREQUENCIES = 400 + 80 * np.arange(len(LETTERS))
_LETTER_SAMPLES, _LETTER_GAP_SAMPLES, _WORD_GAP_SAMPLES = 960, 320, 3200


def compute_logits(waveforms):
    outputs = []
    for waveform in waveforms:
        frames = torch.as_tensor(waveform).unfold(0, 400, 320)[:, 100:300] * torch.hann_window(200)
        magnitudes = torch.fft.rfft(frames).abs()[:, _LETTER_FREQUENCIES // 80] / 50
        outputs.append(torch.cat([torch.full((len(frames), 1), 0.7), magnitudes], 1) * 16)
    return outputs


MODEL = CtcModel(compute_logits, 320, {token: id_ for id_, token in enumerate(["<pad>", *LETTERS])})


def create_silence(seconds):
    return np.zeros(round(seconds * SPEECH_SAMPLE_RATE), np.float32)


def create_music(seconds):
    """Return tones at the level of the speech, at frequencies that encode no letter."""
    time = np.arange(round(seconds * SPEECH_SAMPLE_RATE)) / SPEECH_SAMPLE_RATE
    return (0.15 * (np.sin(2 * np.pi * 110 * time) + np.sin(2 * np.pi * 165 * time))).astype(np.float32)


def synthesize_text(text):
    """Return the samples, and each word's start and end in seconds."""
    chunks, times, position = [create_silence(0.2)], [], 3200
    for word in text.split():
        for letter in word:
            phase = (
                2
                * np.pi
                * _LETTER_FREQUENCIES[LETTERS.index(letter)]
                / SPEECH_SAMPLE_RATE
                * np.arange(_LETTER_SAMPLES)
            )
            chunks += [0.3 * np.sin(phase), np.zeros(_LETTER_GAP_SAMPLES)]
        length = len(word) * (_LETTER_SAMPLES + _LETTER_GAP_SAMPLES)
        times.append(
            (position / SPEECH_SAMPLE_RATE, (position + length - _LETTER_GAP_SAMPLES) / SPEECH_SAMPLE_RATE)
        )
        chunks.append(np.zeros(_WORD_GAP_SAMPLES))
        position += length + _WORD_GAP_SAMPLES
    return np.concatenate(chunks, dtype=np.float32), np.array(times)


def generate_text(word_count, seed):
    rng = random.Random(seed)
    syllables = [consonant + vowel for consonant in "bdfgklnprstvz" for vowel in "aeiou"]
    return " ".join("".join(rng.choices(syllables, k=rng.randint(2, 4))) for _ in range(word_count))


def write_record(directory, samples, text, lang="en"):
    path = directory / f"{len(list(directory.iterdir()))}.wav"
    write_audio(path, Audio(samples[:, None], SPEECH_SAMPLE_RATE))
    return {"id": path.stem, "audio": str(path), "text": text, "lang": lang}


def get_word_times(aligned):
    return np.array([(word["start"], word["end"]) for word in aligned["words"]])
