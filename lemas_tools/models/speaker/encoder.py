"""Speaker embeddings, whose dot product is the similarity of two voices."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import batched

import numpy as np
import numpy.typing as npt
import torch
from torch.nn.functional import normalize

from lemas_tools.audio.activity import compute_frame_power, detect_active_frames, require_sound
from lemas_tools.audio.decoders import Samples
from lemas_tools.audio.time_conversion import SPEECH_SAMPLE_RATE, to_samples
from lemas_tools.audio.windows import WindowPlan
from lemas_tools.errors import RecordError
from lemas_tools.models.checkpoint import translate_load_errors
from lemas_tools.models.fetch import ModelFiles
from lemas_tools.models.metric_support import MIN_SAMPLE_COUNT, create_float32_runtime, iterate_windows
from lemas_tools.models.runtime import Runtime
from lemas_tools.models.speaker.ecapa import HYPERPARAMS_FILE, load_ecapa
from lemas_tools.models.speaker.interface import SpeakerModel
from lemas_tools.models.speaker.resemblyzer import WEIGHTS_FILE, load_resemblyzer
from lemas_tools.models.speaker.xvector import load_xvector
from lemas_tools.models.wavlm_ecapa.loader import find_wavlm_ecapa, load_wavlm_ecapa

WINDOW_SECONDS = 1.6
"""The length of the short windows of `embed_windows`, and of those that Resemblyzer was trained on."""

_WINDOW_RMS = 0.07
_CPU_BATCH_SIZE, _ACCELERATOR_BATCH_SIZE = 32, 256
_BATCH_SAMPLES = 300 * SPEECH_SAMPLE_RATE
_WINDOW_PLAN = WindowPlan(max_length=30 * SPEECH_SAMPLE_RATE, context_length=0, hop_length=320)
_SPEECH_RANGE_DB = 30
_FULL_CONTEXT_SAMPLES = SPEECH_SAMPLE_RATE // 2  # x-vectors need 0.34 s to have a variance at all


class SpeakerEncoder:
    def __init__(self, name: str | None, runtime: Runtime) -> None:
        runtime = create_float32_runtime(runtime)
        self.files = runtime.fetch("speaker", name)
        self.description = runtime.describe(self.files)
        self._model = _load_encoder(self.files, runtime.hardware.device)
        self.window_variance = self._model.window_variance
        self._batcher = runtime.create_batcher(self._embed_clips, lambda clip: len(clip[0]), _BATCH_SAMPLES)
        self._window_batcher = runtime.create_batcher(self._embed_batches, lambda _: 1, 0)
        self._batch_size = _CPU_BATCH_SIZE if runtime.hardware.is_cpu else _ACCELERATOR_BATCH_SIZE

    def embed(self, samples: Samples) -> npt.NDArray[np.float32]:
        """Return the unit embedding of 16 kHz audio: the mean of 30 s windows, weighted by their speech."""
        require_sound(samples, MIN_SAMPLE_COUNT)
        embedding_sum = np.asarray(sum(self._batcher.map(_iterate_speech_windows(samples))))
        norm = np.linalg.norm(embedding_sum)
        if not 0 < norm < np.inf:
            raise RecordError("no_voice", f"{self.files.name} finds no voice in the audio")
        return embedding_sum / norm

    def embed_windows(self, windows: Iterable[Samples]) -> npt.NDArray[np.float32]:
        """Return unit embeddings [windows, size] of 16 kHz speech. `windows` is read lazily, and not empty.

        Each window passes through `normalize_window`.
        """
        batches = map(np.stack, batched(map(normalize_window, windows), self._batch_size))
        return np.concatenate(list(self._window_batcher.map(batches)))

    def _embed_batches(self, batches: Sequence[Samples]) -> list[npt.NDArray[np.float32]]:
        return [normalize(self._model.embed_batch(batch)).cpu().numpy() for batch in batches]

    def _embed_clips(self, windows: Sequence[tuple[Samples, int]]) -> list[npt.NDArray[np.float32]]:
        waveforms, weights = zip(*windows, strict=True)
        embeddings = normalize(self._model.embed_clips(waveforms)).cpu().numpy()
        return [weight * embedding for weight, embedding in zip(weights, embeddings, strict=True)]


def normalize_window(samples: Samples) -> Samples:
    """Repeat or cut `samples` to `WINDOW_SECONDS`, and scale it to a fixed level."""
    window = np.resize(samples, to_samples(WINDOW_SECONDS, SPEECH_SAMPLE_RATE))
    return window * np.float32(_WINDOW_RMS / max(float(window.std()), 1e-6))


def _iterate_speech_windows(samples: Samples) -> Iterator[tuple[Samples, int]]:
    """Yield each window that contains speech, with its count of speech frames."""
    speech_mask = detect_active_frames(
        compute_frame_power(samples, _WINDOW_PLAN.hop_length), _SPEECH_RANGE_DB
    )
    for waveform, _ in iterate_windows(samples, _WINDOW_PLAN):
        window_mask, speech_mask = np.split(speech_mask, [len(waveform) // _WINDOW_PLAN.hop_length])
        if window_mask.any():
            yield np.resize(waveform, max(len(waveform), _FULL_CONTEXT_SAMPLES)), int(window_mask.sum())


def _load_encoder(files: ModelFiles, device: torch.device) -> SpeakerModel:
    if checkpoint := find_wavlm_ecapa(files):
        with translate_load_errors(files.name, "Seed-TTS-eval's WavLM-large encoder"):
            return SpeakerModel.from_clip_function(load_wavlm_ecapa(checkpoint, device))
    if (files.directory / HYPERPARAMS_FILE).exists():
        description, load = "a SpeechBrain ECAPA model", load_ecapa
    elif (files.directory / WEIGHTS_FILE).exists():
        description, load = "Resemblyzer's encoder", load_resemblyzer
    else:
        description, load = "an x-vector model", load_xvector
    with translate_load_errors(files.name, description):
        return load(files.directory, device)
