"""The index of a cached corpus: a few numbers for each example, and the rest on demand."""

import hashlib
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property

import msgspec
import numpy as np

from lemas_tools.training.cache import Cache
from lemas_tools.training.objective import Example, Integers

_ROW = np.dtype(
    [(name, "i4") for name in ("entry", "part", "lang")]
    + [(name, "i8") for name in ("frames", "id_hash", "speaker", "audio")]
    + [("offset", "f8")]
)
_MAX_HELD_OUT_FRACTION = 0.1


class CachedCorpus:
    """Implements `objective.Corpus`."""

    def __init__(self, cache: Cache, entries: Iterable[int], held_out: int) -> None:
        self._cache, self._hasher = cache, hashlib.blake2b(digest_size=16)
        self._symbols: Counter[str] = Counter()
        self._language_ids: dict[str, int] = {}
        self._rows = np.fromiter(self._read_rows(entries), _ROW)
        self.frame_counts: Integers = self._rows["frames"]
        self.language_ids = self._rows["lang"]
        self.symbols: Mapping[str, int] = dict(sorted(self._symbols.items()))
        self.languages: Sequence[str] = sorted(self._language_ids)
        self.digest = self._hasher.hexdigest()
        """A digest of the examples' content, which does not change when the corpus is moved."""

        # Chosen by a hash of the id, so the split ignores seed and order, and duplicates stay together.
        id_hashes = self._rows["id_hash"]
        count = min(held_out, int(len(id_hashes) * _MAX_HELD_OUT_FRACTION))
        is_held_out = (
            id_hashes < np.partition(id_hashes, count)[count] if count else np.zeros(len(id_hashes), bool)
        )
        self.held_out, self.training = np.flatnonzero(is_held_out), np.flatnonzero(~is_held_out)

    def __len__(self) -> int:
        return len(self._rows)

    def __getitem__(self, index: int) -> Example:
        stored, arrays = self._cache.read_example(self._rows["entry"][index], self._rows["part"][index])
        names = {"id": stored.origin.id, "speaker": stored.origin.speaker}
        return Example(
            stored.frame_count,
            arrays,
            stored.symbols,
            stored.lang,
            stored.metadata,
            index=int(index),
            **names,
        )

    def sample_evenly(self, count: int) -> Iterator[Example]:
        count = min(count, len(self.training))
        return (self[self.training[position * len(self.training) // count]] for position in range(count))

    def find_same_speaker(self, index: int) -> Integers:
        group = _find_group(*self._by_speaker, self._rows["speaker"][index])
        return group[group != index]

    def find_neighbours(self, index: int) -> tuple[int | None, int | None]:
        group = _find_group(*self._by_audio, self._rows["audio"][index])
        position = int(np.flatnonzero(group == index)[0])
        before, after = (
            int(group[neighbour])
            if 0 <= neighbour < len(group) and group[neighbour] not in self.held_out
            else None
            for neighbour in (position - 1, position + 1)
        )
        return before, after

    @cached_property
    def _by_speaker(self) -> tuple[Integers, Integers]:
        order = self.training[np.argsort(self._rows["speaker"][self.training], kind="stable")]
        return order, self._rows["speaker"][order]

    @cached_property
    def _by_audio(self) -> tuple[Integers, Integers]:
        order = np.lexsort((self._rows["offset"], self._rows["audio"]))
        return order, self._rows["audio"][order]

    def _read_rows(self, entries: Iterable[int]) -> Iterator[tuple[float, ...]]:
        for entry in entries:
            for part, stored in enumerate(self._cache.read_examples(entry)):
                origin = stored.origin
                self._symbols.update(stored.symbols)
                content = (
                    origin.id,
                    origin.speaker,
                    stored.frame_count,
                    stored.symbols,
                    stored.lang,
                    stored.metadata,
                    stored.checksum,
                )
                self._hasher.update(msgspec.msgpack.encode(content))
                lang = self._language_ids.setdefault(stored.lang, len(self._language_ids))
                names = f"{origin.id}#{part}", origin.speaker or origin.audio, origin.audio
                yield entry, part, lang, stored.frame_count, *map(_hash_name, names), origin.offset


def _hash_name(name: str) -> int:
    return int.from_bytes(hashlib.blake2b(name.encode(), digest_size=8).digest(), signed=True)


def _find_group(order: Integers, sorted_keys: Integers, key: int) -> Integers:
    return order[sorted_keys.searchsorted(key) : sorted_keys.searchsorted(key, "right")]
