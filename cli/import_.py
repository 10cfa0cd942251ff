import sys
from pathlib import Path
from typing import Annotated

import typer

from lemas_cli import options
from lemas_tools.errors import UsageError
from lemas_tools.formats.catalog import READERS

app = options.create_app()


@app.command()
@options.with_run_options
def import_(
    run: options.RunOptions,
    inputs: Annotated[
        list[Path] | None,
        typer.Argument(help="Directories, tables, manifests, subtitles or scores. [default: -, stdin]"),
    ] = None,
    format_name: Annotated[
        str | None,
        typer.Option(
            "--format", "--from", metavar="NAME", help=f"{', '.join(READERS)}. [default: from the input]"
        ),
    ] = None,
    output: options.Output = None,
    column: Annotated[
        list[str] | None,
        typer.Option(
            metavar="FIELD=COLUMN", help="Map a column to a field, by name or, with no header, by number."
        ),
    ] = None,
    audio: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE", help="Audio of subtitles, labels or a score. [default: the file beside the input]"
        ),
    ] = None,
    track: Annotated[
        str | None,
        typer.Option(metavar="N|NAME", help="Track or part of a score. [default: the track with lyrics]"),
    ] = None,
    verse: Annotated[
        int | None,
        typer.Option(
            metavar="N", help="Verse of a score, from 1. [default: the first, and the next on each repeat]"
        ),
    ] = None,
    encoding: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="Encoding of subtitles or lyrics, such as gbk. [default: utf-8]"),
    ] = None,
    output_directory: Annotated[
        Path | None,
        typer.Option(
            "--dir",
            "-d",
            metavar="DIR",
            help="Directory for extracted files. [default: audio, channels and f0, beside -o]",
        ),
    ] = None,
    lang: options.Lang = None,
    speaker: Annotated[
        str | None, typer.Option(metavar="NAME", help="Speaker of records without `speaker`.")
    ] = None,
    speaker_from_directory: Annotated[
        bool, typer.Option("--speaker-from-folder", help="Use the audio's directory as the speaker.")
    ] = False,
    source: Annotated[
        str | None, typer.Option(metavar="NAME", help="Corpus name of records without `source`.")
    ] = None,
) -> None:
    """Convert a corpus in another format to records.

    Reads directories of audio with .txt or .lab files; Parquet, WebDataset, F5-TTS, Kaldi and DiffSinger data
    sets; CSV and TSV (LJSpeech, Common Voice); LEMAS-Dataset, NeMo and Lhotse manifests; TextGrid and RTTM;
    SRT, VTT, ASS and LRC; and MIDI, MusicXML, UST, USTX, UltraStar and SoulX-Singer scores.
    """
    from lemas_tools.formats.fields import parse_columns
    from lemas_tools.formats.inputs import ReadOptions
    from lemas_tools.records.write import get_manifest_directory
    from lemas_tools.runner.stage import PassThrough
    from lemas_tools.stages.import_ import import_chunks

    if not inputs and sys.stdin.isatty():
        raise UsageError("no input: name a directory, a table, a manifest, subtitles or a score")
    paths = inputs or [Path("-")]
    run.register_files([*paths, audio], output)
    columns, base_directory = parse_columns(column or []), get_manifest_directory(output) or Path()
    f0, channels, clips = (output_directory or base_directory / name for name in ("f0", "channels", "audio"))
    read_options = ReadOptions(
        *(lang, speaker, source, speaker_from_directory, run.root, audio, columns, track, encoding),
        folder=f0,
        channel_directory=channels,
        audio_directory=clips,
        force=run.force,
        verse=verse,
    )
    chunks = import_chunks(paths, format_name, read_options)
    raise typer.Exit(run.run_stage(PassThrough("import"), chunks, output))
