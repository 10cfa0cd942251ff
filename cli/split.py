import sys
from typing import Annotated

import typer

from lemas_cli import options

app = options.create_app()


@app.command()
@options.with_run_options
def split(
    run: options.RunOptions,
    inputs: options.Inputs = None,
    output: options.Output = None,
    dev: Annotated[
        str, typer.Option(metavar="SIZE", help="Size of the dev set: a fraction, or a duration such as 2h.")
    ] = "0.05",
    test: Annotated[str, typer.Option(metavar="SIZE", help="Size of the test set, like --dev.")] = "0.05",
    by: Annotated[
        str, typer.Option(metavar="FIELDS", help="Fields whose values never occur in two sets.")
    ] = "speaker,recording",
    stratify: Annotated[
        str, typer.Option(metavar="FIELD", help="Divide each value of this field alike; or none.")
    ] = "lang",
    seed: options.Seed = 0,
) -> None:
    """Assign records to train, dev and test sets.

    No speaker or source recording is in two sets. The result does not depend on the order of the input.
    """
    from lemas_tools.records.read import Source
    from lemas_tools.stages.split import Split

    source = Source(inputs or (), run.root)
    run.register_files(source.paths, output)
    stage = Split(dev=dev, test=test, by=by, stratify=stratify, seed=seed)
    status = run.run_stage(stage, source, output)
    if not run.quiet:
        print(stage.format_table(), file=sys.stderr)
    raise typer.Exit(status)
