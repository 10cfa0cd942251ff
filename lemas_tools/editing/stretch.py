"""Change the duration of speech without changing its pitch, by waveform similarity overlap-add."""

import numpy as np

from lemas_tools.audio.decoders import Samples
from lemas_tools.audio.time_conversion import to_samples

_HOP_SECONDS = 0.015
_MAX_LAG_SECONDS = 0.008  # half a period of the lowest voices


def stretch_speech(samples: Samples, sample_rate: int, factor: float) -> Samples:
    """Return the mono `samples` at `factor` times their length."""
    hop, max_lag = to_samples(_HOP_SECONDS, sample_rate), to_samples(_MAX_LAG_SECONDS, sample_rate)
    length = round(len(samples) * factor)
    padded = np.pad(samples, (hop + max_lag, round(hop / factor) + 3 * hop + 2 * max_lag))
    taper = np.hanning(2 * hop + 1)[:-1].astype(np.float32)
    output, position = np.zeros(length + 3 * hop, np.float32), max_lag
    for offset in range(0, length + hop, hop):
        if offset:  # select the frame near the nominal position that best continues the previous frame
            earliest = round(offset / factor)
            candidates = padded[earliest : earliest + 2 * hop + 2 * max_lag]
            position = earliest + int(np.correlate(candidates, padded[position + hop :][: 2 * hop]).argmax())
        output[offset : offset + 2 * hop] += taper * padded[position : position + 2 * hop]
    return output[hop : hop + length]
