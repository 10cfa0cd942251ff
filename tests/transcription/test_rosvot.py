import shutil
from functools import partial

import numpy as np
import pytest
import torch
from safetensors.torch import load_file

from lemas_tools.errors import UnavailableError
from lemas_tools.models.fetch import fetch_model
from lemas_tools.models.rosvot import features
from lemas_tools.models.rosvot.loader import RosvotTranscriber
from lemas_tools.models.rosvot.network import Rosvot
from lemas_tools.models.rosvot.notes import create_note_segments, create_word_grid, find_note_boundaries
from lemas_tools.models.runtime import Runtime
from lemas_tools.networks.loading import load_weights
from support.kits import standin
from support.standins.transcription import get_kit_directory, write_release
from tests.conftest import load_or_skip, parse_jsonl
from tests.transcription.test_rmvpe import FLOAT32, assert_close

ALIGNMENTS = {
    row["name"]: row
    for row in parse_jsonl((get_kit_directory("rosvot") / "alignment.jsonl").read_text("utf-8"))
}


def get_nonzero_indices(mask):
    return mask.nonzero().flatten().tolist()


def assert_segments_match(segments, row):
    expected, words = row["corrected"], [segment.word_index for segment in segments]
    texts = [row["words"][word] for word in words]
    types = [1 if text == "<SP>" else 3 if words[n] in words[:n] else 2 for n, text in enumerate(texts)]
    assert (texts, types) == (expected["note_text"], expected["note_type"])
    assert [segment.pitch for segment in segments] == expected["note_pitch"]
    assert [segment.end - segment.start for segment in segments] == pytest.approx(
        expected["note_dur"], abs=1e-6
    )


@pytest.mark.conformance
@pytest.mark.parametrize("name", ["tiny", "tiny.tracker", "full"])
def test_outputs_match_reference(name, release, tmp_path):
    size = name.split(".")[0]
    case = load_file(get_kit_directory("rosvot", size) / f"{name}.safetensors")
    files = fetch_model(str(release if size == "tiny" else write_release(tmp_path, size)))
    model, durations = RosvotTranscriber(files, FLOAT32), case["word_durs"].tolist()
    network, grid = model.network, create_word_grid(durations, len(case["audio"]))
    wave, f0 = features.pad_waveform(case["audio"], grid.frame_count), case["f0_100"].numpy()
    if name == "tiny.tracker":
        f0 = model.tracker.track(features.resample_for_tracker(wave).numpy())
        assert_close(f0, case["f0_100"], 0.02)
        assert_segments_match(model.transcribe(case["audio"].numpy(), durations), ALIGNMENTS[name])

    inputs = model.compute_inputs(wave, f0, grid)
    assert_close(inputs.mel, case["mel"], 1e-3)
    assert_close(features.interpolate_pitch(f0, grid.frame_count, 30, 12000), case["f0"], 0.02)
    assert [part.tolist() for part in inputs[1:]] == [
        case[key].tolist() for key in ("pitch", "uv", "word_bd")
    ]
    encoded, hidden = network.embed_inputs(inputs), network(inputs)
    down, logits = network.net.net.down(encoded)[0], network.compute_boundary_logits(hidden)
    activations = {
        "encoded": encoded,
        "down": down,
        "conformer": network.net.net.mid[:-2](down),
        "features": hidden,
    }
    for key, actual in activations.items():
        assert_close(actual[0], case[key], 1e-4)
    assert_close(logits, case["boundary_logits"], 1e-4)
    boundaries = find_note_boundaries(logits.sigmoid().numpy(), grid.boundaries, grid.frame_count)
    assert boundaries == get_nonzero_indices(case["note_bd"])
    assert_close(network.compute_pitch_logits(hidden, boundaries), case["pitch_logits"], 1e-4)
    assert_segments_match(model.predict_segments([(inputs, grid)])[0], ALIGNMENTS[name])

    tensors = standin.state_dict(get_kit_directory("rosvot", size) / f"{size}.layout.json")
    unoptimized = load_weights(partial(Rosvot, network.config), tensors).requires_grad_(False)
    assert_close(unoptimized(inputs)[0], case["features"], 1e-4)

    if size == "full":
        int8_network = RosvotTranscriber(files, load_or_skip(Runtime.choose, "full", "cpu", "int8")).network
        assert (int8_network(inputs) - hidden).norm() < 0.1 * hidden.norm()


@pytest.mark.conformance
@pytest.mark.parametrize("name", ["glitches", "silent"])
def test_conditioning_matches_reference(name):
    case = load_file(get_kit_directory("rosvot") / "conditioning.safetensors")
    hz = features.interpolate_pitch(case[f"{name}.f0_100"].numpy(), len(case[f"{name}.f0"]), 30, 12000)
    assert_close(hz, case[f"{name}.f0"], 0.02)
    pitch, unvoiced = features.quantize_pitch(hz)
    assert torch.equal(pitch, case[f"{name}.pitch"]) and torch.equal(unvoiced, case[f"{name}.uv"])


@pytest.mark.conformance
def test_boundaries_match_reference():
    case = load_file(get_kit_directory("rosvot") / "boundaries.safetensors")
    rows = zip(*(case[key] for key in ("boundary_logits", "word_bd", "length", "note_bd")), strict=True)
    for logits, words, length, expected in rows:
        assert find_note_boundaries(
            logits.sigmoid().numpy(), get_nonzero_indices(words), int(length)
        ) == get_nonzero_indices(expected)


@pytest.mark.conformance
@pytest.mark.parametrize("row", ALIGNMENTS.values(), ids=ALIGNMENTS)
def test_note_segments_match_reference(row):
    grid = create_word_grid(row["word_durs"], row["samples"])
    assert (grid.frame_count, grid.boundaries) == (row["length"], row["word_boundaries"])
    assert_segments_match(create_note_segments(grid, row["note_boundaries"], row["note_pitch_raw"]), row)


def test_legacy_prefixed_checkpoint_transcribes_long_audio(release, tmp_path):
    weights = shutil.copytree(release / "rosvot", tmp_path / "copy") / "rosvot/model.pt"
    tensors = {
        f"model.{name}": value
        for name, value in torch.load(weights, "cpu", weights_only=False)["state_dict"]["model"].items()
    }
    torch.save({"state_dict": tensors}, weights, _use_new_zipfile_serialization=False)
    model = RosvotTranscriber(fetch_model(str(weights)), FLOAT32)
    segments = model.transcribe(np.zeros(23 * features.SAMPLE_RATE, np.float32), [22, 1])
    assert (segments[-1].word_index, segments[-1].end) == (1, 23)


def test_unsupported_configuration_is_rejected(release, tmp_path):
    config = shutil.copytree(release / "rosvot", tmp_path / "copy") / "rosvot/config.yaml"
    config.write_text(config.read_text().replace("hop_size: 128", "hop_size: 256"))
    with pytest.raises(UnavailableError, match="hop_size is 256"):
        RosvotTranscriber(fetch_model(str(tmp_path / "copy")), FLOAT32)
