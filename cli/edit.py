from itertools import chain, islice
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from lemas_cli import generating, options
from lemas_cli.pair_option import ReplacePairCommand, parse_replace_pairs

if TYPE_CHECKING:
    from lemas_tools.records.schema import Chunks

app = options.create_app()


@app.command(cls=ReplacePairCommand)
@options.with_run_options
def edit(
    run: options.ModelRunOptions,
    inputs: options.Inputs = None,
    output: options.AudioOutput = None,
    output_directory: options.OutputDirectory = None,
    audio_format: options.AudioFormat = "wav",
    text: Annotated[
        str | None,
        typer.Option(metavar="TEXT", help="Transcript of a single audio file. [default: from ASR]"),
    ] = None,
    text_file: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Read --text from a UTF-8 file.")
    ] = None,
    new_text: Annotated[
        str | None, typer.Option(metavar="TEXT", help="Full transcript after the edit.")
    ] = None,
    new_text_file: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Read --new-text from a UTF-8 file.")
    ] = None,
    replace: Annotated[
        list[str] | None,
        typer.Option(metavar="OLD NEW", help="Replace whole words; an empty NEW deletes them. Repeatable."),
    ] = None,
    occurrence: Annotated[
        str | None,
        typer.Option(metavar="N|all", help="Occurrence to replace, if OLD occurs more than once."),
    ] = None,
    remove_fillers: Annotated[
        bool,
        typer.Option("--remove-fillers", help="Cut out um, uh and the like, also if the text omits them."),
    ] = False,
    max_pause: Annotated[
        float | None, typer.Option(metavar="SECONDS", help="Shorten longer pauses to this length.")
    ] = None,
    cut: Annotated[
        list[str] | None,
        typer.Option(metavar="START-END", help="Cut out a span, as in 12.5-14 or 1:02-1:05. Repeatable."),
    ] = None,
    lang: options.Lang = None,
    say: generating.Say = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Output the edits and their times, without audio.")
    ] = False,
    editor: Annotated[
        Literal["codec", "infill", "light"] | None,
        typer.Option(
            case_sensitive=False,
            help="LEMAS-Edit, LEMAS-TTS, or splicing with the light engine. [default: by tier and language]",
        ),
    ] = None,
    check: generating.Check = True,
    tries: generating.Tries = 3,
    best_of: generating.BestOf = 1,
    quality: generating.Quality = "authors",
    steps: generating.Steps = None,
    guidance: generating.Guidance = None,
    sway: generating.Sway = None,
    model: options.Model = None,
    vocoder: generating.Vocoder = None,
    vocab: generating.Vocab = None,
    variant: generating.Variant = None,
    per_character: generating.PerCharacter = False,
    align_model: generating.AlignModel = None,
    asr_model: generating.AsrModel = None,
    speaker_model: generating.SpeakerModel = None,
) -> None:
    """Change the words of a recording or cut parts out, and keep all other samples.

    Pass --new-text, --replace, --remove-fillers, --max-pause, --cut, or records with `new_text`.
    Changing what someone says needs their consent.
    """
    from lemas_tools.errors import UsageError
    from lemas_tools.records.read import Source, is_audio

    source, (manifest, file) = Source(inputs or [], run.root), options.split_output(output)
    run.register_files(
        [*source.paths, text_file, new_text_file], manifest, directory=output_directory, audio_file=file
    )
    if new_text is not None and new_text_file:
        raise UsageError("give --new-text or --new-text-file, not both")
    text_by_field = {
        "text": options.read_text_option(text, text_file),
        "new_text": options.read_text_option(new_text, new_text_file),
    }
    texts = {name: value for name, value in text_by_field.items() if value is not None}
    is_single_file = len(source.paths) == 1 and is_audio(source.paths[0])
    if "text" in texts and not is_single_file:
        raise UsageError("a transcript goes with exactly one audio file; for more, use a manifest")
    phrases = parse_replace_pairs(replace)
    if "new_text" in texts and replace:
        raise UsageError("give --new-text or --replace, not both")
    if is_single_file and not (
        texts.get("new_text") or replace or remove_fillers or cut or max_pause is not None
    ):
        raise UsageError(
            "say what to change: --new-text, --replace OLD NEW, --remove-fillers, --max-pause or --cut"
        )
    records = _update_single_record(source, texts) if texts else source
    pronunciations = generating.parse_pronunciations(say)

    from lemas_tools.stages.edit import Edit
    from lemas_tools.synthesis.full import FullOptions
    from lemas_tools.synthesis.schedules import FlowSampling
    from lemas_tools.takes.selector import TakeOptions

    stage = run.build_stage(
        Edit,
        output_directory,
        file=file,
        replace=phrases,
        occurrence=occurrence and occurrence.lower(),
        pronunciations=pronunciations,
        takes=TakeOptions(check, tries, best_of, align_model, speaker_model),
        full=FullOptions(
            FlowSampling(quality, steps, guidance, sway), vocoder, vocab, variant, per_character
        ),
    )
    raise typer.Exit(run.run_stage(stage, records, manifest))


def _update_single_record(source: "Chunks", texts: dict[str, str]) -> "Chunks":
    from lemas_tools.errors import UsageError

    records = list(islice(chain.from_iterable(source), 2))
    if len(records) > 1:
        raise UsageError("--new-text goes with one recording; for more, give each record a `new_text`")
    return [[record | texts for record in records]]
