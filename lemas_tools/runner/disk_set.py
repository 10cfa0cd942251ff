"""A set of strings that spills to a temporary file, so that memory is bounded for any input size."""

import errno
import sqlite3
import weakref


class DiskSet:
    def __init__(self) -> None:
        database = sqlite3.connect("", check_same_thread=False)
        weakref.finalize(self, database.close)
        database.executescript(
            "PRAGMA journal_mode=OFF; PRAGMA cache_size=-16000;"
            "CREATE TABLE seen (name BLOB PRIMARY KEY) WITHOUT ROWID"
        )
        self._cursor = database.cursor()

    def __contains__(self, name: str) -> bool:
        key = name.encode(errors="surrogatepass")
        return self._cursor.execute("SELECT 1 FROM seen WHERE name = ?", (key,)).fetchone() is not None

    def add(self, name: str) -> bool:
        """Add `name`. Return False if it was already present."""
        try:
            key = name.encode(errors="surrogatepass")
            return self._cursor.execute("INSERT OR IGNORE INTO seen VALUES (?)", (key,)).rowcount == 1
        except sqlite3.OperationalError as error:
            raise OSError(errno.EIO, f"cannot store the record ids ({error}); set TMPDIR") from None
