"""The voice conversion engine: convert a whole vocal, window by window."""

import numpy as np
from scipy.ndimage import maximum_filter1d

from lemas_tools.audio.activity import find_true_runs
from lemas_tools.audio.decoders import Samples
from lemas_tools.audio.f0 import F0_FRAME_RATE, Series
from lemas_tools.audio.read import stream_mono
from lemas_tools.models.fetch import ModelFiles
from lemas_tools.models.runtime import Runtime
from lemas_tools.models.soulx.audio import HOP, SAMPLE_RATE
from lemas_tools.music.soulx import FRAME_SECONDS
from lemas_tools.singing.conversion import VoiceConverter
from lemas_tools.singing.conversion_windows import ConversionWindow, plan_conversion_windows
from lemas_tools.singing.cover.gate import compute_gate_gain, interpolate_to_samples
from lemas_tools.singing.engines import RenderPlan, choose_pitch_shift
from lemas_tools.singing.prompts import SingingPrompt, cache_per_prompt
from lemas_tools.singing.timeline import apply_edge_fades
from lemas_tools.singing.tune import Tune, TuneChunk
from lemas_tools.synthesis.schedules import FlowSampling

_MAX_PAUSE_FRAMES = 100
_MARGIN_FRAMES = 15


class ConversionEngine:
    def __init__(self, files: ModelFiles, runtime: Runtime, sampling: FlowSampling) -> None:
        self._converter = VoiceConverter(files, runtime, sampling)
        self._encode_prompt = cache_per_prompt(
            lambda prompt: self._converter.encode_prompt(prompt.samples, prompt.hz)
        )

    def prepare_song(self, tune: Tune, prompt: SingingPrompt | None, transpose: int | None) -> RenderPlan:
        """Gate both input and output: the model turns residue into noise, and adds noise in silence."""
        assert prompt and tune.recording and tune.hz is not None
        recording, hz, gate = tune.recording, tune.hz[::2], compute_gate_gain(tune.hz)
        encoded_prompt, shift, windows = (
            self._encode_prompt(prompt),
            choose_pitch_shift(tune, prompt, transpose),
            plan_sung_windows(hz),
        )

        def sing(index: int, seed: int) -> Samples:
            context, start, end = windows[index]
            blocks = stream_mono(
                recording, SAMPLE_RATE, context * FRAME_SECONDS, (end - context) * FRAME_SECONDS
            )
            source = np.concatenate(list(blocks))[: (end - context) * HOP]
            gain = interpolate_to_samples(gate, context * HOP, len(source), SAMPLE_RATE / F0_FRAME_RATE)
            converted = gain * self._converter.convert(
                encoded_prompt, gain * source, hz[context:end], shift, seed
            )
            return apply_edge_fades(converted[(start - context) * HOP :])

        spans = [(start * FRAME_SECONDS, min(end * FRAME_SECONDS, tune.seconds)) for _, start, end in windows]
        return RenderPlan([TuneChunk(*span, [], tune.crop_f0(*span)) for span in spans], shift, sing)


def plan_sung_windows(hz: Series) -> list[ConversionWindow]:
    """Return the conversion windows for the sung regions of `hz` (20 ms hop).

    Interludes are removed first: they cost time, and would make a window with one short phrase
    count as unvoiced.
    """
    windows = []
    for region_start, region_stop in find_true_runs(maximum_filter1d(hz > 0, _MAX_PAUSE_FRAMES + 1)).tolist():
        voiced_frames = region_start + np.flatnonzero(hz[region_start:region_stop])
        region_start, region_stop = (
            max(0, int(voiced_frames[0]) - _MARGIN_FRAMES),
            int(voiced_frames[-1]) + 1 + _MARGIN_FRAMES,
        )
        windows += [
            ConversionWindow(*(region_start + frame for frame in window))
            for window in plan_conversion_windows(hz[region_start:region_stop])
        ]
    return windows
