"""Registry entries of the CTC aligners."""

from lemas_tools.models.spec import ModelSpec

_FILES = ("model.safetensors", "config.json", "preprocessor_config.json", "vocab.json")

WAV2VEC2_MODELS = (
    ModelSpec(
        name="mms-300m",
        job="align",
        engine="wav2vec2",
        tier="full",
        repo="MahmoudAshraf/mms-300m-1130-forced-aligner",
        revision="49402e9577b1158620820667c218cd494cc44486",
        files=_FILES,
        megabytes=1262,
        licence="CC-BY-NC-4.0",
    ),
    ModelSpec(
        name="wav2vec2-base",
        job="align",
        engine="wav2vec2",
        tier="light",
        repo="facebook/wav2vec2-base-960h",
        revision="22aad52d435eb6dbaf354bdad9b0da84ce7d6156",
        files=_FILES,
        megabytes=378,
        licence="Apache-2.0",
    ),
)
