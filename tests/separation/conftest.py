import numpy as np
import pytest

from lemas_tools.models.runtime import Runtime
from support.standins.separation import write_tiny_roformer


def create_runtime(precision="float32", tier="light"):
    return Runtime.choose(tier, "cpu", precision)


def create_noise(frame_count, channel_count, seed=0):
    return np.random.default_rng(seed).uniform(-0.5, 0.5, (frame_count, channel_count)).astype(np.float32)


@pytest.fixture(scope="session")
def karaoke(tmp_path_factory):
    return write_tiny_roformer("karaoke", tmp_path_factory.mktemp("karaoke"))


@pytest.fixture(scope="session")
def dereverb(tmp_path_factory):
    return write_tiny_roformer("dereverb", tmp_path_factory.mktemp("dereverb"))
