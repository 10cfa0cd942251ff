"""Paths of the recordings and conformance kits in ../shared."""

from pathlib import Path

import pytest

SHARED = Path(__file__).parents[2] / "shared"


def get_shared_path(relative):
    """Return a path in the shared data and conformance kits, or skip the test if it is absent."""
    if not (SHARED / relative).exists():
        pytest.skip(f"../shared/{relative} does not exist")
    return SHARED / relative
