"""Start from a base model: copy its weights, and extend its vocabulary."""

from collections.abc import Callable, Iterable, Mapping

import torch
from torch import Tensor, nn

from lemas_tools.networks.loading import StateDict, load_weights
from lemas_tools.training.objective import Corpus


def load_trainable[Model: nn.Module](build: Callable[[], Model], tensors: StateDict) -> Model:
    """Return the model of `build` with float32 copies of `tensors`, which may be memory-mapped."""
    model = load_weights(build, tensors)
    for parameter in model.parameters():
        parameter.data = parameter.data.to(torch.float32, copy=True, memory_format=torch.contiguous_format)
    return model


def list_symbols_by_row(ids: Mapping[str, int], row_count: int) -> list[str]:
    """Return a base model's vocabulary as a list. A row without a symbol gets a placeholder."""
    symbols = {row: symbol for symbol, row in ids.items()}
    return [symbols.get(row, f"<unused {row}>") for row in range(row_count)]


def find_unseen_symbols(corpus: Corpus, vocabulary: Iterable[str]) -> list[str]:
    """Return the symbols to append to `vocabulary`, so that existing ids do not change."""
    return sorted(corpus.symbols.keys() - set(vocabulary))


def insert_rows(table: Tensor, row_count: int, index: int | None = None) -> Tensor:
    """Insert `row_count` rows near the mean of an embedding `table`, at `index` or else at the end."""
    table, index = table.float(), len(table) if index is None else index
    rows = table.mean(0) + 0.1 * table.std(0) * torch.randn(row_count, *table.shape[1:])
    return torch.cat([table[:index], rows, table[index:]])
