import json
import logging
import sys
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from lemas_cli import options

app = options.create_app()
log = logging.getLogger("lemas_tools.filter")

Strings = list[str] | None

_COMMAND_ONLY_PARAMETERS = {"inputs", "output", "rejects", "summary", "no_defaults"}


def _create_limit_option(help_text: str, default: str, metavar: str = "X") -> Any:
    return typer.Option(metavar=f"[KEY=]{metavar}", help=f"{help_text} [default: {default}]")


@app.command()
@options.with_run_options
def filter_records(
    run: options.RunOptions,
    inputs: options.Inputs = None,
    output: options.Output = None,
    rejects: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write rejected records, with rule and value.")
    ] = None,
    summary: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write the summary table as JSON.")
    ] = None,
    where: Annotated[
        Strings,
        typer.Option(metavar="EXPR", help="Keep only if true, as in 'lang == \"en\" and duration > 2'."),
    ] = None,
    unique: Annotated[
        Strings, typer.Option(metavar="FIELDS", help="Drop duplicates by id, text, audio, or FIELD,FIELD...")
    ] = None,
    min_match: Annotated[Strings, _create_limit_option("Text-audio match score.", "0.5")] = None,
    min_confidence: Annotated[
        Strings, _create_limit_option("Mean word score.", "by model; 0.3 for MMS")
    ] = None,
    min_duration: Annotated[Strings, _create_limit_option("Duration in seconds.", "0.5")] = None,
    max_duration: Annotated[Strings, _create_limit_option("Duration in seconds.", "30")] = None,
    min_words: Annotated[Strings, _create_limit_option("Number of aligned words.", "off")] = None,
    max_untranscribed: Annotated[
        Strings, _create_limit_option("Seconds of speech missing from the text.", "1")
    ] = None,
    max_pause: Annotated[Strings, _create_limit_option("Seconds between adjacent words.", "4")] = None,
    min_rate: Annotated[
        Strings, _create_limit_option("Characters per second; Han counts as 5.", "by language")
    ] = None,
    max_rate: Annotated[
        Strings, _create_limit_option("Characters per second; Han counts as 5.", "by language")
    ] = None,
    characters: Annotated[
        Strings,
        _create_limit_option(
            "Scripts besides Latin, as in Han,Greek; also any and emoji.", "by language", "NAMES"
        ),
    ] = None,
    max_symbols: Annotated[
        Strings, _create_limit_option("Fraction of characters that are symbols.", "0.2")
    ] = None,
    max_clipping: Annotated[Strings, _create_limit_option("Fraction of clipped samples.", "0.002")] = None,
    min_bandwidth: Annotated[Strings, _create_limit_option("Audio bandwidth in Hz.", "4500")] = None,
    max_music: Annotated[Strings, _create_limit_option("Fraction of the time with music.", "0.3")] = None,
    max_overlap: Annotated[Strings, _create_limit_option("Seconds of overlapping speech.", "0.2")] = None,
    max_second_voice: Annotated[Strings, _create_limit_option("Score of a speaker change.", "0.38")] = None,
    min_snr: Annotated[Strings, _create_limit_option("Signal-to-noise ratio in dB.", "18")] = None,
    min_loudness: Annotated[Strings, _create_limit_option("Loudness in LUFS.", "-50")] = None,
    min_dnsmos: Annotated[Strings, _create_limit_option("DNSMOS P.835 overall rating.", "2.6")] = None,
    skip: Annotated[Strings, typer.Option(metavar="RULES", help="Disable rules, as in rate,pause.")] = None,
    no_defaults: Annotated[bool, typer.Option("--no-defaults", help="Disable the default limits.")] = False,
    preset: Annotated[
        Literal["eval"] | None, typer.Option(help="Select an evaluation set as the LEMAS paper does.")
    ] = None,
    per_language: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="Records per language for --preset. [default: 500]")
    ] = None,
    lang: options.Lang = None,
) -> None:
    """Filter records by quality rules and expressions.

    Each limit takes a value or `off`, and can be repeated as KEY=VALUE for one source or language.
    A default limit passes a record that lacks its field; an explicit limit rejects it.
    The limits from --max-clipping to --min-dnsmos read the `quality` that `lemas measure` adds.
    """
    from lemas_tools.errors import UsageError
    from lemas_tools.files import open_output
    from lemas_tools.records.read import Source
    from lemas_tools.records.write import check_output_suffix, open_records
    from lemas_tools.stages.filter import Filter

    if per_language and not preset:
        raise UsageError("--per-language needs --preset eval")
    source = Source(inputs or (), run.root)
    run.register_files(source.paths, output, [rejects, summary])
    check_output_suffix(summary, "JSON", [".json"])

    with ExitStack() as stack:
        summary_file = stack.enter_context(open_output(summary)) if summary else None
        stage = Filter(
            defaults=not no_defaults,
            rejects=stack.enter_context(open_records(rejects)).write if rejects else None,
            **run.select_arguments(
                name for name in run.command_arguments if name not in _COMMAND_ONLY_PARAMETERS
            ),
        )
        status = run.run_stage(stage, source, output)
        if summary_file:
            report = stage.tally.as_json() | {"notes": stage.get_warnings() + stage.get_notes()}
            summary_file.write(json.dumps(report, indent=2).encode() + b"\n")

    if not run.quiet and stage.tally.languages:
        print(stage.tally.table(), file=sys.stderr)
    for note in stage.get_notes():
        log.info("%s", note)
    for warning in stage.get_warnings():
        log.warning("%s", warning)
    raise typer.Exit(status)
