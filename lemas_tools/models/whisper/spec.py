"""Registry entries of Whisper."""

from lemas_tools.models.spec import ModelSpec

_FILES = ("model.safetensors", "config.json", "generation_config.json", "tokenizer.json")

WHISPER_MODELS = (
    ModelSpec(
        name="whisper-large-v3",
        job="asr",
        engine="whisper",
        tier="full",
        repo="openai/whisper-large-v3",
        revision="06f233fe06e710322aca913c1bc4249a0d71fce1",
        files=_FILES,
        megabytes=3090,
        licence="Apache-2.0",
    ),
    ModelSpec(
        name="whisper-small",
        job="asr",
        engine="whisper",
        tier="light",
        repo="openai/whisper-small",
        revision="973afd24965f72e36ca33b3055d56a652f456b4d",
        files=_FILES,
        megabytes=970,
        licence="Apache-2.0",
    ),
    ModelSpec(
        name="whisper-tiny",
        job="asr",
        engine="whisper",
        tier=None,
        repo="openai/whisper-tiny",
        revision="169d4a4341b33bc18d8881c4b69c2e104e1cc0af",
        files=_FILES,
        megabytes=154,
        licence="Apache-2.0",
    ),
)

WHISPER_BASE = ModelSpec(
    name="whisper-base",
    job="asr",
    engine="whisper",
    tier=None,
    repo="openai/whisper-base",
    revision="e37978b90ca9030d5170a5c07aadb050351a65bb",
    files=_FILES,
    megabytes=293,
    licence="Apache-2.0",
)
