"""The interface between a kind of model and the trainer. Each kind's package exports its `OBJECTIVE` class.

The trainer calls `compute_features` for each uncached record, then `create_model`, and then for each step
`get_stage`, `collate` and `compute_losses`. These three must be stateless, or a resumed run would differ.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, NamedTuple, Protocol

import msgspec
import numpy as np
from numpy.typing import NDArray
from torch import Tensor, nn

from lemas_tools.audio.read import Audio
from lemas_tools.kernels.hardware import Hardware
from lemas_tools.models.fetch import ModelFiles
from lemas_tools.records.schema import Record

DISCRIMINATOR_PREFIX = "critic."
"""Tensors with this prefix are trained adversarially. They are clipped separately and not exported.

One backward pass serves both sides, so `compute_losses` detaches the discriminator's weights in the
generator's losses, and the generator's output in the discriminator's loss.
"""

NonNegativeInt = Annotated[int, msgspec.Meta(ge=0, le=10**9)]
PositiveInt = Annotated[int, msgspec.Meta(ge=1, le=10**9)]
Proportion = Annotated[float, msgspec.Meta(ge=0, le=1)]
Decay = Annotated[float, msgspec.Meta(ge=0, lt=1)]
NonNegativeFloat = Annotated[float, msgspec.Meta(ge=0, le=1e9)]
Integers = NDArray[np.int64]


class Config(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """The keys of every kind; docs/train.md explains them. A kind subclasses it to add its own."""

    steps: PositiveInt = 1000
    batch_frames: PositiveInt = 4000
    """The frames in one step, including padding, over all processes and micro-batches."""
    accumulate: PositiveInt = 1
    optimizer: Literal["adamw", "muon"] = "adamw"
    learning_rate: NonNegativeFloat = 3e-4
    """Muon's updates are scaled to the size of AdamW's, so both use similar learning rates."""
    betas: tuple[Decay, Decay] = (0.9, 0.98)
    weight_decay: NonNegativeFloat = 0.01
    warmup_steps: NonNegativeInt = 100
    decay_share: Proportion = 0.3
    """The final fraction of the steps, in which the learning rate decays linearly to zero."""
    clip_norm: NonNegativeFloat = 1.0
    ema: Decay = 0.999
    """The maximum decay of the weights' moving average; 0 disables it."""
    lora_rank: NonNegativeInt = 0
    checkpointing: bool = False
    language_balance: Proportion = 0.5
    held_out: NonNegativeInt = 32
    """Examples kept for validation, up to a tenth of the corpus."""
    samples: NonNegativeInt = 2
    save_every: PositiveInt = 1000
    keep: PositiveInt = 2


@dataclass(frozen=True)
class Features:
    """One example, as it is cached. The trainer adds its record's `id`, `speaker`, `audio` and `offset`."""

    frame_count: int
    arrays: Mapping[str, NDArray[Any]]
    symbols: Sequence[str] = ()
    """Not ids: the vocabulary is built afterwards."""
    lang: str = ""
    metadata: Mapping[str, Any] = field(default_factory=dict)
    """Small JSON values."""


@dataclass(frozen=True, kw_only=True)
class Example(Features):
    """Features read from the cache. The arrays are memory-mapped and read-only."""

    index: int
    id: str
    speaker: str


class Corpus(Protocol):
    frame_counts: Integers
    symbols: Mapping[str, int]
    """The count of each symbol, sorted by symbol."""
    languages: Sequence[str]
    """Sorted."""

    def __len__(self) -> int: ...

    def __getitem__(self, index: int) -> Example: ...

    def sample_evenly(self, count: int) -> Iterable[Example]:
        """Return up to `count` evenly spaced training examples, for statistics."""

    def find_same_speaker(self, index: int) -> Integers:
        """Return the other training examples with the same `speaker` or, without one, the same audio file."""

    def find_neighbours(self, index: int) -> tuple[int | None, int | None]:
        """Return the previous and the next training example in the same audio file."""


