"""Registry entries of LEMAS-Edit and VoiceCraft."""

from lemas_tools.models.encodec.spec import COQUI_LICENCE
from lemas_tools.models.spec import ModelSpec

CODEC_EDITOR_MODELS = (
    ModelSpec(
        name="lemas-edit",
        job="edit",
        engine="codec_editor",
        tier="full",
        repo="LEMAS-Project/LEMAS-Edit",
        revision=None,
        files=(
            "pretrained_models/ckpts/autoregressive/multilingual_330M.pth",
            "pretrained_models/ckpts/autoregressive/encodec_4cb2048_giga.th",
        ),
        megabytes=2460,
        licence="CC-BY-NC-4.0",
    ),
    ModelSpec(
        name="voicecraft-330m",
        job="edit",
        engine="codec_editor",
        tier=None,
        repo="pyp1/VoiceCraft",
        revision=None,
        files=("giga330M.pth", "encodec_4cb2048_giga.th"),
        megabytes=2460,
        licence=COQUI_LICENCE,
    ),
    ModelSpec(
        name="voicecraft-830m",
        job="edit",
        engine="codec_editor",
        tier=None,
        repo="pyp1/VoiceCraft",
        revision=None,
        files=("giga830M.pth", "encodec_4cb2048_giga.th"),
        megabytes=4526,
        licence=COQUI_LICENCE,
    ),
)
