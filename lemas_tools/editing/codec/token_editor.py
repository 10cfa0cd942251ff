"""Editing with LEMAS-Edit or VoiceCraft, which regenerate the codec tokens of the edited span."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
import soxr
import torch
from torchaudio.functional import resample

from lemas_tools.editing.codec.editor import CodecEditor
from lemas_tools.editing.codec.layout import FrameSpan
from lemas_tools.editing.patch import Patch, build_replacement_splice, match_level
from lemas_tools.editing.plan import SourceWord, WordChange
from lemas_tools.editing.window import EditWindow
from lemas_tools.models.fetch import ModelFiles
from lemas_tools.models.runtime import Runtime
from lemas_tools.phonetics.codec import get_codec_pause_mark, to_codec_symbols
from lemas_tools.phonetics.sentence import Word
from lemas_tools.records.schema import Record

SAMPLE_RATE, FRAME_RATE = CodecEditor.SAMPLE_RATE, CodecEditor.FRAME_RATE

_PADDING_SECONDS, _MARGIN_SECONDS = 0.1, 0.01


class TokenEditor:
    def __init__(self, files: ModelFiles, runtime: Runtime) -> None:
        self._model = CodecEditor(files, runtime)

    def describe(self) -> Record:
        return {}

    def prepare(self, window: EditWindow) -> Callable[[int], Patch]:
        change, vocabulary = window.change, self._model.vocabulary
        old = to_codec_symbols([source.word for source in window.source_words], vocabulary)
        new = to_codec_symbols(add_pause_marks(window.source_words, change), vocabulary)
        waveform = resample(
            torch.from_numpy(window.mono), window.sample_rate, SAMPLE_RATE
        ).numpy()  # the authors' resampler
        peak = max(float(np.abs(waveform).max()), 1e-6)
        span = compute_token_span(change.start, change.end, window.seconds)

        def generate_patch(seed: int) -> Patch:
            generated = self._model.regenerate(waveform / peak, span, old.known, new.known, seed)
            samples = soxr.resample(generated.samples * np.float32(peak), SAMPLE_RATE, window.sample_rate)
            new_frames = slice(
                generated.left_context * window.sample_rate // SAMPLE_RATE,
                len(samples) - generated.right_context * window.sample_rate // SAMPLE_RATE,
            )
            old_frames = slice(*(window.to_frame(frame / FRAME_RATE) for frame in generated.span))
            splice = build_replacement_splice(
                window, old_frames, match_level(samples, new_frames, window), new_frames, SAMPLE_RATE / 2
            )
            return Patch(splice, unknown_symbols=new.unknown, failed=generated.failed)

        return generate_patch


def compute_token_span(start: float, end: float, duration: float) -> FrameSpan:
    """Return the codec frames to regenerate for words from `start` to `end`, in seconds."""
    first = max(start - _PADDING_SECONDS - _MARGIN_SECONDS, 1 / FRAME_RATE)
    return round(FRAME_RATE * first), round(
        FRAME_RATE * min(end + _PADDING_SECONDS + _MARGIN_SECONDS, duration)
    )


def add_pause_marks(source_words: Sequence[SourceWord], change: WordChange) -> list[Word]:
    """Return the new text's words, with a pause mark for each long silence before an unchanged word."""
    ends = [0.0, *(source.end for source in source_words)]
    unchanged = [
        (source.word, get_codec_pause_mark(source.start - end))
        for source, end in zip(source_words, ends, strict=False)
    ]
    marked = [
        *unchanged[: change.old.start],
        *((word, 0) for word in change.new),
        *unchanged[change.old.stop :],
    ]
    following_marks = [*(mark for _, mark in marked[1:]), 0]
    return [
        replace(word, pause=after, pause_before=0 if index else before)
        for index, ((word, before), after) in enumerate(zip(marked, following_marks, strict=False))
    ]
