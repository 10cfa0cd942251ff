"""Compute the members of `quality` from a stream of audio, in memory that hardly grows with its length."""

import math
from collections.abc import Collection, Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from lemas_tools.audio.activity import require_sound
from lemas_tools.audio.decoders import Samples
from lemas_tools.audio.downmix import mix_blocks_to_mono
from lemas_tools.audio.loudness import LoudnessMeter, compute_loudness_gain
from lemas_tools.audio.resampling import resample_blocks
from lemas_tools.audio.time_conversion import SPEECH_SAMPLE_RATE
from lemas_tools.audio.windows import WindowPlan, cut_windows
from lemas_tools.errors import RecordError, UsageError
from lemas_tools.models.dnsmos.loader import DnsmosModel
from lemas_tools.models.interference.loader import FRAME_SECONDS, InterferenceDetector
from lemas_tools.models.metric_support import MIN_SAMPLE_COUNT
from lemas_tools.models.runtime import Runtime
from lemas_tools.quality.signal import MAX_SNR_DB, BandwidthMeter, ClippingMeter, estimate_snr_powers
from lemas_tools.quality.voices import VoiceEmbedder, score_second_voice

OPTIONAL_MEASURES = ("music", "overlap", "second_voice", "dnsmos")
"""The measures that run a model."""

_WINDOW_PLAN = WindowPlan(max_length=30 * SPEECH_SAMPLE_RATE, context_length=0, hop_length=320)
_DNSMOS_LUFS = -23
_OVERLAP_PROBABILITY = 0.3
_DIGITS = {"snr": 1, "clipping": 4, "bandwidth": None, "loudness": 1}
_DEFAULT_DIGITS = 2


class _WindowResult(NamedTuple):
    seconds: float
    densities: dict[str, float]
    """Values that are averaged over the windows, weighted by `seconds`."""
    overlap_seconds: float
    embeddings: list[Samples]


class QualityMeter:
    """Thread-safe. `skip` names members of `OPTIONAL_MEASURES` to leave out."""

    def __init__(self, runtime: Runtime, skip: Collection[str] = ()) -> None:
        if unknown := set(skip).difference(OPTIONAL_MEASURES):
            raise UsageError(f"--skip takes {', '.join(OPTIONAL_MEASURES)}, not {min(unknown)!r}")
        self._skip = skip
        self._detector = None if {"music", "overlap"} <= set(skip) else InterferenceDetector(runtime)
        self._encoder = None if "second_voice" in skip else VoiceEmbedder(runtime)
        self._dnsmos = None if "dnsmos" in skip else DnsmosModel(runtime)
        models = {"interference": self._detector, "second_voice": self._encoder, "dnsmos": self._dnsmos}
        self.models: dict[str, Any] = {job: model.description for job, model in models.items() if model}
        """Entries for a record's `models`."""

    def measure(self, blocks: Iterable[Samples], sample_rate: int) -> dict[str, float]:
        """Return `quality` for blocks of [frames, channels]. Raise `RecordError` if they are silent."""
        loudness, clipping, bandwidth = (
            LoudnessMeter(sample_rate),
            ClippingMeter(),
            BandwidthMeter(sample_rate),
        )
        mono = _observe_blocks(mix_blocks_to_mono(_observe_blocks(blocks, loudness, clipping)), bandwidth)
        results = self._measure_windows(resample_blocks(mono, sample_rate, SPEECH_SAMPLE_RATE))
        seconds = [result.seconds for result in results]
        means = {
            name: float(np.average([result.densities[name] for result in results], weights=seconds))
            for name in results[0].densities
        }
        speech_power, noise_power = means.pop("speech_power"), means.pop("noise_power")
        floor = (speech_power + noise_power) * 10 ** (-MAX_SNR_DB / 10) + 1e-30
        quality = {
            "snr": 10 * math.log10(max(speech_power, floor) / max(noise_power, floor)),
            "clipping": clipping.compute_fraction(),
            "bandwidth": bandwidth.compute_bandwidth(),
            "loudness": loudness.compute_loudness(),
            "overlap": sum(result.overlap_seconds for result in results),
            "second_voice": score_second_voice([row for result in results for row in result.embeddings]),
        }
        return {
            name: round(float(value), _DIGITS.get(name, _DEFAULT_DIGITS))
            for name, value in (quality | means).items()
            if name not in self._skip
        }

    def _measure_windows(self, blocks: Iterable[Samples]) -> list[_WindowResult]:
        """Return the results of the windows that are not silent. There is at least one."""
        results, silence_error = [], RecordError("empty_audio", "the audio has no samples")
        for samples, _ in cut_windows(blocks, _WINDOW_PLAN):
            try:
                require_sound(samples, MIN_SAMPLE_COUNT)
            except RecordError as error:
                silence_error = error
            else:
                results.append(self._measure_window(samples - samples.mean()))
        if not results:
            raise silence_error
        return results

    def _measure_window(self, samples: Samples) -> _WindowResult:
        densities = dict(zip(("speech_power", "noise_power"), estimate_snr_powers(samples), strict=True))
        overlap_seconds = 0.0
        if self._detector:
            overlap, music = self._detector.detect(samples)
            overlap_seconds = FRAME_SECONDS * int((overlap > _OVERLAP_PROBABILITY).sum())
            densities["music"] = float(music.mean())
        if self._dnsmos:
            # The ratings depend on the level, which `loudness` reports separately.
            scaled = samples / np.abs(samples).max()
            scores = self._dnsmos.estimate(
                scaled * compute_loudness_gain(scaled, SPEECH_SAMPLE_RATE, _DNSMOS_LUFS)
            )
            densities |= {
                "dnsmos": scores.overall,
                "dnsmos_sig": scores.signal,
                "dnsmos_bak": scores.background,
            }
        embeddings = self._encoder.embed_speech(samples) if self._encoder else []
        return _WindowResult(len(samples) / SPEECH_SAMPLE_RATE, densities, overlap_seconds, embeddings)


def _observe_blocks(
    blocks: Iterable[Samples], *meters: LoudnessMeter | ClippingMeter | BandwidthMeter
) -> Iterator[Samples]:
    for block in blocks:
        for meter in meters:
            meter.add_block(block)
        yield block
