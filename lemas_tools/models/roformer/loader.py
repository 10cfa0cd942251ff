"""Load a Mel-Band RoFormer checkpoint with the YAML file that its trainer wrote."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from lemas_tools.audio.decoders import Samples
from lemas_tools.errors import UnavailableError
from lemas_tools.kernels.hardware import Hardware
from lemas_tools.models.checkpoint import read_checkpoint, read_yaml, translate_load_errors
from lemas_tools.models.fetch import ModelFiles
from lemas_tools.models.roformer.network import BandConfig, MelRoformer, RoformerConfig
from lemas_tools.networks.loading import load_network

# For each job: the stem names of the target, and those of the remainder.
_STEM_NAMES = {
    "separate": (
        ("vocals", "vocal", "lead", "leadvocal", "leadvocals", "voice", "speech"),
        ("instrumental", "instrument", "accompaniment", "music", "novocals", "other"),
    ),
    "dereverb": (("noreverb", "dry", "noecho"), ("reverb", "echo", "other")),
}
# Settings that the tensor shapes determine, that only training reads, or that cancel out.
_IGNORED_SETTINGS = re.compile(
    r"dim|dim_head|heads|depth|num_stems|(time|freq)_transformer_depth|mask_estimator_depth|mlp_expansion_factor"
    r"|.*dropout|multi_stft_.*|(flash|sage)_att(n|ention)|use_torch_checkpoint|dim_freqs_in"
    r"|match_input_audio_length|stft_normalized"
)
_TENSOR_NAMES = re.compile(
    r"band_split\.to_features\.\d+\.(0\.gamma|1\.weight|1\.bias)|mask_estimators\..*"
    r"|layers\.\d+\.[01]\.(norm\.gamma|layers\.\d+\.(1\.net\..*"
    r"|0\.(norm\.gamma|to_qkv\.weight|to_gates\..*|to_out\.0\..*|rotary_embed\.freqs)))"
)


@dataclass(frozen=True)
class LoadedRoformer:
    network: MelRoformer
    bands: BandConfig
    chunk_size: int
    """The samples in one input."""
    overlap_count: int
    """The number of chunks that cover each sample."""
    is_remainder: bool
    """Whether the network outputs the mixture minus the target."""
    hardware: Hardware

    def extract(self, chunks: Sequence[Samples]) -> list[Samples]:
        """Return the target stem of each [frames, channels]. Mono is duplicated for a stereo network."""
        stems = [np.zeros_like(chunk) for chunk in chunks]
        if nonzero_indices := [index for index, chunk in enumerate(chunks) if chunk.any()]:
            waveforms = self.hardware.stack_on_device([chunks[index] for index in nonzero_indices]).mT
            waveforms = waveforms.expand(-1, self.bands.channel_count, -1).contiguous()
            outputs = waveforms - self.network(waveforms) if self.is_remainder else self.network(waveforms)
            for index, stem in zip(nonzero_indices, outputs.mT.cpu().numpy(), strict=True):
                stems[index] = stem if stem.shape == chunks[index].shape else stem.mean(1, keepdims=True)
        return stems


def load_roformer(files: ModelFiles, hardware: Hardware, job: str = "separate") -> LoadedRoformer:
    """Load the stem for `job`, which is separate or dereverb."""
    with translate_load_errors(files.name, "a Mel-Band RoFormer"):
        if not (file := files.find_companion("*.y*ml")):
            raise UnavailableError(
                f"{files.name} has no YAML file; put the checkpoint's config in its directory"
            )
        config = read_yaml(file)
        bands, inference = _parse_band_config(dict(config["model"])), config.get("inference") or {}
        stem, is_remainder = _select_stem(config["training"], job)
        chunk_size = (
            int(inference.get("chunk_size") or config["audio"]["chunk_size"]) // bands.hop * bands.hop
        )
        if chunk_size < bands.fft_size:
            raise ValueError(
                f"its chunk_size is {chunk_size}, expected at least stft_n_fft ({bands.fft_size})"
            )
        tensors = read_checkpoint(files.get_weights_path())
        if unexpected_name := next((name for name in tensors if not _TENSOR_NAMES.fullmatch(name)), None):
            raise ValueError(f"the network has no place for its tensor {unexpected_name}")
        for index, bins in enumerate(bands.compute_band_bins()):
            band_size = 2 * bands.channel_count * (bins.stop - bins.start)
            if len(tensors[f"band_split.to_features.{index}.0.gamma"]) != band_size:
                raise ValueError(f"its band {index} is not as wide as its YAML implies")
        build = partial(MelRoformer, RoformerConfig.from_tensors(tensors, bands, stem))
        network = load_network(build, tensors, hardware)
        # Without overlap, the fade weights would sum to zero at chunk boundaries.
        overlap_count = max(2, int(inference.get("num_overlap", 2)))
        return LoadedRoformer(network, bands, chunk_size, overlap_count, is_remainder, hardware)


def _parse_band_config(settings: dict[str, Any]) -> BandConfig:
    bands = BandConfig(
        sample_rate=settings.pop("sample_rate", 44100),
        channel_count=2 if settings.pop("stereo", False) else 1,
        fft_size=settings.pop("stft_n_fft", 2048),
        window_size=settings.pop("stft_win_length", 2048),
        hop=settings.pop("stft_hop_length", 512),
        band_count=settings.pop("num_bands", 60),
    )
    if unknown := [
        name for name, value in settings.items() if value and not _IGNORED_SETTINGS.fullmatch(name)
    ]:
        raise ValueError(f"the network does not have model.{unknown[0]}")
    return bands


def _select_stem(training: dict[str, Any], job: str) -> tuple[int, bool]:
    """Return the index of the stem to compute, and whether the target is the mixture minus that stem."""
    stems = [training["target_instrument"]] if training.get("target_instrument") else training["instruments"]
    names = [_normalize_stem_name(name) for name in stems]
    target_names, remainder_names = _STEM_NAMES[job]
    if indices := [index for index, name in enumerate(names) if name in target_names]:
        return indices[0], False
    other_names = {_normalize_stem_name(name) for name in training["instruments"]} - set(names)
    if (
        len(names) == 1
        and names[0] in remainder_names
        and len(other_names) == 1
        and other_names <= set(target_names)
    ):
        return 0, True
    raise ValueError(
        f"none of its stems ({', '.join(stems)}) is called {target_names[0]}; rename one in its YAML"
    )


def _normalize_stem_name(name: str) -> str:
    return re.sub("[^a-z]", "", name.lower())
