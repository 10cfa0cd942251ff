"""The editor interface, and the crossfading of generated audio into the recording."""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple, Protocol

import numpy as np

from lemas_tools.audio.decoders import Samples
from lemas_tools.audio.time_conversion import to_samples
from lemas_tools.editing.recording import Recording, Splice
from lemas_tools.editing.room_tone import synthesize_room_tone
from lemas_tools.editing.stretch import stretch_speech
from lemas_tools.editing.window import EditWindow
from lemas_tools.records.schema import Record
from lemas_tools.synthesis.light_prosody import measure_speech_level

_HALF_FADE_SECONDS = 0.008
_MAX_LAG_SECONDS = 0.004
_LEVEL_TOLERANCE_DB = 4.0  # words differ by this much within a sentence
_FULL_SCALE = 0.999
_BACKGROUND_HALF_FADE_SECONDS = 0.03
_OVERLAP_FADE_SECONDS = 0.003

STRETCH_RANGE = (0.6, 1.6)
"""The factors by which new speech may be stretched in a window that keeps its length."""


class Patch(NamedTuple):
    """One candidate edit. Frames and times are relative to its window."""

    splice: Splice
    word_times: Sequence[tuple[float, float]] = ()
    """Start and end of each new word after splicing, if the editor provides them."""
    unknown_symbols: Sequence[str] = ()
    """Symbols that the model lacks."""
    failed: bool = False
    """Whether the model reported a decoding failure."""


class Editor(Protocol):
    """Implementations must be thread-safe."""

    def prepare(self, window: EditWindow) -> Callable[[int], Patch]:
        """Return a function that generates a patch for `window` from a seed."""

    def describe(self) -> Record:
        """Return extra fields for the editor's entry in a record's `models`."""


