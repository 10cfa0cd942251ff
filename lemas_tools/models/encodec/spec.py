"""Registry entry of VoiceCraft's EnCodec."""

from lemas_tools.models.spec import ModelSpec

COQUI_LICENCE = "CPML-1.0.0 (non-commercial)"

ENCODEC = ModelSpec(
    name="encodec-16k",
    job="codec",
    engine="encodec",
    tier="full",
    repo="pyp1/VoiceCraft",
    revision=None,
    files=("encodec_4cb2048_giga.th",),
    megabytes=1168,
    licence=COQUI_LICENCE,
)
