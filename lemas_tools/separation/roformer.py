"""Streaming Mel-Band RoFormer for any sample rate and channel count."""

from itertools import chain

import numpy as np

from lemas_tools.audio.read import resample_blocks
from lemas_tools.models.fetch import ModelFiles
from lemas_tools.models.roformer.loader import load_roformer
from lemas_tools.models.runtime import Runtime
from lemas_tools.separation.chunks import BlockStream, ChunkPlan, apply_overlap_add

_BATCH_SECONDS = 50


class RoformerPass:
    def __init__(self, files: ModelFiles, runtime: Runtime, job: str) -> None:
        model = load_roformer(files, runtime.hardware, job)
        self._bands, self._is_dereverb = model.bands, job == "dereverb"
        self._plan = ChunkPlan(model.chunk_size, model.chunk_size // model.overlap_count)
        self._batcher = runtime.create_batcher(
            model.extract,
            len,
            _BATCH_SECONDS * model.bands.sample_rate,
            chain.from_iterable(model.network.layers),
        )

    def __call__(self, blocks: BlockStream, sample_rate: int, channel_count: int) -> BlockStream:
        if self._is_dereverb and channel_count == 2:  # SoulX-Singer's pipeline passes only the mid channel
            blocks = (block.mean(1, keepdims=True).repeat(2, 1) for block in blocks)
        group_count = 1 if channel_count == self._bands.channel_count else channel_count

        def extract(chunks: BlockStream) -> BlockStream:
            stems = self._batcher.map(group for chunk in chunks for group in np.hsplit(chunk, group_count))
            return map(np.hstack, zip(*[stems] * group_count, strict=True))

        model_input = resample_blocks(blocks, sample_rate, self._bands.sample_rate, channel_count)
        return resample_blocks(
            apply_overlap_add(model_input, self._plan, extract),
            self._bands.sample_rate,
            sample_rate,
            channel_count,
        )
