"""Edit the lyrics of a melody. Unchanged words keep their notes."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import accumulate, chain
from operator import attrgetter
from typing import NamedTuple

import regex
from rapidfuzz.distance import Levenshtein, Prefix

from lemas_tools.errors import RecordError
from lemas_tools.music.lyric_fitting import fit_words, insert_words
from lemas_tools.music.lyrics import LyricWord, count_required_notes, parse_lyrics, set_lyrics
from lemas_tools.music.notes import Note, join_lyrics, make_contiguous, resolve_slurs, split_into_words
from lemas_tools.phonetics.sung import tokenize_lyrics
from lemas_tools.text.chinese_script import to_simplified

_MIN_ANCHOR_WORDS = 3  # in mostly new lyrics, a shorter run of equal words is a coincidence
_NOT_SPELLING = regex.compile(r"[^\p{L}\p{M}\p{N}]")
_HAN = regex.compile(r"\p{Han}")


class _Edit(NamedTuple):
    """Replaces the melody's words from `start` to `stop`, counting only those that have a lyric."""

    start: int
    stop: int
    words: Sequence[LyricWord]
    starts_line: bool = False


def edit_lyrics(notes: Sequence[Note], text: str, lang: str, *, is_transcribed: bool = False) -> list[Note]:
    """Return contiguous `notes` with the lyrics `text`, changing only the words that differ.

    Lyrics that share nothing with the present ones, or whose marks cover every note, go to `set_lyrics`.
    If `is_transcribed`, the note count is arbitrary, so lyrics that do not match it are fitted instead.
    """
    words, old_keys = parse_lyrics(text, lang), [_to_lyric_key(lyric, lang) for lyric in _list_lyrics(notes)]
    sung_note_count = sum(note.type != "rest" for note in notes)
    is_explicit = any(word.has_marks for word in words) and count_required_notes(words) == sung_note_count
    # A word with marks is fitted again, since they ask for other notes.
    new_keys = [to_word_key(word.text) + "-" * word.has_marks for word in words]
    matches = _match_words(old_keys, new_keys)
    if is_explicit or not matches:
        try:
            return set_lyrics(notes, text, lang)
        except RecordError:
            if not (is_transcribed and old_keys and words):
                raise
    edits, old_index, new_index = [], 0, 0
    spellings: dict[int, str] = {}
    for old, new in [*matches, (range(len(old_keys), 0), range(len(words), 0))]:
        if (old_index, new_index) != (old.start, new.start):
            starts_line = not new_index or words[new_index - 1].ends_line
            edits.append(_Edit(old_index, old.start, words[new_index : new.start], starts_line))
        if old_keys[old.start : old.stop] == new_keys[new.start : new.stop]:
            spellings |= {index: words[match].text for index, match in zip(old, new, strict=True)}
        old_index, new_index = old.stop, new.stop
    return _apply_edits(notes, edits, spellings, lang)


def replace_words(notes: Sequence[Note], pairs: Sequence[tuple[str, str]], lang: str) -> list[Note]:
    """Return contiguous `notes` with every occurrence of each pair's old words replaced by its new ones.

    All pairs apply to the present lyrics, so two can swap words. Where they overlap, the first one wins.
    """
    # Words that share a note, as in an elision, are one lyric.
    tokens = [(index, token) for index, lyric in enumerate(_list_lyrics(notes)) for token in lyric.split()]
    keys = [_to_lyric_key(token, lang) for _, token in tokens]
    new_texts: dict[int, str] = {}
    replaced_indices: list[range] = []
    for old, new in pairs:
        if not (occurrences := list(_find_occurrences(keys, _to_lyric_key(old, lang)))):
            raise RecordError(
                "not_found", f"{old!r} is not in the lyrics, which are {join_lyrics(notes)!r:.200}"
            )
        for indices in occurrences:
            if new_texts.keys().isdisjoint(indices):
                new_texts |= dict.fromkeys(indices, "") | {indices.start: new}
                replaced_indices.append(range(tokens[indices[0]][0], tokens[indices[-1]][0] + 1))
    texts_by_lyric = defaultdict(list)
    for index, (lyric_index, token) in enumerate(tokens):
        texts_by_lyric[lyric_index].append(new_texts.get(index, token))
    edits: list[_Edit] = []
    for span in sorted(replaced_indices, key=attrgetter("start", "stop")):
        start = edits.pop().start if edits and edits[-1].stop > span.start else span.start
        text = " ".join(text for index in range(start, span.stop) for text in texts_by_lyric[index])
        edits.append(_Edit(start, span.stop, parse_lyrics(text, lang)))
    return _apply_edits(notes, edits, {}, lang)


