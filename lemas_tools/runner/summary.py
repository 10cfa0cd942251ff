"""The counts of a run, for its final log line and its exit status."""

import logging
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field

from lemas_tools.records.schema import Record
from lemas_tools.records.state import is_new_failure

log = logging.getLogger(__name__)


@dataclass
class Summary:
    read: int = 0
    written: int = 0
    resumed: int = 0
    failures: Counter[str] = field(default_factory=Counter)
    seconds: float = 0.0

    @property
    def failed(self) -> int:
        return self.failures.total()

    def report_failures(self, records: Iterable[Record]) -> None:
        for record in records:
            if type(record) is not dict and is_new_failure(
                record
            ):  # the first condition avoids a function call
                self.failures[record["error"]["code"]] += 1
                log.error("%s: %s", record.get("id", "a record with no id"), record["error"]["message"])

    def count_resumed(self, written: int, failures: int) -> None:
        self.read += 1
        self.resumed += 1
        self.written += written
        if failures:
            self.failures["before resuming"] += failures

    def __str__(self) -> str:
        parts = [f"{self.read:,} in", f"{self.written:,} out"]
        if self.resumed:
            parts.append(f"{self.resumed:,} resumed")
        if self.failed:
            causes = ", ".join(f"{count:,} {code}" for code, count in self.failures.most_common())
            parts.append(f"{self.failed:,} failed ({causes})")
        return f"{', '.join(parts)}, {self.seconds:.1f} s"
