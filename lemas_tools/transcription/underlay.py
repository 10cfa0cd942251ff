"""Text underlay: give every sung word a note, and mark its further notes as slurs."""

from bisect import bisect_left, bisect_right
from collections.abc import Sequence

from lemas_tools.audio.f0 import to_f0_frame
from lemas_tools.music.notes import Note
from lemas_tools.transcription.contour import Contour
from lemas_tools.transcription.segmenter import estimate_steady_pitch
from lemas_tools.transcription.words import SungWord

_MIN_FRAGMENT_SECONDS = 0.08
_MIN_VOWEL_DELAY, _TYPICAL_VOWEL_DELAY, _MAX_VOWEL_DELAY = -0.1, 0.05, 0.3  # seconds after its word's start
_MIDDLE_C = 60


def fit_notes_to_words(notes: Sequence[Note], words: Sequence[SungWord], contour: Contour) -> list[Note]:
    """Return notes that exactly cover `words`, consonants included. For words with exact times."""
    sung_words, result = [word for word in words if word.is_sung], []
    for word, limit in zip(
        sung_words, [*(word.start for word in sung_words[1:]), contour.duration], strict=False
    ):
        end = min(word.end, limit)
        word_notes = _clip_or_create_notes(notes, word.start, end, contour)
        edges = [word.start, *(note.start for note in word_notes[1:]), end]
        result += _assign_lyric(
            [note._replace(start=a, end=b) for note, a, b in zip(word_notes, edges, edges[1:], strict=False)],
            word,
        )
    return result


def fit_words_to_notes(
    notes: Sequence[Note], words: Sequence[SungWord], contour: Contour, end: float
) -> tuple[list[Note], list[SungWord]]:
    """Return the labeled notes, and `words` adjusted to cover them. For words with estimated times.

    Notes outside every word have no lyric. `end` is the end of the phrase in seconds.
    """
    sung_indices = [index for index, word in enumerate(words) if word.is_sung]
    cuts = [
        *_find_first_onsets([words[index] for index in sung_indices], [note.start for note in notes]),
        end,
    ]
    result, adjusted = clip_notes(notes, 0, cuts[0]), list(words)
    for index, cut, next_cut in zip(sung_indices, cuts, cuts[1:], strict=False):
        word = words[index]
        word_end = min(next_cut, max(word.end, cut + _MIN_FRAGMENT_SECONDS))
        available = clip_notes(notes, cut, next_cut)
        word_notes = [note for note in available if note.start < word_end]
        start = min(cut, max(word.start, result[-1].end if result else 0))
        result += _assign_lyric(word_notes or _clip_or_create_notes(notes, cut, word_end, contour), word)
        adjusted[index] = word._replace(start=start, end=result[-1].end)
        result += available[len(word_notes) :]
    for index, word in enumerate(words):
        if not word.is_sung:
            instant = adjusted[index - 1].end if index else min(word.start, cuts[0])
            adjusted[index] = word._replace(start=instant, end=instant)
    return result, adjusted


def _find_first_onsets(words: Sequence[SungWord], onsets: Sequence[float]) -> list[float]:
    """Return the start of each word's first note: an unused onset nearby, or else the word's start."""
    cuts: list[float] = []
    for word, next_start in zip(words, [*(word.start for word in words[1:]), float("inf")], strict=False):
        earliest = max(word.start + _MIN_VOWEL_DELAY, cuts[-1] + 1e-3 if cuts else 0)
        latest = min(
            word.start + _MAX_VOWEL_DELAY,
            next_start - min(_MIN_FRAGMENT_SECONDS, (next_start - word.start) / 2),
        )
        candidates = onsets[bisect_left(onsets, earliest) : bisect_right(onsets, latest)]
        cuts.append(
            min(
                candidates,
                key=lambda onset: abs(onset - word.start - _TYPICAL_VOWEL_DELAY),
                default=word.start,
            )
        )
    return cuts


def clip_notes(notes: Sequence[Note], start: float, end: float) -> list[Note]:
    """Return `notes` clipped to `start` and `end` seconds, without the short fragments that this leaves."""
    parts = ((note, note._replace(start=max(note.start, start), end=min(note.end, end))) for note in notes)
    return [part for note, part in parts if part == note or part.end - part.start >= _MIN_FRAGMENT_SECONDS]


def _clip_or_create_notes(notes: Sequence[Note], start: float, end: float, contour: Contour) -> list[Note]:
    """Return at least one note. An unvoiced word takes the pitch of the nearest note."""
    nearest = min(notes, key=lambda note: max(note.start - end, start - note.end), default=None)
    pitch = estimate_steady_pitch(contour, to_f0_frame(start), to_f0_frame(end)) or (
        nearest.pitch if nearest else _MIDDLE_C
    )
    return clip_notes(notes, start, end) or [Note(start, end, pitch)]


def _assign_lyric(notes: Sequence[Note], word: SungWord) -> list[Note]:
    return [
        note._replace(lyric=word.text, type="slur" if index else "lyric") for index, note in enumerate(notes)
    ]
