"""The real command line, with `filter` replaced by a command that has bugs."""

import sys
from types import SimpleNamespace

from lemas_cli import main, options
from lemas_tools.runner.stage import Stage
from lemas_tools.runner.workers import Workers

app = options.create_app()


class UnpicklableError(Exception):
    def __init__(self, first, second):
        super().__init__(f"{first}\n{second}")


def raise_bug(kind):
    raise {"key": KeyError("typo"), "eof": EOFError("typo"), "unpicklable": UnpicklableError("typo", 2)}[kind]


class BuggyStage(Stage):
    name = "buggy"

    def __init__(self, load_error):
        if load_error:
            raise_bug(load_error)

    def apply(self, record):
        return raise_bug("key") if record["id"] == "bad" else [record]


@app.command()
def run_stage(jobs: int = 1, load_error: str = "", quiet: options.Quiet = False):
    with Workers(jobs).start(BuggyStage, load_error) as stage:
        sys.exit(options.RunOptions().run_stage(stage, [[{"id": "bad"}, {"id": "good"}]], None))


def run_command():
    sys.modules["lemas_cli.filter"] = SimpleNamespace(app=app)
    main.main()
