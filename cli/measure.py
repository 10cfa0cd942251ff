from typing import Annotated

import typer

from lemas_cli import options

app = options.create_app()


@app.command()
@options.with_run_options
def measure(
    run: options.ModelRunOptions,
    inputs: options.Inputs = None,
    output: options.Output = None,
    skip: Annotated[
        list[str] | None,
        typer.Option(metavar="NAMES", help="Leave out any of music, overlap, second_voice and dnsmos."),
    ] = None,
) -> None:
    """Measure the audio quality of each record.

    Adds `quality`: SNR, clipping, bandwidth, loudness, music, overlapping speech, a second voice and DNSMOS.
    `lemas filter` has default limits on them.
    """
    from lemas_tools.records.read import Source

    source = Source(inputs or [], run.root)
    run.register_files(source.paths, output)

    from lemas_tools.stages.measure import Measure

    raise typer.Exit(run.run_stage(run.build_stage(Measure), source, output))
