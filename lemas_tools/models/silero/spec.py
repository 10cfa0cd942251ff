"""Registry entry of Silero VAD."""

from lemas_tools.models.spec import ModelSpec

SILERO_VAD = ModelSpec(
    name="silero-vad",
    job="vad",
    engine="silero",
    tier="both",
    repo="silero-vad",
    revision="6.3",
    files=("silero_vad/data/silero_vad_16k_sequence.onnx",),
    megabytes=1,
    licence="MIT",
    origin="installed",
)
