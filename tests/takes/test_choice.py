from threading import Barrier

import pytest
from hypothesis import given
from hypothesis import strategies as st

from lemas_tools.takes.check_result import Fault
from lemas_tools.takes.choice import CandidateScore, choose_take, derive_seed

FAULTS = [Fault("skipped", "word", 0.0, 0.1)]
seeds = st.integers(0, 2**63)


def score_by_seed(seed):
    """Return a score with a fault for two seeds in three."""
    return CandidateScore(FAULTS if seed % 3 else [], seed % 101)


def test_a_good_first_take_is_the_only_one():
    choice = choose_take(lambda seed: seed, score_by_seed, seed=9, tries=5)
    assert (choice.take, choice.seed, choice.take_count) == (9, 9, 1)


@given(seeds, st.integers(1, 6), st.integers(1, 4))
def test_pitfall_27_tries_are_bounded_and_the_seed_reproduces_the_best_take(seed, tries, best_of):
    generated = []

    def generate(take_seed):
        generated.append(take_seed)
        return take_seed

    choice = choose_take(generate, score_by_seed, seed=seed, tries=tries, best_of=best_of)
    faultless = [take for take in generated if not score_by_seed(take).faults]
    assert seed in generated
    assert best_of <= choice.take_count == len(generated) == len(set(generated)) <= max(tries, best_of)
    assert faultless or len(generated) == max(tries, best_of)
    assert len(generated) == best_of or faultless in ([], generated[-1:])
    assert choice.take in (faultless or generated)
    assert choice.score.value == max(score_by_seed(take).value for take in faultless or generated)
    assert choose_take(generate, score_by_seed, seed=choice.seed, tries=1).take == choice.take


def test_best_of_takes_run_concurrently():
    barrier = Barrier(4, timeout=30)
    assert choose_take(lambda _: barrier.wait(), score_by_seed, seed=0, tries=1, best_of=4).take_count == 4


def test_an_error_in_any_take_reaches_the_caller():
    with pytest.raises(ZeroDivisionError):
        choose_take(lambda seed: 1 // (seed == 5), score_by_seed, seed=5, tries=1, best_of=2)


@given(st.lists(seeds | st.text()))
def test_derived_seeds_fit_any_generator(parts):
    assert 0 <= derive_seed(*parts) < 2**31


def test_derived_seeds_never_change():
    assert derive_seed(1, "take", 1) == 568681399
    assert derive_seed("ab", "c") != derive_seed("a", "bc")
