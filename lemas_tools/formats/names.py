"""Make names unique with numeric suffixes."""

from collections import Counter
from collections.abc import Callable

from lemas_tools.runner.disk_set import DiskSet

_MAX_KEYS_IN_MEMORY = 150_000  # about 15 MB


class UniqueNames:
    """Assigns unique names. Two names collide if `key` maps them to the same string."""

    def __init__(self, key: Callable[[str], str] = str) -> None:
        self._key = key
        self._use_counts: dict[str, int] = {}

    def claim(self, name: str) -> str:
        """Return `name` on its first use, and `name-2`, `name-3` and so on after that."""
        unique, key = name, self._key(name)
        while self._key(unique) in self._use_counts:
            self._use_counts[key] += 1
            unique = f"{name}-{self._use_counts[key]}"
        self._use_counts[self._key(unique)] = 1
        return unique


class DiskUniqueNames:
    """Like `UniqueNames`, in bounded memory. Some file systems ignore case, hence the default `key`."""

    def __init__(self, key: Callable[[str], str] = str.casefold) -> None:
        self._key = key
        self._first_keys: set[str] = set()
        self._other_keys = DiskSet()
        self._repeat_counts = Counter[str]()

    def claim(self, name: str) -> str:
        unique = name
        while not self._add_key(self._key(unique)):
            self._repeat_counts[name] += 1
            unique = f"{name}-{self._repeat_counts[name] + 1}"
        return unique

    def _add_key(self, key: str) -> bool:
        if key in self._first_keys:
            return False
        if len(self._first_keys) == _MAX_KEYS_IN_MEMORY:
            return self._other_keys.add(key)
        self._first_keys.add(key)
        return True
