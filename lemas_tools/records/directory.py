"""List a directory input, following links and reporting the files that are skipped."""

import logging
import os
from collections import Counter
from collections.abc import Collection, Iterator
from operator import attrgetter
from pathlib import Path
from typing import NamedTuple

log = logging.getLogger(__name__)

# Transcripts, labels and documentation accompany most corpora, so skipping them is not reported.
_METADATA_SUFFIXES = frozenset(
    {".txt", ".lab", ".json", ".jsonl", ".csv", ".tsv", ".yaml", ".yml", ".toml", ".xml", ".log", ".lst"}
    | {".srt", ".vtt", ".lrc", ".textgrid", ".ctm", ".phn", ".wrd", ".mid", ".midi", ".kar", ".npy"}
    | {".md", ".html", ".pdf", ".jpg", ".jpeg", ".png", ".svg", ".partial", ".journal"}
)


class DirectoryContents(NamedTuple):
    directory: Path
    selected_names: list[str]
    other_names: list[str]


class DirectoryListing:
    """The files below `root` that have one of `suffixes`, in a fixed order and without hidden ones.

    A file that several paths lead to is listed once, under its own name if that is below `root`.
    """

    def __init__(self, root: Path, suffixes: Collection[str]) -> None:
        self._root, self._suffixes = root, suffixes
        self._real_root = os.path.realpath(root)
        self._visited_directories: set[str] = set()
        self._link_targets: set[str] = set()
        self._skipped_counts: Counter[str] = Counter()
        self._skipped_examples: dict[str, str] = {}

    def list_files(self) -> Iterator[Path]:
        for directory, names, _ in self.walk():
            yield from map(directory.joinpath, names)

    def walk(self) -> Iterator[DirectoryContents]:
        """Depth first. A listing can be walked once."""
        pending = [(self._root, self._real_root)]
        while pending:
            directory, real_directory = pending.pop()
            if real_directory in self._visited_directories:
                continue
            self._visited_directories.add(real_directory)
            contents, subdirectories = DirectoryContents(directory, [], []), []
            for entry in self._scan(directory):
                is_link = entry.is_symlink()
                real_path = os.path.realpath(entry) if is_link else f"{real_directory}/{entry.name}"
                if os.path.isdir(real_path) if is_link else entry.is_dir():  # noqa: PTH112
                    if not (is_link and self._is_redundant_directory(entry, real_path)):
                        subdirectories.append((directory / entry.name, real_path))
                elif (suffix := _get_suffix(entry.name)) not in self._suffixes:
                    contents.other_names.append(entry.name)
                    if suffix not in _METADATA_SUFFIXES:
                        self._count_skipped(f"files with the suffix {suffix!r}", entry.path)
                elif self._is_duplicate_file(real_path, is_link):
                    self._count_skipped("links to a file that is already listed", entry.path)
                else:
                    contents.selected_names.append(entry.name)
            yield contents
            pending += reversed(subdirectories)

    def report_skipped(self) -> None:
        for reason, skipped_count in self._skipped_counts.most_common(10):
            log.warning("skipped %s: %d, such as %s", reason, skipped_count, self._skipped_examples[reason])
        if other_count := sum(count for _, count in self._skipped_counts.most_common()[10:]):
            log.warning("skipped other files below %s: %d", self._root, other_count)

    def _scan(self, directory: Path) -> list[os.DirEntry[str]]:
        try:
            with os.scandir(directory) as entries:
                visible_entries = [entry for entry in entries if not entry.name.startswith(".")]
        except OSError as error:
            self._count_skipped(f"directories that cannot be read ({error.strerror})", str(directory))
            return []
        return sorted(visible_entries, key=attrgetter("name"))

    def _is_redundant_directory(self, link: os.DirEntry[str], target: str) -> bool:
        if target != self._real_root and self._real_root.startswith(target.rstrip("/") + "/"):
            self._count_skipped("links to a parent of the input directory", link.path)
            return True
        return self._is_below_root(target)

    def _is_duplicate_file(self, real_path: str, is_link: bool) -> bool:
        if real_path in self._link_targets:
            return True
        if not is_link:
            return False
        parent, name = os.path.split(real_path)
        is_listed_by_name = _get_suffix(name) in self._suffixes and not name.startswith(".")
        if is_listed_by_name and (parent in self._visited_directories or self._is_below_root(parent)):
            return os.path.exists(real_path)  # noqa: PTH110
        self._link_targets.add(real_path)
        return False

    def _is_below_root(self, real_directory: str) -> bool:
        """True if the walk reaches it without following a link."""
        relative_path = f"{real_directory}/".removeprefix(self._real_root.rstrip("/"))
        return (
            f"{real_directory}/".startswith(self._real_root.rstrip("/") + "/") and "/." not in relative_path
        )

    def _count_skipped(self, reason: str, path: str) -> None:
        self._skipped_counts[reason] += 1
        self._skipped_examples.setdefault(reason, path)


def _get_suffix(name: str) -> str:
    return os.path.splitext(name)[1].lower()  # noqa: PTH122
