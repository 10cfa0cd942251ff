"""The names of the splits of a data set. The catalog imports this module, so it must stay light."""

from collections.abc import Mapping

from lemas_tools.errors import RecordError

SPLITS = ("train", "dev", "test")
SPLIT_BY_NAME = {split: split for split in SPLITS} | dict.fromkeys(("validation", "valid", "val"), "dev")
SPLIT_PREFIXES = ("", *(f"{split}/" for split in SPLITS))
"""The subdirectory of each split. Records without a split are at the top."""

SPLIT_TABLE_NAMES = {split: f"metadata_{split}.csv" for split in SPLITS}
"""The files beside LJSpeech's `metadata.csv` that have the lines of one split."""


def get_split(record: Mapping[str, object]) -> str | None:
    """Return the record's `split` as one of `SPLITS`, or None if it has none."""
    if not (name := record.get("split")):
        return None
    if not (split := SPLIT_BY_NAME.get(str(name).lower())):
        raise RecordError("bad_field", f"`split` must be train, dev or test, not {name!r:.60}")
    return split


def get_split_prefix(record: Mapping[str, object]) -> str:
    return f"{split}/" if (split := get_split(record)) else ""
