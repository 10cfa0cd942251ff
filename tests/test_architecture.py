"""The import rule that import-linter cannot express. The layers are in pyproject.toml."""

import ast
import re
from pathlib import Path

ROOT = Path(__file__).parents[1]


def test_private_names_are_not_imported_from_other_modules():
    private_imports = [
        f"{path.relative_to(ROOT)} imports {alias.name}"
        for package in ("lemas_tools", "cli")
        for path in sorted((ROOT / package).rglob("*.py"))
        for node in ast.walk(ast.parse(path.read_text("utf-8")))
        if isinstance(node, ast.ImportFrom) and node.module.startswith("lemas_")
        for alias in node.names
        if re.match("_[^_]", alias.name)
    ]
    assert private_imports == []
