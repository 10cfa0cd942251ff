"""The entry point. A subcommand's module is imported only when it is needed."""

import gc
import logging
import os
import signal
import sys
from importlib import import_module
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from lemas_tools import __version__
from lemas_tools.errors import LemasError, format_unexpected_error, traceback_log

COMMAND_MODULES = {
    "separate": "separate",
    "diarize": "diarize",
    "align": "align",
    "measure": "measure",
    "filter": "filter",
    "split": "split",
    "transcribe-notes": "transcribe_notes",
    "train": "train",
    "synth": "synth",
    "edit": "edit",
    "sing": "sing",
    "eval": "eval",
    "import": "import_",
    "export": "export",
    "models": "models",
}


def _enable_tracebacks(is_enabled: bool) -> None:
    if is_enabled:
        traceback_log.setLevel(logging.DEBUG)


def _parse_global_options(
    debug: Annotated[
        bool,
        typer.Option(
            "--debug",
            callback=_enable_tracebacks,
            is_eager=True,
            expose_value=False,
            help="Print the traceback of each unexpected error.",
        ),
    ] = False,
) -> None:
    """Options of every command. They act through their callbacks, so no command has a parameter for them."""


def _add_global_options(command: Any) -> None:
    options_app = typer.Typer(add_completion=False, rich_markup_mode=None)
    options_app.command()(_parse_global_options)
    options = typer.main.get_command(options_app).params
    for target in (command, *getattr(command, "commands", {}).values()):
        target.params = [*target.params, *options]


def _report_unexpected_error(error: Exception) -> int:
    traceback_log.debug("unexpected error", exc_info=error)
    logging.error("%s", format_unexpected_error(error))
    return 1


class LazyCommands(TyperGroup):
    def list_commands(self, ctx: Any) -> list[str]:
        return list(COMMAND_MODULES)

    def get_command(self, ctx: Any, cmd_name: str) -> Any:
        if cmd_name not in COMMAND_MODULES:
            return None
        command = typer.main.get_command(import_module(f"lemas_cli.{COMMAND_MODULES[cmd_name]}").app)
        command.name = cmd_name
        _add_global_options(command)
        return command

    def invoke(self, ctx: Any) -> Any:
        try:
            return super().invoke(ctx)
        except EOFError as error:  # Typer would take it for Ctrl-D at a prompt, and print "Aborted!"
            raise typer.Exit(_report_unexpected_error(error)) from None


app = typer.Typer(
    cls=LazyCommands,
    add_completion=False,
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)


def _print_version(is_requested: bool) -> None:
    if is_requested:
        print(f"lemas {__version__}")
        raise typer.Exit


@app.callback()
def lemas(
    ctx: typer.Context,
    version: Annotated[
        bool,
        typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version and exit."),
    ] = False,
) -> None:
    """Build speech and singing corpora, train on them, and clone, edit and sing voices.

    Commands read and write JSONL and chain with pipes.
    """
    # On a terminal, a message first clears the progress bar's line.
    clear_line = "\r\x1b[K" if sys.stderr.isatty() else ""
    logging.basicConfig(format=f"{clear_line}lemas {ctx.invoked_subcommand}: %(message)s", force=True)
    logging.getLogger("lemas_tools").setLevel(logging.INFO)
    traceback_log.setLevel(logging.NOTSET)


def run_command(arguments: list[str] | None = None) -> int:
    """Run a command line and return its exit status. An error is one stderr line, except under `--debug`."""
    try:
        app(arguments, prog_name="lemas")
    except SystemExit as exit_request:
        return exit_request.code if isinstance(exit_request.code, int) else 0
    except LemasError as error:
        logging.error("%s", error)
        return error.exit_status
    except OSError as error:
        traceback_log.debug("operating system error", exc_info=error)
        logging.error(
            "%s", f"{error.filename}: {error.strerror}" if error.filename else error.strerror or error
        )
        return 1
    except Exception as error:
        return _report_unexpected_error(error)
    return 0


def main() -> None:
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(128 + signal.SIGTERM))  # runs cleanup handlers
    gc.set_threshold(100_000)  # there are few reference cycles, and the default costs 10% of the time
    os.environ.setdefault("HF_HUB_VERBOSITY", "error")  # lemas reports retries and download failures itself
    status = run_command()
    for stream in (sys.stdout, sys.stderr):
        try:
            stream.flush()
        except OSError:
            continue  # the pipe's reader has closed it
    # Everything is written. A normal exit would wait for worker threads and for torch to unload.
    os._exit(status)
