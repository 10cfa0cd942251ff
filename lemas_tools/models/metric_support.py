"""Helpers shared by the speaker, quality and pitch models."""

from collections.abc import Iterator
from dataclasses import replace

import torch

from lemas_tools.audio.decoders import Samples
from lemas_tools.audio.time_conversion import SPEECH_SAMPLE_RATE
from lemas_tools.audio.windows import AudioWindow, WindowPlan, cut_windows
from lemas_tools.kernels.hardware import Hardware
from lemas_tools.models.runtime import Runtime

MIN_SAMPLE_COUNT = SPEECH_SAMPLE_RATE // 10


def create_float32_runtime(runtime: Runtime, device: str | None = None) -> Runtime:
    """Return `runtime` in float32, so that scores do not depend on `--precision`. The models are small."""
    metric_device = torch.device(device) if device else runtime.hardware.device
    return replace(runtime, hardware=Hardware(metric_device, "float32"))


def iterate_windows(samples: Samples, plan: WindowPlan) -> Iterator[AudioWindow]:
    """Yield the windows of `samples`, without copying a long recording whole."""
    starts = range(0, len(samples), plan.max_length)
    return cut_windows((samples[start : start + plan.max_length] for start in starts), plan)
