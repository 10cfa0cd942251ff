"""The examples of each step. They depend on the seed and the corpus, not on how a step is split."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
from torch import Tensor

from lemas_tools.errors import LemasError
from lemas_tools.training.corpus import CachedCorpus
from lemas_tools.training.objective import AnyObjective, Batch, BatchItem, Integers

_BUCKET_RATIO = 1.02
_MAX_PADDING = 0.04
_ORDER_STREAM, _TRAINING_STREAM, _VALIDATION_STREAM = range(3)  # independent random number streams


class Cursor(NamedTuple):
    """The position of the next step's batch."""

    step: int = 0
    stage: int = 0
    epoch: int = 0
    batch: int = 0


class BatchPlan(NamedTuple):
    """One step's rows, longest first."""

    stage: int
    indices: Integers
    lengths: Integers
    seed: tuple[int, ...]
    next_cursor: Cursor


class BatchSampler:
    def __init__(self, objective: AnyObjective, corpus: CachedCorpus, seed: int) -> None:
        self._objective, self._config, self.corpus, self._seed = objective, objective.config, corpus, seed
        self._lengths: dict[int, Integers] = {}
        # A later stage without examples fails here, before any training.
        for stage in sorted({objective.get_stage(0), objective.get_stage(self._config.steps - 1)}):
            self._get_training_indices(stage)

    def iterate_plans(self, cursor: Cursor) -> Iterator[BatchPlan]:
        _, stage, epoch, batch = cursor
        batches = None
        for step in range(cursor.step, self._config.steps):
            if (current_stage := self._objective.get_stage(step)) != stage:
                stage, epoch, batch, batches = current_stage, epoch + 1, 0, None
            batches = batches or self._plan_epoch(stage, epoch)
            if batch >= len(batches):
                epoch, batch, batches = epoch + 1, 0, self._plan_epoch(stage, epoch + 1)
            next_cursor = Cursor(step + 1, stage, epoch, batch + 1)
            yield self._create_plan(stage, batches[batch], (self._seed, _TRAINING_STREAM, step), next_cursor)
            batch += 1

    def create_validation_batches(self, stage: int, world_size: int) -> list[Batch[Any]]:
        """Collate the held-out examples with fixed random draws, in batches no larger than a micro-batch."""
        plan = self._create_plan(stage, self._get_held_out_indices(stage), (_VALIDATION_STREAM,), Cursor())
        budget = self._config.batch_frames / (world_size * self._config.accumulate)
        rows = np.arange(len(plan.indices))
        return [self._collate(plan, rows[span]) for span in split_by_padding(plan.lengths, budget)]

    def select_sample_items(self, stage: int) -> list[BatchItem]:
        indices = self._get_held_out_indices(stage)
        indices = (indices if len(indices) else self._get_training_indices(stage))[: self._config.samples]
        plan = self._create_plan(stage, indices, (_VALIDATION_STREAM,), Cursor())
        return self._create_items(plan, np.arange(len(indices)))

    def create_micro_batches(self, plan: BatchPlan, rank: int, world_size: int) -> list[Batch[Any]]:
        """Return one process's part of a step, after fillers that give all processes the same count."""
        rows = np.arange(len(plan.indices))
        splits = [self._split_rows(plan, process_rows) for process_rows in np.array_split(rows, world_size)]
        filler_count = max(map(len, splits)) - len(splits[rank])
        fillers = [Batch(self._collate(plan, rows[-1:]).inputs, {}, []) for _ in range(filler_count)]
        return fillers + [self._collate(plan, batch_rows) for batch_rows in splits[rank]]

    def _split_rows(self, plan: BatchPlan, rows: Integers) -> list[Integers]:
        chunks = np.array_split(rows, self._config.accumulate)
        return [chunk[span] for chunk in chunks for span in split_by_padding(plan.lengths[chunk], np.inf)]

    def _collate(self, plan: BatchPlan, rows: Integers) -> Batch[Any]:
        return self._objective.collate(self._create_items(plan, rows), self.corpus, plan.stage)

    def _create_items(self, plan: BatchPlan, rows: Integers) -> list[BatchItem]:
        return [
            BatchItem(
                self.corpus[plan.indices[row]],
                int(plan.lengths[row]),
                np.random.default_rng([*plan.seed, row]),
            )
            for row in rows
        ]

    def _create_plan(self, stage: int, indices: Integers, seed: tuple[int, ...], cursor: Cursor) -> BatchPlan:
        lengths = self._get_lengths(stage)[indices]
        order = np.argsort(-lengths, kind="stable")
        return BatchPlan(stage, indices[order], lengths[order], seed, cursor)

    def _plan_epoch(self, stage: int, epoch: int) -> list[Integers]:
        random, indices = (
            np.random.default_rng([self._seed, _ORDER_STREAM, epoch]),
            self._get_training_indices(stage),
        )
        lengths, languages = self._get_lengths(stage)[indices], self.corpus.language_ids[indices]
        drawn = upsample_languages(lengths, languages, self._config.language_balance, random)
        batches = partition_by_length(lengths[drawn], self._config.batch_frames, random)
        return [indices[drawn[rows]] for rows in batches]

    def _get_training_indices(self, stage: int) -> Integers:
        indices = self.corpus.training[self._get_lengths(stage)[self.corpus.training] > 0]
        if not len(indices):
            raise LemasError(f"no example suits stage {stage + 1} of this training; see docs/train.md")
        return indices

    def _get_held_out_indices(self, stage: int) -> Integers:
        return self.corpus.held_out[self._get_lengths(stage)[self.corpus.held_out] > 0]

    def _get_lengths(self, stage: int) -> Integers:
        if stage not in self._lengths:
            self._lengths[stage] = np.asarray(self._objective.get_lengths(self.corpus, stage), np.int64)
        return self._lengths[stage]


