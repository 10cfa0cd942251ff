"""Benchmark presets: the metrics, text normalisation and averaging of each protocol."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from lemas_tools.errors import UsageError
from lemas_tools.evaluation.metrics import normalizers


@dataclass(frozen=True)
class Preset:
    name: str
    normalizer: normalizers.Normalizer
    wer_is_mean: bool = False
    metrics: tuple[str, ...] | None = None
    full_tier_speaker: str | None = None
    published_models: Mapping[str, str] = field(default_factory=dict)
    """For each job, the model that the benchmark's published figures use."""

    differences: tuple[str, ...] = ()
    is_for_singing: bool = False


DEFAULT_PRESET = Preset("lemas", normalizers.normalize_lemas)
PRESETS = (
    DEFAULT_PRESET,
    Preset(
        "seed-tts",
        normalizers.normalize_seed_tts,
        wer_is_mean=True,
        metrics=("wer", "sim"),
        full_tier_speaker="wavlm-sv",
        published_models={
            "asr": "Whisper large-v3 for English and Paraformer-zh for Chinese",
            "speaker": "wavlm_large_finetune.pth, which --speaker-model takes",
        },
        differences=("its scripts leave missing outputs out; here they count as wholly wrong",),
    ),
    Preset(
        "soulx-singer",
        normalizers.normalize_soulx_singer,
        wer_is_mean=True,
        metrics=("wer", "sim", "ffe", "mcd", "singmos", "sheet"),
        full_tier_speaker="wavlm-sv",
        published_models={
            "asr": "faster-whisper large-v3 for English and Paraformer-zh for Chinese",
            "speaker": "microsoft/wavlm-base-plus-sv",
            "pitch": "YIN",
            "quality": "SingMOS-Pro and Sheet (the metrics singmos and sheet)",
        },
        differences=(
            "its scripts score a failure as 0, which is a perfect FFE; here a failure is never perfect",
            "its MCD is pymcd's, which is not on the scale of ours",
        ),
        is_for_singing=True,
    ),
)


def find_preset(name: str | None) -> Preset:
    for preset in PRESETS:
        if preset.name == (name or DEFAULT_PRESET.name).lower():
            return preset
    raise UsageError(f"unknown preset {name!r}; choose from {', '.join(preset.name for preset in PRESETS)}")
