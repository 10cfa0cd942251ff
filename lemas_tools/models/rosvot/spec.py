"""Registry entry of ROSVOT."""

from lemas_tools.models.soulx.spec import PREPROCESS_REPO, PREPROCESS_REVISION
from lemas_tools.models.spec import ModelSpec

ROSVOT = ModelSpec(
    name="rosvot",
    job="notes",
    engine="rosvot",
    tier="full",
    repo=PREPROCESS_REPO,
    revision=PREPROCESS_REVISION,
    files=("rosvot/rosvot/model.pt", "rosvot/rosvot/config.yaml", "rosvot/rmvpe/model.pt"),
    megabytes=513,
    licence="trained on M4Singer (CC-BY-NC-SA-4.0)",
)
