from pathlib import Path

import numpy as np
import pytest
import torch

from lemas_tools.audio.read import Audio
from lemas_tools.errors import UnavailableError, UsageError
from lemas_tools.separation.separator import Separator
from support.standins.separation import write_tiny_roformer
from tests.separation.conftest import create_noise, create_runtime

AUDIO = Audio(create_noise(1500, 2), 44100)


def separate_audio(directory):
    return Separator(create_runtime(), directory).split(AUDIO)


def test_instrumental_model_gives_vocals_as_residual(tmp_path):
    def separate_with_target(stem):
        training = {"instruments": ["vocals", "other"], "target_instrument": stem}
        return separate_audio(write_tiny_roformer("dereverb", tmp_path / stem, training=training))

    np.testing.assert_allclose(
        separate_with_target("other").vocals, separate_with_target("vocals").accompaniment, atol=1e-6
    )


def test_overlap_of_one_is_raised_to_two(tmp_path, karaoke):
    directory = write_tiny_roformer("karaoke", tmp_path, inference={"num_overlap": 1, "chunk_size": 1200})
    np.testing.assert_array_equal(separate_audio(directory).vocals, separate_audio(karaoke).vocals)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"model": {"skip_connection": True}}, "does not have model.skip_connection"),
        ({"model": {"freqs_per_bands": (2, 2, 4)}}, "does not have model.freqs_per_bands"),
        ({"model": {"num_bands": 6}}, "not as wide as its YAML implies"),
        ({"model": {"stereo": False}}, "not as wide as its YAML implies"),
        ({"audio": {"chunk_size": 30}}, "chunk_size"),
        ({"training": {"instruments": ["drums", "other"]}}, r"stems \(drums, other\) is called vocals"),
        ({"training": {"instruments": ["drums", "other"], "target_instrument": "other"}}, "is called vocals"),
        ({"training": {"instruments": ["bass", "drums", "vocals"]}}, "lacks 'mask_estimators.2"),
    ],
)
def test_unsupported_config_is_rejected(tmp_path, changes, message):
    with pytest.raises(UnavailableError, match=message):
        separate_audio(write_tiny_roformer("karaoke", tmp_path, **changes))


def test_unexpected_tensors_are_rejected(tmp_path):
    weights = Path(write_tiny_roformer("karaoke", tmp_path), "model.ckpt")
    torch.save(
        torch.load(weights) | {"layers.0.0.layers.0.0.to_value_residual_mix.bias": torch.ones(3)}, weights
    )
    with pytest.raises(UnavailableError, match="no place for its tensor"):
        separate_audio(str(weights))


def test_yaml_config_is_required(tmp_path):
    Path(write_tiny_roformer("karaoke", tmp_path), "model.yaml").unlink()
    with pytest.raises(UnavailableError, match="no YAML"):
        separate_audio(str(tmp_path))


def test_model_for_wrong_job_is_rejected(karaoke, dereverb):
    with pytest.raises(UnavailableError, match="is called vocals"):
        separate_audio(dereverb)
    with pytest.raises(UnavailableError, match="is called noreverb"):
        Separator(create_runtime(), karaoke, dereverb_model=karaoke)
    with pytest.raises(UsageError, match="not both"):
        Separator(create_runtime(), karaoke, dereverb=False, dereverb_model=dereverb)


def test_batched_output_matches_unbatched(karaoke):
    """On a GPU, the chunks of mono, stereo and silent records share a batch."""
    extract = Separator(create_runtime(), karaoke)._passes[0]._batcher._model
    chunks = [create_noise(1188, 2), np.zeros((1188, 2), np.float32), create_noise(1188, 1, seed=1)]
    for chunk, batched in zip(chunks, extract(chunks), strict=True):
        np.testing.assert_allclose(batched, extract([chunk])[0], atol=1e-6, strict=True)
