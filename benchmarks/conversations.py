"""Seeded conversations composed from ../shared/data, with reference turns and planted defects."""

from collections import defaultdict
from dataclasses import dataclass, replace
from functools import cache

import numpy as np
import soundfile
import soxr

from benchmarks.common import load_records
from lemas_tools.audio.activity import compute_frame_power, detect_active_frames
from lemas_tools.audio.read import stream_mono
from lemas_tools.audio.time_conversion import SPEECH_SAMPLE_RATE as SAMPLE_RATE
from lemas_tools.audio.time_conversion import to_samples
from lemas_tools.text.tokens import tokenize

VOICES = {
    "tuning": [
        *("timit-fvmh0", "timit-marc0", "timit-falk0", "timit-madc0", "timit-falr0", "arctic-bdl", "lj"),
        "css10-es",
    ],
    "held-out": [
        *("timit-mbgt0", "timit-fapb0", "timit-mbma1", "timit-fblv0", "timit-mbcg0", "arctic-slt"),
        *("aishell-S0150", "gtsinger-IT-Soprano-1"),
    ],
}
"""English voices first. The others are used only if `speaker_count` needs them."""

DEFECTS = ("overlap", "music", "clipping", "noise", "band")

_SPEECH_RMS, _ROOM_TONE_RMS = 0.05, 2e-4
_MARGIN_SECONDS = 0.05
_DEFECT_FRACTION = 0.35


@dataclass(frozen=True)
class Utterance:
    """One source clip. Times are in seconds from the start of the conversation."""

    speaker: str
    lang: str
    text: str
    start: float
    end: float
    words: list
    """(word, start, end). Evenly spaced if the source has no word times."""
    defect: str | None = None


@dataclass(frozen=True)
class Conversation:
    name: str
    samples: np.ndarray
    """Mono, at 16 kHz."""
    utterances: list[Utterance]

    def write(self, output_directory):
        """Write a WAV file, and return its record: no `text`, with `ref.turns` and `ref.words`."""
        path = output_directory / f"{self.name}.wav"
        soundfile.write(path, self.samples, SAMPLE_RATE)
        fields = ("speaker", "start", "end", "lang", "text", "defect")
        turns = [{name: getattr(utterance, name) for name in fields} for utterance in self.utterances]
        words = [
            {"word": word, "start": start, "end": end, "speaker": utterance.speaker}
            for utterance in self.utterances
            for word, start, end in utterance.words
        ]
        return {"id": self.name, "audio": str(path), "ref": {"turns": turns, "words": words}}


def compose_conversation(
    split, speaker_count, seed, duration=90.0, defects=(), has_guest=False, pause_range=(0.1, 0.8)
):
    """Return a conversation of about `duration` seconds, or less if its voices run out of clips.

    Args:
        split: A key of `VOICES`.
        defects: Members of `DEFECTS`, planted in rotation in about a third of the utterances. `overlap`
            adds another speaker's utterance over part of one, and marks both.
        has_guest: Adds a German speaker, who has one turn and is not counted in `speaker_count`.
        pause_range: The limits of the pause after each utterance, in seconds.
    """
    rng = np.random.default_rng([seed, speaker_count])
    clips_by_speaker = _load_clips_by_speaker()
    english_voices = [voice for voice in VOICES[split] if clips_by_speaker[voice][0]["lang"] == "en"]
    voices = [*rng.permutation(english_voices), *VOICES[split][len(english_voices) :]][:speaker_count]
    queues = {str(voice): list(rng.permutation(clips_by_speaker[voice])[:200]) for voice in voices}
    guests = [clips[0] for name, clips in clips_by_speaker.items() if name.startswith("lemas-de")]
    guest_clips = [rng.choice(guests[split == "held-out" :: 2])] if has_guest else []

    tracks, time, defect_count = [], _MARGIN_SECONDS + rng.uniform(*pause_range), seed
    for clip in _iterate_clips(queues, rng):
        if time > duration:
            break
        for source in [clip, guest_clips.pop()] if guest_clips and time > duration / 4 else [clip]:
            utterance, samples = _load_utterance(source, time, rng)
            if defects and source is clip and rng.random() < _DEFECT_FRACTION:
                defect, defect_count = defects[defect_count % len(defects)], defect_count + 1
                other_voices = [voice for voice in queues if queues[voice] and voice != utterance.speaker]
                if defect != "overlap":
                    utterance = replace(utterance, defect=defect)
                    samples = _apply_defect(samples, defect, split, rng)
                elif other_voices:
                    tracks.append((replace(utterance, defect=defect), samples))
                    start = time + rng.uniform(0.1, 0.6) * (utterance.end - time)
                    utterance, samples = _load_utterance(queues[rng.choice(other_voices)].pop(), start, rng)
                    utterance = replace(utterance, defect=defect)
            tracks.append((utterance, samples))
            time = max(track[0].end for track in tracks[-2:]) + rng.uniform(*pause_range)

    mixture = _ROOM_TONE_RMS * rng.standard_normal(to_samples(time + 0.1, SAMPLE_RATE), np.float32)
    for utterance, samples in tracks:
        mixture[to_samples(utterance.start - _MARGIN_SECONDS, SAMPLE_RATE) :][: len(samples)] += samples
    name = f"{split}-{speaker_count}-{seed}"
    return Conversation(name, mixture.clip(-1, 1), [utterance for utterance, _ in tracks])


