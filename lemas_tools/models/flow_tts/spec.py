"""Registry entries of LEMAS-TTS and F5-TTS."""

from lemas_tools.models.spec import ModelSpec

_F5_REVISION = "84e5a410d9cead4de2f847e7c9369a6440bdfaca"

FLOW_TTS_MODELS = (
    ModelSpec(
        name="lemas-tts",
        job="synth",
        engine="flow_tts",
        tier="full",
        repo="LEMAS-Project/LEMAS-TTS",
        revision=None,
        files=(
            "pretrained_models/ckpts/multilingual_grl/multilingual_grl.safetensors",
            "pretrained_models/data/multilingual_grl/vocab.txt",
        ),
        megabytes=1350,
        licence="CC-BY-NC-4.0",
    ),
    ModelSpec(
        name="lemas-tts-prosody",
        job="synth",
        engine="flow_tts",
        tier=None,
        repo="LEMAS-Project/LEMAS-TTS",
        revision=None,
        files=(
            "pretrained_models/ckpts/multilingual_prosody/multilingual_prosody.safetensors",
            "pretrained_models/data/multilingual_prosody/vocab.txt",
            "pretrained_models/ckpts/prosody_encoder/pretssel_cfg.json",
        ),
        megabytes=1380,
        licence="CC-BY-NC-4.0",
    ),
    ModelSpec(
        name="f5-tts",
        job="synth",
        engine="flow_tts",
        tier=None,
        repo="SWivid/F5-TTS",
        revision=_F5_REVISION,
        files=("F5TTS_v1_Base/model_1250000.safetensors", "F5TTS_v1_Base/vocab.txt"),
        megabytes=1348,
        licence="CC-BY-NC-4.0",
    ),
    ModelSpec(
        name="f5-tts-v0",
        job="synth",
        engine="flow_tts",
        tier=None,
        repo="SWivid/F5-TTS",
        revision=_F5_REVISION,
        files=("F5TTS_Base/model_1200000.safetensors", "F5TTS_v1_Base/vocab.txt"),
        megabytes=1348,
        licence="CC-BY-NC-4.0",
    ),
)
