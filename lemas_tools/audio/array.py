"""Convert audio to and from the form of Hugging Face datasets: `{"array", "sampling_rate"}`."""

from collections.abc import Mapping
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lemas_tools.audio.read import Audio, read_audio
from lemas_tools.errors import RecordError

_MAX_CHANNEL_COUNT = 64
_MAX_SAMPLE_RATE = 1_000_000


def parse_audio_array(value: Mapping[str, Any]) -> Audio:
    """Return `value` as float32 [frames, channels]. Its `array` is [frames] or [channels, frames]."""
    sample_rate = value.get("sampling_rate")
    if not (isinstance(sample_rate, Real) and 1 <= float(sample_rate) <= _MAX_SAMPLE_RATE):
        raise RecordError("bad_audio", f"`sampling_rate` must be a number of Hz, not {sample_rate!r:.60}")
    samples = _to_numpy(value.get("array"))
    if not samples.size:
        raise RecordError("empty_audio", "`array` has no samples")
    samples = samples.reshape(-1, samples.shape[-1])
    # The longer axis is time, so soundfile's [frames, channels] is unambiguous too.
    samples = samples if len(samples) > samples.shape[1] else samples.T
    if samples.shape[1] > _MAX_CHANNEL_COUNT:
        raise RecordError(
            "bad_audio", f"`array` has {samples.shape[1]} channels; expected at most {_MAX_CHANNEL_COUNT}"
        )
    return Audio(np.ascontiguousarray(_scale_to_float(samples), np.float32), round(float(sample_rate)))


def read_audio_array(path: str | Path) -> dict[str, Any]:
    """Return a file as a float32 `array`: [frames] if it is mono, and otherwise [channels, frames]."""
    samples, sample_rate = read_audio(path)
    array = samples[:, 0] if samples.shape[1] == 1 else samples.T
    return {"array": np.ascontiguousarray(array), "sampling_rate": sample_rate}


def _to_numpy(array: Any) -> NDArray[Any]:
    if hasattr(array, "detach"):  # a torch tensor, which may be on a GPU or in bfloat16
        array = (array.float() if array.is_floating_point() else array).detach().cpu()
    try:
        samples = np.asarray(array)
    except ValueError:  # rows of different lengths
        samples = np.asarray(None)
    if samples.dtype.kind not in "fiu" or samples.ndim not in (1, 2):
        actual = f"shape {samples.shape} of {samples.dtype}" if samples.ndim else f"{array!r:.60}"
        raise RecordError(
            "bad_audio", f"`array` must be numbers, [frames] or [channels, frames], not {actual}"
        )
    return samples


def _scale_to_float(samples: NDArray[Any]) -> NDArray[Any]:
    if samples.dtype.kind == "f":
        return samples
    bit_count = 8 * samples.itemsize
    if bit_count == 64:  # the type of a list of integers, whatever their bit depth
        bit_count = 16 if -(2**15) <= samples.min() <= samples.max() < 2**15 else 32
    scaled = samples.astype(np.float32) / 2 ** (bit_count - 1)
    return scaled - 1 if samples.dtype.kind == "u" else scaled
