import os
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from lemas_cli import generating, options
from lemas_cli.pair_option import ReplacePairCommand, parse_replace_pairs

app = options.create_app()

_LYRICS_SUFFIXES = (".txt", ".lrc")


def _create_model_option(help_text: str) -> Any:
    return typer.Option(metavar="NAME", help=help_text)


@app.command(cls=ReplacePairCommand)
@options.with_run_options
def sing(
    run: options.ModelRunOptions,
    inputs: Annotated[
        list[Path] | None,
        typer.Argument(
            help="Scores (MIDI, MusicXML, UST, USTX, DiffSinger, UltraStar), SoulX-Singer JSON, or "
            "manifests; with --cover, songs. [default: -, stdin]",
            show_default=False,
        ),
    ] = None,
    output: options.AudioOutput = None,
    output_directory: options.OutputDirectory = None,
    audio_format: options.AudioFormat = "wav",
    cover: Annotated[
        bool, typer.Option("--cover", help="Replace the singer of a recording, keeping the accompaniment.")
    ] = False,
    lyrics: Annotated[
        str | None,
        typer.Option(metavar="TEXT|FILE", help="New or edited lyrics; with --cover, the original lyrics."),
    ] = None,
    replace: Annotated[
        list[str] | None,
        typer.Option(metavar="OLD NEW", help="Replace words of the lyrics; the others stay. Repeatable."),
    ] = None,
    vowel: Annotated[
        str | None, typer.Option(metavar="SYLLABLE", help="Syllable for every note, such as la or ooh.")
    ] = None,
    lang: options.Lang = None,
    control: Annotated[
        Literal["score", "melody"] | None,
        typer.Option(
            case_sensitive=False,
            help="Condition on notes or on an F0 contour. [default: score; with --cover, melody]",
        ),
    ] = None,
    transpose: Annotated[
        int | None,
        typer.Option(
            metavar="SEMITONES", help="Pitch shift, of the backing too. [default: octaves to fit the voice]"
        ),
    ] = None,
    tempo: Annotated[
        str | None, typer.Option(metavar="BPM|N%", help="Tempo of a score. [default: as written]")
    ] = None,
    start: Annotated[
        str | None, typer.Option(metavar="TIME", help="Sing from this time: seconds or M:SS.")
    ] = None,
    end: Annotated[str | None, typer.Option(metavar="TIME", help="Sing up to this time.")] = None,
    backing: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Mix the vocal with this track, at its loudness.")
    ] = None,
    verse: Annotated[
        int | None,
        typer.Option(
            metavar="N", help="Verse to sing, from 1. [default: the first, and the next on each repeat]"
        ),
    ] = None,
    track: Annotated[
        str | None,
        typer.Option(metavar="NAME|N", help="Track or part of a score. [default: the one with lyrics]"),
    ] = None,
    encoding: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="Encoding of a score's lyrics, such as gbk. [default: utf-8]"),
    ] = None,
    prompt: generating.Prompt = None,
    prompt_text: generating.PromptText = None,
    prompt_lang: generating.PromptLang = None,
    prompt_notes: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Score of the prompt, in any input format. [default: transcribed]"),
    ] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Output the notes, without audio.")] = False,
    check: Annotated[
        bool | None,
        typer.Option(
            "--check/--no-check",
            show_default=False,
            help="Check each take against the lyrics, and regenerate it on errors. [default: on]",
        ),
    ] = None,
    tries: generating.Tries = 3,
    best_of: Annotated[
        int | None,
        typer.Option(metavar="N", help="Generate N takes and keep the best. [default: 1; with --cover, 2]"),
    ] = None,
    redo: Annotated[
        list[str] | None,
        typer.Option(
            metavar="N|M:SS", help="With --cover, regenerate this entry of `pieces`, by number or time."
        ),
    ] = None,
    quality: generating.Quality = "authors",
    steps: generating.Steps = None,
    guidance: generating.Guidance = None,
    model: options.Model = None,
    sing_model: Annotated[
        str | None, _create_model_option("Singing model for --replace with --cover.")
    ] = None,
    separate_model: Annotated[
        str | None, _create_model_option("Source separation model for --cover.")
    ] = None,
    dereverb_model: Annotated[str | None, _create_model_option("Dereverberation model for --cover.")] = None,
    pitch_model: Annotated[
        str | None, _create_model_option("swift-f0, rmvpe, or an RMVPE checkpoint.")
    ] = None,
    notes_model: Annotated[
        str | None, _create_model_option("segmenter, rosvot, or a ROSVOT directory.")
    ] = None,
    align_model: generating.AlignModel = None,
    asr_model: generating.AsrModel = None,
    speaker_model: generating.SpeakerModel = None,
) -> None:
    """Sing a score or a melody, or cover a whole song in another voice.

    The vocal starts at the song's time zero. In the light tier it is a guide vocal, and needs no prompt.
    Cloning a voice needs its owner's consent.
    """
    from lemas_tools.errors import UsageError
    from lemas_tools.records.read import DerivedSource, Source
    from lemas_tools.singing.request import TuneOptions
    from lemas_tools.singing.songs import read_songs

    manifest, file = options.split_output(output)
    if cover and (dry_run or check):
        raise UsageError("--dry-run and --check are for scores; a cover's takes are scored by their pitch")
    if not cover and (redo or sing_model or separate_model or dereverb_model):
        raise UsageError("--redo, --sing-model, --separate-model and --dereverb-model go with --cover")
    paths, lyrics_file = inputs or [], _get_lyrics_path(lyrics)
    source: Source | DerivedSource = Source(paths, run.root)
    input_paths = [*source.paths, prompt, prompt_notes, lyrics_file, backing]
    run.register_files(input_paths, manifest, directory=output_directory, audio_file=file)
    if not cover:
        source = DerivedSource(([song] for song in read_songs(*paths, root=run.root)), paths)
    lyrics = options.read_text_option(None if lyrics_file else lyrics, lyrics_file)
    tune = TuneOptions(
        lang,
        lyrics,
        vowel,
        control,
        transpose,
        track,
        encoding,
        verse,
        parse_replace_pairs(replace),
        tempo,
        start,
        end,
    )
    if dry_run:
        from lemas_tools.stages.sing_notes import SingNotes

        raise typer.Exit(run.run_stage(SingNotes(tune), source, manifest))

    from lemas_tools.singing.analysis_models import AnalysisModelNames
    from lemas_tools.stages.cover import DEFAULT_BEST_OF, Cover
    from lemas_tools.stages.sing import Sing
    from lemas_tools.synthesis.schedules import FlowSampling
    from lemas_tools.takes.selector import TakeOptions

    best_of = (DEFAULT_BEST_OF if cover else 1) if best_of is None else best_of
    is_aligner_required = bool(check or align_model or best_of > 1)
    takes = TakeOptions(
        cover or check is not False, tries, best_of, align_model, speaker_model, is_aligner_required
    )
    stage = run.build_stage(
        Cover if cover else Sing,
        output_directory,
        file=file,
        tune=tune,
        takes=takes,
        sampling=FlowSampling(quality, steps, guidance),
        analysis_models=AnalysisModelNames(pitch_model, notes_model, asr_model),
    )
    raise typer.Exit(run.run_stage(stage, source, manifest))


def _get_lyrics_path(lyrics: str | None) -> Path | None:
    """Return `--lyrics` as a path if it is a file, or has a lyrics suffix even though the file is missing."""
    is_file = lyrics and (os.path.isfile(lyrics) or lyrics.lower().endswith(_LYRICS_SUFFIXES))  # noqa: PTH113
    return Path(lyrics) if lyrics and is_file else None
