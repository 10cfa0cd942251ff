"""Remove directories from the absolute paths in reports and model headers, which users share."""

import re
from collections.abc import Sequence
from typing import Any

# A directory name may contain spaces. A file extension, ": " or a second path ends the match.
_DIRECTORY = r"(?!\s)(?:(?!\.\w{2,11}[\s:,]|:\s|[\s+'\"]/)[^/\n])+/+"
_ABSOLUTE_PREFIX = re.compile(rf"(?<![^\s'\"`(\[=+])/+(?![\s/])((?:{_DIRECTORY})*)(?=[^\s/])")


def redact_paths(text: str, directory_count: int = 0) -> str:
    """Reduce each absolute path in `text` to its name and its last `directory_count` directories."""

    def trim_prefix(match: re.Match[str]) -> str:
        directories = re.findall(r"[^/]+/", match[1])
        return "".join(directories[-directory_count:]) if directory_count else ""

    return _ABSOLUTE_PREFIX.sub(trim_prefix, text)


def redact_json(value: Any) -> Any:
    """Apply `redact_paths` to every string value of a JSON document."""
    if isinstance(value, dict):
        return {key: redact_json(item) for key, item in value.items()}
    if isinstance(value, list):
        return [redact_json(item) for item in value]
    return redact_paths(value) if isinstance(value, str) else value


def redact_labels(labels: Sequence[str]) -> list[str]:
    """Redact distinct labels, keeping the fewest directories with which they remain distinct."""
    for directory_count in range(1 + max((label.count("/") for label in labels), default=0)):
        redacted = [redact_paths(label, directory_count) for label in labels]
        if len(set(redacted)) == len(labels):
            return redacted
    return [f"{label} ({number})" for number, label in enumerate(redacted, 1)]
