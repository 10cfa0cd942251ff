"""Load WavLM, or any other model to which transformers gives an x-vector head."""

from pathlib import Path

import torch
from torch import Tensor

from lemas_tools.audio.decoders import Samples
from lemas_tools.audio.time_conversion import SPEECH_SAMPLE_RATE
from lemas_tools.models.checkpoint import read_json
from lemas_tools.models.pretrained import load_pretrained
from lemas_tools.models.speaker.interface import SpeakerModel


def load_xvector(directory: Path, device: torch.device) -> SpeakerModel:
    read_json(directory, "config.json")  # names the file if it is missing, which transformers does not
    if (
        read_json(directory, "preprocessor_config.json").get("sampling_rate", SPEECH_SAMPLE_RATE)
        != SPEECH_SAMPLE_RATE
    ):
        raise ValueError(f"its sampling_rate is not {SPEECH_SAMPLE_RATE} Hz")
    model, feature_extractor = load_pretrained("AutoModelForAudioXVector", directory, device, torch.float32)

    def embed_batch(waveforms: Samples) -> Tensor:
        inputs = feature_extractor(
            list(waveforms),
            sampling_rate=SPEECH_SAMPLE_RATE,
            return_tensors="pt",
            return_attention_mask=False,
        )
        return model(**inputs.to(device)).embeddings

    model_of_clips = SpeakerModel.from_clip_function(lambda waveform: embed_batch(waveform[None])[0])
    return model_of_clips._replace(embed_batch=embed_batch, window_variance=0.12)