def _find_occurrences(keys: list[str], key: str) -> Iterator[range]:
    """Yield the index ranges of `keys` whose concatenation is `key`."""
    index_by_offset, spelling = _index_by_offset(keys), "".join(keys)
    for offset, start in index_by_offset.items():
        if (stop := index_by_offset.get(offset + len(key), start)) > start and spelling.startswith(
            key, offset
        ):
            yield range(start, stop)


def to_word_key(word: str) -> str:
    """Return `word` without case, spaces and punctuation, and in simplified characters."""
    key = _NOT_SPELLING.sub("", word.casefold())
    return "".join(map(_simplify_character, key)) if _HAN.search(key) else key


@cache
def _simplify_character(character: str) -> str:
    """A note has one character, so the conversion must not depend on the context."""
    return to_simplified(character).replace("著", "着")


def _to_lyric_key(lyric: str, lang: str) -> str:
    return to_word_key("".join(tokenize_lyrics(lyric, lang)))


def _list_lyrics(notes: Sequence[Note]) -> list[str]:
    return [word[0].lyric for word in split_into_words(resolve_slurs(notes)) if word[0].lyric]


def _match_words(old_keys: list[str], new_keys: list[str]) -> list[tuple[range, range]]:
    """Return the pairs of index ranges that have the same spelling, in order."""
    matches: list[tuple[range, range]] = []
    old_index = new_index = 0
    blocks = Levenshtein.opcodes(old_keys, new_keys).as_matching_blocks()  # the last is empty
    for block in blocks:
        old, new = range(old_index, block.a), range(new_index, block.b)
        matches += _match_regrouped_words(old_keys, new_keys, old, new)
        old_index, new_index = block.a + block.size, block.b + block.size
        matches += [(range(block.a, old_index), range(block.b, new_index))] * bool(block.size)
    if 2 * sum(len(new) for _, new in matches) >= len(new_keys):
        return matches
    return [
        (old, new)
        for old, new in matches
        if len(new) >= _MIN_ANCHOR_WORDS
        or old.start == new.start == 0
        or (old.stop, new.stop) == (len(old_keys), len(new_keys))
    ]


def _match_regrouped_words(
    old_keys: list[str], new_keys: list[str], old: range, new: range
) -> Iterator[tuple[range, range]]:
    """Yield the common prefix and suffix of two ranges that split words differently, as `Lie be` does."""
    old_words, new_words = old_keys[old.start : old.stop], new_keys[new.start : new.stop]
    old_count, new_count = _count_common_prefix(old_words, new_words)
    if new_count:
        yield old[:old_count], new[:new_count]
    old_count, new_count = _count_common_prefix(
        [key[::-1] for key in reversed(old_words[old_count:])],
        [key[::-1] for key in reversed(new_words[new_count:])],
    )
    if new_count:
        yield old[-old_count:], new[-new_count:]


def _count_common_prefix(old_keys: list[str], new_keys: list[str]) -> tuple[int, int]:
    """Return the largest word counts for which both lists start with the same spelling."""
    length = Prefix.similarity("".join(old_keys), "".join(new_keys))
    old_counts, new_counts = _index_by_offset(old_keys), _index_by_offset(new_keys)
    offset = max(offset for offset in old_counts.keys() & new_counts.keys() if offset <= length)
    return old_counts[offset], new_counts[offset]


def _index_by_offset(keys: list[str]) -> dict[int, int]:
    """Map each word boundary's character offset in the concatenated `keys` to its word index."""
    return {offset: index for index, offset in enumerate(accumulate(map(len, keys), initial=0))}


def _apply_edits(
    notes: Sequence[Note], edits: Sequence[_Edit], spellings: dict[int, str], lang: str
) -> list[Note]:
    """`spellings` has the new case and punctuation of unchanged words, by index."""
    groups = [[], *split_into_words(resolve_slurs(notes)), []]  # with a sentinel at each end
    group_indices = [index for index, group in enumerate(groups) if not group or group[0].lyric]
    for index, text in spellings.items():
        group = groups[group_indices[index + 1]]
        group[:] = [note._replace(lyric=text) for note in group]
    seconds = max(note.end for note in notes)
    for start, stop, words, starts_line in edits:
        first, last = group_indices[start + 1], group_indices[stop] + 1
        if start == stop:  # an insertion takes any hummed notes between its neighbours
            first, last = last, first
        if first < last:
            fitted = fit_words(list(chain(*groups[first:last])), words, lang)
            groups[first:last] = [fitted, *([] for _ in range(first + 1, last))]
        else:
            previous, following = groups[first - 1], groups[first]
            previous[:], following[:] = insert_words(previous, following, words, starts_line, seconds)
    return make_contiguous(chain(*groups), seconds)