def upsample_languages(
    lengths: Integers, languages: Integers, balance: float, random: np.random.Generator
) -> Integers:
    """Repeat indices, so that a language's frame count is proportional to size ** (1 - balance)."""
    sizes = np.bincount(languages, lengths)
    repeats = (sizes.max() / sizes[languages]) ** balance
    return np.repeat(np.arange(len(lengths)), (repeats + random.random(len(lengths))).astype(np.int64))


def partition_by_length(lengths: Integers, budget: int, random: np.random.Generator) -> list[Integers]:
    """Return shuffled batches of similar lengths. An example over `budget` frames is alone."""
    buckets = np.floor(np.log(lengths) / np.log(_BUCKET_RATIO))
    order = np.argsort(random.random(len(lengths)) - buckets)
    max_remaining = np.maximum.accumulate(lengths[order][::-1])[::-1]
    batches, start = [], 0
    while start < len(order):
        batches.append(order[start : start + max(1, budget // max_remaining[start])])
        start += len(batches[-1])
    return [batches[index] for index in random.permutation(len(batches))]


def split_by_padding(lengths: Integers, budget: float) -> Iterator[slice]:
    """Split descending `lengths` into spans of at most `_MAX_PADDING` padding and `budget` padded frames."""
    start = 0
    while start < len(lengths):
        padded = lengths[start] * np.arange(1, len(lengths) - start + 1)
        fits = (np.cumsum(lengths[start:]) >= (1 - _MAX_PADDING) * padded) & (padded <= budget)
        yield slice(start, start := start + max(1, int(fits.sum())))


def map_tensors(function: Callable[[Tensor], Tensor], value: Any) -> Any:
    """Apply `function` to each tensor in nested tuples, named tuples, lists and dicts."""
    if isinstance(value, Tensor):
        return function(value)
    if isinstance(value, dict):
        return {key: map_tensors(function, item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return getattr(value, "_make", type(value))(map_tensors(function, item) for item in value)
    return value
