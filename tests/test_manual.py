import re
import shlex
from itertools import groupby, takewhile
from pathlib import Path
from pkgutil import resolve_name

import pytest
import typer

from benchmarks.__main__ import TABLES
from lemas_cli.main import app

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def read(page):
    return page.read_text("utf-8")


def anchors(page):
    headings = re.findall(r"^#+ (.*)", read(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def examples(page):
    """The arguments of each `lemas` in the page's shell blocks."""
    for block in re.findall(r"```sh\n(.*?)```", read(page), re.DOTALL):
        for line in block.replace("\\\n", " ").splitlines():
            words = shlex.shlex(line, posix=True, punctuation_chars=True)
            words.whitespace_split = True
            for _, group in groupby(words, lambda word: word in ("|", ";", "&", "&&")):
                if "lemas" in (command := list(group)) and command[0] != "make":
                    yield list(takewhile(lambda word: word != ">", command[command.index("lemas") + 1 :]))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "code", read(page), flags=re.DOTALL)
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists() and (not anchor or anchor in anchors(target)), f"{path}#{anchor}"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples_use_options_that_exist(page):
    for words in examples(page):
        command = typer.main.get_command(app)
        while words and hasattr(command, "get_command") and not words[0].startswith("-"):
            command = command.get_command(None, words.pop(0))
        known = {name for option in command.params for name in (*option.opts, *option.secondary_opts)}
        assert {word for word in words if re.match("--?[a-z]", word)} <= known


def test_the_readme_leads_to_every_page():
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name}" not in read(PAGES[0])] == []


def test_every_benchmark_has_its_section():
    sections = re.findall(r"^#+ .*\(`([\w-]+)`\)$", read(ROOT / "docs/benchmarks.md"), re.MULTILINE)
    assert sections == list(TABLES)
    assert all(callable(resolve_name(f"benchmarks.{name}")) for name in TABLES.values())