class InitialModel(NamedTuple):
    model: nn.Module
    """In float32 on the CPU. Its `state_dict` names are the saved tensor names."""
    blocks: Sequence[nn.Module]
    """The repeated blocks, which are compiled, checkpointed and sharded. Every batch must call each one."""
    modulation_layers: Sequence[nn.Module] = ()
    """Children of `blocks` that are called outside their block's `forward`, and so are sharded separately."""
    frozen_tensors: Mapping[str, Tensor] = {}
    """Saved with the model but not used by the loss, such as its codec. They stay on the CPU."""
    vocabulary: Sequence[str] = ()
    statistics: Mapping[str, Any] = {}
    """JSON values for the run's card."""
    unseen_symbols: Sequence[str] = ()
    """The symbols that the base model lacked."""
    new_tensor_names: Sequence[str] = ()
    """The tensors that the base model lacked or that were extended. LoRA trains these in full."""


class BatchItem(NamedTuple):
    example: Example
    frame_count: int
    """From `get_lengths`. A row of another length adds padding."""
    random: np.random.Generator
    """The source of all this row's randomness, including noise. It does not depend on how a step is split."""


class Batch[Inputs](NamedTuple):
    inputs: Inputs
    """Its tensors, also in nested tuples, lists and dicts, move to the device. Arrays stay on the host."""
    counts: Mapping[str, float]
    """The number of terms that these rows add to each part of the loss. It may be 0."""
    lengths: Sequence[int]
    """Each row's frame count without padding."""


class Objective[Settings: Config, Model: nn.Module, Inputs](ABC):
    job: ClassVar[str]
    """The registry's job for `--model`."""
    presets: ClassVar[Mapping[str, Config]]
    """`tiny`, `small` and `base`, as instances of the kind's `Config`."""
    fine_tuning: ClassVar[Mapping[str, Any]] = {"learning_rate": 5e-5, "optimizer": "adamw"}
    """The keys that `--model` overrides in a preset."""

    def __init__(self, config: Settings, base: ModelFiles | None, hardware: Hardware) -> None:
        """`base` is a released checkpoint or an earlier run (see `read_run`). `hardware` is in float32."""
        self.config, self.base, self.hardware = config, base, hardware

    @abstractmethod
    def get_feature_key(self) -> object:
        """Return, as JSON, what `compute_features` depends on besides the record, with a code version."""

    @abstractmethod
    def compute_features(self, record: Record) -> list[Features]:
        """Return the record's examples, or raise `RecordError`. It must be thread-safe."""

    @abstractmethod
    def create_model(self, corpus: Corpus) -> InitialModel:
        """Build the model; torch is seeded. It may also store what `collate` needs, such as symbol ids.

        The card records `self.config` afterwards, so this may replace its sizes by the base model's.
        """

    def observe_record(self, record: Record) -> None:  # noqa: B027
        """Receive each record of the corpus in order, whether or not its features are cached."""

    def write_extra_files(self, directory: Path) -> None:  # noqa: B027
        """Write the files that accompany the model. Called at each save, in the main process."""

    def is_matrix(self, name: str, tensor: Tensor) -> bool:
        """Return whether it is a hidden layer's weight, to which Muon, LoRA and weight decay apply."""
        return tensor.ndim >= 2 and min(tensor.shape[:2]) > 1 and "embed" not in name

    def get_stage(self, step: int) -> int:
        """Steps count from 0. Validation uses the stage of the preceding step."""
        return 0

    def get_lengths(self, corpus: Corpus, stage: int) -> Integers:
        """Return each example's frame count in a batch, cropped and with any prompt. 0 excludes it."""
        return corpus.frame_counts

    @abstractmethod
    def collate(self, items: Sequence[BatchItem], corpus: Corpus, stage: int) -> Batch[Inputs]:
        """Runs on the CPU, in a prefetching thread."""

    @abstractmethod
    def compute_losses(self, model: Model, inputs: Inputs) -> Mapping[str, Tensor]:
        """Return each part's sum over its terms, under autocast. No term may depend on padding or other rows.

        The trainer divides each sum by the whole step's `counts`, and minimizes the weighted total.
        """

    def get_loss_weights(self) -> Mapping[str, float]:
        """A part that is not listed has weight 1. A part of weight 0 is only logged."""
        return {}

    def generate_samples(
        self, model: Model, items: Sequence[BatchItem], corpus: Corpus
    ) -> Iterable[tuple[str, Audio]]:
        """Yield named audio for held-out examples. `model` has the weights of `model.safetensors`."""
        return ()


type AnyObjective = Objective[Any, Any, Any]
