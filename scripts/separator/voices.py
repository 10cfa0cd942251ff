"""Synthetic vocals: Kokoro speaks random syllables, and WORLD resynthesizes them on random melodies."""

import json
from itertools import pairwise

import numpy as np
import onnxruntime
import pyworld
import soxr
from scipy import ndimage, signal

from lemas_tools.audio.f0 import hz_to_midi
from lemas_tools.models.fetch import fetch_model
from scripts.separator import CLIP_SAMPLES, KEY_COUNT, SAMPLE_RATE, get_scale_pitch

FRAME_RATE = 200

_KOKORO_SAMPLE_RATE = 24_000
_ONSETS = [*"pbtdkɡmnlɹwjhfsszʃʧʤɕʂvð", "", "", "l", "m", "n"]
_VOWELS = [*"aaɑɑiiuuooeɛəɔæɪʌɤy", "aɪ", "aʊ", "eɪ", "oʊ", "ja", "wo"]
_CODAS = [""] * 7 + [*"nnŋmlst"]
_SPEECH_FRACTION = 0.08


def synthesize_syllables(styles_directory, rng):
    """Yield a few seconds of random syllables for each Kokoro voice in `styles_directory`."""
    model, tokenizer = fetch_model("kokoro").named_paths
    ids = json.loads(tokenizer.read_text())["model"]["vocab"]
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(model, options)
    for file in sorted(styles_directory.glob("*.bin")):
        syllables = (f"{rng.choice(_ONSETS)}ˈ{rng.choice(_VOWELS)}{rng.choice(_CODAS)}" for _ in range(9))
        tokens = [ids[symbol] for symbol in " ".join(syllables) + "."]
        style = np.fromfile(file, np.float32).reshape(-1, 1, 256)[len(tokens)]
        inputs = {"input_ids": np.array([[0, *tokens, 0]]), "style": style, "speed": np.ones(1, np.float32)}
        yield soxr.resample(session.run(None, inputs)[0].ravel(), _KOKORO_SAMPLE_RATE, SAMPLE_RATE)


class SpeechAnalysis:
    def __init__(self, speech):
        speech = speech.astype(np.float64)
        coarse_f0, times = pyworld.dio(speech, SAMPLE_RATE, allowed_range=0.2)
        self.f0 = pyworld.stonemask(speech, coarse_f0, times, SAMPLE_RATE)
        self.envelope = np.log(pyworld.cheaptrick(speech, self.f0, times, SAMPLE_RATE))
        self.aperiodicity = pyworld.d4c(speech, self.f0, times, SAMPLE_RATE, threshold=0.5)
        power = np.exp(self.envelope[:, 15:220]).sum(1)
        self.loudness = ndimage.gaussian_filter1d(np.sqrt(power / power.max()) * (self.f0 > 0), 3)
        peaks, _ = signal.find_peaks(self.loudness, height=0.1, prominence=0.05, distance=20)
        edges = np.flatnonzero(power > 1e-4 * power.max())[[0, -1]]
        valleys = [left + np.argmin(power[left:right]) for left, right in pairwise(peaks)]
        boundaries = [edges[0], *valleys, edges[1]]
        self.syllables = [np.arange(start, stop) for start, stop in pairwise(boundaries)]
        self.pitch = hz_to_midi(np.median(self.f0[self.f0 > 0]))


def generate_voices(utterances, count, rng):
    """Yield (waveform, pitch in Hz at FRAME_RATE) for `count` clips."""
    speakers = [SpeechAnalysis(speech) for speech in utterances]
    for index in range(count):
        speaker = speakers[rng.integers(len(speakers))]
        plan_frames = _plan_speech if rng.random() < _SPEECH_FRACTION else _plan_singing
        yield _render_voice(speaker, *plan_frames(speaker, index % KEY_COUNT, rng), rng)


