"""Smoke tests of the models for alignment, ASR, speaker similarity, quality and pitch."""

import numpy as np

from lemas_tools.audio.decoders import Samples
from lemas_tools.audio.time_conversion import SPEECH_SAMPLE_RATE
from lemas_tools.model_check import espeak
from lemas_tools.model_check.context import (
    OTHER_TEXT,
    TEXT,
    CheckContext,
    Measurement,
    read_samples,
    run_stage,
)
from lemas_tools.models.dnsmos.loader import DnsmosModel
from lemas_tools.models.interference.loader import InterferenceDetector
from lemas_tools.models.silero.detector import SpeechDetector
from lemas_tools.models.swift_f0.loader import PitchTracker
from lemas_tools.stages.align import Align


def check_aligner(context: CheckContext) -> list[Measurement]:
    record = context.save_audio(
        np.concatenate([espeak.create_silence(1), espeak.synthesize_speech(TEXT)]), espeak.SAMPLE_RATE, "said"
    )
    stage = Align(model=context.model, **context.stage_options)
    matching, mismatched = run_stage(stage, record), run_stage(stage, record | {"text": OTHER_TEXT})
    return [
        Measurement("match with the right text", matching["match"], minimum=0.5),
        Measurement("match with a wrong text", mismatched["match"], maximum=0.5),
        Measurement("start of a word at 1 s", matching["words"][0]["start"], 0.9, 1.1),
    ]


def check_recognizer(context: CheckContext) -> list[Measurement]:
    return [
        Measurement(
            "word error rate",
            context.compute_metrics(context.synthesize_speech(), "wer", asr_model=context.model)["wer"],
            maximum=0.1,
        )
    ]


def check_speaker_encoder(context: CheckContext) -> list[Measurement]:
    prompt = {"prompt": context.synthesize_speech(OTHER_TEXT)["audio"]}
    same_voice, other_voice = (
        context.compute_metrics(
            context.synthesize_speech(voice=voice) | prompt, "sim", speaker_model=context.model
        )["sim"]
        for voice in ("af_heart", "am_adam")
    )
    return [
        Measurement("similarity within a voice, less that between two", same_voice - other_voice, minimum=0.1)
    ]


def check_quality_model(context: CheckContext) -> list[Measurement]:
    samples = read_samples(clean := context.synthesize_speech())
    noisy = context.save_audio(samples + _generate_noise(samples), SPEECH_SAMPLE_RATE, "noisy")
    return [
        Measurement("MOS of clean speech", context.compute_metrics(clean, "mos")["mos"], minimum=3.5),
        Measurement("MOS under noise", context.compute_metrics(noisy, "mos")["mos"], maximum=3.0),
    ]


def check_dnsmos(context: CheckContext) -> list[Measurement]:
    model, samples = DnsmosModel(context.runtime), read_samples(context.synthesize_speech())
    return [
        Measurement("OVRL of clean speech", model.score(samples).overall, minimum=3.0),
        Measurement("OVRL under noise", model.score(samples + _generate_noise(samples)).overall, maximum=2.3),
    ]


def check_interference_detector(context: CheckContext) -> list[Measurement]:
    detector, samples = InterferenceDetector(context.runtime), read_samples(context.synthesize_speech())
    other_voice = np.resize(
        read_samples(context.synthesize_speech(OTHER_TEXT, voice="am_adam")), len(samples)
    )
    return [
        Measurement("overlap of one voice", float(detector.detect(samples).overlap.mean()), maximum=0.2),
        Measurement(
            "overlap of two", float(detector.detect(samples + other_voice).overlap.mean()), minimum=0.3
        ),
    ]


def check_speech_detector(context: CheckContext) -> list[Measurement]:
    detector, samples = SpeechDetector(context.runtime), read_samples(context.synthesize_speech())
    speech, noise = (
        float(detector.compute_probabilities([signal]).mean())
        for signal in (samples, _generate_noise(samples))
    )
    return [
        Measurement("speech probability of speech", speech, minimum=0.6),
        Measurement("speech probability of noise", noise, maximum=0.2),
    ]


def _generate_noise(samples: Samples) -> Samples:
    """Return white noise with the length and the level of `samples`."""
    return np.random.default_rng(0).normal(0, samples.std(), len(samples)).astype(np.float32)


def check_pitch_tracker(context: CheckContext) -> list[Measurement]:
    phase = 2 * np.pi * 220 * np.arange(SPEECH_SAMPLE_RATE) / SPEECH_SAMPLE_RATE
    harmonics = np.arange(1, 9)
    tone = (np.sin(np.outer(phase, harmonics)) @ (0.3 / harmonics)).astype(np.float32)
    hz = PitchTracker(context.runtime).track(tone).hz
    return [Measurement("Hz of a tone of 220", float(np.median(hz)), 217, 223)]
