"""Train a model on records, or resume a run."""

import hashlib
import logging
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import torch

from lemas_tools.errors import LemasError, UsageError
from lemas_tools.kernels.hardware import Hardware
from lemas_tools.kernels.tf32 import disable_tf32
from lemas_tools.models.engines import detect_engine
from lemas_tools.models.fetch import ModelFiles, check_model_name, fetch_model
from lemas_tools.models.registry import get_default_spec
from lemas_tools.models.run_directory import MODEL_FILE, ModelCard
from lemas_tools.records.read import Source
from lemas_tools.records.redaction import redact_json
from lemas_tools.records.schema import Record
from lemas_tools.text.languages import parse_lang_option
from lemas_tools.training.batches import BatchSampler
from lemas_tools.training.checkpoints import MUTABLE_KEYS, Checkpoints, lock_run_directory
from lemas_tools.training.config import DEFAULT_PRESET, get_objective_class, resolve_config
from lemas_tools.training.corpus import CachedCorpus
from lemas_tools.training.distributed import DistributedContext, join_process_group
from lemas_tools.training.loop import TrainingLoop
from lemas_tools.training.objective import AnyObjective, InitialModel
from lemas_tools.training.preparation import prepare_corpus
from lemas_tools.training.train_step import Loss, Trainer

log = logging.getLogger(__name__)


class TrainingResult(NamedTuple):
    step: int
    validation: Loss | None
    """The saved model's held-out loss. None without held-out examples, and outside the main process."""
    failed_count: int
    """The number of records that could not be used."""


def train(
    kind: str,
    records: str | Path | Source | Iterable[Record],
    folder: str | Path,
    config: str | Path = DEFAULT_PRESET,
    *,
    model: str | Path | None = None,
    cache: str | Path | None = None,
    lang: str | None = None,
    device: str = "auto",
    precision: str = "auto",
    seed: int = 0,
    fsdp: bool = False,
    **keys: Any,
) -> TrainingResult:
    """Train a `kind` model in the run directory `folder`, or resume that run.

    `records` may be a manifest's path. `keys` override config keys, as in `steps=200`.
    """
    directory, objective_class, lang = Path(folder), get_objective_class(kind), parse_lang_option(lang)
    source = Source([Path(records)]) if isinstance(records, str | Path) else records
    settings = resolve_config(objective_class, config, model is not None, keys)
    with ExitStack() as stack:
        context = stack.enter_context(join_process_group(device, precision, fsdp))
        if context.world_size > 1 and isinstance(source, Source) and source.is_piped:
            raise UsageError("several processes cannot share a pipe; name a manifest")
        base = None if model is None else _fetch_base_model(str(model), objective_class.job)
        if base and base.get_weights_path().resolve() == (directory / MODEL_FILE).resolve():
            raise UsageError(f"{directory} is the model to start from; repeat its own command, or change -d")
        objective = objective_class(settings, base, context.hardware.with_float32())
        if context.is_main_process:
            stack.enter_context(lock_run_directory(directory))
        context.gather(None)

        checkpoints = Checkpoints(directory)
        # A model that the config names by absolute path is identified by the features in the corpus digest.
        immutable_config = {
            key: value
            for key, value in _as_json(settings).items()
            if key not in MUTABLE_KEYS and value == redact_json(value)
        }
        checkpoints.require({"kind": kind})
        identity = {
            "seed": seed,
            "precision": context.hardware.precision,
            "base model": base and _hash_weights(base),
        }
        checkpoints.require(identity | immutable_config)
        if checkpoints.step > settings.steps:
            raise UsageError(
                f"{directory} is at step {checkpoints.step}; give --steps above that to continue"
            )
        chunks = source if isinstance(source, Source) else ([record] for record in source)
        corpus, failed_count = prepare_corpus(
            objective, chunks, lang, Path(cache or directory / "features"), context
        )
        checkpoints.require({"corpus": corpus.digest})

        stack.enter_context(_configure_torch(context.hardware))
        torch.manual_seed(seed := seed % 2**63)
        initial = objective.create_model(corpus)
        card, trainer = _create_card(kind, objective, initial), Trainer(objective, initial, context)
        _log_start(initial, trainer, corpus, context)
        sampler = BatchSampler(objective, corpus, seed)
        loop = TrainingLoop(
            objective, sampler, trainer, context, checkpoints, directory, card, initial.frozen_tensors
        )
        loop.run()
        log.info(
            "%s holds the %s weights of step %s",
            directory / MODEL_FILE,
            card.weights,
            f"{loop.cursor.step:,}",
        )
        return TrainingResult(loop.cursor.step, loop.validation, failed_count)


def _fetch_base_model(name: str, job: str) -> ModelFiles:
    """A registry model that cannot be trained is rejected before it is downloaded."""
    check_model_name(name, job)
    if detect_engine(name, job) == "kokoro":
        raise UsageError(
            f"--model {name} is an inference-only ONNX model, and fine-tuning it is not supported; "
            f"use --model {get_default_spec(job, 'full').name}, or omit --model to train from scratch"
        )
    return fetch_model(name, job)


def _create_card(kind: str, objective: AnyObjective, initial: InitialModel) -> ModelCard:
    base_name = objective.base.name if objective.base else None
    local_base = Path(base_name).name if base_name and Path(base_name).is_absolute() else None
    return ModelCard(
        kind=kind,
        config=redact_json(_as_json(objective.config)),
        vocabulary=list(initial.vocabulary),
        statistics=dict(initial.statistics),
        step=0,
        weights="averaged" if objective.config.ema else "latest",
        base=None if local_base else base_name,
        local_base=local_base,
    )


def _log_start(
    initial: InitialModel, trainer: Trainer, corpus: CachedCorpus, context: DistributedContext
) -> None:
    if initial.unseen_symbols:
        symbol_counts = ", ".join(
            f"{symbol!r} ({corpus.symbols.get(symbol, 0):,})" for symbol in initial.unseen_symbols
        )
        log.warning("the model has never seen these symbols, which join its vocabulary: %s", symbol_counts)
    parameter_count, hardware = (
        sum(parameter.numel() for parameter in trainer.optimizer.parameters.values()),
        context.hardware,
    )
    devices = f"{hardware.device.type} x {context.world_size}" if context.world_size > 1 else hardware.device
    log.info("training %s parameters on %s in %s", f"{parameter_count:,}", devices, hardware.precision)


@contextmanager
def _configure_torch(hardware: Hardware) -> Iterator[None]:
    """Enable deterministic algorithms on a CPU, whose threads otherwise sum gradients in any order."""
    mode, settings = torch.get_deterministic_debug_mode(), torch.utils.deterministic
    previous_fill, settings.fill_uninitialized_memory = settings.fill_uninitialized_memory, False  # type: ignore[attr-defined]
    torch.set_deterministic_debug_mode(mode or int(hardware.is_cpu))
    try:
        with torch.enable_grad(), disable_tf32() if hardware.precision == "float32" else nullcontext():
            yield
    except torch.OutOfMemoryError:
        raise LemasError(
            "the device ran out of memory; raise `accumulate` or set `checkpointing` in the config, "
            "which changes no result, and run the same command to resume"
        ) from None
    finally:
        torch.set_deterministic_debug_mode(mode)
        settings.fill_uninitialized_memory = previous_fill  # type: ignore[attr-defined]


def _as_json(config: msgspec.Struct) -> dict[str, Any]:
    return msgspec.json.decode(msgspec.json.encode(config))


def _hash_weights(files: ModelFiles) -> str:
    with files.get_weights_path().open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
