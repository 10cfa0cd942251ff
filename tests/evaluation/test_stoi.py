import numpy as np
import pystoi
import pytest

from lemas_tools.evaluation.metrics.stoi import SAMPLE_RATE, compute_stoi
from tests.evaluation.conftest import evaluate_records


def create_bursts(sample_count, noise_level):
    """Return modulated noise with silent gaps, and a copy with added noise."""
    signal, noise = np.random.default_rng(0).normal(0, 0.1, (2, sample_count)).astype(np.float32)
    signal *= np.maximum(0, np.sin(np.arange(sample_count) / 400) + 0.5)
    return signal, signal + noise_level * noise


@pytest.mark.parametrize(("sample_count", "noise_level"), [(12_800, 0.3), (20_001, 2), (250_000, 1)])
def test_stoi_equals_pystoi(sample_count, noise_level):
    clean, noisy = create_bursts(sample_count, noise_level)
    actual = compute_stoi(lambda: np.array_split(noisy, 7), lambda: np.array_split(clean, 3))
    assert actual == pytest.approx(pystoi.stoi(clean, noisy, SAMPLE_RATE), abs=1e-5)


def test_stoi_needs_aligned_signals_with_enough_sound(wav):
    clean, _ = create_bursts(24_000, 0)
    pairs = [
        (clean, clean),
        (0 * clean, clean),
        (clean[:12_000], clean),
        (clean, 0 * clean),
        (clean[:9],) * 2,
    ]
    records = [
        {"audio": wav(f"output{index}", output), "ref": {"audio": wav(f"reference{index}", reference)}}
        for index, (output, reference) in enumerate(pairs)
    ]
    scored, _ = evaluate_records(records, "stoi")
    assert [record["metrics"]["stoi"] for record in scored[:2]] == [1, 0]
    assert [record["error"]["code"] for record in scored[2:]] == ["bad_reference"] * 3
