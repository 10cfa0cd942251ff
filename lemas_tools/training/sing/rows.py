"""The rows of a batch in each of the paper's two stages: a prompt followed by a target."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from lemas_tools.models.soulx.audio import HOP, SAMPLE_RATE
from lemas_tools.training.objective import BatchItem, Corpus, Example, Integers
from lemas_tools.training.sing.config import SingConfig

SHORT_STAGE, LONG_STAGE = range(2)

_MAX_SELF_PROMPT_FRACTION = 0.4


class FrameSpan(NamedTuple):
    """A span of an example's frames."""

    example: Example
    start: int
    stop: int


class Row(NamedTuple):
    mel: Tensor
    tokens: Tensor
    """[tokens, 3]: phone, pitch and type."""
    token_indices: Tensor
    pitch_bins: Tensor
    prompt_length: int


def _to_frames(seconds: float) -> int:
    return round(seconds * SAMPLE_RATE / HOP)


def compute_row_lengths(corpus: Corpus, config: SingConfig, stage: int) -> Integers:
    """A short row is one example. A long one starts at an example that has another before it."""
    min_length, max_length = map(
        _to_frames, config.long_seconds if stage == LONG_STAGE else config.short_seconds
    )
    prompts = np.minimum(corpus.frame_counts, _to_frames(config.prompt_seconds))
    targets = corpus.frame_counts
    if stage == LONG_STAGE:
        links = [
            [-1 if index is None else index for index in corpus.find_neighbours(position)]
            for position in range(len(corpus))
        ]
        before, after = np.array(links).T
        next_indices, prompts = after, prompts[before]
        while (is_growing := (next_indices >= 0) & (targets < max_length)).any():
            targets = targets + corpus.frame_counts[next_indices] * is_growing
            next_indices = np.where(is_growing, after[next_indices], -1)
        targets = targets * (before >= 0)
    return (prompts + np.minimum(targets, max_length)) * (targets >= min_length)


def select_short_excerpts(
    item: BatchItem, corpus: Corpus, config: SingConfig
) -> tuple[list[FrameSpan], list[FrameSpan]]:
    """The prompt is a non-adjacent clip of the same singer, so it carries the voice but not the melody."""
    example, _, random = item
    target = _draw_crop(example, _to_frames(config.short_seconds[1]), random)
    others = corpus.find_same_speaker(example.index)
    others = others[
        ~np.isin(others, [index for index in corpus.find_neighbours(example.index) if index is not None])
    ]
    if not len(others):  # as the authors' code does without a prompt
        split = target.start + int(
            random.uniform(0.1, _MAX_SELF_PROMPT_FRACTION) * (target.stop - target.start)
        )
        return [target._replace(stop=split)], [target._replace(start=split)]
    prompt_length = min(example.frame_count, _to_frames(config.prompt_seconds))
    candidates = others[
        corpus.frame_counts[others] >= min(prompt_length, int(corpus.frame_counts[others].max()))
    ]
    return [_draw_crop(corpus[int(random.choice(candidates))], prompt_length, random)], [target]


def select_long_excerpts(
    item: BatchItem, corpus: Corpus, config: SingConfig
) -> tuple[list[FrameSpan], list[FrameSpan]]:
    """The prompt is the end of the preceding example."""
    before, _ = corpus.find_neighbours(item.example.index)
    assert before is not None
    last = corpus[before]
    prompt = FrameSpan(last, max(last.frame_count - _to_frames(config.prompt_seconds), 0), last.frame_count)
    capacity, target = _to_frames(config.long_seconds[1]), []
    following: int | None = item.example.index
    while capacity > 0 and following is not None:
        example = corpus[following]
        target.append(FrameSpan(example, 0, min(example.frame_count, capacity)))
        capacity, (_, following) = capacity - example.frame_count, corpus.find_neighbours(following)
    return [prompt], target


def _draw_crop(example: Example, length: int, random: np.random.Generator) -> FrameSpan:
    start = int(random.integers(max(example.frame_count - length, 0) + 1))
    return FrameSpan(example, start, min(start + length, example.frame_count))


def build_row(
    prompt: Sequence[FrameSpan], target: Sequence[FrameSpan], ids: Mapping[str, int], uses_melody: bool
) -> Row:
    """Prompt and target each start with a padding token. The unused pitch input is set to row 0."""
    tokens: list[tuple[int, ...]] = []
    token_indices = []
    for part in (prompt, target):
        padding_index = len(tokens)
        for example, start, stop in part:
            indices = example.arrays["places"][start:stop].astype(np.int64)
            first = max(int(indices[indices > 0].min(initial=indices.max())), 1)
            kept = [*[0] * (len(tokens) == padding_index), *range(first, indices.max() + 1)]
            tokens += [
                (ids[example.symbols[position]], *example.arrays["notes"][position].tolist())
                for position in kept
            ]
            token_indices.append(
                np.where(indices > 0, indices + len(tokens) - 1 - indices.max(), padding_index)
            )
    excerpts, table, frames = (
        [*prompt, *target],
        torch.tensor(tokens),
        torch.tensor(np.concatenate(token_indices)),
    )
    pitch_bins = torch.zeros_like(frames)
    if uses_melody and all("melody" in example.arrays for example, _, _ in excerpts):
        table[:, 1], pitch_bins = 0, _concatenate_arrays(excerpts, "melody").long()
    prompt_length = sum(stop - start for _, start, stop in prompt)
    return Row(_concatenate_arrays(excerpts, "mel").float(), table, frames, pitch_bins, prompt_length)


def _concatenate_arrays(excerpts: Sequence[FrameSpan], name: str) -> Tensor:
    return torch.from_numpy(
        np.concatenate([example.arrays[name][start:stop] for example, start, stop in excerpts])
    )
