"""Generate takes until one has no faults, and select the best."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from hashlib import blake2b
from typing import NamedTuple

import msgspec

from lemas_tools.takes.check_result import Fault


class CandidateScore(NamedTuple):
    faults: Sequence[Fault]
    value: float
    """Higher is better."""


@dataclass(frozen=True)
class CandidateChoice[Take]:
    take: Take
    score: CandidateScore
    seed: int
    """Reproduces this take when passed to `make`, or to `choose_take` with `tries=1`."""
    take_count: int


def derive_seed(*parts: int | str) -> int:
    """Return a hash of `parts` below 2**31 that is identical across machines and runs."""
    digest = blake2b(msgspec.json.encode([str(part) for part in parts]), digest_size=4).digest()
    return int.from_bytes(digest) >> 1


def choose_take[Take](
    make: Callable[[int], Take],
    judge: Callable[[Take], CandidateScore],
    *,
    seed: int,
    tries: int,
    best_of: int = 1,
) -> CandidateChoice[Take]:
    """Return the best take of `make(seed)` as scored by `judge`. Takes without faults rank first.

    `best_of` takes run concurrently, to share a batch. While all have faults, more follow, up to `tries`.
    """

    def generate_and_score(take_index: int) -> tuple[Take, CandidateScore, int]:
        take_seed = derive_seed(seed, "take", take_index) if take_index else seed
        take = make(take_seed)
        return take, judge(take), take_seed

    with ThreadPoolExecutor(best_of) as pool:
        other_candidates = pool.map(generate_and_score, range(1, best_of))
        candidates = [generate_and_score(0), *other_candidates]
    while len(candidates) < tries and all(score.faults for _, score, _ in candidates):
        candidates.append(generate_and_score(len(candidates)))
    return CandidateChoice(
        *max(candidates, key=lambda candidate: _get_rank_key(candidate[1])), len(candidates)
    )


def _get_rank_key(score: CandidateScore) -> tuple[bool, float]:
    return not score.faults, score.value
