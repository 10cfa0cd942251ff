"""Registry entry of the light separator."""

from lemas_tools.models.spec import ModelSpec

LIGHT_SEPARATOR = ModelSpec(
    name="pitch-mask",
    job="separate",
    engine="pitch_mask",
    tier="light",
    repo="lemas",
    revision=None,
    files=("separator.safetensors",),
    megabytes=1,
    licence="Apache-2.0",
    origin="bundled",
)
