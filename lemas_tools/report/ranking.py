"""Keep the k worst records of a stream."""

import heapq

from lemas_tools.records.schema import Record


class WorstRecords:
    def __init__(self, capacity: int) -> None:
        self._capacity = capacity
        self._heap: list[tuple[float, int, Record]] = []

    def add(self, severity: float, position: int, record: Record) -> None:
        """Add a candidate; ties keep the earlier one. Copies `record`, since writers rewrite its paths."""
        if len(self._heap) < self._capacity:
            heapq.heappush(self._heap, (severity, -position, dict(record)))
        elif self._heap and severity > self._heap[0][0]:
            heapq.heapreplace(self._heap, (severity, -position, dict(record)))

    def get_ranking(self) -> dict[int, Record]:
        """Return the records, worst first, keyed by their position in the input."""
        return {-position: record for _, position, record in sorted(self._heap, reverse=True)}
