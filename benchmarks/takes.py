"""Detection rate of the take checker on injected faults, and its false alarm rate on clean speech."""

import random
import zlib
from collections import defaultdict
from pathlib import Path

import numpy as np
import soxr

from benchmarks import fault_injection
from benchmarks.common import Table, load_records
from lemas_tools.audio.read import stream_mono
from lemas_tools.audio.time_conversion import SPEECH_SAMPLE_RATE
from lemas_tools.models.kokoro.voices import DEFAULT_VOICES
from lemas_tools.models.runtime import Runtime
from lemas_tools.phonetics.reading import read_words
from lemas_tools.phonetics.sentence import Sentence
from lemas_tools.synthesis.concatenation import trim_to_speech
from lemas_tools.synthesis.engine import SYNTH_SAMPLE_RATE
from lemas_tools.synthesis.light import LightEngine
from lemas_tools.takes.checker import TakeChecker
from lemas_tools.text.tokens import tokenize

# Each fault and its probability per clip. Faults that change the audio need new emissions, which is slow.
FAULTS = {
    "Word cut out": (fault_injection.cut_word, 1),
    "Word added to text": (fault_injection.add_to_text, 1),
    "Words repeated": (fault_injection.repeat_words, 0.7),
    "Words copied exactly": (fault_injection.copy_words, 0.25),
    "Word removed from text": (fault_injection.remove_from_text, 1),
    "Leaked prefix": (fault_injection.leak_prompt, 0.3),
}
GROUPS = {"en": "English", None: "other alphabetic", "zh": "Chinese"}
MAX_INJECTION_SECONDS = 10


def measure_take_checker() -> Table:
    """Return rates by source and language group. Only the other systems are held out from tuning."""
    runtime = Runtime.choose("light")
    checker = TakeChecker(runtime)
    sets = {
        "Recordings, second half": iterate_recordings(half=1),
        "Light engine": iterate_light_speech(runtime),
        "Other systems, held out": iterate_other_systems(),
    }
    header = ("Speech", "False alarms", *FAULTS)
    return [header, *(row for name, clips in sets.items() for row in check_clips(checker, name, clips))]


def measure_short_takes(voice_indices=(0, 1)) -> Table:
    """Return rates on texts of one to three words. The thresholds were tuned on the first voices."""
    runtime = Runtime.choose("light")
    checker, rows = TakeChecker(runtime), []
    for voice_index in voice_indices:
        clips = list(iterate_light_speech(runtime, "take_phrases.txt", voice_index + 1))
        rows += check_short_clips(checker, ("Tuning voices", "Held-out voices")[voice_index], clips)
    return [("Speech", "False alarms", "Another text", "Word added to text", "Spoken twice"), *rows]


def check_short_clips(checker, name, clips):
    flags = defaultdict(lambda: ([], [], [], []))
    for clip, samples, times in clips:
        text, lang, generator = clip["text"], clip["lang"], random.Random(clip["text"])
        speech = fault_injection.CleanSpeech(samples := trim_to_speech(samples), text, times)
        other_texts = [other["text"] for other, *_ in clips if other["lang"] == lang and other is not clip]
        faulty_clips = [
            (samples, generator.choice(other_texts)),
            fault_injection.add_to_text(speech, generator),
            (np.concatenate([samples, soxr.resample(samples, 1, 1.07)]), text),
        ]
        clean_flags, *fault_flags = flags["English" if lang == "en" else "other"]
        clean_flags.append(bool(checker.check(samples, SPEECH_SAMPLE_RATE, text, lang).faults))
        for kind_flags, (faulty_samples, faulty_text) in zip(fault_flags, faulty_clips, strict=True):
            if not clean_flags[-1]:
                result = checker.check(faulty_samples, SPEECH_SAMPLE_RATE, faulty_text, lang)
                kind_flags.append(bool(result.faults))
    return [(f"{name}, {group}", *map(_format_fraction, columns)) for group, columns in flags.items()]


def check_clips(checker, name, clips):
    flags_by_group = defaultdict(list)
    for clip, samples, times in clips:
        text, lang = clip["text"], clip["lang"]
        group = GROUPS.get(lang, GROUPS[None])
        result = checker.check(samples, SPEECH_SAMPLE_RATE, text, lang)
        flags_by_group[group, "clean"].append(bool(result.faults))
        # A fault in a clip that is already flagged would count as detected.
        if not result.faults and clip["duration"] <= MAX_INJECTION_SECONDS:
            speech = fault_injection.CleanSpeech(samples, text, result.times if times is None else times)
            for fault, (faulty_samples, faulty_text) in _generate_faulty_clips(clip, speech):
                flags_by_group[group, fault].append(
                    bool(checker.check(faulty_samples, SPEECH_SAMPLE_RATE, faulty_text, lang).faults)
                )
    return [
        (
            f"{name}, {group}",
            *(_format_fraction(flags_by_group[group, kind]) for kind in ("clean", *FAULTS)),
        )
        for group in GROUPS.values()
    ]


def iterate_recordings(half):
    """Yield (record, samples, manual word times or None) of human and LEMAS-TTS speech, split by text."""
    generated = [record for record in load_records("anchors") if record["system"].startswith("lemas-tts")]
    for record in load_records("timing") + load_records("speech") + generated:
        original = record["prompt_text" if record.get("task") == "edit" else "text"]
        if zlib.crc32(original.encode()) % 2 == half:
            words = record.get("ref", {}).get("words", []) if record.get("labelled_by") == "people" else []
            has_times = len(words) == len(tokenize(record["text"]))
            times = np.array([(word["start"], word["end"]) for word in words]) if has_times else None
            yield record, _read_samples(record), times


def iterate_other_systems():
    """Yield the outputs of LEMAS-Edit and OpenAudio, whose texts also occur in the recordings."""
    others = [record for record in load_records("anchors") if not record["system"].startswith("lemas-tts")]
    return ((record, _read_samples(record), None) for record in others)


def iterate_light_speech(runtime, file_name="take_sentences.txt", first_voice_index=0):
    """Yield the texts of each language in two alternating stock voices, with the engine's word times."""
    engine = LightEngine(runtime.fetch("synth", None), runtime)
    for line in Path(__file__).with_name(file_name).read_text("utf-8").splitlines():
        lang, texts = line.split(" ", 1)
        for index, text in enumerate(texts.split("|"), first_voice_index):
            voice = engine.stock_voice(DEFAULT_VOICES[lang][index % 2], lang)
            sentence = Sentence(tuple(read_words(text, lang)), lang)
            samples, times, _ = engine.speak_timed(voice, sentence, engine.plan(voice, sentence).seconds, 0)
            clip = {"id": text, "text": text, "lang": lang, "duration": len(samples) / SYNTH_SAMPLE_RATE}
            yield clip, soxr.resample(samples, SYNTH_SAMPLE_RATE, SPEECH_SAMPLE_RATE), np.array(times)


def _read_samples(record):
    return np.concatenate(list(stream_mono(record["audio"], SPEECH_SAMPLE_RATE)))


def _generate_faulty_clips(clip, speech):
    for fault, (inject, probability) in FAULTS.items():
        for repetition in range(3 if clip["lang"] == "zh" else 1):  # there are few Chinese clips
            generator = random.Random(f"{clip['id']} {inject.__name__} {repetition}")
            if generator.random() < probability:
                yield fault, inject(speech, generator)


def _format_fraction(flags):
    return f"{np.mean(flags):.0%} ({sum(flags)}/{len(flags)})" if flags else "none"
