"""Editing with LEMAS-TTS or F5-TTS, which in-fill a masked span of the window's mel spectrogram."""

from collections.abc import Callable

import soxr
import torch

from lemas_tools.editing.patch import Patch, build_replacement_splice, match_level
from lemas_tools.editing.window import EditWindow
from lemas_tools.models.fetch import ModelFiles
from lemas_tools.models.runtime import Runtime
from lemas_tools.networks.flow import create_seeded_noise
from lemas_tools.networks.tts_mel import BAND_COUNT, HOP, SAMPLE_RATE
from lemas_tools.phonetics.f5 import to_f5_symbols
from lemas_tools.phonetics.lemas import to_lemas_symbols
from lemas_tools.phonetics.sentence import Sentence, Symbols
from lemas_tools.records.schema import Record
from lemas_tools.synthesis.full import FullEngine, FullOptions
from lemas_tools.synthesis.infill import InfillRequest, compute_infill_length

_FRAME_RATE = SAMPLE_RATE / HOP
_MARGIN_SECONDS = 0.1
_VOCODER_CONTEXT_FRAMES = 32


class InfillEditor:
    def __init__(self, files: ModelFiles, runtime: Runtime, options: FullOptions) -> None:
        self._engine, self._per_character = FullEngine(files, runtime, options), options.per_character

    def describe(self) -> Record:
        return self._engine.describe()

    def prepare(self, window: EditWindow) -> Callable[[int], Patch]:
        change, infiller = window.change, self._engine.infiller()
        symbols = self._to_symbols(Sentence(tuple(window.new_words), window.lang))
        ids = [self._engine.checkpoint.vocabulary[token] for token in symbols.known]
        reference = infiller.extract_features(window.mono, window.sample_rate)
        old = compute_mel_span(change.start, change.end, window.seconds)
        added_seconds = window.new_seconds + sum(window.missing_pauses) - (change.end - change.start)
        new = range(old.start, max(old.start + 1, old.stop + round(added_seconds * _FRAME_RATE)))
        mel = reference.mel
        mel = torch.cat([mel[: old.start], mel.new_zeros(len(new), BAND_COUNT), mel[old.stop :]])
        mask = torch.zeros(len(mel), dtype=torch.bool)
        mask[new.start : new.stop] = True

        def generate_patch(seed: int) -> Patch:
            noise = create_seeded_noise(compute_infill_length(0, len(ids), len(mel)), BAND_COUNT, seed)
            filled = infiller.fill(InfillRequest(reference._replace(mel=mel), ids, noise, mask))
            start_frame = max(0, new.start - _VOCODER_CONTEXT_FRAMES)
            samples = infiller.vocode(filled[start_frame : new.stop + _VOCODER_CONTEXT_FRAMES], reference)
            samples = soxr.resample(samples, SAMPLE_RATE, window.sample_rate)
            new_frames = slice(
                *(
                    round((frame - start_frame) / _FRAME_RATE * window.sample_rate)
                    for frame in (new.start, new.stop)
                )
            )
            old_frames = slice(
                window.to_frame(old.start / _FRAME_RATE), window.to_frame(old.stop / _FRAME_RATE)
            )
            splice = build_replacement_splice(
                window, old_frames, match_level(samples, new_frames, window), new_frames, SAMPLE_RATE / 2
            )
            return Patch(splice, unknown_symbols=symbols.unknown)

        return generate_patch

    def _to_symbols(self, sentence: Sentence) -> Symbols:
        checkpoint = self._engine.checkpoint
        if checkpoint.family == "lemas":
            return to_lemas_symbols(sentence, checkpoint.vocabulary, "edit")
        return to_f5_symbols(
            Sentence((), sentence.lang), sentence, checkpoint.vocabulary, self._per_character
        )


def compute_mel_span(start: float, end: float, duration: float) -> range:
    """Return the mel frames to mask for words from `start` to `end`, in seconds.

    Each end is rounded independently, so that rounding errors do not accumulate.
    """
    padded_start, padded_end = max(0.0, start - _MARGIN_SECONDS), min(duration, end + _MARGIN_SECONDS)
    return range(round(round(padded_start * SAMPLE_RATE) / HOP), round(round(padded_end * SAMPLE_RATE) / HOP))
