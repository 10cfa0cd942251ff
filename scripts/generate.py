"""Generate the shell completions and the command reference from the Typer commands."""

import inspect
import shlex
from collections.abc import Iterator
from pathlib import Path
from typing import Literal, get_args, get_origin

import typer

from lemas_cli.main import COMMAND_MODULES, app

NOTICE = "Written by `make generated`; do not edit."


def get_commands() -> dict:
    root_command = typer.main.get_command(app)
    return {name: root_command.get_command(None, name) for name in COMMAND_MODULES}


def list_options(command) -> list[tuple]:
    """Return (option, choices) pairs. A group's options are those of its subcommands."""
    options = {
        tuple(param.opts): (param, list_choices(owner, param))
        for owner in (command, *getattr(command, "commands", {}).values())
        for param in owner.params
        if param.param_type_name == "option"
    }
    return list(options.values())


def list_choices(command, param) -> list[str]:
    """Return the `Literal` values of `param`.

    They come from the signature: since Python 3.14, a wrapper does not inherit assigned `__annotations__`.
    """
    parameter = inspect.signature(command.callback).parameters.get(param.name)
    return _find_literal_values(parameter.annotation) if parameter else []


def _find_literal_values(annotation) -> list[str]:
    if get_origin(annotation) is Literal:
        return list(get_args(annotation))
    return [value for argument in get_args(annotation) for value in _find_literal_values(argument)]


def get_summary(command) -> str:
    return command.help.partition("\n")[0]


def generate_bash_completion() -> Iterator[str]:
    yield f"# {NOTICE}\n_lemas() {{\n    local word=${{COMP_WORDS[COMP_CWORD]}} offers="
    yield '    case "${COMP_WORDS[1]} ${COMP_WORDS[COMP_CWORD - 1]} $word" in'
    yield f'        *" ${{COMP_WORDS[0]}} "*) offers="{" ".join(COMMAND_MODULES)} --help --version" ;;'
    for name, command in get_commands().items():
        for option, choices in list_options(command):
            if choices:
                patterns = "|".join(f'"{name} {flag} "*' for flag in option.opts)
                yield f'        {patterns}) offers="{" ".join(choices)}" ;;'
        flags = [flag for option, _ in list_options(command) for flag in option.opts]
        yield f'        "{name} "*" -${{word#-}}") offers="{" ".join(flags)} --help" ;;'
        if subcommands := getattr(command, "commands", None):
            yield f'        "{name} {name} "*) offers="{" ".join(subcommands)}" ;;'
    yield '    esac\n    COMPREPLY=($(compgen -W "$offers" -- "$word"))\n}'
    yield "complete -o default -F _lemas lemas"


def generate_zsh_completion() -> Iterator[str]:
    yield f"#compdef lemas\n# {NOTICE}\nif (( CURRENT == 2 )); then\n    local -a names=("
    yield from (
        f"        {shlex.quote(f'{name}:{get_summary(leaf_command)}')}"
        for name, leaf_command in get_commands().items()
    )
    yield "    )\n    _describe command names\n    return\nfi"
    yield "shift words\n(( CURRENT-- ))\ncase $words[1] in"
    for name, command in get_commands().items():
        yield f"    {name}) _arguments \\"
        for option, choices in list_options(command):
            value = "" if option.is_flag else f":value:{_format_zsh_action(choices)}"
            description = (option.help or "").partition(" [")[0].replace("]", "\\]")
            yield from (f"        {shlex.quote(f'*{flag}[{description}]{value}')} \\" for flag in option.opts)
        yield f"        '*:argument:{_format_zsh_action(list(getattr(command, 'commands', ())))}' ;;"
    yield "esac"


def _format_zsh_action(choices: list[str]) -> str:
    return f"({' '.join(choices)})" if choices else "_files"


def generate_fish_completion() -> Iterator[str]:
    yield f"# {NOTICE}"
    for name, command in get_commands().items():
        description = shlex.quote(get_summary(command))
        yield f"complete -c lemas -n __fish_use_subcommand -f -a {name} -d {description}"
        prefix = f"complete -c lemas -n '__fish_seen_subcommand_from {name}'"
        if subcommands := getattr(command, "commands", None):
            yield f"{prefix} -f -a '{' '.join(subcommands)}'"
        for option, choices in list_options(command):
            flags = " ".join(f"-l {flag[2:]}" if flag[1] == "-" else f"-s {flag[1:]}" for flag in option.opts)
            value = "" if option.is_flag else f" -x -a {shlex.quote(' '.join(choices))}" if choices else " -r"
            yield f"{prefix} {flags}{value} -d {shlex.quote((option.help or '').partition(' [')[0])}"


def generate_reference() -> Iterator[str]:
    yield f"# Commands\n\n<!-- {NOTICE} -->"
    for name, command in get_commands().items():
        subcommands = getattr(command, "commands", {})
        for title, leaf_command in (
            {
                f"{name} {subcommand_name}": leaf_command
                for subcommand_name, leaf_command in subcommands.items()
            }
            or {name: command}
        ).items():
            yield f"\n## lemas {title}\n\n{leaf_command.help}\n\n| Option | Meaning |\n|---|---|"
            yield from (
                _format_reference_row(param, list_choices(leaf_command, param))
                for param in leaf_command.params
            )


def _format_reference_row(param, choices: list[str]) -> str:
    if param.param_type_name == "argument":
        usage = param.name.upper() + ("" if param.required else "...")  # only lists are optional
    else:
        value = "" if param.is_flag else "|".join(choices) or param.metavar or "VALUE"
        usage = f"{', '.join(param.opts)} {value}".strip()
    has_default = param.default is not None and param.default is not False
    description = f"{param.help} [default: {param.default}]" if has_default else param.help
    return "| " + " | ".join(cell.replace("|", "\\|") for cell in (f"`{usage}`", description)) + " |"


GENERATORS = {
    "completions/lemas.bash": generate_bash_completion,
    "completions/_lemas": generate_zsh_completion,
    "completions/lemas.fish": generate_fish_completion,
    "docs/commands.md": generate_reference,
}


def generate_files() -> dict[Path, str]:
    root = Path(__file__).parents[1]
    return {root / name: "\n".join(generate_lines()) + "\n" for name, generate_lines in GENERATORS.items()}


if __name__ == "__main__":
    for path, text in generate_files().items():
        path.write_text(text, encoding="utf-8")
