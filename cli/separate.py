from typing import Annotated

import typer

from lemas_cli import options

app = options.create_app()


@app.command()
@options.with_run_options
def separate(
    run: options.ModelRunOptions,
    inputs: options.Inputs = None,
    output: options.AudioOutput = None,
    output_directory: options.OutputDirectory = None,
    audio_format: options.AudioFormat = "wav",
    dereverb: Annotated[
        bool | None,
        typer.Option(
            "--dereverb/--no-dereverb",
            show_default=False,
            help="Move the vocal's reverberation to the accompaniment. [default: on in the full tier]",
        ),
    ] = None,
    if_music: Annotated[
        bool, typer.Option("--if-music", help="Separate only where there is music; pass other records on.")
    ] = False,
    model: options.Model = None,
    dereverb_model: Annotated[
        str | None, typer.Option(metavar="NAME", help="Mel-Band RoFormer model for dereverberation.")
    ] = None,
) -> None:
    """Split songs into a vocal and an accompaniment.

    Each output record's `audio` is the vocal stem. The two stems sum to the mixture.
    """
    from lemas_tools.records.read import Source

    source = Source(inputs or [], run.root)
    manifest, file = options.split_output(output)
    run.register_files(source.paths, manifest, directory=output_directory, audio_file=file)

    from lemas_tools.stages.separate import Separate

    stage = run.build_stage(Separate, output_directory, file=file)
    raise typer.Exit(run.run_stage(stage, source, manifest))
