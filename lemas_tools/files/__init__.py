"""Output files: safe names, atomic writes, and the policy on what may be replaced."""

from lemas_tools.files.atomic import copy_permissions, get_draft_path, open_atomic_file, open_output
from lemas_tools.files.overwrite import refuse_overwrite
from lemas_tools.files.paths import STDOUT, is_file_output, is_stdout, is_stream, read_text, to_safe_stem

__all__ = [
    "STDOUT",
    "copy_permissions",
    "get_draft_path",
    "is_file_output",
    "is_stdout",
    "is_stream",
    "open_atomic_file",
    "open_output",
    "read_text",
    "refuse_overwrite",
    "to_safe_stem",
]
