"""The overwrite policy: which existing files an output may replace.

| Output | May replace |
|---|---|
| Any | Never an input, with or without `force` |
| Text that the user named | Any other file |
| Audio that the user named | A file that lemas made |
| A file whose name lemas derived | One that lemas wrote from the same source and that is unmodified |
"""

import os
import stat
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from lemas_tools.errors import RecordError, UsageError
from lemas_tools.files import provenance
from lemas_tools.files.atomic import commit_hook, open_atomic_file
from lemas_tools.files.paths import STDOUT, is_file_output

WOULD_OVERWRITE = "would_overwrite"

FileIdentity = tuple[int, int]
"""The device and inode numbers, which are equal for all links to a file."""
FilePredicate = Callable[[Path], bool]
"""Decides from its content whether a file that the provenance index does not list may be replaced."""

_STDIN_DESCRIPTOR, _STDOUT_DESCRIPTOR = 0, 1


def identify_file(file: str | Path | int) -> FileIdentity | None:
    """None unless the path or descriptor is an existing regular file."""
    try:
        status = os.stat(file)  # noqa: PTH116
    except (OSError, ValueError):
        return None
    return (status.st_dev, status.st_ino) if stat.S_ISREG(status.st_mode) else None


def refuse_overwrite(outputs: Iterable[Path | None], inputs: Iterable[Path]) -> None:
    """Raise if a named output, or the file behind stdout, is also an input or another output."""
    outputs = list(outputs)
    if outputs.count(STDOUT) > 1:
        raise UsageError("only one output can go to stdout; give the records a file with -o")
    used_identities: set[object] = {identify_file(path) or path.resolve() for path in inputs}
    used_identities.add(identify_file(_STDIN_DESCRIPTOR))
    if stdout_identity := identify_file(_STDOUT_DESCRIPTOR):
        if stdout_identity in used_identities:
            raise UsageError("stdout is redirected to an input of this command; write to another file")
        used_identities.add(stdout_identity)
    for path in filter(None, outputs):
        if is_file_output(path):
            if (identity := identify_file(path) or path.resolve()) in used_identities:
                raise UsageError(
                    f"{path} is already an input or an output of this command; write to another file"
                )
            used_identities.add(identity)


class OutputGuard:
    """Applies the policy to the files that are made from one record or one recording.

    `reserve` refuses before the work is done. Inside `activate`, `open_atomic_file` checks a reserved path
    again when its content is complete, and records it in the provenance index.
    """

    def __init__(self, origin: provenance.OutputOrigin, *, force: bool = False) -> None:
        self._origin, self._force = origin, force
        self._reserved: dict[Path, FilePredicate | None] = {}

    @contextmanager
    def activate(self) -> Iterator[None]:
        token = commit_hook.set(self._commit)
        try:
            yield
        finally:
            commit_hook.reset(token)

    def check_named_audio(self, path: Path, inputs: Iterable[str], is_lemas_output: FilePredicate) -> None:
        """No entry is recorded for such a file, since its metadata says that lemas made it."""
        if _check_not_input(path, inputs) and not (self._force or is_lemas_output(path)):
            target = path.resolve()
            entry = provenance.read_entry(target)
            if not (entry and entry.has_digest(provenance.hash_file(target))):
                raise _create_refusal(path, "was not made by lemas")

    def reserve(
        self,
        path: Path,
        inputs: Iterable[str],
        is_replaceable: FilePredicate | None = None,
        *,
        may_be_identical: FilePredicate | None = None,
    ) -> None:
        """For an unlisted file that passes `may_be_identical`, the new content decides at the commit."""
        target = path.resolve()
        if _check_not_input(path, inputs):
            self._check(target, may_be_identical or is_replaceable)
        self._reserved[target] = is_replaceable

    def write_all(self, contents: dict[Path, bytes], inputs: Iterable[str]) -> None:
        """Write every file or, if one is refused, none. Identical content is never a conflict."""
        inputs = list(inputs)
        for path, content in contents.items():
            if _check_not_input(path, inputs) and not _has_content(path, content):
                self._check(path.resolve(), None)
        with self.activate():
            for path, content in contents.items():
                self._reserved[path.resolve()] = None
                with open_atomic_file(path) as file:
                    file.write(content)

    def _commit(self, draft: Path, target: Path) -> None:
        if target not in self._reserved:
            return
        digest = provenance.hash_file(draft)
        previous_digest = provenance.hash_file(target) if target.is_file() and not self._force else digest
        if previous_digest != digest:
            self._check(target, self._reserved[target], previous_digest)
        provenance.write_entry(target, self._origin.create_entry(target.parent, digest, previous_digest))

    def _check(self, target: Path, is_replaceable: FilePredicate | None, digest: bytes | None = None) -> None:
        if self._force:
            return
        if not (entry := provenance.read_entry(target)):
            if not (is_replaceable and is_replaceable(target)):
                raise _create_refusal(target, "exists, and is not recorded as made by lemas from this source")
        elif not entry.has_digest(digest or provenance.hash_file(target)):
            raise _create_refusal(target, "was modified after lemas wrote it")
        elif not self._origin.is_source_of(entry, target.parent):
            raise _create_refusal(target, "was made from another source or by another command")


def _check_not_input(path: Path, inputs: Iterable[str]) -> bool:
    """Raise if `path` is an input or not a regular file. Return whether it exists."""
    if not (identity := identify_file(path)):
        if os.path.exists(path):  # noqa: PTH110
            raise RecordError(WOULD_OVERWRITE, f"{path} exists and is not a regular file; write elsewhere")
        return False
    if identity == identify_file(_STDIN_DESCRIPTOR) or identity in map(identify_file, inputs):
        raise RecordError(WOULD_OVERWRITE, f"{path} is an input; write somewhere else")
    return True


def _has_content(path: Path, content: bytes) -> bool:
    return path.stat().st_size == len(content) and path.read_bytes() == content


def _create_refusal(path: Path, reason: str) -> RecordError:
    return RecordError(WOULD_OVERWRITE, f"{path} {reason}; write elsewhere, or pass --force to replace it")
