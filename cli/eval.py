import json
import logging
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from lemas_cli import options
from lemas_tools.errors import UsageError

app = options.create_app()
log = logging.getLogger("lemas_tools.eval")


def _create_file_option(help_text: str) -> Any:
    return typer.Option(metavar="FILE", help=help_text)


@app.command()
@options.with_run_options
def eval_(
    run: options.ModelRunOptions,
    inputs: Annotated[
        list[Path] | None,
        typer.Argument(
            help="JSONL manifests, audio files, directories or Seed-TTS lists. [default: -, stdin]",
            show_default=False,
        ),
    ] = None,
    output: options.Output = None,
    metrics: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAMES",
            help="wer, sim, mos, ffe, mcd, timing, notes, sdr, der, or none; on request also cer, stoi, "
            "dnsmos, utmos, singmos and sheet. [default: what each record allows]",
        ),
    ] = None,
    preset: Annotated[
        Literal["lemas", "seed-tts", "soulx-singer"],
        typer.Option(case_sensitive=False, help="Protocol: metrics, text normalization and averaging."),
    ] = "lemas",
    generated: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Directory with a NAME.wav per line of Seed-TTS lists.")
    ] = None,
    require: Annotated[
        list[str] | None,
        typer.Option(
            metavar="CONDITION",
            help="Exit with 1 unless true, as in 'wer<=0.05', 'wer[lang=de]<=0.1', 'max(wer)<=0.5', "
            "'faults==0' or 'wer<=baseline+0.01'. Repeatable.",
        ),
    ] = None,
    baseline: Annotated[
        Path | None, _create_file_option("Earlier eval output, compared by record ID.")
    ] = None,
    by: Annotated[
        list[str] | None,
        typer.Option(metavar="FIELD", help="Group the summary by this field, or by A+B. [default: lang]"),
    ] = None,
    summary: Annotated[
        Path | None, _create_file_option("Write metrics, intervals, counts and models as JSON.")
    ] = None,
    markdown: Annotated[Path | None, _create_file_option("Write the summary as Markdown.")] = None,
    junit: Annotated[Path | None, _create_file_option("Write the --require results as JUnit XML.")] = None,
    html: Annotated[
        Path | None, _create_file_option("Write a report of distributions and the worst records.")
    ] = None,
    lang: options.Lang = None,
    asr_model: Annotated[
        str | None, typer.Option("--asr-model", "--model", metavar="NAME", help="Whisper model for wer.")
    ] = None,
    speaker_model: Annotated[
        str | None,
        typer.Option(
            metavar="NAME",
            help="For sim: ecapa, wavlm-sv, resemblyzer, a hub ID, a directory or wavlm_large_finetune.pth.",
        ),
    ] = None,
    singmos_model: Annotated[str | None, _create_file_option("SingMOS-Pro checkpoint for singmos.")] = None,
    sheet_model: Annotated[str | None, _create_file_option("Sheet checkpoint for sheet.")] = None,
    utmos_model: Annotated[str | None, _create_file_option("UTMOS checkpoint for utmos.")] = None,
) -> None:
    """Score speech, singing, word times, speaker turns, notes and stems.

    Each record gains `metrics`. An output that failed or is missing is counted, and never as a success.
    """
    from lemas_tools.evaluation import render
    from lemas_tools.files import open_output
    from lemas_tools.records.read import read_records
    from lemas_tools.records.write import check_output_suffix
    from lemas_tools.stages.eval import Eval

    reports = [path for path in (summary, markdown, junit, html) if path]
    if directory := next(filter(Path.is_dir, reports), None):
        raise UsageError(f"{directory} is a directory; name a file")
    source = _create_source(inputs or [], generated, run.root)
    manifests = getattr(source, "paths", inputs or [])
    run.register_files([*manifests, baseline], output, reports)
    check_output_suffix(summary, "JSON", [".json"])
    check_output_suffix(markdown, "Markdown", [".md"])
    check_output_suffix(junit, "JUnit XML", [".xml"])
    check_output_suffix(html, "HTML", [".html"])
    html_report = None
    if html:
        from lemas_tools.report.page import Report

        html_report = Report(", ".join(path.name for path in inputs or []) or "lemas eval")
    stage = run.build_stage(
        Eval,
        baseline=read_records(baseline) if baseline else None,
        watch=html_report.add if html_report else None,
    )
    try:
        status = run.run_stage(stage, source, output)
    except typer.Exit:
        if require:
            log.error("the output pipe was closed early, so no requirement was checked")
        raise typer.Exit(bool(require)) from None

    results = stage.summary()
    texts = (
        (summary, json.dumps(results, indent=2, ensure_ascii=False) + "\n"),
        (markdown, render.render_markdown(results)),
        (junit, render.render_junit(results, too_many_errors=bool(status))),
    )
    for path, text in texts:
        if path:
            with open_output(path) as file:
                file.write(text.encode())
    if html_report and html:
        html_report.write(html, results)
    if not run.quiet and (table := render.render_text(results)):
        print(table, file=sys.stderr)
    for warning in results["warnings"]:
        log.info("%s", render.to_printable(warning))
    failed_gates = [gate for gate in results["gates"] if not gate["passed"]]
    for gate in failed_gates:
        log.error("%s is missed: %s", gate["require"], gate["detail"])
    raise typer.Exit(status or int(bool(failed_gates)))


def _create_source(
    paths: list[Path], generated: Path | None, root: Path | None
) -> Iterable[list[dict[str, Any]]]:
    from lemas_tools.formats.inputs import ReadOptions
    from lemas_tools.records.read import Source
    from lemas_tools.stages.import_ import import_records

    if generated and not generated.is_dir():
        raise UsageError(f"--generated {generated} is not a directory")
    source = Source(paths, root)
    if not generated and not any(path.suffix.lower() == ".lst" for path in paths):
        return source
    if not (directory := generated or root):
        raise UsageError("a Seed-TTS list needs --generated, the directory with a NAME.wav for each line")
    return ([record] for record in import_records(paths or ["-"], "seed-tts", ReadOptions(root=directory)))
