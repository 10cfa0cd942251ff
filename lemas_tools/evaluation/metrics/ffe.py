"""F0 frame error (Chu and Alwan, 2009), and its two parts."""

from typing import NamedTuple

import numpy as np

from lemas_tools.audio.f0 import F0

_GROSS_ERROR_FRACTION = 0.2


class FrameErrors(NamedTuple):
    """Frame counts, which can be summed over records.

    FFE is (pitch_errors + voicing_errors) / frame_count; the voicing decision error (VDE) is
    voicing_errors / frame_count; the gross pitch error (GPE) is pitch_errors / both_voiced.
    """

    frame_count: int
    pitch_errors: int
    """Voiced on both sides, and off by more than 20 % of the reference."""
    voicing_errors: int
    both_voiced: int


def count_frame_errors(estimate: F0, reference: F0) -> FrameErrors:
    """Count errors on the reference's frames, without warping. The estimate is unvoiced after its end."""
    hz = estimate.sample_at(reference.times)
    is_voiced, reference_voiced = hz > 0, reference.hz > 0
    both_voiced = is_voiced & reference_voiced
    is_gross = np.abs(hz - reference.hz) > _GROSS_ERROR_FRACTION * reference.hz
    return FrameErrors(
        len(hz),
        int((both_voiced & is_gross).sum()),
        int((is_voiced != reference_voiced).sum()),
        int(both_voiced.sum()),
    )
