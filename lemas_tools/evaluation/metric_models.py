"""The models that metrics use. Each is loaded on first use, which also defers importing torch."""

import logging
from collections.abc import Callable, Mapping
from functools import lru_cache
from threading import Lock
from typing import TYPE_CHECKING, Any

from lemas_tools.errors import UnavailableError
from lemas_tools.evaluation.presets import Preset
from lemas_tools.models.fetch import check_model_name, compute_model_fingerprint

if TYPE_CHECKING:
    from lemas_tools.models.runtime import Runtime

log = logging.getLogger(__name__)

_PROMPT_CACHE_SIZE = 16_384  # 1 to 2 kB per embedding


class _LazyEmbedding:
    """A value that the first caller computes, while concurrent callers block."""

    def __init__(self) -> None:
        self._lock = Lock()
        self._value: Any = None

    def get(self, compute: Callable[[], Any]) -> Any:
        with self._lock:
            if self._value is None:
                self._value = compute()
            return self._value


class MetricModels:
    def __init__(
        self,
        preset: Preset,
        tier: str | None = None,
        model_names: Mapping[str, str | None] | None = None,
        device: str = "auto",
        precision: str = "auto",
    ) -> None:
        """`model_names` replaces the default model of each job for which it has a value."""
        self._model_names = {job: name for job, name in (model_names or {}).items() if name}
        for job, name in self._model_names.items():
            check_model_name(name, job)
        self._preset = preset
        self._runtime_options = tier, device, precision
        self._load_lock = Lock()
        self._loaded: dict[str, tuple[Any, dict[str, Any]]] = {}
        self._prompt_embeddings = lru_cache(_PROMPT_CACHE_SIZE)(lambda path: _LazyEmbedding())
        self.runtime: Runtime | None = None
        self.sinc_resampled_jobs = {"sheet", "utmos"}
        """The jobs whose model expects audio from torchaudio's resampler."""

    def get_resume_key(self) -> list[object]:
        fingerprints = {job: compute_model_fingerprint(name) for job, name in self._model_names.items()}
        return [fingerprints, self._runtime_options]

    def get(self, job: str) -> tuple[Any, dict[str, Any]]:
        """The model for a job of the registry, such as `asr`, and its entry in `models`."""
        if job not in self._loaded:
            with self._load_lock:
                if job not in self._loaded:
                    self._loaded[job] = self._load_and_log(job)
        return self._loaded[job]

    def get_prompt_embedding(self, path: str, embed: Callable[[], Any]) -> Any:
        """Return the cached speaker embedding for `path`, calling `embed` on a miss."""
        return self._prompt_embeddings(path).get(embed)

    def _load_and_log(self, job: str) -> tuple[Any, dict[str, Any]]:
        from lemas_tools.models.runtime import Runtime

        runtime = self.runtime = self.runtime or Runtime.choose(*self._runtime_options)
        try:
            model, description = self._load(job, runtime)
        except ImportError as error:  # otherwise every record would fail on it in turn
            raise UnavailableError(
                f"the {job} model needs a package that is not installed: {error}"
            ) from None
        log.info("%s tier: %s for %s on %s", runtime.tier, description["model"], job, runtime.hardware.device)
        return model, description

    def _load(self, job: str, runtime: "Runtime") -> tuple[Any, dict[str, Any]]:
        model: Any
        name = self._model_names.get(job)
        if job == "asr":
            from lemas_tools.models.whisper.recognizer import WhisperRecognizer

            recognizer = WhisperRecognizer.load(runtime, name)
            return recognizer, runtime.describe(recognizer.files)
        if job == "speaker":
            from lemas_tools.models.speaker.encoder import SpeakerEncoder
            from lemas_tools.models.wavlm_ecapa.loader import find_wavlm_ecapa

            preset_model = self._preset.full_tier_speaker if runtime.tier == "full" else None
            model = SpeakerEncoder(name or preset_model, runtime)
            if find_wavlm_ecapa(model.files):
                self.sinc_resampled_jobs.add(job)
        elif job == "quality":
            from lemas_tools.models.distill_mos.loader import QualityModel

            model = QualityModel(runtime)
        elif job == "dnsmos":
            from lemas_tools.models.dnsmos.loader import DnsmosModel

            model = DnsmosModel(runtime)
        elif job == "pitch":
            from lemas_tools.models.swift_f0.loader import PitchTracker

            model = PitchTracker(runtime)
        else:
            from lemas_tools.models.ssl_mos.loader import OpinionModel

            model = OpinionModel(job, name, runtime)
        return model, model.description
