"""Groups of records that share a speaker or a recording. SQLite sorts them on disk, which bounds memory."""

import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from hashlib import blake2b
from itertools import pairwise
from typing import NamedTuple

_SCHEMA = """
PRAGMA journal_mode=OFF;
PRAGMA cache_size=-16000;
CREATE TABLE records (node INTEGER, rank INTEGER, stratum TEXT, microseconds INTEGER);
CREATE TABLE links (key INTEGER, node INTEGER);
CREATE TABLE held_out (root INTEGER PRIMARY KEY, split TEXT);
"""
# With MAX, SQLite takes the bare column `stratum` from the row that has the maximum.
_CREATE_GROUPS = """
CREATE TABLE groups AS
SELECT root, stratum, MAX(weight), SUM(weight) AS weight, MIN(rank) AS rank FROM (
    SELECT find_root(node) AS root, stratum, SUM({weight}) AS weight, MIN(rank) AS rank
    FROM records GROUP BY 1, 2 ORDER BY 1, 2
) GROUP BY root
"""


class GroupMember(NamedTuple):
    keys: Sequence[str]
    """Members with a common key are in one group. There is at least one."""
    rank_key: str
    """Its hash orders the groups. Unlike a path, it does not change when the corpus is moved."""
    stratum: str
    microseconds: int


class Group(NamedTuple):
    root: int
    stratum: str
    """The stratum that holds most of its weight."""
    weight: int


class GroupIndex:
    """Only a member's first key is a node, so memory holds just the speakers that share a recording."""

    def __init__(self, seed: int) -> None:
        self._seed = seed
        self._parents: dict[int, int] = {}
        self._database = sqlite3.connect("", check_same_thread=False)
        self._database.executescript(_SCHEMA)
        self._database.create_function("find_root", 1, self._find_root)

    def close(self) -> None:
        self._database.close()

    def add_members(self, members: Iterable[GroupMember]) -> None:
        rows, links = [], set[tuple[int, int]]()
        for keys, rank_key, stratum, microseconds in members:
            node, *other_keys = map(_hash_key, keys)
            rows.append((node, _hash_key(f"{self._seed} {rank_key}"), stratum, microseconds))
            links.update((key, node) for key in (node, *other_keys))
        self._database.executemany("INSERT INTO records VALUES (?, ?, ?, ?)", rows)
        self._database.executemany("INSERT INTO links VALUES (?, ?)", links)

    def build_groups(self, by_duration: bool) -> None:
        """Merge the members. A group weighs its microseconds if `by_duration`, else its member count."""
        links = self._database.execute("SELECT key, node FROM links ORDER BY key")
        for (key, node), (next_key, next_node) in pairwise(links):
            if key == next_key:
                low, high = sorted(map(self._find_root, (node, next_node)))
                if low != high:
                    self._parents[high] = low
        self._database.execute(_CREATE_GROUPS.format(weight="microseconds" if by_duration else 1))

    def summarize_strata(self) -> list[tuple[str, int, int]]:
        """Return each stratum's name, group count and weight."""
        query = "SELECT stratum, COUNT(*), SUM(weight) FROM groups GROUP BY stratum ORDER BY stratum"
        return self._database.execute(query).fetchall()

    def iterate_groups(self) -> Iterator[Group]:
        """Yield the groups by stratum, in a pseudo-random order that is independent of the input order."""
        query = "SELECT root, stratum, weight FROM groups ORDER BY stratum, rank, root"
        return map(Group._make, self._database.execute(query))

    def store_held_out(self, assignments: Iterable[tuple[int, str]]) -> None:
        """Store (root, split) for the groups that are not in the default split."""
        self._database.executemany("INSERT INTO held_out VALUES (?, ?)", assignments)

    def iterate_splits(self, default: str) -> Iterator[str]:
        """Yield each member's split, in the order in which they were added."""
        query = (
            "SELECT split FROM records LEFT JOIN held_out ON root = find_root(node) ORDER BY records.rowid"
        )
        return (split or default for (split,) in self._database.execute(query))

    def _find_root(self, node: int) -> int:
        while (parent := self._parents.get(node)) is not None:
            self._parents[node] = node = self._parents.get(parent, parent)  # path halving
        return node


def _hash_key(key: str) -> int:
    return int.from_bytes(blake2b(key.encode(errors="surrogatepass"), digest_size=8).digest(), signed=True)
