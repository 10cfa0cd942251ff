"""Track the pitch of a voice with RMVPE, from either of SoulX-Singer's two checkpoints."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np
import torch
from torch.nn import functional

from lemas_tools.audio.decoders import Samples
from lemas_tools.audio.time_conversion import SPEECH_SAMPLE_RATE
from lemas_tools.models.checkpoint import read_checkpoint, translate_load_errors
from lemas_tools.models.rmvpe.network import TOTAL_STRIDE, Rmvpe, RmvpeConfig, decode_pitch
from lemas_tools.models.runtime import Runtime
from lemas_tools.networks.loading import load_network
from lemas_tools.networks.packing import Packing

_BATCH_SAMPLES = 300 * SPEECH_SAMPLE_RATE


class RmvpeTracker:
    """The singer's checkpoint expects reflected edges (`reflect`), and ROSVOT's expects zero padding."""

    def __init__(self, file: Path, runtime: Runtime, reflect: bool = True) -> None:
        with translate_load_errors(str(file), "an RMVPE checkpoint"):
            content = read_checkpoint(file)
            tensors = content.get("model", content)
            self.network = load_network(
                partial(Rmvpe, RmvpeConfig.from_tensors(tensors)), tensors, runtime.hardware
            )
        self._reflect = reflect
        self._batcher = runtime.create_batcher(self.track_batch, len, _BATCH_SAMPLES)

    def track(self, samples: Samples) -> Samples:
        """Return Hz every 10 ms from the first sample of 16 kHz audio, or 0 where unvoiced."""
        return next(self._batcher.map([samples]))

    def track_batch(self, batch: Sequence[Samples]) -> list[Samples]:
        waveforms = (torch.from_numpy(np.ascontiguousarray(samples)) for samples in batch)
        mels = [self.network.compute_mel(waveform, self._reflect) for waveform in waveforms]
        padded = [functional.pad(mel, (0, 0, 0, -len(mel) % TOTAL_STRIDE)) for mel in mels]
        packing = Packing.from_lengths([len(mel) for mel in padded], TOTAL_STRIDE, mels[0].device)
        hz = decode_pitch(self.network(packing.pack(padded), packing)).cpu()
        return [row[: len(mel), 0].numpy() for row, mel in zip(packing.split(hz[:, None]), mels, strict=True)]
