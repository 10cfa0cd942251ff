"""Smoke tests of the speech synthesis, vocoder and codec models."""

import torch

from lemas_tools.audio.time_conversion import SPEECH_SAMPLE_RATE
from lemas_tools.model_check.context import (
    OTHER_TEXT,
    TEXT,
    UNCHECKED,
    CheckContext,
    Measurement,
    read_samples,
    run_stage,
)
from lemas_tools.models.encodec.loader import load_encodec
from lemas_tools.models.vocos.loader import load_vocoder
from lemas_tools.networks.tts_mel import SAMPLE_RATE, compute_log_mel
from lemas_tools.stages.synth import Synth


def check_synthesizer(context: CheckContext) -> list[Measurement]:
    """Evaluate one take from a male prompt: it must be closer to that than to a female voice."""
    prompt, other_voice = (
        context.synthesize_speech(OTHER_TEXT, voice)["audio"] for voice in ("am_michael", "af_heart")
    )
    stage = Synth(context.directory, model=context.model, takes=UNCHECKED, **context.stage_options)
    generated = run_stage(
        stage, {"text": TEXT, "lang": "en", "prompt": prompt, "prompt_text": OTHER_TEXT, "prompt_lang": "en"}
    )
    prompt_similarity, other_similarity = (
        context.compute_metrics(generated | {"prompt": voice}, "sim")["sim"]
        for voice in (prompt, other_voice)
    )
    return [
        context.measure_intelligibility(generated),
        Measurement(
            "similarity to the prompt, less that to another voice",
            prompt_similarity - other_similarity,
            minimum=0.05,
        ),
    ]


def check_vocoder(context: CheckContext) -> list[Measurement]:
    runtime, mel = (
        context.runtime,
        compute_log_mel(torch.from_numpy(read_samples(context.synthesize_speech(), SAMPLE_RATE))),
    )
    waveform = load_vocoder(runtime.fetch("vocoder", context.model), runtime.hardware)(mel[None])[0].cpu()
    loud_mask = mel > mel.median()
    return [
        Measurement(
            "mean error of the log-mel",
            float((compute_log_mel(waveform) - mel)[loud_mask].abs().mean()),
            maximum=0.5,
        ),
        context.measure_intelligibility(context.save_audio(waveform.numpy(), SAMPLE_RATE, "decoded")),
    ]


def check_codec(context: CheckContext) -> list[Measurement]:
    runtime = context.runtime
    network = load_encodec(runtime.fetch("codec", context.model).get_weights_path(), runtime.hardware.device)
    waveform = network.decode(network.encode(torch.from_numpy(read_samples(context.synthesize_speech()))))
    return [
        context.measure_intelligibility(context.save_audio(waveform.numpy(), SPEECH_SAMPLE_RATE, "decoded"))
    ]
