"""`lemas split`: assign records to train, dev and test sets that share no speaker or recording."""

import errno
import logging
import pickle
import sqlite3
import tempfile
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from contextlib import closing
from itertools import groupby
from operator import attrgetter

from lemas_tools.errors import RecordError, UsageError
from lemas_tools.filtering.limits import to_language_code
from lemas_tools.filtering.tally import OutcomeTotal, format_table
from lemas_tools.records.schema import Chunks, Record, get_number_field, has_failed, mark_failed
from lemas_tools.runner.stage import Outcome, Stage
from lemas_tools.splitting.assignment import MICROSECONDS_PER_HOUR, SplitSize, select_held_out
from lemas_tools.splitting.groups import GroupIndex, GroupMember

log = logging.getLogger(__name__)

_SPLITS = _TRAIN, _DEV, _TEST = "train", "dev", "test"
_RECORDING = "recording"
_RECORDING_FIELDS = ("source_audio", "mixture", "original", "audio")
_UNKNOWN_STRATUM = "unknown"
_MAX_SECONDS = 1e7
_MAX_SIZE_RATIO = 2  # a set that differs from its target by more than this factor is reported
_MAX_LISTED_COUNT = 10


class Split(Stage):
    """`Split(dev=0.05, test="2h")(records)` adds `split`. It reads all records before it yields any.

    Args:
        dev, test: A fraction of the corpus, or a duration such as `"2h"` or `"30m"`.
        by: The fields whose values never occur in two sets. `recording` is the source audio file.
        stratify: The field whose values are each divided in the same proportions, or `"none"`.
    """

    name = "split"
    is_distributable = False

    def __init__(
        self,
        *,
        dev: float | str = 0.05,
        test: float | str = 0.05,
        by: str | Iterable[str] = f"speaker,{_RECORDING}",
        stratify: str = "lang",
        seed: int = 0,
    ) -> None:
        sizes = {_TEST: SplitSize.parse(_TEST, test), _DEV: SplitSize.parse(_DEV, dev)}
        self._sizes = {split: size for split, size in sizes.items() if size.value}
        self._fields = [name.strip() for name in (by.split(",") if isinstance(by, str) else by)]
        if not self._fields or not all(self._fields):
            raise UsageError(f"--by takes field names, such as speaker,{_RECORDING}, not {by!r}")
        if (total := sum(size.value for size in sizes.values() if not size.is_duration)) >= 1:
            raise UsageError(f"--dev and --test add up to {total:g}; expected less than 1")
        self._stratify, self._seed = stratify, seed
        self._totals: defaultdict[str, defaultdict[str, OutcomeTotal]] = defaultdict(
            lambda: defaultdict(OutcomeTotal)
        )

    def apply(self, record: Record) -> Outcome:
        return [record]

    def admit(self, chunks: Chunks) -> Iterator[list[Record]]:
        try:
            with tempfile.TemporaryFile() as spool, closing(GroupIndex(self._seed)) as index:
                chunk_count = untimed_count = 0
                for chunk in chunks:
                    checked = [self._check_duration(record) for record in chunk]
                    members = [self._create_member(record) for record in checked if not has_failed(record)]
                    index.add_members(members)
                    pickle.dump(checked, spool)
                    chunk_count += 1
                    untimed_count += sum(not member.microseconds for member in members)
                if untimed_count:
                    log.info("%d records have no `duration`, so fractions count records", untimed_count)
                index.build_groups(by_duration=not untimed_count)
                index.store_held_out(self._select_groups(index))
                splits = index.iterate_splits(_TRAIN)
                spool.seek(0)
                for _ in range(chunk_count):
                    yield [
                        record if has_failed(record) else self._assign_split(record, next(splits))
                        for record in pickle.load(spool)
                    ]
        except sqlite3.OperationalError as error:
            raise OSError(errno.EIO, f"cannot store the record groups ({error}); set TMPDIR") from None

    def format_table(self) -> str:
        """Return the records and hours of each set, by stratum."""
        rows = [(self._stratify, "split", "records", "hours")]
        for stratum, totals in sorted(self._totals.items()):
            rows += [
                (stratum, split, f"{totals[split].records:,}", f"{totals[split].seconds / 3600:,.3f}")
                for split in _SPLITS
            ]
        return format_table(rows)

    def _check_duration(self, record: Record) -> Record:
        if has_failed(record):
            return record
        try:
            duration = get_number_field(record, "duration")
            if duration is None and any(size.is_duration for size in self._sizes.values()):
                raise RecordError("bad_field", "sizes in hours need a `duration`; `lemas import` adds it")
            if duration is not None and not 1e-6 <= duration < _MAX_SECONDS:
                raise RecordError(
                    "bad_field", f"`duration` must be a time in seconds above 0, not {duration}"
                )
        except RecordError as error:
            return mark_failed(record, self.name, error)
        return record

    def _create_member(self, record: Record) -> GroupMember:
        keys, record_key = [], f"id={record.get('id', record)}"
        for name in self._fields:
            if name == _RECORDING:
                keys += [f"{name}={path}" for path in map(record.get, _RECORDING_FIELDS) if path][:1]
            elif (value := record.get(name)) not in (None, ""):
                keys.append(f"{name}={value}")
        rank_key = keys[0] if keys and not keys[0].startswith(f"{_RECORDING}=") else record_key
        microseconds = round((record.get("duration") or 0) * 1e6)
        return GroupMember(keys or [record_key], rank_key, self._get_stratum(record), microseconds)

    def _get_stratum(self, record: Record) -> str:
        if self._stratify == "none":
            return "all"
        if (value := record.get(self._stratify)) in (None, ""):
            return _UNKNOWN_STRATUM
        return to_language_code(str(value)) if self._stratify == "lang" else str(value)

    def _select_groups(self, index: GroupIndex) -> Iterator[tuple[int, str]]:
        """Yield the root and the split of each held-out group."""
        if not (strata := index.summarize_strata()) or not self._sizes:
            return
        divisible = {name: (count, weight) for name, count, weight in strata if count > len(self._sizes)}
        if not divisible:
            raise self._create_group_error([count for _, count, _ in strata])
        if indivisible := [name for name, _, _ in strata if name not in divisible]:
            log.warning(
                "%s %s: fewer than %d independent groups, which all stay in train",
                *(self._stratify, ", ".join(indivisible[:_MAX_LISTED_COUNT]), len(self._sizes) + 1),
            )
        total_weight = sum(weight for _, weight in divisible.values())
        fractions = {split: size.to_fraction(total_weight) for split, size in self._sizes.items()}
        if (held_out := sum(fractions.values())) >= 1:
            hours = total_weight / MICROSECONDS_PER_HOUR
            raise UsageError(
                f"--dev and --test add up to {held_out * hours:.4g} hours; "
                f"expected less than the {hours:.4g} hours that can be divided"
            )
        weights: Counter[str] = Counter()
        for stratum, groups in groupby(index.iterate_groups(), attrgetter("stratum")):
            if stratum in divisible:
                group_count, weight = divisible[stratum]
                targets = {split: fraction * weight for split, fraction in fractions.items()}
                for group, split in select_held_out(groups, group_count, targets):
                    weights[split] += group.weight
                    yield group.root, split
        for split, fraction in fractions.items():
            if (
                not 1 / _MAX_SIZE_RATIO
                <= (ratio := weights[split] / total_weight / fraction)
                <= _MAX_SIZE_RATIO
            ):
                log.warning(
                    "%s has %.2g times the size of --%s, since records that share a %s stay together",
                    *(split, ratio, split, " or a ".join(self._fields)),
                )

    def _create_group_error(self, group_counts: list[int]) -> UsageError:
        required_count = len(self._sizes) + 1
        if sum(group_counts) >= required_count:
            actual, hint = f"at most {max(group_counts)} for each `{self._stratify}`", "--stratify none"
        else:
            actual = f"only {sum(group_counts)}"
            hint = ", ".join(f"--by {name}" for name in self._fields if len(self._fields) > 1)
            hint = f"{hint} or --by id".removeprefix(" or ")
        return UsageError(
            f"cannot split: {required_count} sets need {required_count} groups of records that share no "
            f"{' or '.join(self._fields)}, and there are {actual}. Add data, or pass {hint}"
        )

    def _assign_split(self, record: Record, split: str) -> Record:
        total = self._totals[self._get_stratum(record)][split]
        total.records += 1
        total.seconds += record.get("duration") or 0
        record["split"] = split  # the record is the spool's copy
        return record
