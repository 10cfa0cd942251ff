"""The registry of named models. Importing it does not import torch."""

from lemas_tools.models.codec_editor.spec import CODEC_EDITOR_MODELS
from lemas_tools.models.distill_mos.spec import DISTILL_MOS
from lemas_tools.models.dnsmos.spec import DNSMOS
from lemas_tools.models.encodec.spec import ENCODEC
from lemas_tools.models.flow_tts.spec import FLOW_TTS_MODELS
from lemas_tools.models.interference.spec import INTERFERENCE
from lemas_tools.models.kokoro.spec import KOKORO
from lemas_tools.models.lyrics.spec import LYRICS_MODELS
from lemas_tools.models.pitch_mask.spec import LIGHT_SEPARATOR
from lemas_tools.models.rmvpe.spec import RMVPE
from lemas_tools.models.roformer.spec import ROFORMER_DEREVERB, ROFORMER_KARAOKE
from lemas_tools.models.rosvot.spec import ROSVOT
from lemas_tools.models.silero.spec import SILERO_VAD
from lemas_tools.models.soulx.spec import SOULX_MODELS
from lemas_tools.models.speaker.spec import SPEAKER_MODELS
from lemas_tools.models.spec import ModelSpec
from lemas_tools.models.ssl_mos.spec import SSL_MOS_MODELS
from lemas_tools.models.swift_f0.spec import SWIFT_F0
from lemas_tools.models.vocos.spec import VOCOS
from lemas_tools.models.wav2vec2.spec import WAV2VEC2_MODELS
from lemas_tools.models.whisper.spec import WHISPER_BASE, WHISPER_MODELS

__all__ = ["MODELS", "ModelSpec", "find_spec", "get_default_spec"]

MODELS = (
    *(*WAV2VEC2_MODELS, *WHISPER_MODELS, SILERO_VAD, *SPEAKER_MODELS, SWIFT_F0),
    *(DISTILL_MOS, *SSL_MOS_MODELS, DNSMOS, INTERFERENCE),
    *(*FLOW_TTS_MODELS, KOKORO, VOCOS),
    *(*CODEC_EDITOR_MODELS, ENCODEC),
    *(ROFORMER_KARAOKE, LIGHT_SEPARATOR, ROFORMER_DEREVERB),
    *(RMVPE, ROSVOT, *LYRICS_MODELS),
    *(*SOULX_MODELS, WHISPER_BASE),
)
"""In the order that `lemas models` lists them."""


def find_spec(name: str, job: str | None = None) -> ModelSpec | None:
    """Return the entry with this name or hub id. Among several in one repository, prefer one for `job`."""
    matches = [spec for spec in MODELS if name.lower() in (spec.name, spec.repo.lower())]
    return min(matches, key=lambda spec: spec.job != job, default=None)


def get_default_spec(job: str, tier: str) -> ModelSpec:
    return next(spec for spec in MODELS if spec.job == job and spec.is_default(tier))
