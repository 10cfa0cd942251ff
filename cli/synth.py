import sys
from collections.abc import Collection
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from lemas_cli import generating, options

if TYPE_CHECKING:
    from lemas_tools.records.schema import Chunks

app = options.create_app()


@app.command()
@options.with_run_options
def synth(
    run: options.ModelRunOptions,
    inputs: Annotated[
        list[Path] | None,
        typer.Argument(
            help="JSONL manifests, or SRT or VTT files to dub. [default: -, stdin]", show_default=False
        ),
    ] = None,
    output: options.AudioOutput = None,
    output_directory: options.OutputDirectory = None,
    audio_format: options.AudioFormat = "wav",
    stream: Annotated[
        bool, typer.Option("--stream", help="Stream WAV to stdout by sentence. Records go only to -o.")
    ] = False,
    text: Annotated[
        str | None, typer.Option(metavar="TEXT", help="Text to synthesize, instead of a manifest.")
    ] = None,
    text_file: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Read --text from a text or Markdown file.")
    ] = None,
    lang: options.Lang = None,
    prompt: generating.Prompt = None,
    prompt_text: generating.PromptText = None,
    prompt_lang: generating.PromptLang = None,
    voice: Annotated[
        str | None, typer.Option(metavar="NAME", help="Stock voice of the light engine.")
    ] = None,
    cast: Annotated[
        list[str] | None, typer.Option(metavar="NAME=FILE", help="Prompt for one `speaker`. Repeatable.")
    ] = None,
    backing: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Mix over this recording's accompaniment, ducked.")
    ] = None,
    speed: Annotated[float | None, typer.Option(metavar="X", help="Speaking rate factor, 0.5 to 3.")] = None,
    duration: Annotated[
        float | None, typer.Option(metavar="SECONDS", help="Exact duration of each output.")
    ] = None,
    say: generating.Say = None,
    words: Annotated[bool, typer.Option("--words", help="Add word times.")] = False,
    subtitles: Annotated[
        Literal["srt", "vtt"] | None,
        typer.Option(case_sensitive=False, help="Write subtitles beside the audio."),
    ] = None,
    dry_run: Annotated[
        bool,
        typer.Option("--dry-run", help="Output normalized text, phonemes and durations, without audio."),
    ] = False,
    check: generating.Check = True,
    tries: generating.Tries = 3,
    best_of: generating.BestOf = 1,
    redo: Annotated[
        list[str] | None,
        typer.Option(metavar="N", help="Regenerate only sentence N (or `faults`) of synth's output."),
    ] = None,
    quality: generating.Quality = "authors",
    steps: generating.Steps = None,
    guidance: generating.Guidance = None,
    sway: generating.Sway = None,
    plain_mel: Annotated[
        bool, typer.Option("--plain-mel", help="Add the prosody embedding to the text only, not the mel.")
    ] = False,
    no_ref_audio: Annotated[
        bool, typer.Option("--no-ref-audio", help="Do not condition a flow model on the prompt's audio.")
    ] = False,
    model: options.Model = None,
    vocoder: generating.Vocoder = None,
    vocab: generating.Vocab = None,
    variant: generating.Variant = None,
    per_character: generating.PerCharacter = False,
    align_model: generating.AlignModel = None,
    asr_model: generating.AsrModel = None,
    speaker_model: generating.SpeakerModel = None,
) -> None:
    """Synthesize speech in a stock voice, or clone a prompt's.

    Each sentence is checked against its text and regenerated if words are skipped, repeated or inserted.
    Cloning a voice needs its owner's consent.
    """
    from lemas_tools.errors import UsageError
    from lemas_tools.files import is_stdout

    manifest, file = options.split_output(output)
    if stream and (output_directory or file or sys.stdout.isatty()):
        raise UsageError("--stream writes audio to a pipe, as in `| ffplay -`; it takes no -d or audio file")
    if stream and run.workers.is_parallel:
        raise UsageError("--stream is sequential; it takes no --jobs, --devices or --ray")
    prompts = generating.parse_assignments(cast, "--cast takes NAME=FILE, such as Anna=anna.wav")
    if inputs and text is None and not text_file and any(map(_is_subtitle_file, inputs)):
        source: Chunks = _read_dub_scripts(inputs, prompts, lang)
    else:
        source = _create_source(inputs or [], run.root, text, text_file, file)
    input_paths = [*getattr(source, "paths", ()), prompt, backing, *map(Path, prompts.values())]
    run.register_files(input_paths, manifest, directory=output_directory, audio_file=file)
    pronunciations = generating.parse_pronunciations(say)

    from lemas_tools.stages.synth import Synth
    from lemas_tools.synthesis.full import FullOptions
    from lemas_tools.synthesis.schedules import FlowSampling
    from lemas_tools.takes.selector import TakeOptions

    sampling = FlowSampling(quality, steps, guidance, sway)
    stage = run.build_stage(
        Synth,
        output_directory,
        file=file,
        stream=sys.stdout.buffer if stream else None,
        pronunciations=pronunciations,
        cast=prompts or None,
        takes=TakeOptions(check, tries, best_of, align_model, speaker_model),
        full=FullOptions(sampling, vocoder, vocab, variant, per_character, plain_mel, no_ref_audio),
    )
    if stream and not dry_run and is_stdout(manifest):
        manifest = Path("/dev/null")
    raise typer.Exit(run.run_stage(stage, source, manifest))


def _is_subtitle_file(path: Path) -> bool:
    return path.suffix.lower() in (".srt", ".vtt")


def _read_dub_scripts(inputs: list[Path], speaker_names: Collection[str], lang: str | None) -> "Chunks":
    from lemas_tools.errors import UsageError
    from lemas_tools.formats.dub_script import read_dub_script
    from lemas_tools.records.read import DerivedSource

    for path in inputs:
        if not (_is_subtitle_file(path) and path.is_file()):
            raise UsageError(f"{path} is not an existing .srt or .vtt file; dub subtitles on their own")
    return DerivedSource([[read_dub_script(path, speaker_names, lang)] for path in inputs], inputs)


def _create_source(
    inputs: list[Path], root: Path | None, text: str | None, text_file: Path | None, file: Path | None
) -> "Chunks":
    from lemas_tools.errors import UsageError
    from lemas_tools.records.read import DerivedSource, Source, is_audio

    if (text := options.read_text_option(text, text_file)) is None:
        source = Source(inputs, root)
        for path in source.paths:
            if path.suffix.lower() in (".txt", ".md") or is_audio(path) or path.is_dir():
                raise UsageError(
                    f"{path} is not a manifest; text goes in --text-file, and a voice in --prompt"
                )
        return source
    if inputs:
        raise UsageError("give a text or a manifest, not both; a voice goes in --prompt")
    if not text:
        raise UsageError("the text is empty")
    id_path = file or text_file
    chunks = [[({"id": id_path.stem} if id_path else {}) | {"text": text}]]
    return DerivedSource(chunks, [text_file]) if text_file else chunks
