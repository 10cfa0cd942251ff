"""Options shared by all commands, and the classes that run a stage with them."""

import inspect
import logging
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from dataclasses import dataclass, fields
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

if TYPE_CHECKING:
    from lemas_tools.records.schema import Chunks
    from lemas_tools.runner.stage import Stage
    from lemas_tools.runner.workers import Workers


def create_app() -> typer.Typer:
    return typer.Typer(add_completion=False, rich_markup_mode=None)


def _apply_quiet(quiet: bool) -> bool:
    if quiet:
        logging.getLogger("lemas_tools").setLevel(logging.WARNING)
    return quiet


def _check_shard(text: str | None) -> str | None:
    if text is not None:
        from lemas_tools.runner.run import Shard

        Shard.parse(text)
    return text


Inputs = Annotated[
    list[Path] | None,
    typer.Argument(
        help="JSONL manifests, audio files or directories. [default: -, stdin]", show_default=False
    ),
]
Output = Annotated[
    Path | None,
    typer.Option(
        "--output", "-o", metavar="FILE", help="Output manifest, with relative paths. [default: stdout]"
    ),
]
AudioOutput = Annotated[
    Path | None,
    typer.Option(
        "--output",
        "-o",
        metavar="FILE",
        help="A .jsonl file for the records, or a .wav, .flac, .mp3, .m4a or .opus file for a single result.",
    ),
]
OutputDirectory = Annotated[
    Path | None, typer.Option("--dir", "-d", metavar="DIR", help="Output directory for generated files.")
]
AudioFormat = Annotated[
    Literal["wav", "flac", "mp3", "m4a", "opus"],
    typer.Option("--format", case_sensitive=False, help="Format of the audio files in --dir."),
]
Root = Annotated[
    Path | None,
    typer.Option(
        metavar="DIR", help="Base of relative paths. [default: the manifest's directory; . for stdin]"
    ),
]
Lang = Annotated[str | None, typer.Option(metavar="CODE", help="Language of records without `lang`.")]
Shard = Annotated[
    str | None,
    typer.Option(
        metavar="I/N", callback=_check_shard, help="Process every Nth record, from index I (0-based)."
    ),
]
MaxErrors = Annotated[
    int, typer.Option(min=0, metavar="N", help="Exit with status 1 if more than N records fail.")
]
Force = Annotated[
    bool,
    typer.Option("--force", help="Overwrite protected output files. Inputs are never overwritten."),
]
Quiet = Annotated[
    bool, typer.Option("--quiet", "-q", callback=_apply_quiet, help="Print only warnings and errors.")
]
Tier = Annotated[
    Literal["full", "light"] | None,
    typer.Option(
        envvar="LEMAS_TIER",
        case_sensitive=False,
        help="full: the released models. light: small CPU models. [default: full with an accelerator]",
    ),
]
Model = Annotated[
    str | None, typer.Option(metavar="NAME", help="Name from `lemas models`, hub ID, directory or file.")
]
Device = Annotated[str, typer.Option(metavar="NAME", help="auto, cpu, cuda, cuda:N or mps.")]
Precision = Annotated[
    Literal["auto", "float32", "bfloat16", "float16", "int8"],
    typer.Option(case_sensitive=False, help="Compute precision. auto picks the fastest for the device."),
]
Seed = Annotated[int, typer.Option(metavar="N", help="Random seed.")]
Jobs = Annotated[
    int | None,
    typer.Option("--jobs", "-j", metavar="N", help="Number of worker processes, each with a model copy."),
]
Devices = Annotated[
    str | None,
    typer.Option(metavar="0,1|all", help="Distribute over these GPUs, with worker processes on each."),
]
Ray = Annotated[
    str | None, typer.Option(metavar="ADDRESS", help="Distribute over a Ray cluster: auto, or HOST:PORT.")
]


def read_text_option(text: str | None, text_file: Path | None) -> str | None:
    """Return the stripped text of `--text` or `--text-file`, or None. Markdown gives its prose."""
    from lemas_tools.errors import UsageError
    from lemas_tools.files import read_text

    if text is not None and text_file:
        raise UsageError("give --text or --text-file, not both")
    if text_file and not text_file.exists():
        raise UsageError(f"{text_file} does not exist")
    text = read_text(text_file) if text_file else text
    if text and text_file and text_file.suffix.lower() in (".md", ".markdown", ".mdown", ".mkd"):
        from lemas_tools.text.markdown import extract_prose

        text = extract_prose(text)
    if text and text.encode(errors="replace").decode() != text:
        raise UsageError("the text is not UTF-8")
    return text and text.strip()


