"""Registry entry of the interference detector."""

from lemas_tools.models.spec import ModelSpec

INTERFERENCE = ModelSpec(
    name="interference",
    job="interference",
    engine="interference",
    tier="both",
    repo="lemas",
    revision=None,
    files=("interference.safetensors",),
    megabytes=1,
    licence="Apache-2.0",
    origin="bundled",
)
