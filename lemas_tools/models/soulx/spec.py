"""Registry entries of SoulX-Singer."""

from lemas_tools.models.spec import ModelSpec

PREPROCESS_REPO = "Soul-AILab/SoulX-Singer-Preprocess"
PREPROCESS_REVISION = "83dc50289d22a81b1e9998f5b9e111aef7c1fdcd"

_REPO = "Soul-AILab/SoulX-Singer"
_REVISION = "40493ad90286056c7a9095035164434a79daa8c9"

SOULX_MODELS = (
    ModelSpec(
        name="soulx-singer",
        job="sing",
        engine="soulx",
        tier="full",
        repo=_REPO,
        revision=_REVISION,
        files=("model.pt",),
        megabytes=2818,
        licence="Apache-2.0",
        needs=("soulx-phones",),
    ),
    ModelSpec(
        name="soulx-singer-svc",
        job="convert",
        engine="soulx",
        tier="full",
        repo=_REPO,
        revision=_REVISION,
        files=("model-svc.pt",),
        megabytes=2794,
        licence="Apache-2.0",
        needs=("whisper-base",),
    ),
    ModelSpec(
        name="soulx-phones",
        job="phones",
        engine="soulx",
        tier=None,
        repo=f"https://raw.githubusercontent.com/{_REPO}",
        revision="48493263ce5955a8940bc7e105dd49f766493e4a",
        files=("soulxsinger/utils/phoneme/phone_set.json",),
        megabytes=1,
        licence="Apache-2.0",
        origin="url",
        sha256="1f28c4fdf8e9b68af42ef706b92b7fa86eb857555610ba271d84148776d5c3b8",
    ),
)
