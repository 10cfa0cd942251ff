"""The type of a registry entry."""

from dataclasses import dataclass
from typing import Literal

type EngineName = Literal[
    "wav2vec2",
    "whisper",
    "silero",
    "speaker",
    "distill_mos",
    "ssl_mos",
    "dnsmos",
    "interference",
    "swift_f0",
    "flow_tts",
    "kokoro",
    "vocos",
    "codec_editor",
    "encodec",
    "roformer",
    "pitch_mask",
    "rmvpe",
    "rosvot",
    "lyrics",
    "soulx",
]
"""The subpackage of `models` that loads and runs a model."""


@dataclass(frozen=True)
class ModelSpec:
    name: str
    job: str
    engine: EngineName
    tier: str | None
    """The tier in which it is the default for its job, `both`, or None."""
    repo: str
    """A hub id, or the name of a Python package."""
    revision: str | None
    files: tuple[str, ...]
    """Paths in the repository, the weights first."""
    megabytes: int
    licence: str
    origin: Literal["hub", "installed", "wheel", "bundled", "url"] = "hub"
    """`installed` is a dependency, `wheel` a package that cannot be one, and `bundled` part of lemas.

    `url` is one file at `repo/revision/file`.
    """
    sha256: str | None = None
    """The checksum of the wheel, or of the file at the URL. None where the makers publish none."""
    needs: tuple[str, ...] = ()
    """Models that are downloaded along with it."""

    def is_default(self, tier: str) -> bool:
        return self.tier in (tier, "both")
