"""Registry entry of RMVPE."""

from lemas_tools.models.soulx.spec import PREPROCESS_REPO, PREPROCESS_REVISION
from lemas_tools.models.spec import ModelSpec

RMVPE = ModelSpec(
    name="rmvpe",
    job="melody",
    engine="rmvpe",
    tier="full",
    repo=PREPROCESS_REPO,
    revision=PREPROCESS_REVISION,
    files=("rmvpe/rmvpe.pt",),
    megabytes=181,
    licence="Apache-2.0",
)
