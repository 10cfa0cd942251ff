from pathlib import Path
from typing import Annotated, Literal

import typer

from lemas_cli import options

app = options.create_app()


@app.command()
def train(
    kind: Annotated[
        Literal["tts", "edit", "sing", "vocoder"],
        typer.Argument(case_sensitive=False, metavar="KIND", help="tts, edit, sing or vocoder."),
    ],
    output_directory: Annotated[
        Path, typer.Option("--dir", "-d", metavar="RUN", help="Run directory, usable as --model.")
    ],
    inputs: options.Inputs = None,
    config: Annotated[
        str, typer.Option(metavar="NAME", help="tiny, small, base, or a YAML or TOML file.")
    ] = "small",
    steps: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="Total number of steps. [default: from --config]")
    ] = None,
    save_every: Annotated[
        int | None,
        typer.Option(
            min=1, metavar="N", help="Save, validate and sample every N steps. [default: from --config]"
        ),
    ] = None,
    model: Annotated[
        str | None, typer.Option(metavar="NAME", help="Fine-tune this released model or earlier run.")
    ] = None,
    lora: Annotated[
        int | None, typer.Option(min=1, metavar="RANK", help="Fine-tune only LoRA matrices of this rank.")
    ] = None,
    cache: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Feature cache; runs can share it. [default: RUN/features]"),
    ] = None,
    fsdp: Annotated[
        bool, typer.Option("--fsdp", help="Under torchrun, shard the weights and optimizer state.")
    ] = False,
    lang: options.Lang = None,
    device: options.Device = "auto",
    precision: options.Precision = "auto",
    seed: options.Seed = 0,
    root: options.Root = None,
    max_errors: options.MaxErrors = 0,
    quiet: options.Quiet = False,
) -> None:
    """Train a model from scratch, or fine-tune one.

    Run the same command again to resume after an interruption, or with more --steps to train further.
    """
    from lemas_tools.records.read import Source

    source = Source(inputs or [], root)

    from lemas_tools.stages import train

    config_overrides = {"steps": steps, "save_every": save_every, "lora_rank": lora}
    result = train.train(
        kind,
        source,
        output_directory,
        config,
        model=model,
        cache=cache,
        lang=lang,
        device=device,
        precision=precision,
        seed=seed,
        fsdp=fsdp,
        **{key: value for key, value in config_overrides.items() if value is not None},
    )
    raise typer.Exit(int(result.failed_count > max_errors))
