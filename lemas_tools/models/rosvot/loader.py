"""Find the notes of a phrase with ROSVOT, given how long each of its words and rests lasts."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

import torch

from lemas_tools.audio.decoders import Samples
from lemas_tools.errors import UnavailableError
from lemas_tools.models.checkpoint import read_checkpoint, read_yaml, translate_load_errors
from lemas_tools.models.fetch import ModelFiles
from lemas_tools.models.rmvpe.loader import RmvpeTracker
from lemas_tools.models.rosvot import features
from lemas_tools.models.rosvot.network import GAP_LENGTH, Rosvot, RosvotConfig
from lemas_tools.models.rosvot.notes import (
    NoteSegment,
    WordGrid,
    create_note_segments,
    create_word_grid,
    find_note_boundaries,
)
from lemas_tools.models.runtime import Runtime
from lemas_tools.networks.loading import load_network
from lemas_tools.networks.packing import Packing

_BATCH_FRAMES = 1 << 17

# The values that the features and the network assume.
_EXPECTED_OPTIONS = {
    "audio_sample_rate": features.SAMPLE_RATE,
    "hop_size": features.HOP,
    "fft_size": 512,
    "audio_num_mel_bins": 80,
    "fmin": 30,
    "fmax": 12_000,
    "updown_rates": "2-2-2-2",
    "bkb_net": "conformer",
}


class RosvotTranscriber:
    """Its files are laid out as released: rosvot/model.pt, rosvot/config.yaml and rmvpe/model.pt."""

    def __init__(self, files: ModelFiles, runtime: Runtime) -> None:
        weights, config_file, tracker = _find_files(files)
        with translate_load_errors(files.name, "a ROSVOT checkpoint"):
            config = read_yaml(config_file)
            for key, expected in _EXPECTED_OPTIONS.items():
                if config[key] != expected:
                    raise ValueError(f"its {key} is {config[key]}, and only {expected} is supported")
            self._hz_range = config["f0_min"], config["f0_max"]
            self._pitches = range(config["note_start"], config["note_num"] + 1)
            state = read_checkpoint(weights)["state_dict"]
            tensors = {
                name.removeprefix("model."): value for name, value in state.get("model", state).items()
            }
            build = partial(Rosvot, RosvotConfig.from_tensors(tensors, config))
            self.network = load_network(build, tensors, runtime.hardware)
        self.tracker = RmvpeTracker(tracker, runtime, reflect=False)
        self._batcher = runtime.create_batcher(
            self.predict_segments, lambda phrase: len(phrase[0].mel), _BATCH_FRAMES
        )

    def transcribe(self, samples: Samples, durations: Sequence[float]) -> list[NoteSegment]:
        """`samples` is a phrase at 24 kHz, and `durations` holds the seconds of each word or rest in it."""
        grid = create_word_grid(durations, len(samples))
        waveform = features.pad_waveform(torch.from_numpy(samples), grid.frame_count)
        f0 = self.tracker.track(features.resample_for_tracker(waveform).numpy())
        return next(self._batcher.map([(self.compute_inputs(waveform, f0, grid), grid)]))

    def compute_inputs(self, waveform: torch.Tensor, f0: Samples, grid: WordGrid) -> features.RosvotInputs:
        word_starts = torch.zeros(features.get_padded_frame_count(grid.frame_count), dtype=torch.long)
        word_starts[grid.boundaries] = 1
        pitch = features.quantize_pitch(features.interpolate_pitch(f0, grid.frame_count, *self._hz_range))
        return features.RosvotInputs(features.compute_mel(waveform, grid.frame_count), *pitch, word_starts)

    def predict_segments(
        self, phrases: Sequence[tuple[features.RosvotInputs, WordGrid]]
    ) -> list[list[NoteSegment]]:
        inputs, grids = zip(*phrases, strict=True)
        lengths = [len(phrase.mel) for phrase in inputs]
        packing = Packing.from_lengths(lengths, GAP_LENGTH, self.network.pitch_embed.weight.device)
        mels, *id_fields = zip(*inputs, strict=True)
        packed_ids = (packing.pack([ids[:, None] for ids in field])[:, 0] for field in id_fields)
        hidden = self.network(features.RosvotInputs(packing.pack(mels), *packed_ids), packing)
        probabilities = self.network.compute_boundary_logits(hidden).sigmoid().cpu()[:, None]
        return list(map(self._decode_notes, packing.split(hidden), packing.split(probabilities), grids))

    def _decode_notes(
        self, hidden: torch.Tensor, probability: torch.Tensor, grid: WordGrid
    ) -> list[NoteSegment]:
        boundaries = find_note_boundaries(probability[:, 0].numpy(), grid.boundaries, grid.frame_count)
        pitches = self.network.compute_pitch_logits(hidden, boundaries).argmax(1).tolist()
        return create_note_segments(
            grid, boundaries, [pitch if pitch in self._pitches else 0 for pitch in pitches]
        )


def _find_files(files: ModelFiles) -> tuple[Path, Path, Path]:
    """Return the weights, config and tracker paths, given the checkpoint or a directory above it."""
    candidates = (files.directory / subdirectory / "model.pt" for subdirectory in ("rosvot/rosvot", "rosvot"))
    weights = (
        files.named_paths[0]
        if files.named_paths
        else next(filter(Path.is_file, candidates), None) or files.get_weights_path()
    )
    config, tracker = weights.with_name("config.yaml"), weights.parent.parent / "rmvpe" / "model.pt"
    for file in (config, tracker):
        if not file.is_file():
            raise UnavailableError(f"ROSVOT needs {file}; copy it there from the model's repository")
    return weights, config, tracker
