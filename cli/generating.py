"""Options shared by `synth`, `edit` and `sing`."""

from pathlib import Path
from typing import Annotated, Literal

import typer

Prompt = Annotated[
    Path | None, typer.Option(metavar="FILE", help="Reference audio of the voice, for records without one.")
]
PromptText = Annotated[
    str | None, typer.Option(metavar="TEXT", help="Transcript of the prompt. [default: from ASR]")
]
PromptLang = Annotated[
    str | None, typer.Option(metavar="CODE", help="Language of the prompt. [default: detected]")
]
Say = Annotated[
    list[str] | None,
    typer.Option(metavar="WORD=AS", help="Pronounce a word as a respelling, /IPA/ or pinyin. Repeatable."),
]
Check = Annotated[bool, typer.Option(help="Check each take against the text, and regenerate it on errors.")]
Tries = Annotated[int, typer.Option(metavar="N", help="Maximum number of takes until one passes the check.")]
BestOf = Annotated[int, typer.Option(metavar="N", help="Generate N takes and keep the highest-scoring one.")]
AlignModel = Annotated[
    str | None, typer.Option(metavar="NAME", help="CTC model for take checks and word times.")
]
AsrModel = Annotated[str | None, typer.Option(metavar="NAME", help="Whisper model for missing transcripts.")]
SpeakerModel = Annotated[str | None, typer.Option(metavar="NAME", help="Speaker encoder for --best-of.")]
Quality = Annotated[
    Literal["authors", "balanced", "fast", "draft"],
    typer.Option(case_sensitive=False, help="Flow sampling preset, from most steps to fewest."),
]
Steps = Annotated[int | None, typer.Option(metavar="N", help="Number of flow steps. [default: by --quality]")]
Guidance = Annotated[
    float | None, typer.Option(metavar="X", help="Classifier-free guidance strength. [default: the authors']")
]
Sway = Annotated[
    float | None,
    typer.Option(
        metavar="X",
        help="Sway sampling coefficient: concentrates flow steps near t=0. [default: the authors']",
    ),
]
Vocoder = Annotated[
    str | None,
    typer.Option(
        metavar="NAME", help="Vocos model, or griffin-lim. [default: Vocos beside --model, else from the hub]"
    ),
]
Vocab = Annotated[
    Path | None, typer.Option(metavar="FILE", help="Vocabulary file. [default: vocab.txt beside the model]")
]
Variant = Annotated[
    Literal["v0", "v1"] | None,
    typer.Option(case_sensitive=False, help="F5-TTS version of a checkpoint without a YAML config."),
]
PerCharacter = Annotated[
    bool,
    typer.Option("--per-character", help="Tokenize by character, for F5-TTS fine-tunes without pinyin."),
]


def parse_pronunciations(entries: list[str] | None) -> dict[str, str]:
    """Parse the `WORD=AS` values of `--say` into a mapping from word to pronunciation."""
    return parse_assignments(entries, "--say takes WORD=AS, such as SQL=sequel")


def parse_assignments(entries: list[str] | None, error_message: str) -> dict[str, str]:
    """Parse the `NAME=VALUE` values of a repeatable option."""
    from lemas_tools.errors import UsageError

    pairs = [entry.partition("=")[::2] for entry in entries or ()]
    if not all(name.strip() and value.strip() for name, value in pairs):
        raise UsageError(error_message)
    return {name.strip(): value.strip() for name, value in pairs}
