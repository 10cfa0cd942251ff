"""Registry entry of Distill-MOS."""

from lemas_tools.models.spec import ModelSpec

DISTILL_MOS = ModelSpec(
    name="distill-mos",
    job="quality",
    engine="distill_mos",
    tier="both",
    repo="distillmos",
    revision="0.9.1",
    files=("distillmos/weights/distill_mos_v7.pt",),
    megabytes=17,
    licence="MIT",
    origin="installed",
)
