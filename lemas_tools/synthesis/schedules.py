"""Time steps and classifier-free guidance weights of the flow-matching models."""

import math
from dataclasses import dataclass

import numpy as np

from lemas_tools.errors import UsageError
from lemas_tools.networks.flow import FlowSchedule

# Step count per model family, and the fraction of guidance that may be dropped to save unconditional passes.
QUALITIES = {
    "authors": ({"lemas": 64, "f5": 32, "soulx": 32}, 0.0),
    "balanced": ({"lemas": 32, "f5": 16, "soulx": 16}, 0.01),
    "fast": ({"lemas": 16, "f5": 10, "soulx": 10}, 0.02),
    "draft": ({"lemas": 8, "f5": 6, "soulx": 6}, 0.03),
}
MAX_FLOW_STEPS = 1000

_MIN_GUIDANCE = 1e-5
# F5-TTS's pruned steps, in 32nds.
_F5_PRUNED_TIMES = {
    5: (0, 2, 4, 8, 16, 32),
    6: (0, 2, 4, 6, 8, 16, 32),
    7: (0, 2, 4, 6, 8, 16, 24, 32),
    10: (0, 2, 4, 6, 8, 12, 16, 20, 24, 28, 32),
    12: (0, 2, 4, 6, 8, 10, 12, 14, 16, 20, 24, 28, 32),
    16: (0, 1, 2, 3, 4, 5, 6, 7, 8, 10, 12, 14, 16, 20, 24, 28, 32),
}


@dataclass(frozen=True)
class FlowSampling:
    """A quality preset with optional overrides."""

    quality: str = "authors"
    steps: int | None = None
    guidance: float | None = None
    sway: float | None = None

    def __post_init__(self) -> None:
        if self.quality not in QUALITIES:
            raise UsageError(f"unknown quality {self.quality!r}; expected one of {', '.join(QUALITIES)}")
        if self.steps is not None and not 1 <= self.steps <= MAX_FLOW_STEPS:
            raise UsageError(f"--steps must be from 1 to {MAX_FLOW_STEPS}, got {self.steps}")
        if not 0 <= (self.guidance or 0) < math.inf:
            raise UsageError(f"--guidance must be finite and at least 0, got {self.guidance}")

    def create_schedule(self, family: str) -> FlowSchedule:
        """Return the schedule for `family`: `lemas`, `f5` or `soulx`."""
        step_counts, dropped_fraction = QUALITIES[self.quality]
        step_count, is_lemas = self.steps or step_counts[family], family == "lemas"
        if family == "soulx":
            return self._create_soulx_schedule(step_count)
        strength = (5.0 if is_lemas else 2.0) if self.guidance is None else self.guidance
        sway = (3.0 if is_lemas else -1.0) if self.sway is None else self.sway
        if not (sway > -1 if is_lemas else -1 <= sway <= 1.75):
            raise UsageError(
                f"--sway must be above -1 for LEMAS-TTS and from -1 to 1.75 for F5-TTS, got {sway}"
            )
        grid = (
            compute_lemas_time_grid(step_count, sway) if is_lemas else compute_f5_time_grid(step_count, sway)
        )
        times, sizes = grid[:-1], np.diff(grid)
        weights = (
            strength * (strength >= _MIN_GUIDANCE) * ((1 - times) ** 2 if is_lemas else np.ones(step_count))
        )
        # Guidance contributes weight times step size, so the smallest contributions are dropped first.
        order = np.argsort(effects := weights * sizes)
        weights[order[np.cumsum(effects[order]) < dropped_fraction * effects.sum()]] = 0
        return FlowSchedule(times.tolist(), sizes.tolist(), weights.tolist(), 20.0 if is_lemas else math.inf)

    def _create_soulx_schedule(self, step_count: int) -> FlowSchedule:
        """Return uniform steps, each evaluated at its midpoint."""
        if self.sway is not None:
            raise UsageError("SoulX-Singer uses uniform steps; omit --sway")
        times = [(index + 0.5) / step_count for index in range(step_count)]
        strength = 3.0 if self.guidance is None else self.guidance
        return FlowSchedule(times, step_count * [1 / step_count], step_count * [strength], rescale=0.75)


def compute_lemas_time_grid(step_count: int, sway: float) -> np.ndarray:
    # The authors cap the sway to keep the first step nonzero. The cap is active at their defaults.
    """Return LEMAS-TTS's `step_count + 1` times from 0 to 1. Higher `sway` concentrates them near 0."""
    max_sway = 0.7 * max(0.0, math.log(1e9) / math.log(step_count) - 1) if step_count > 1 else 7.0
    return np.linspace(0, 1, step_count + 1) ** (1 + min(sway, max_sway))


def compute_f5_time_grid(step_count: int, sway: float) -> np.ndarray:
    """Return F5-TTS's `step_count + 1` times from 0 to 1. Negative `sway` concentrates them near 0."""
    base_times = (
        np.array(_F5_PRUNED_TIMES[step_count]) / 32
        if step_count in _F5_PRUNED_TIMES
        else np.linspace(0, 1, step_count + 1)
    )
    return base_times + sway * (np.cos(np.pi * base_times / 2) - 1 + base_times)
