"""What `sim` is between real recordings, which gives a score its scale."""

from typing import NamedTuple


class SimLevels(NamedTuple):
    sim_same_speaker: float
    sim_different_speaker: float


SIM_LEVELS = {
    "resemblyzer": {"speech": SimLevels(0.86, 0.54), "singing": SimLevels(0.90, 0.70)},
}
"""By model and kind of audio, from `benchmarks/similarity.py`. Other models have not been measured."""


def get_sim_levels(model_name: str, is_singing: bool) -> dict[str, float]:
    """Return the levels as entries for `metrics`, or none if the model has not been measured."""
    levels = SIM_LEVELS.get(model_name)
    return levels["singing" if is_singing else "speech"]._asdict() if levels else {}
