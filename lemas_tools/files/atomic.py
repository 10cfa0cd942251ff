"""Atomic writes: a file appears under its final name only when complete."""

import errno
import fcntl
import os
import stat
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stdout, suppress
from contextvars import ContextVar
from pathlib import Path
from typing import BinaryIO

from lemas_tools.compression import open_compressed
from lemas_tools.errors import UsageError
from lemas_tools.files.paths import is_stdout, is_stream

_NO_SPACE_ERRNOS = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)

commit_hook: ContextVar[Callable[[Path, Path], None] | None] = ContextVar("commit_hook", default=None)
"""Called with the complete draft and its target before the rename. An exception cancels the write."""


def get_draft_path(path: Path) -> Path:
    """Return the temporary path to which `path` is written until it is complete."""
    target = path.resolve()
    return target.with_name(f"{target.name}.partial")


@contextmanager
def open_atomic_file(path: Path, *, keep_draft: bool = False) -> Iterator[BinaryIO]:
    """Write `path` through a locked draft. With `keep_draft`, the draft outlives an interrupted run."""
    if path.is_dir():
        raise UsageError(f"{path} is a directory; expected a file path")
    draft = get_draft_path(path)
    target = draft.with_suffix("")
    with _add_filename_to_errors(path), _open_locked_draft(draft, path) as file:
        if not keep_draft:
            file.truncate()
        try:
            copy_permissions(target, file, is_draft=True)
            yield file
            file.flush()
            os.fsync(file)
            if hook := commit_hook.get():
                hook(draft, target)
            copy_permissions(target, file)
            draft.replace(target)
        except BaseException:
            if not (keep_draft and os.fstat(file.fileno()).st_size):
                draft.unlink(missing_ok=True)
            raise


def copy_permissions(original: Path, file: BinaryIO, *, is_draft: bool = False) -> None:
    """Give `file` the mode and ownership of `original`, if that exists. A draft stays owner-writable."""
    try:
        status = original.stat()
    except FileNotFoundError:
        return
    # Only root may change the owner, and some file systems support none of the three calls.
    for owner, group in ((-1, status.st_gid), (status.st_uid, -1)):
        with suppress(OSError):
            os.fchown(file.fileno(), owner, group)
    with suppress(OSError):
        os.fchmod(file.fileno(), stat.S_IMODE(status.st_mode) | (0o600 if is_draft else 0))


@contextmanager
def _open_locked_draft(draft: Path, path: Path) -> Iterator[BinaryIO]:
    try:
        draft.parent.mkdir(parents=True, exist_ok=True)
        # Opened without truncating, since the draft may belong to a run in progress.
        descriptor = os.open(draft, os.O_RDWR | os.O_CREAT, 0o666)
    except OSError as error:
        raise OSError(error.errno, f"cannot be written ({error.strerror})", str(path)) from None
    with os.fdopen(descriptor, "r+b") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            # Another run may have renamed this file between `open` and `flock`.
            has_lock = os.path.samestat(os.fstat(descriptor), draft.stat())
        except (BlockingIOError, FileNotFoundError):
            has_lock = False
        if not has_lock:
            raise UsageError(f"another run is writing {path}")
        yield file


@contextmanager
def _add_filename_to_errors(output: object) -> Iterator[None]:
    """Set the `filename` of out-of-space errors, which the operating system omits."""
    try:
        yield
    except OSError as error:
        if error.errno in _NO_SPACE_ERRNOS and not error.filename:
            error.filename = str(output)
        raise


@contextmanager
def open_output(path: Path | None) -> Iterator[BinaryIO]:
    """Open an atomic file, compressed according to its suffix, or stdout for None and `-`.

    While stdout is open, `print` goes to stderr.
    """
    if path is None or is_stdout(path):
        stdout = sys.stdout.buffer
        with _add_filename_to_errors("stdout"), redirect_stdout(sys.stderr):
            yield stdout
            stdout.flush()
    else:
        with (
            _add_filename_to_errors(path),
            path.open("ab") if is_stream(path) else open_atomic_file(path) as file,
            open_compressed(file, path) as content,
        ):
            yield content
