"""User-facing errors. Each has an exit status and a message that needs no traceback."""

import logging

traceback_log = logging.getLogger("lemas_tools.traceback")
"""Receives the tracebacks of unexpected errors at level DEBUG, which `--debug` enables."""


def format_unexpected_error(error: BaseException) -> str:
    """Return a one-line description of an exception that lemas does not raise on purpose."""
    summary = " ".join(f"{type(error).__name__}: {error}".split()).removesuffix(":")
    return f"{summary} (unexpected error; run with --debug for the traceback)"


class LemasError(Exception):
    """A fatal error: the run stops."""

    exit_status = 1


class UsageError(LemasError):
    """An option or a whole input is invalid."""

    exit_status = 2


class UnavailableError(LemasError):
    """A model or a device is not available."""

    exit_status = 3


class RecordError(LemasError):
    """One record cannot be processed. The runner reports it under `code` and continues."""

    def __init__(self, code: str, message: str) -> None:
        super().__init__(code, message)
        self.code = code
        self.message = message

    def __str__(self) -> str:
        return self.message
