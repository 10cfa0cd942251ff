"""Select one verse from lyrics that are written in several lines under the same notes."""

from collections.abc import Collection, Mapping, Sequence
from itertools import groupby

from lemas_tools.errors import RecordError, UsageError

_MIN_REFRAIN_SYLLABLES = 3


def check_verse(verse: object) -> None:
    """Raise `UsageError` unless `verse` is None or a positive integer."""
    if verse is not None and not (type(verse) is int and verse >= 1):
        raise UsageError(f"--verse takes a number from 1, not {verse!r:.40}")


def require_verse(verse: int | None, verse_count: int) -> None:
    """Raise `RecordError` if `verse` exceeds `verse_count`."""
    if verse and verse > max(1, verse_count):
        expected = f"1 to {verse_count}" if verse_count > 1 else "1"
        raise RecordError("bad_verse", f"has no verse {verse}; --verse takes {expected}")


def select_verse(
    lyrics: Sequence[Mapping[int, str]], verse: int, shared_indices: Collection[int] = ()
) -> list[str]:
    """Return each note's text in `verse`. `lyrics` has each note's texts by verse number.

    Text that is written once for all verses fills in where `verse` has none: a refrain, or a note in
    `shared_indices`. A gap of one or two syllables inside the verse is a melisma, and stays empty.
    """
    selected = [texts.get(verse, "") for texts in lyrics]
    indices = [index for index, texts in enumerate(lyrics) if texts]
    for has_verse, group in groupby(indices, lambda index: verse in lyrics[index]):
        run = list(group)
        is_refrain = len(run) >= _MIN_REFRAIN_SYLLABLES or run[0] == indices[0] or run[-1] == indices[-1]
        for index in () if has_verse else run:
            if is_refrain or index in shared_indices:
                selected[index] = lyrics[index][min(lyrics[index])]
    return selected
