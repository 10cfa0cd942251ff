from typing import Annotated

import typer

from lemas_cli import options

app = options.create_app()

Speakers = Annotated[
    int | None,
    typer.Option(min=1, metavar="N", help="Number of speakers in each record. [default: estimated]"),
]


@app.command()
@options.with_run_options
def diarize(
    run: options.ModelRunOptions,
    inputs: options.Inputs = None,
    output: options.Output = None,
    speakers: Speakers = None,
    link: Annotated[
        bool,
        typer.Option("--link", help="Give one person one ID across records. Keeps existing turns."),
    ] = False,
    model: options.Model = None,
) -> None:
    """Add speaker turns: who speaks when.

    Overlapping speech is two turns that overlap in time.
    """
    from lemas_tools.errors import UsageError
    from lemas_tools.records.read import Source

    if link and run.shard:
        raise UsageError(
            "--link must see every record, so it cannot be combined with --shard. Diarize the shards "
            "without it, then run `lemas diarize --link` on their manifests"
        )
    source = Source(inputs or [], run.root)
    run.register_files(source.paths, output)

    from lemas_tools.stages.diarize import Diarize

    raise typer.Exit(run.run_stage(run.build_stage(Diarize), source, output))
