from itertools import chain, islice
from pathlib import Path
from typing import Annotated

import typer

from lemas_cli import options

app = options.create_app()


@app.command()
@options.with_run_options
def transcribe_notes(
    run: options.ModelRunOptions,
    inputs: options.Inputs = None,
    output: options.Output = None,
    output_directory: options.OutputDirectory = None,
    text: Annotated[str | None, typer.Option(metavar="TEXT", help="Lyrics of a single recording.")] = None,
    text_file: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Read --text from a UTF-8 text or LRC file.")
    ] = None,
    reference_lyrics: Annotated[
        bool,
        typer.Option(
            "--reference-lyrics",
            help="Run ASR, correct its errors from the lyrics, and mark other mismatches.",
        ),
    ] = False,
    no_lyrics: Annotated[bool, typer.Option("--no-lyrics", help="Notes only, as for humming.")] = False,
    fill_words: Annotated[
        bool, typer.Option("--fill-words", help="Start notes at the consonant, not at the vowel.")
    ] = False,
    lang: options.Lang = None,
    whole: Annotated[
        bool, typer.Option("--whole", help="Output one record per song, not per phrase.")
    ] = False,
    merge: Annotated[
        float | None,
        typer.Option(min=0, metavar="SECONDS", help="Merge phrases into records up to this duration."),
    ] = None,
    picture: Annotated[
        bool, typer.Option("--picture", help="Also plot each record's F0 and notes as SVG.")
    ] = False,
    tempo: Annotated[float, typer.Option(metavar="BPM", help="MIDI tempo; note times are unchanged.")] = 120,
    model: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="Note model: segmenter, rosvot, or a ROSVOT directory."),
    ] = None,
    pitch_model: Annotated[
        str | None, typer.Option(metavar="NAME", help="swift-f0, rmvpe, or an RMVPE checkpoint.")
    ] = None,
    align_model: Annotated[str | None, typer.Option(metavar="NAME", help="CTC model for word times.")] = None,
    asr_model: Annotated[
        str | None,
        typer.Option(
            metavar="NAME", help="A Whisper model, or `paper` for Paraformer, Parakeet and SenseVoice."
        ),
    ] = None,
) -> None:
    """Transcribe singing into phrases with lyrics, notes, F0 and MIDI.

    Expects a solo vocal: run `lemas separate` first. Given lyrics are aligned; otherwise ASR runs.
    """
    from lemas_tools.errors import UsageError
    from lemas_tools.records.read import Source

    source = Source(inputs or [], run.root)
    run.register_files([*source.paths, text_file], output, directory=output_directory)
    if output_directory is None:
        raise UsageError("an output directory is required for the F0 and MIDI files: -d DIR")
    chunks_with_lyrics = None
    if (lyrics := options.read_text_option(text, text_file)) is not None:
        if no_lyrics:
            raise UsageError("give lyrics or --no-lyrics, not both")
        if not lyrics:
            raise UsageError("the lyrics are empty; omit them to run ASR")
        # A pipe from `separate` is accepted too, if it has exactly one record.
        records = list(islice(chain.from_iterable(source), 2))
        if len(records) != 1:
            raise UsageError("lyrics go with exactly one recording; for more, put `text` in a manifest")
        records[0].pop("words", None)
        records[0]["text"] = lyrics
        chunks_with_lyrics = [records]

    from lemas_tools.stages.transcribe_notes import TranscribeNotes

    stage = run.build_stage(TranscribeNotes, folder=output_directory)
    raise typer.Exit(run.run_stage(stage, chunks_with_lyrics or source, output))