def build_replacement_splice(
    window: EditWindow, old: slice, voice: Samples, new: slice, bandwidth_hz: float
) -> Splice:
    """Return a splice that replaces the window's frames `old` with the frames `new` of the mono `voice`.

    `voice` must extend beyond `new`, for the crossfades. The window's background continues under it. If
    the window has none, room tone is added above `bandwidth_hz`.
    """
    old_length = old.stop - old.start
    factor = old_length / max(1, new.stop - new.start)
    is_stretched = window.keeps_length and STRETCH_RANGE[0] <= factor <= STRETCH_RANGE[1]
    if is_stretched:
        new = slice(round(new.start * factor), round(new.start * factor) + old_length)
        voice = np.pad(stretch_speech(voice, window.sample_rate, factor), (0, window.sample_rate // 10))
    samples = voice[:, None] * window.channel_gains + (
        synthesize_room_tone(window, len(voice), bandwidth_hz)
        if window.background is None
        else _extend_background(window.background, old, new, len(voice), window.sample_rate)
    )
    ceiling = max(_FULL_SCALE, float(np.abs(window.samples).max()))
    samples *= ceiling / max(ceiling, float(np.abs(samples[new]).max(initial=0)))
    half_length = to_samples(_HALF_FADE_SECONDS, window.sample_rate)
    old_head, old_tail = (_crop_centered(window.samples, edge, half_length) for edge in (old.start, old.stop))
    new_start = _find_in_phase_index(old_head, samples, new.start, window.sample_rate)
    new_stop = (
        new_start + old_length
        if is_stretched
        else _find_in_phase_index(old_tail, samples, new.stop, window.sample_rate)
    )
    if new_stop - new_start < 2 * half_length:
        return build_deletion_splice(window, old)
    fade_in, fade_out = (
        _crossfade_samples(old_head, _crop_centered(samples, new_start, half_length)),
        _crossfade_samples(_crop_centered(samples, new_stop, half_length), old_tail),
    )
    return _clip_splice(
        window,
        old,
        half_length,
        np.concatenate([fade_in, samples[new_start + half_length : new_stop - half_length], fade_out]),
    )


def build_deletion_splice(window: EditWindow, old: slice, aligns_phase: bool = True) -> Splice:
    """Return a splice that removes the frames `old` and crossfades the audio on either side."""
    half_length = to_samples(_HALF_FADE_SECONDS, window.sample_rate)
    old_head = _crop_centered(window.samples, old.start, half_length)
    stop = old.stop
    if aligns_phase:
        stop = max(old.start, _find_in_phase_index(old_head, window.samples, stop, window.sample_rate))
    return _clip_splice(
        window,
        slice(old.start, stop),
        half_length,
        _crossfade_samples(old_head, _crop_centered(window.samples, stop, half_length)),
    )


def build_copy_splice(window: EditWindow, recording: Recording, frames: range) -> Splice:
    """Return a splice that inserts the `frames` of `recording` at the start of the window's change."""
    half_length = to_samples(_HALF_FADE_SECONDS, window.sample_rate)
    centre = min(max(window.to_frame(window.change.start), half_length), len(window.samples) - half_length)
    start, stop = max(frames.start, half_length), min(frames.stop, recording.frame_count - half_length)
    head, tail = (
        _crop_centered(recording.read(edge - half_length, edge + half_length), half_length, half_length)
        for edge in (start, stop)
    )
    old = _crop_centered(window.samples, centre, half_length)
    fades = np.concatenate([_crossfade_samples(old, head), _crossfade_samples(tail, old)])
    return Splice(
        centre - half_length, centre + half_length, fades, range(start + half_length, stop - half_length)
    )


def resolve_overlaps(splices: Iterable[Splice], sample_rate: int) -> list[Splice]:
    """Return disjoint splices. Where two overlap, the first fades out and the second fades in."""
    resolved: list[Splice] = []
    for splice in splices:
        if resolved and splice.start < resolved[-1].stop:
            previous = resolved.pop()
            boundary, length = (
                max(previous.start, splice.start),
                to_samples(_OVERLAP_FADE_SECONDS, sample_rate),
            )
            faded_out = _fade_in(previous.samples[::-1], length)[::-1]
            resolved.append(previous._replace(stop=boundary, samples=faded_out))
            splice = splice._replace(
                start=boundary, stop=max(boundary, splice.stop), samples=_fade_in(splice.samples, length)
            )
        resolved.append(splice)
    return resolved


def match_level(voice: Samples, new: slice, window: EditWindow) -> Samples:
    """Scale `voice` so that its frames `new` are within `_LEVEL_TOLERANCE_DB` of the window's level."""
    if new.stop <= new.start:
        return voice
    excess_db = measure_speech_level(voice[new]) - measure_speech_level(window.mono)
    min_db = (
        -np.inf if window.change.is_deletion else -_LEVEL_TOLERANCE_DB
    )  # a deletion may leave only a pause
    return voice * np.float32(10 ** ((np.clip(excess_db, min_db, _LEVEL_TOLERANCE_DB) - excess_db) / 20))


def _extend_background(background: Samples, old: slice, new: slice, length: int, sample_rate: int) -> Samples:
    """Return `length` frames whose part `new` joins `background` at both ends of its part `old`."""
    padded = np.pad(background, ((length, length), (0, 0)), "reflect")
    head, tail = (
        padded[length + offset :][:length] for offset in (old.start - new.start, old.stop - new.stop)
    )
    middle = (new.start + new.stop) // 2
    half_length = min(to_samples(_BACKGROUND_HALF_FADE_SECONDS, sample_rate), middle - new.start)
    fade = slice(middle - half_length, middle + half_length)
    return np.concatenate([head[: fade.start], _crossfade_samples(head[fade], tail[fade]), tail[fade.stop :]])


def _fade_in(samples: Samples, length: int) -> Samples:
    return samples * (np.arange(len(samples), dtype=np.float32)[:, None] / length).clip(max=1)


def _crop_centered(samples: Samples, centre: int, half_length: int) -> Samples:
    """Return `2 * half_length` frames centred on `centre`, with edge padding."""
    return samples.take(np.arange(centre - half_length, centre + half_length), axis=0, mode="clip")


def _find_in_phase_index(target: Samples, samples: Samples, centre: int, sample_rate: int) -> int:
    """Return the index near `centre` that correlates best with `target`, to avoid cancellation in a fade."""
    max_lag, half_length = to_samples(_MAX_LAG_SECONDS, sample_rate), len(target) // 2
    candidates = _crop_centered(samples, centre, half_length + max_lag)
    correlation = sum(
        np.correlate(channel, target_channel - target_channel.mean())
        for channel, target_channel in zip(candidates.T, target.T, strict=True)
    )
    best = centre - max_lag + int(np.argmax(correlation)) if np.any(correlation) else centre
    return min(max(best, 0), len(samples))


def _crossfade_samples(outgoing: Samples, incoming: Samples) -> Samples:
    """Crossfade at constant power for any correlation between the two signals."""
    weight = np.sin(np.linspace(0, np.pi / 2, len(outgoing) + 2, dtype=np.float32)[1:-1, None]) ** 2
    correlation = np.clip(
        np.vdot(outgoing, incoming) / max(float(np.linalg.norm(outgoing) * np.linalg.norm(incoming)), 1e-20),
        0,
        1,
    )
    power = 1 - 2 * (1 - correlation) * weight * (1 - weight)
    return (((1 - weight) * outgoing + weight * incoming) / np.sqrt(power)).astype(np.float32)


def _clip_splice(window: EditWindow, old: slice, half_length: int, samples: Samples) -> Splice:
    """Return the splice without any part of a fade that lies outside the window."""
    start, stop = old.start - half_length, old.stop + half_length
    head_excess, tail_excess = max(0, -start), max(0, stop - len(window.samples))
    return Splice(start + head_excess, stop - tail_excess, samples[head_excess : len(samples) - tail_excess])
