from typing import Annotated

import typer

from lemas_cli import options

app = options.create_app()


@app.callback(invoke_without_command=True)
def models(ctx: typer.Context) -> None:
    """List the models, download them for machines without a network, or check that one works."""
    if ctx.invoked_subcommand is None:
        list_models()


@app.command("list")
def list_models(
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object per model.")] = False,
) -> None:
    """Show each model's job, size and licence, and whether it is on this machine."""
    import json
    from dataclasses import asdict

    from rich.console import Console
    from rich.table import Column, Table

    from lemas_tools.models.fetch import find_cached_directory
    from lemas_tools.models.registry import MODELS

    if as_json:
        for spec in MODELS:
            print(json.dumps(asdict(spec) | {"cached": bool(find_cached_directory(spec))}))
        return
    table = Table(
        "name", "job", "tier", Column("size", justify="right"), "licence", "cached", "source", box=None
    )
    for spec in MODELS:
        cached_label = "yes" if find_cached_directory(spec) else "no"
        source = f"Python package {spec.repo}" if spec.origin in ("installed", "wheel") else spec.repo
        table.add_row(
            spec.name, spec.job, spec.tier, f"{spec.megabytes:,} MB", spec.licence, cached_label, source
        )
    Console(width=200).print(table)  # wide, so that no name is truncated


@app.command()
def pull(
    names: Annotated[
        list[str] | None, typer.Argument(help="Names or hub ids. [default: every model of the tier]")
    ] = None,
    tier: options.Tier = None,
    quiet: options.Quiet = False,
) -> None:
    """Download models into the Hugging Face cache (HF_HOME) and print their directories."""
    from lemas_tools.models.fetch import fetch_model
    from lemas_tools.models.registry import MODELS

    if not names:
        from lemas_tools.models.runtime import choose_tier

        names = [spec.name for spec in MODELS if spec.is_default(choose_tier(tier))]
    for name in names:
        print(fetch_model(name).directory)


@app.command()
def check(
    names: Annotated[list[str], typer.Argument(help="Names, hub ids, directories or checkpoints.")],
    job: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="The model's job, if `lemas models` does not list it."),
    ] = None,
    device: options.Device = "auto",
    precision: options.Precision = "auto",
    quiet: options.Quiet = False,
) -> None:
    """Run each model on a known input and score the result. Exits with 1 if one fails."""
    import json

    from lemas_tools.model_check.check import check_model

    passed = True
    for name in names:
        result = check_model(name, job, device, precision)
        print(json.dumps(result, ensure_ascii=False), flush=True)
        passed &= result["passed"]
    raise typer.Exit(int(not passed))
