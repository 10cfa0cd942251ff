"""Encode stems at the bit depth of their source, so that the files sum to the mixture."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lemas_tools.audio.decoders import AudioInfo
from lemas_tools.audio.write import MAX_WAV_BYTES, check_channels, choose_copy_subtype
from lemas_tools.errors import RecordError
from lemas_tools.separation.separator import Stems

_BIT_DEPTHS = {"PCM_S8": 8, "PCM_U8": 8, "PCM_16": 16, "PCM_24": 24, "PCM_32": 32, "FLOAT": 32, "DOUBLE": 64}


@dataclass(frozen=True)
class StemEncoding:
    subtype: str

    @classmethod
    def from_source(cls, source: AudioInfo, seconds: float, suffix: str) -> "StemEncoding":
        """Return the encoding for `seconds` of `source` in a file with extension `suffix`."""
        check_channels(suffix, source.channel_count)
        subtype = choose_copy_subtype(source)
        if subtype not in _BIT_DEPTHS or suffix not in (".wav", ".flac"):  # companded stems would not add up
            subtype = "FLOAT"
        if (
            suffix == ".wav"
            and seconds * source.sample_rate * source.channel_count * _BIT_DEPTHS[subtype] / 8 > MAX_WAV_BYTES
        ):
            raise RecordError(
                "too_long", f"a stem of {seconds:.0f} s exceeds the WAV limit of 4 GB; write FLAC"
            )
        return cls("PCM_24" if suffix == ".flac" and _BIT_DEPTHS[subtype] > 24 else subtype)

    def quantize_stems(self, stems: Stems) -> tuple[NDArray[Any], NDArray[Any]]:
        """Return the vocals and the accompaniment. Any excess over full scale moves to the other stem."""
        if not self.subtype.startswith("PCM"):
            return stems.vocals, stems.accompaniment
        scale = 2.0 ** (_BIT_DEPTHS[self.subtype] - 1)
        mixture, vocals = (
            np.rint(samples.astype(np.float64) * scale) for samples in (stems.mixture, stems.vocals)
        )
        lower_bound = np.maximum(-scale, mixture - scale + 1)
        upper_bound = np.minimum(scale - 1, mixture + scale)
        if (lower_bound > upper_bound).any():
            raise RecordError("bad_format", "the audio is too far above full scale for FLAC; write WAV")
        vocals = vocals.clip(lower_bound, upper_bound)
        return vocals / scale, (mixture - vocals) / scale
