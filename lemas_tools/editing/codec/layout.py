"""The model's input sequence and targets for a recording with masked spans.

The context segments come first, with a numbered marker at each span. Each marker then appears again,
followed by its span's frames. Within a segment, codebook k is delayed by k columns (the delay pattern).
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import torch
from torch import Tensor

FrameSpan = tuple[int, int]
"""A half-open frame range: start and stop."""

NO_TARGET = -100
_NO_MARKER = -1


@dataclass(frozen=True)
class CodecTokens:
    """Special token ids. `eos` and `reduced_eog` determine which token ends a context segment."""

    empty: int
    eog: int
    pad: int
    eos: int | None
    reduced_eog: bool


class SequenceLayout(NamedTuple):
    columns: Tensor
    """[columns, codebooks]"""
    markers: Tensor
    """[columns]: the marker index, or -1 for other columns."""
    targets: Tensor
    """[columns, codebooks]: the token to predict from each column, or `NO_TARGET`."""
    prompt_lengths: list[int]
    """For each span, the number of columns that precede its first generated column."""


def split_context(codes: Tensor, spans: Sequence[FrameSpan]) -> list[Tensor]:
    """Return the `len(spans) + 1` segments of `codes` [codebooks, frames] outside `spans`."""
    boundaries = [0, *(boundary for span in spans for boundary in span), codes.shape[1]]
    if any(later < earlier for earlier, later in pairwise(boundaries)):
        raise ValueError(f"spans {list(spans)} must be ordered and within {codes.shape[1]} frames")
    return [codes[:, first:stop] for first, stop in zip(boundaries[::2], boundaries[1::2], strict=True)]


def build_layout(
    codes: Tensor, spans: Sequence[FrameSpan], tokens: CodecTokens, span_codes: Sequence[Tensor] | None = None
) -> SequenceLayout:
    """Return the sequence for `codes` [codebooks, frames]. `span_codes` defaults to the spans' frames."""
    span_codes = [codes[:, first:stop] for first, stop in spans] if span_codes is None else span_codes
    end_tokens = [None if tokens.reduced_eog else tokens.eog] * len(spans)
    end_tokens += [tokens.eog if tokens.eos is None else tokens.eos, *[tokens.eog] * len(span_codes)]
    marker_indices = [*range(len(spans)), *range(len(span_codes))]
    columns, markers, prompt_lengths = [], [], []
    for index, (segment, end) in enumerate(
        zip([*split_context(codes, spans), *span_codes], end_tokens, strict=True)
    ):
        if index:
            columns.append(torch.full((1, len(codes)), NO_TARGET))
            markers.append(marker_indices[index - 1])
        if index > len(spans):
            prompt_lengths.append(len(markers) + 1)
        columns.append(_apply_delay_pattern(segment, end))
        markers += [_NO_MARKER] * len(columns[-1])
    sparse, column_markers = torch.cat(columns), torch.tensor(markers)
    filler = torch.where(column_markers == _NO_MARKER, tokens.empty, tokens.eog)[:, None]
    return SequenceLayout(
        torch.where(sparse == NO_TARGET, filler, sparse), column_markers, sparse.roll(-1, 0), prompt_lengths
    )


def remove_delay_pattern(columns: Tensor) -> Tensor:
    """Return the codes [codebooks, frames] of one span's generated `columns` [steps, codebooks]."""
    frame_count = max(len(columns) - columns.shape[1], 0)
    return torch.stack([row[codebook : codebook + frame_count] for codebook, row in enumerate(columns.T)])


def replace_spans(codes: Tensor, spans: Sequence[FrameSpan], span_codes: Sequence[Tensor]) -> Tensor:
    """Return `codes` [codebooks, frames] with each span replaced by its entry in `span_codes`."""
    *before, last = split_context(codes, spans)
    return torch.cat(
        [*(segment for pair in zip(before, span_codes, strict=True) for segment in pair), last], 1
    )


def _apply_delay_pattern(codes: Tensor, end_token: int | None) -> Tensor:
    codes = codes if end_token is None else torch.nn.functional.pad(codes, (0, 1), value=end_token)
    columns = torch.full((codes.shape[1] + len(codes), len(codes)), NO_TARGET)
    for codebook, row in enumerate(codes):
        columns[codebook + 1 : codebook + 1 + len(row), codebook] = row
    return columns
