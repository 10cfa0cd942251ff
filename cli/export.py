import os
from pathlib import Path
from typing import Annotated, Literal

import typer

from lemas_cli import options
from lemas_tools.errors import UsageError
from lemas_tools.formats.catalog import WRITERS

app = options.create_app()


@app.command()
@options.with_run_options
def export(
    run: options.RunOptions,
    inputs: options.Inputs = None,
    format_name: Annotated[
        str | None,
        typer.Option(
            "--format", "--to", metavar="NAME", help=f"{', '.join(WRITERS)}. [default: from -o's suffix]"
        ),
    ] = None,
    output: Annotated[
        Path | None,
        typer.Option(
            "--output", "-o", metavar="FILE", help="Output file; with -d, the manifest. [default: stdout]"
        ),
    ] = None,
    output_directory: Annotated[
        Path | None,
        typer.Option(
            "--dir",
            "-d",
            metavar="DIR",
            help="Write a data set, clips or a file per recording, and output the records.",
        ),
    ] = None,
    audio_format: Annotated[
        Literal["wav", "flac", "mp3"] | None,
        typer.Option(
            case_sensitive=False, help="Format of clips. [default: wav; parquet: flac; webdataset: mp3]"
        ),
    ] = None,
    sample_rate: Annotated[
        int | None,
        typer.Option(
            metavar="HZ", help="Sample rate of clips. [default: the layout's, or else the source's]"
        ),
    ] = None,
    mono: Annotated[bool, typer.Option("--mono", help="Downmix clips to one channel.")] = False,
    loudness: Annotated[
        float | None,
        typer.Option(metavar="LUFS", help="Normalize each clip, such as to -23, with peaks up to -1 dBFS."),
    ] = None,
    shard_size: Annotated[
        float | None, typer.Option(metavar="MB", help="Size of Parquet and tar shards. [default: 500]")
    ] = None,
    tempo: Annotated[
        float | None,
        typer.Option(metavar="BPM", help="Tempo of a score; note times are unchanged. [default: 120]"),
    ] = None,
    min_match: Annotated[
        float | None,
        typer.Option(
            min=0,
            max=1,
            metavar="X",
            help="Fail records whose `match` is lower. [default: 0.1 for timed text, else 0]",
        ),
    ] = None,
) -> None:
    """Write records in another format, as a data set for a trainer, or as audio clips.

    Segments of one recording are merged into one TextGrid, subtitle, MIDI, LRC or JSON file, on that
    recording's timeline. Records with an error are counted and not exported.
    """
    from lemas_tools.records.read import Source
    from lemas_tools.stages.export import choose_writer, open_export

    writer = choose_writer(format_name, None if output_directory else output)
    kind = ((output_directory and writer.directory_writer) or writer).kind
    if run.shard and kind == "document":
        raise UsageError("--shard would split a recording's segments, which this format gathers in one file")
    if run.shard and kind == "dataset":
        raise UsageError("--shard would split a data set, whose files list all records; omit it")
    source = Source(inputs or (), run.root)
    manifest = output if output_directory else Path(os.devnull)
    run.register_files(
        source.paths, manifest, [] if output_directory else [output], directory=output_directory
    )
    with open_export(
        writer,
        output,
        output_directory,
        audio_format=audio_format,
        sample_rate=sample_rate,
        mono=mono,
        loudness=loudness,
        shard_size=shard_size,
        tempo=tempo,
        min_match=min_match,
        force=run.force,
        inputs=source.paths,
    ) as stage:
        status = run.run_stage(stage, source, manifest)
    raise typer.Exit(status)
