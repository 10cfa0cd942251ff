"""The paper's evaluation set: per language, the candidates whose speaking rate is closest to the mean."""

import heapq
import pickle
import tempfile
import weakref
from collections import Counter, defaultdict
from collections.abc import Iterator

from lemas_tools.filtering.measures import get_length_function
from lemas_tools.filtering.rules import Rejection
from lemas_tools.records.schema import Record

FINAL_SILENCE_SECONDS = 0.2


def trim_final_silence(record: Record) -> Record:
    """Return the record with its final silence shortened. Only `duration` changes, not the audio file."""
    if not record.get("words") or record.get("duration") is None:
        return record
    speech_end = max(span["end"] for span in [*record["words"], *(record.get("untranscribed") or ())])
    return record | {"duration": min(record["duration"], round(speech_end + FINAL_SILENCE_SECONDS, 3))}


class EvalSetSelector:
    """Spools candidates to disk until the mean rate is known. Only the best scores are kept in memory."""

    def __init__(self, per_language: int) -> None:
        self._per_language = per_language
        self._spool = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, self._spool.close)
        self._counts: Counter[str] = Counter()
        self._rate_sums: defaultdict[str, float] = defaultdict(float)

    @staticmethod
    def check(record: Record) -> Rejection | None:
        """Reject a record that has no speaking rate to rank it by."""
        has_rate = (record.get("text") or "").strip() and (record.get("duration") or 0) > 0
        return None if has_rate else ("selection", None, "needs `text` and `duration`")

    def add(self, record: Record, lang: str) -> None:
        speaking_rate = get_length_function(lang)(record["text"]) / trim_final_silence(record)["duration"]
        self._spool.write(pickle.dumps((lang, speaking_rate, record)))
        self._counts[lang] += 1
        self._rate_sums[lang] += speaking_rate

    def iter_results(self) -> Iterator[tuple[Record, str, Rejection | None]]:
        """Yield (record, language, rejection or None) in input order. The earlier record wins a tie."""
        best: defaultdict[str, list[tuple[float, int]]] = defaultdict(list)
        for score, lang, _ in self._iter_candidates():
            push = heapq.heappush if len(best[lang]) < self._per_language else heapq.heappushpop
            push(best[lang], score)
        for score, lang, record in self._iter_candidates():
            cutoff = best[lang][0]
            yield record, lang, None if score >= cutoff else ("selection", round(-score[0], 6), -cutoff[0])
        self._spool.seek(0)
        self._spool.truncate()
        self._counts.clear()
        self._rate_sums.clear()

    def _iter_candidates(self) -> Iterator[tuple[tuple[float, int], str, Record]]:
        self._spool.seek(0)
        for position in range(self._counts.total()):
            lang, speaking_rate, record = pickle.load(self._spool)
            yield (-abs(speaking_rate - self._rate_sums[lang] / self._counts[lang]), -position), lang, record