def _plan_speech(speaker, _key, rng):
    start = rng.integers(len(speaker.f0))
    source_positions = (
        start + rng.uniform(0.9, 1.5) * np.arange(CLIP_SAMPLES * FRAME_RATE // SAMPLE_RATE)
    ) % (len(speaker.f0) - 1)
    voiced = np.flatnonzero(speaker.f0)
    pitch = hz_to_midi(np.interp(source_positions, voiced, speaker.f0[voiced]))
    return source_positions, pitch + rng.uniform(-3, 4), np.ones(len(source_positions))


def _plan_singing(speaker, key, rng):
    """Return the source position in the speech, the MIDI pitch and the gain of each frame."""
    frame_count = CLIP_SAMPLES * FRAME_RATE // SAMPLE_RATE
    center_degree = round((np.clip(speaker.pitch + rng.uniform(0, 13), 46, 73) - key) * 7 / 12)
    degree, syllable_seconds, source_positions, notes, bends, gains = (
        center_degree,
        rng.uniform(0.25, 0.55),
        [],
        [],
        [],
        [],
    )
    vibrato_depth, vibrato_frequency = (
        rng.uniform(0, 0.8) * (rng.random() < 0.7),
        rng.uniform(4.5, 7) / FRAME_RATE,
    )
    while len(source_positions) < frame_count:
        syllable = speaker.syllables[rng.integers(len(speaker.syllables))]
        ends_phrase = rng.random() < 0.13
        length = int(min(2.5, syllable_seconds * rng.lognormal(0.9 * ends_phrase, 0.4)) * FRAME_RATE) + 8
        stretch_weights = (speaker.loudness[syllable] / (speaker.loudness[syllable].max() + 1e-9)) ** 4 + 1e-6
        frame_ends = np.cumsum(1 + max(0, length - len(syllable)) * stretch_weights / stretch_weights.sum())
        source_positions.extend(np.interp(np.linspace(0, frame_ends[-1], length), frame_ends, syllable))
        time = np.arange(length)
        for part in np.array_split(time, rng.choice([1, 1, 1, 1, 2, 2, 3]) if length > 60 else 1):
            degree += round(rng.normal(0.25 * (center_degree - degree), 1.6))
            notes.extend([get_scale_pitch(key, degree) + rng.normal(0, 0.2)] * len(part))
        scoop = rng.normal(-0.8, 1.0) * np.exp(-time / rng.uniform(4, 22))
        fall = rng.normal(-0.4, 0.7) * np.exp((time - length) / rng.uniform(4, 12))
        depth = vibrato_depth * rng.uniform(0.3, 1.2) * np.clip((time - rng.uniform(10, 70)) / 50, 0, 1)
        bends.extend(
            scoop + fall + depth * np.sin(2 * np.pi * vibrato_frequency * rng.uniform(0.9, 1.1) * time)
        )
        gains.extend([rng.lognormal(0, 0.25) / (speaker.loudness[syllable].max() + 0.1) ** 0.7] * length)
        rest_frame_count = int(rng.uniform(0.15, 1.0) * FRAME_RATE) * ends_phrase
        for values, value in (
            (source_positions, source_positions[-1]),
            (notes, notes[-1]),
            (bends, 0),
            (gains, 0),
        ):
            values.extend([value] * rest_frame_count)
    pitch = ndimage.gaussian_filter1d(np.array(notes[:frame_count]), rng.uniform(2, 8))
    pitch += ndimage.gaussian_filter1d(np.array(bends[:frame_count], float), 1.5)
    pitch += _generate_smooth_noise(frame_count, 25, rng) * rng.uniform(0.04, 0.25) + _generate_smooth_noise(
        frame_count, 5, rng
    ) * rng.uniform(0.02, 0.13)
    gain = ndimage.gaussian_filter1d(np.array(gains[:frame_count], float), 4)
    return (
        np.array(source_positions[:frame_count]),
        pitch,
        gain * np.exp(0.2 * _generate_smooth_noise(frame_count, 25, rng)),
    )


def _generate_smooth_noise(frame_count, sigma, rng):
    noise = ndimage.gaussian_filter1d(rng.normal(size=frame_count), sigma)
    return noise / noise.std()


def _render_voice(speaker, source_positions, pitch, gain, rng):
    frame_count, indices, fractions = (
        len(source_positions),
        source_positions.astype(int),
        (source_positions % 1)[:, None],
    )
    envelope = speaker.envelope[indices] * (1 - fractions) + speaker.envelope[indices + 1] * fractions
    bins = np.arange(envelope.shape[1])
    envelope = np.exp(envelope[:, np.minimum(bins * rng.uniform(0.88, 1.12), bins[-1]).round().astype(int)])
    hz = 440 * 2 ** (
        (pitch + _generate_smooth_noise(frame_count, 1, rng) * rng.uniform(0.01, 0.07) - 69) / 12
    )
    # Singers differ most in the strength of the fundamental.
    envelope *= rng.lognormal(0, 1.2) ** (
        1 / (1 + (bins * SAMPLE_RATE / 2 / bins[-1] / hz[:, None] / 1.5) ** 6)
    )
    envelope *= ((gain + 1e-4) * np.exp(rng.uniform(0, 0.08) * _generate_smooth_noise(frame_count, 2, rng)))[
        :, None
    ] ** 2
    hz *= speaker.f0[source_positions.round().astype(int)] > 0
    aperiodicity = speaker.aperiodicity[source_positions.round().astype(int)] ** rng.uniform(0.5, 1.6)
    waveform = pyworld.synthesize(hz, np.ascontiguousarray(envelope), aperiodicity, SAMPLE_RATE)[
        :CLIP_SAMPLES
    ]
    waveform = _add_reverb(waveform, rng)
    power = envelope.sum(1)
    return (waveform / waveform.std()).astype(np.float32), (hz * (power > 1e-3 * power.mean())).astype(
        np.float32
    )


def _add_reverb(waveform, rng):
    seconds = rng.uniform(0.5, 1.6) if rng.random() < 0.2 else rng.uniform(0.08, 0.4)
    impulse_response = rng.normal(size=int(seconds * SAMPLE_RATE)) * np.logspace(
        0, -3, int(seconds * SAMPLE_RATE)
    )
    impulse_response *= 10 ** (rng.uniform(-28, -6) / 20) / np.linalg.norm(impulse_response)
    return waveform + signal.fftconvolve(waveform, impulse_response)[: len(waveform)]
