"""Separate audio arrays into vocals and accompaniment, independently of records and files."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import chain
from typing import Any

import numpy as np

from lemas_tools.audio.decoders import Samples
from lemas_tools.audio.downmix import detect_polarity
from lemas_tools.audio.read import Audio
from lemas_tools.errors import UsageError
from lemas_tools.models.fetch import check_model_name
from lemas_tools.models.metric_support import create_float32_runtime
from lemas_tools.models.pitch_mask.spec import LIGHT_SEPARATOR
from lemas_tools.models.registry import get_default_spec
from lemas_tools.models.runtime import Runtime
from lemas_tools.separation.chunks import BlockStream
from lemas_tools.separation.light import LightPass
from lemas_tools.separation.roformer import RoformerPass


@dataclass(frozen=True)
class Stems:
    """All are [frames, channels]. A stem may exceed full scale where the mixture does not."""

    mixture: Samples
    vocals: Samples

    @property
    def accompaniment(self) -> Samples:
        return self.mixture - self.vocals


class Separator:
    """Thread-safe. `dereverb` defaults to True in the full tier, or with a `dereverb_model`."""

    def __init__(
        self,
        runtime: Runtime,
        model: str | None = None,
        *,
        dereverb: bool | None = None,
        dereverb_model: str | None = None,
    ) -> None:
        if dereverb_model and dereverb is False:
            raise UsageError("give --no-dereverb or --dereverb-model, not both")
        names_by_job = {"separate": model}
        if dereverb or dereverb_model or (dereverb is None and runtime.tier == "full"):
            check_model_name(
                dereverb_model := dereverb_model or get_default_spec("dereverb", "full").name, "dereverb"
            )
            names_by_job["dereverb"] = dereverb_model

        self.models: dict[str, dict[str, Any]] = {}
        """Entries for a record's `models`."""
        self._passes: list[Callable[[BlockStream, int, int], BlockStream]] = []
        for job, name in names_by_job.items():
            files = runtime.fetch(job, name)
            is_light = files.name == LIGHT_SEPARATOR.name
            model_runtime = create_float32_runtime(runtime, "cpu") if is_light else runtime
            self._passes.append(
                LightPass(files, model_runtime) if is_light else RoformerPass(files, model_runtime, job)
            )
            self.models[job] = model_runtime.describe(files)

    def split(self, audio: Audio) -> Stems:
        """Return the stems of `audio`, with its sample rate and shape."""
        (stems,) = self.stream([audio.samples], audio.sample_rate)
        return stems

    def stream(self, blocks: Iterable[Samples], sample_rate: int) -> Iterator[Stems]:
        """Yield the stems of each block of [frames, channels], in constant memory."""
        blocks = iter(blocks)
        if (first_block := next(blocks, None)) is None:
            return
        pending: deque[tuple[Samples, Samples]] = deque()

        def iterate_mixture() -> BlockStream:
            # The models analyze the channel sum, in which a channel of inverted polarity cancels the vocals.
            for block, polarity in detect_polarity(chain([first_block], blocks)):
                pending.append((block, polarity))
                yield block * polarity

        vocals = iterate_mixture()
        for separation_pass in self._passes:
            vocals = separation_pass(vocals, sample_rate, first_block.shape[1])
        buffered: list[Samples] = []
        for output_block in chain(vocals, [None]):
            # Round-trip resampling may drop the last sample.
            buffered.append(
                np.zeros((sample_rate, first_block.shape[1]), np.float32)
                if output_block is None
                else output_block
            )
            while pending and len(pending[0][0]) <= sum(map(len, buffered)):
                block, polarity = pending.popleft()
                block_vocals, remainder = np.split(
                    np.concatenate(buffered) if len(buffered) > 1 else buffered[0], [len(block)]
                )
                buffered = [remainder]
                yield Stems(block, block_vocals * polarity)