@cache
def _load_clips_by_speaker():
    clips_by_speaker = defaultdict(list)
    for name in ("timing", "speech", "train"):
        for record in load_records(name):
            clips_by_speaker[record["speaker"]].append(record)
    return clips_by_speaker


def _iterate_clips(queues, rng):
    """Yield turns of one to three clips. In each round every voice has one turn, in random order."""
    while any(queues.values()):
        for voice in rng.permutation(list(queues)):
            for _ in range(rng.choice([1, 1, 2, 3])):
                if queues[voice]:
                    yield queues[voice].pop()


def _read_samples(path):
    return np.concatenate(list(stream_mono(path, SAMPLE_RATE)))


def _compute_rms(samples):
    return np.sqrt(np.mean(samples**2))


def _load_utterance(clip, start, rng):
    """Return the clip's speech, moved to `start`, and its samples with a margin on each side."""
    samples = _read_samples(clip["audio"])
    words = [(word["word"], word["start"], word["end"]) for word in clip.get("ref", {}).get("words", ())]
    if not words:
        active_times = np.flatnonzero(detect_active_frames(compute_frame_power(samples, 160), 25)) / 100
        tokens = [token.text for token in tokenize(clip["text"])]
        edges = np.linspace(active_times[0], active_times[-1], len(tokens) + 1).tolist()
        words = list(zip(tokens, edges, edges[1:], strict=False))
    shift, margin = start - words[0][1], to_samples(_MARGIN_SECONDS, SAMPLE_RATE)
    first, last = (to_samples(time, SAMPLE_RATE) for time in (words[0][1], words[-1][2]))
    samples = np.pad(samples, margin)[first : last + 2 * margin]
    samples *= _SPEECH_RMS * 10 ** (rng.uniform(-3, 3) / 20) / _compute_rms(samples)
    words = [(word, round(begin + shift, 3), round(end + shift, 3)) for word, begin, end in words]
    return Utterance(clip["speaker"], clip["lang"], clip["text"], words[0][1], words[-1][2], words), samples


def _apply_defect(samples, defect, split, rng):
    if defect == "clipping":
        return (samples / np.quantile(np.abs(samples), rng.uniform(0.9, 0.98))).clip(-1, 1) * 0.99
    if defect == "band":
        narrowband = soxr.resample(soxr.resample(samples, SAMPLE_RATE, 6000), 6000, SAMPLE_RATE)
        return np.resize(narrowband, len(samples))
    if defect == "music":
        songs = [record["ref"] for record in load_records("stems") if "accompaniment" in record["ref"]]
        music = _read_samples(rng.choice(songs[split == "held-out" :: 2])["accompaniment"])
        interference = np.resize(np.roll(music, rng.integers(len(music))), len(samples))
    else:
        interference = rng.standard_normal(len(samples), np.float32)
    snr_db = rng.uniform(3, 12)
    return samples + interference * (_compute_rms(samples) / _compute_rms(interference) / 10 ** (snr_db / 20))
