"""Compute CTC emissions and band levels for audio of any length, one window at a time."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from lemas_tools.alignment import bands
from lemas_tools.alignment.alphabet import CtcAlphabet
from lemas_tools.alignment.ctc_graph import FIRST_LETTER
from lemas_tools.alignment.viterbi import Float32Array
from lemas_tools.audio.decoders import Samples
from lemas_tools.audio.time_conversion import SPEECH_SAMPLE_RATE, to_samples, to_seconds
from lemas_tools.audio.windows import AudioWindow, WindowPlan, cut_windows
from lemas_tools.errors import RecordError
from lemas_tools.models.runtime import Runtime
from lemas_tools.models.wav2vec2.loader import CtcModel

PAPER_CLIP_SECONDS = 30
MAX_EMISSION_ELEMENTS = 1 << 28  # 1 GB: 48 hours with an alphabet of 30 letters

_BATCH_SECONDS = 600
_MIN_SAMPLE_COUNT = 400  # one frame
_SILENT_MARGIN_SECONDS = 0.16
_MIN_LOG_PROB = -30.0


@dataclass(frozen=True)
class Emissions:
    log_probs: Float32Array
    """[frames, columns]: log-probabilities, in the columns of `ctc_graph.py`."""
    band_levels: Float32Array
    """[steps, 3] in dB: see `bands.py`."""
    hop_length: int
    sample_count: int

    @property
    def duration(self) -> float:
        return to_seconds(self.sample_count, SPEECH_SAMPLE_RATE)


class EmissionEncoder:
    def __init__(self, model: CtcModel, runtime: Runtime) -> None:
        self.alphabet = CtcAlphabet(model.vocabulary, model.split_word)
        self._model, self._hardware = model, runtime.hardware
        self._batcher = runtime.create_batcher(
            self._encode_batch,
            lambda window: len(window.samples),
            _BATCH_SECONDS * SPEECH_SAMPLE_RATE,
            model.blocks,
        )
        # The paper scores whole clips. Other models are as accurate on shorter, cheaper windows.
        self._uses_whole_clips = self.alphabet.is_mms
        max_seconds, context_seconds = (PAPER_CLIP_SECONDS, 1.0) if self._uses_whole_clips else (8, 0.1)
        self._plan = WindowPlan(
            self._round_to_hop(max_seconds), self._round_to_hop(context_seconds), model.hop
        )

    def compute_emissions(self, blocks: Iterable[Samples]) -> Emissions:
        """Return the emissions of `blocks`, a stream of mono audio at 16 kHz."""
        chunks, sample_count = [], 0
        for chunk in self._batcher.map(cut_windows(blocks, self._plan)):
            chunks.append(chunk)
            sample_count += chunk.sample_count
            if sample_count // self._model.hop * self.alphabet.column_count > MAX_EMISSION_ELEMENTS:
                hours = sample_count / SPEECH_SAMPLE_RATE / 3600
                raise RecordError(
                    "too_long", f"the audio exceeds this model's limit of {hours:.1f} hours; split it"
                )
        if sample_count < _MIN_SAMPLE_COUNT:
            raise RecordError(
                "empty_audio", f"the audio has {sample_count} samples at 16 kHz, expected 25 ms or more"
            )
        log_probs = np.concatenate([item.log_probs for item in chunks])
        levels = np.concatenate([item.band_levels for item in chunks])
        return Emissions(log_probs, levels, self._model.hop, sample_count)

    def _encode_batch(self, windows: Sequence[AudioWindow]) -> list[Emissions]:
        batch = self._hardware.stack_on_device([window.samples for window in windows])
        levels = [
            row[: len(window.samples) // bands.HOP_LENGTH + 1]
            for row, window in zip(bands.compute_band_levels(batch).cpu().numpy(), windows, strict=True)
        ]
        spans = list(map(self._find_non_silent_span, windows, levels))
        waveforms = [row[span] for row, span in zip(batch, spans, strict=True) if span]
        log_probs = iter(self._compute_log_probs(waveforms) if waveforms else ())
        return [
            self._create_emissions(window, window_levels, span, next(log_probs) if span else None)
            for window, window_levels, span in zip(windows, levels, spans, strict=True)
        ]

    def _compute_log_probs(self, waveforms: Sequence[Tensor]) -> list[Float32Array]:
        """All of the work runs on the device, with one copy to the host."""
        logits = self._model.compute_logits(list(map(_normalize_peak, waveforms)))
        log_probs = self.alphabet.compute_log_probs(torch.cat(logits))
        return np.split(log_probs, np.cumsum([len(row) for row in logits[:-1]], dtype=np.int64))

    def _create_emissions(
        self,
        window: AudioWindow,
        levels: Float32Array,
        span: slice | None,
        span_log_probs: Float32Array | None,
    ) -> Emissions:
        """Return the emissions of the window's core, with silent frames outside `span`."""
        hop_length = self._model.hop
        log_probs = self._create_silent_frames(len(window.samples) // hop_length)
        if span and span_log_probs is not None:
            first = span.start // hop_length
            stop = first + len(span_log_probs) if span.stop < len(window.samples) else len(log_probs)
            log_probs = np.concatenate([log_probs[:first], span_log_probs, log_probs[stop:]])
        return Emissions(
            _crop_to_core(log_probs, window, hop_length),
            _crop_to_core(levels, window, bands.HOP_LENGTH),
            hop_length,
            window.core_range.stop - window.core_range.start,
        )

    def _find_non_silent_span(self, window: AudioWindow, levels: Float32Array) -> slice | None:
        """Return the samples to encode, or None. Silence costs time and produces spurious letters."""
        if len(window.samples) < _MIN_SAMPLE_COUNT or (window.samples == window.samples[0]).all():
            return None
        if self._uses_whole_clips:
            return slice(0, len(window.samples))
        first, last = (step * bands.HOP_LENGTH for step in bands.find_non_silent_span(levels))
        margin, hop_length = self._round_to_hop(_SILENT_MARGIN_SECONDS), self._model.hop
        return slice(
            max(0, first // hop_length * hop_length - margin), min(len(window.samples), last + margin)
        )

    def _create_silent_frames(self, frame_count: int) -> Float32Array:
        log_probs = np.full((frame_count, self.alphabet.column_count), _MIN_LOG_PROB, np.float32)
        log_probs[:, :FIRST_LETTER] = 0
        return log_probs

    def _round_to_hop(self, seconds: float) -> int:
        """Convert `seconds` to a sample count that is a positive multiple of the hop length."""
        return max(1, to_samples(seconds, SPEECH_SAMPLE_RATE) // self._model.hop) * self._model.hop


def _normalize_peak(waveform: Tensor) -> Tensor:
    return (waveform / waveform.abs().max()).clamp_(-0.999, 0.999)


def _crop_to_core(rows: Float32Array, window: AudioWindow, hop_length: int) -> Float32Array:
    return rows[window.core_range.start // hop_length : window.core_range.stop // hop_length]
