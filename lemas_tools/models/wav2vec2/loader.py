"""Load a CTC speech model: wav2vec 2.0 into the built-in network, others through transformers."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils.rnn import pad_sequence

from lemas_tools.audio.decoders import Samples
from lemas_tools.audio.time_conversion import SPEECH_SAMPLE_RATE
from lemas_tools.errors import UnavailableError
from lemas_tools.kernels.hardware import Hardware
from lemas_tools.models.checkpoint import read_json, read_tensors, translate_load_errors
from lemas_tools.models.fetch import ModelFiles
from lemas_tools.models.pretrained import import_transformers, load_pretrained
from lemas_tools.models.wav2vec2.network import Wav2Vec2, Wav2Vec2Config, convert_tensors, supports_config
from lemas_tools.networks.loading import load_network

LogitsFunction = Callable[[Sequence[Samples | Tensor]], list[Tensor]]
"""Maps waveforms at 16 kHz to float32 logits [frames, classes] for each, on the model's device."""

StatesFunction = Callable[[Samples, Sequence[int]], NDArray[np.float32]]
"""Maps a waveform and block indices to the concatenated outputs of those blocks: [frames, channels]."""


@dataclass(frozen=True)
class CtcModel:
    compute_logits: LogitsFunction
    hop: int
    """Samples from one frame to the next."""
    vocabulary: dict[str, int]
    split_word: Callable[[str], list[str]] | None = None
    """Splits a word into subword tokens. None for a character vocabulary."""
    compute_states: StatesFunction | None = None
    blocks: Sequence[nn.Module] = ()
    """The modules to compile in a long job."""


def load_ctc(files: ModelFiles, hardware: Hardware) -> CtcModel:
    directory = files.directory
    with translate_load_errors(files.name, "a CTC speech model"):
        config = read_json(directory, "config.json")
        preprocessor_config = read_json(directory, "preprocessor_config.json", optional=True)
        if (
            sample_rate := preprocessor_config.get("sampling_rate", SPEECH_SAMPLE_RATE)
        ) != SPEECH_SAMPLE_RATE:
            raise UnavailableError(
                f"{files.name} has sampling_rate {sample_rate}, expected {SPEECH_SAMPLE_RATE} Hz"
            )
        if supports_config(config):
            tensors = convert_tensors(read_tensors(directory))
            build = partial(Wav2Vec2, Wav2Vec2Config.from_tensors(tensors, config))
            network = load_network(build, tensors, hardware)
            compute_logits, compute_states = _create_output_functions(
                network, hardware, preprocessor_config.get("do_normalize", True)
            )
            return CtcModel(
                compute_logits,
                network.config.hop,
                *_read_vocabulary(directory),
                compute_states,
                list(network.encoder.layers),
            )
        compute_logits = _load_transformers_model(directory, hardware)
        short_logits, long_logits = compute_logits(
            [np.zeros(SPEECH_SAMPLE_RATE, np.float32), np.zeros(5 * SPEECH_SAMPLE_RATE, np.float32)]
        )
        return CtcModel(
            compute_logits,
            4 * SPEECH_SAMPLE_RATE // (len(long_logits) - len(short_logits)),
            *_read_vocabulary(directory),
        )


def standardize_waveform(waveform: Tensor) -> Tensor:
    """Return the samples with zero mean and unit variance."""
    return functional.layer_norm(waveform, waveform.shape)


def _create_output_functions(
    network: Wav2Vec2, hardware: Hardware, standardizes: bool
) -> tuple[LogitsFunction, StatesFunction]:
    def prepare_batch(waveforms: Sequence[Samples | Tensor]) -> Tensor:
        rows = [torch.as_tensor(waveform, device=hardware.device) for waveform in waveforms]
        return pad_sequence([standardize_waveform(row) if standardizes else row for row in rows], True)

    def compute_logits(waveforms: Sequence[Samples | Tensor]) -> list[Tensor]:
        lengths = [len(waveform) for waveform in waveforms]
        length_tensor = None if len(waveforms) == 1 else hardware.copy_to_device(torch.tensor(lengths))
        batch = network(prepare_batch(waveforms), length_tensor).float()
        return [
            row[: network.config.count_frames(length)] for row, length in zip(batch, lengths, strict=True)
        ]

    def compute_states(waveform: Samples, block_indices: Sequence[int]) -> NDArray[np.float32]:
        outputs = list(islice(network.iterate_states(prepare_batch([waveform])), max(block_indices) + 1))
        return torch.cat([outputs[block][0] for block in block_indices], 1).float().cpu().numpy()

    return compute_logits, compute_states


def _load_transformers_model(directory: Path, hardware: Hardware) -> LogitsFunction:
    model, extract_features = load_pretrained("AutoModelForCTC", directory, hardware.device, hardware.dtype)

    @torch.inference_mode()
    def compute_logits(waveforms: Sequence[Samples | Tensor]) -> list[Tensor]:
        # One at a time, since padding changes the output of several of these architectures.
        inputs = (
            extract_features(
                torch.as_tensor(waveform).cpu().numpy(), sampling_rate=SPEECH_SAMPLE_RATE, return_tensors="pt"
            )
            for waveform in waveforms
        )
        return [
            model(**features.to(hardware.device, dtype=hardware.dtype)).logits[0].float()
            for features in inputs
        ]

    return compute_logits


def _read_vocabulary(directory: Path) -> tuple[dict[str, int], Callable[[str], list[str]] | None]:
    """Return the token ids and, for a subword vocabulary, the function that splits a word."""
    has_tokenizer = (directory / "tokenizer_config.json").exists()
    vocabulary = read_json(directory, "vocab.json", optional=has_tokenizer)
    if vocabulary and all(isinstance(id_, int) and "▁" not in token for token, id_ in vocabulary.items()):
        return vocabulary, None
    tokenizer = import_transformers().AutoTokenizer.from_pretrained(directory, trust_remote_code=False)
    vocabulary = tokenizer.get_vocab()
    return vocabulary, tokenizer.tokenize if any("▁" in token for token in vocabulary) else None
