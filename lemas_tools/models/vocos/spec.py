"""Registry entry of Vocos."""

from lemas_tools.models.spec import ModelSpec

VOCOS = ModelSpec(
    name="vocos",
    job="vocoder",
    engine="vocos",
    tier="full",
    repo="charactr/vocos-mel-24khz",
    revision="0feb3fdd929bcd6649e0e7c5a688cf7dd012ef21",
    files=("pytorch_model.bin", "config.yaml"),
    megabytes=54,
    licence="MIT",
)