def split_output(output: Path | None) -> tuple[Path | None, Path | None]:
    """Return `-o` as (manifest, audio file), of which at least one is None."""
    from lemas_tools.records.read import is_audio

    return (None, output) if output and is_audio(output) else (output, None)


@dataclass
class RunOptions:
    """The options of every command that processes records. See `with_run_options`."""

    root: Root = None
    shard: Shard = None
    max_errors: MaxErrors = 0
    force: Force = False
    quiet: Quiet = False

    def __post_init__(self) -> None:
        self.exit_stack = ExitStack()
        self.command_arguments: dict[str, Any] = {}
        self._other_outputs: list[Path] = []
        self._output_directory: Path | None = None

    def select_arguments(self, names: Iterable[str]) -> dict[str, Any]:
        """Return the values of the command's parameters that are in `names`, except unset ones."""
        arguments = self.command_arguments
        return {name: arguments[name] for name in names if arguments.get(name) not in (None, [])}

    def register_files(
        self,
        inputs: Iterable[Path | None],
        manifest: Path | None,
        other_outputs: Iterable[Path | None] = (),
        *,
        directory: Path | None = None,
        audio_file: Path | None = None,
    ) -> None:
        """Validate the input and output paths before any model loads, and store them for `run_stage`."""
        from lemas_tools.files import STDOUT, refuse_overwrite
        from lemas_tools.records.write import check_output_suffix

        self._other_outputs, self._output_directory = list(filter(None, other_outputs)), directory
        refuse_overwrite([manifest or STDOUT, audio_file, *self._other_outputs], filter(None, inputs))
        check_output_suffix(manifest, "records")

    def run_stage(self, stage: "Stage", source: "Chunks", output: Path | None) -> int:
        """Run a stage as a command and return its exit status.

        A closed pipe ends it quietly, unless that leaves requested files unwritten.
        """
        from lemas_tools.errors import LemasError
        from lemas_tools.files import is_file_output
        from lemas_tools.runner import run

        shard = run.Shard.parse(self.shard) if self.shard else None
        try:
            summary = run.run(
                stage, source, output, shard, other_outputs=self._other_outputs, force=self.force
            )
        except BrokenPipeError:
            unwritten = [str(path) for path in (output, *self._other_outputs) if is_file_output(path)]
            unwritten += (
                [f"the remaining files in {self._output_directory}"] if self._output_directory else []
            )
            if unwritten:
                raise LemasError(
                    f"the output pipe was closed before the end, so these were not written: "
                    f"{', '.join(unwritten)}"
                ) from None
            raise typer.Exit from None
        return int(summary.failed > self.max_errors)


@dataclass
class ModelRunOptions(RunOptions):
    """`RunOptions` plus the options of a command that loads models."""

    tier: Tier = None
    device: Device = "auto"
    precision: Precision = "auto"
    seed: Seed = 0
    jobs: Jobs = None
    devices: Devices = None
    ray: Ray = None

    @property
    def workers(self) -> "Workers":
        from lemas_tools.runner.workers import Workers

        return Workers(self.jobs, self.devices, self.ray)

    def build_stage[Kind: Stage](self, stage_class: type[Kind], /, *arguments: Any, **options: Any) -> Kind:
        """Return the stage, running in this process or in workers.

        Each field of its `options_class` that is not in `options` gets the command's parameter of that name.
        """
        from lemas_tools.runner.destination import WritingStage

        if options_class := getattr(stage_class, "options_class", None):
            names = [field.name for field in fields(options_class)]
            options = self.select_arguments(names) | options
            options |= {"requires_files": True} if "requires_files" in names else {}
        if issubclass(stage_class, WritingStage):
            options["force"] = self.force
        options |= {"tier": self.tier, "device": self.device, "precision": self.precision, "seed": self.seed}
        return self.exit_stack.enter_context(self.workers.start(stage_class, *arguments, **options))


def with_run_options(command: Callable[..., None]) -> Callable[..., None]:
    """Expose the fields of the command's `run` parameter to Typer as options, after the other parameters."""
    command_parameters = dict(inspect.signature(command).parameters)
    run_class = command_parameters.pop("run").annotation
    shared_parameters = inspect.signature(run_class).parameters

    @wraps(command)
    def run_command(**values: Any) -> None:
        run = run_class(**{name: values.pop(name) for name in shared_parameters})
        run.command_arguments = values
        with run.exit_stack:
            command(run=run, **values)

    parameters = [*command_parameters.values(), *shared_parameters.values()]
    run_command.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    run_command.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return run_command
