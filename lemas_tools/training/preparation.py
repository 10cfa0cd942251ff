"""Bring the feature cache up to date with the records, and list those that cannot be used."""

import hashlib
import logging
from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path

import msgspec
import numpy as np
import torch

from lemas_tools import __version__
from lemas_tools.errors import LemasError, RecordError
from lemas_tools.kernels.hardware import count_cpu_cores, set_thread_count
from lemas_tools.records.read import Source
from lemas_tools.records.schema import Record, get_number_field, has_failed
from lemas_tools.records.state import is_new_failure
from lemas_tools.runner.journal import hash_input_record
from lemas_tools.runner.progress import create_progress_bar
from lemas_tools.runner.stage import Outcome, Stage
from lemas_tools.runner.summary import Summary
from lemas_tools.training.cache import Cache, CacheWriter, Origin
from lemas_tools.training.corpus import CachedCorpus
from lemas_tools.training.distributed import DistributedContext
from lemas_tools.training.objective import AnyObjective

log = logging.getLogger(__name__)

_KEY_BYTES = 16


class _FeatureStage(Stage):
    name = "train"

    def __init__(self, objective: AnyObjective, writer: CacheWriter) -> None:
        self._objective, self._writer = objective, writer
        self.concurrency = count_cpu_cores() + 1

    @torch.no_grad()
    def apply(self, record: Record) -> Outcome:
        set_thread_count(1)
        key, examples = hash_input_record(record), self._objective.compute_features(record)
        if not all(np.isfinite(array).all() for example in examples for array in example.arrays.values()):
            raise RecordError("bad_audio", "its features are NaN or infinite")
        id_, speaker, audio = (_as_text(record.get(name)) for name in ("id", "speaker", "audio"))
        audio_key = hashlib.blake2b(audio.encode(), digest_size=_KEY_BYTES).hexdigest()
        origin = Origin(id_, speaker, audio_key, get_number_field(record, "offset") or 0.0)
        self._writer.add(key, origin, examples)
        return []


def prepare_corpus(
    objective: AnyObjective,
    source: Iterable[list[Record]],
    lang: str | None,
    cache_root: Path,
    context: DistributedContext,
) -> tuple[CachedCorpus, int]:
    """Return the corpus and the failure count. Each process reads all records and computes its shard."""
    cache_key = msgspec.json.encode([__version__, objective.job, objective.get_feature_key()], enc_hook=str)
    directory = cache_root / hashlib.blake2b(cache_key, digest_size=8).hexdigest()
    directory.mkdir(parents=True, exist_ok=True)
    cache, writer, keys, summary = Cache(directory), CacheWriter(directory), bytearray(), Summary()
    input_error_count = 0

    def iterate_uncached(records: Iterable[Record]) -> Iterator[list[Record]]:
        nonlocal input_error_count
        for record in records:
            summary.read += 1
            input_error_count += has_failed(record) and not is_new_failure(record)
            bar.update()
            if not has_failed(record):
                record = record if record.get("lang") or not lang else record | {"lang": lang}
                objective.observe_record(record)
                keys.extend(key := hash_input_record(record))
                if summary.read % context.world_size == context.rank and cache.find(key) is None:
                    yield [record]
            elif context.is_main_process and is_new_failure(record):
                yield [record]

    expected = source.estimate_count() if isinstance(source, Source) else None
    with create_progress_bar("features", expected, "records") as bar:
        try:
            for outcomes in _FeatureStage(objective, writer).iterate_outcomes(
                iterate_uncached(chain.from_iterable(source))
            ):
                summary.report_failures(chain.from_iterable(outcomes))
        finally:
            writer.commit()
    failed = sum(context.gather(summary.failed))

    cache = Cache(directory)
    entries = (
        cache.find(bytes(keys[offset : offset + _KEY_BYTES])) for offset in range(0, len(keys), _KEY_BYTES)
    )
    corpus = CachedCorpus(cache, (entry for entry in entries if entry is not None), objective.config.held_out)
    counts = f"{summary.read:,} records" + (f", {failed:,} failed" if failed else "")
    counts += f", {input_error_count:,} arrived with an error" if input_error_count else ""
    if len(set(context.gather(corpus.digest))) > 1:
        raise LemasError(
            f"the processes see different corpora; they must share the manifest, audio and {cache_root}"
        )
    if not len(corpus):
        raise LemasError(f"there is nothing to train on: {counts}")
    log.info("%s: %s examples, %s held out", counts, f"{len(corpus):,}", len(corpus.held_out))
    return corpus, failed


def _as_text(value: object) -> str:
    return "" if value is None else str(value)
