"""Find the least audible cut points, and delete words without a model."""

import numpy as np

from lemas_tools.audio.decoders import Samples
from lemas_tools.audio.time_conversion import to_samples
from lemas_tools.editing.patch import Patch, build_deletion_splice
from lemas_tools.editing.plan import find_adjacent_words
from lemas_tools.editing.window import EditWindow

# The residue of a deleted word is more audible than a clipped adjacent word.
_INWARD_SECONDS, _OUTWARD_SECONDS = 0.015, 0.05
_HALF_FRAME_SECONDS = 0.006
_OFFSET_PENALTY_DB_PER_SECOND = 200  # cost of moving a cut away from the word boundary


def delete_by_cutting(window: EditWindow) -> Patch:
    """Return a patch that removes the window's change and crossfades across the gap."""
    change = window.change
    if change.kind == "cut":  # the user's times are exact
        old = slice(window.to_frame(change.start), window.to_frame(change.end))
        return Patch(build_deletion_splice(window, old, aligns_phase=False))
    return Patch(build_deletion_splice(window, find_cut_frames(window)))


def find_cut_frames(window: EditWindow) -> slice:
    """Return the frames to replace. Each end moves to a quiet point, short of the adjacent word's middle."""
    change = window.change
    before, after = find_adjacent_words(window.source_words, change.old)
    seconds_before = min(
        _OUTWARD_SECONDS, change.start - (before.start + before.end) / 2 if before else np.inf
    )
    seconds_after = min(_OUTWARD_SECONDS, (after.start + after.end) / 2 - change.end if after else np.inf)
    if change.start == change.end:
        index = find_quietest_sample(
            window.mono, window.sample_rate, change.start, seconds_before / 2, seconds_after / 2
        )
        return slice(index, index)
    return find_quiet_boundaries(
        window.mono, window.sample_rate, (change.start, change.end), seconds_before, seconds_after
    )


def find_quiet_boundaries(
    samples: Samples, sample_rate: int, span: tuple[float, float], seconds_before: float, seconds_after: float
) -> slice:
    """Return `span` (seconds) as samples, with each end moved to the quietest point near it."""
    start = find_quietest_sample(samples, sample_rate, span[0], seconds_before, _INWARD_SECONDS)
    return slice(
        start, max(start, find_quietest_sample(samples, sample_rate, span[1], _INWARD_SECONDS, seconds_after))
    )


def find_quietest_sample(
    samples: Samples, sample_rate: int, time: float, seconds_before: float, seconds_after: float
) -> int:
    """Return the index of the quietest sample from `seconds_before` to `seconds_after` around `time`."""
    centre, half_length = to_samples(time, sample_rate), to_samples(_HALF_FRAME_SECONDS, sample_rate)
    indices = np.arange(
        centre - to_samples(max(0, seconds_before), sample_rate),
        centre + to_samples(max(0, seconds_after), sample_rate) + 1,
    )
    # The first difference is a high-pass filter: it emphasises fricatives and suppresses rumble.
    differences = np.diff(
        samples.take(np.arange(indices[0] - half_length - 1, indices[-1] + half_length), mode="clip")
    )
    power = np.convolve(differences.astype(np.float64) ** 2, np.hanning(2 * half_length), "valid")
    cost = (
        10 * np.log10(power + 1e-14) + _OFFSET_PENALTY_DB_PER_SECOND * np.abs(indices - centre) / sample_rate
    )
    return int(np.clip(indices[cost.argmin()], 0, len(samples)))
