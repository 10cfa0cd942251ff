"""A resumable command for tests to kill: `python -m tests.scale.job MANIFEST OUTPUT JOBS`."""

import sys
from pathlib import Path

from lemas_cli import main, options
from lemas_tools.records.read import Source
from lemas_tools.runner.workers import Workers
from tests.scale.stages import ScriptedStage

app = options.create_app()


@app.command()
def run_job(manifest: Path, output: Path, jobs: int):
    with Workers(jobs).start(
        ScriptedStage, seconds=0.001, event_log=manifest.with_name("event_log")
    ) as stage:
        sys.exit(options.RunOptions().run_stage(stage, Source([manifest]), output))


if __name__ == "__main__":
    main.app = app
    main.main()
