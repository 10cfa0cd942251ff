from pathlib import Path
from typing import Annotated

import typer

from lemas_cli import options
from lemas_cli.diarize import Speakers

app = options.create_app()


@app.command()
@options.with_run_options
def align(
    run: options.ModelRunOptions,
    inputs: options.Inputs = None,
    output: options.Output = None,
    text: Annotated[
        str | None, typer.Option(metavar="TEXT", help="Transcript of a single audio file.")
    ] = None,
    text_file: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Read --text from a UTF-8 file.")
    ] = None,
    lang: options.Lang = None,
    segment: Annotated[
        bool,
        typer.Option("--segment", help="Split at sentences, pauses and speaker changes."),
    ] = False,
    segment_long: Annotated[
        bool, typer.Option("--segment-long", help="Like --segment, but only for records over --max-duration.")
    ] = False,
    min_duration: Annotated[
        float,
        typer.Option(min=0, metavar="SECONDS", help="Merge shorter segments where the speaker is the same."),
    ] = 1.5,
    max_duration: Annotated[
        float, typer.Option(min=2, metavar="SECONDS", help="Maximum segment duration.")
    ] = 30,
    speakers: Speakers = None,
    phones: Annotated[bool, typer.Option("--phones", help="Also add the time span of every phone.")] = False,
    paper: Annotated[
        bool, typer.Option("--paper", help="Plain search and unrefined CTC spans, as in the LEMAS paper.")
    ] = False,
    model: options.Model = None,
    asr_model: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="Whisper model for records without `text` or `lang`."),
    ] = None,
) -> None:
    """Add a time span and a score to every word.

    A record without text is transcribed first, and one without a language has it detected.
    """
    from lemas_tools.errors import UsageError
    from lemas_tools.records.read import Source, is_audio

    source = Source(inputs or [], run.root)
    run.register_files([*source.paths, text_file], output)
    if (transcript := options.read_text_option(text, text_file)) is not None:
        if len(source.paths) != 1 or not is_audio(source.paths[0]):
            raise UsageError("a transcript goes with exactly one audio file; for more, use a manifest")
        if not transcript:
            raise UsageError("the transcript is empty; omit it to transcribe the audio")

    from lemas_tools.stages.align import Align

    stage = run.build_stage(Align, longest_segment=max_duration)
    records = (
        source if transcript is None else [[record | {"text": transcript} for record in next(iter(source))]]
    )
    raise typer.Exit(run.run_stage(stage, records, output))
