"""`lemas filter`: keep the records that pass every rule, and count the others by rule."""

from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache
from typing import Any, Literal

from lemas_tools.errors import UsageError
from lemas_tools.filtering import rules
from lemas_tools.filtering.duplicates import DuplicateDetector
from lemas_tools.filtering.expression import parse_expression
from lemas_tools.filtering.limits import MEAN_SPEAKING_RATE, LimitPolicy, LimitSetting, to_language_code
from lemas_tools.filtering.rules import Check, Rejection
from lemas_tools.filtering.selection import EvalSetSelector, trim_final_silence
from lemas_tools.filtering.tally import KEPT, Outcomes, Tally
from lemas_tools.records.schema import Record
from lemas_tools.runner.stage import Outcome, Stage
from lemas_tools.text.languages import parse_lang_option

_NO_LANGUAGE = "unknown"
_MAX_LANGUAGE_COUNT = 500  # bounds the tally if `lang` holds arbitrary values
_REJECT_BATCH_SIZE = 1000


class Filter(Stage):
    """`Filter(min_confidence={"yodas": 0.5}, where=["lang == 'en'"], rejects=dropped.extend)(records)`

    Arguments are named after the options of `lemas filter`. `rejects` is called with lists of records.
    """

    name = "filter"
    takes_failed_records = True

    def __init__(
        self,
        *,
        where: str | Iterable[str] = (),
        unique: str | Iterable[str] = (),
        skip: str | Iterable[str] = (),
        defaults: bool = True,
        preset: Literal["eval"] | None = None,
        per_language: int = 500,
        lang: str | None = None,
        rejects: Callable[[list[Record]], object] | None = None,
        **limits: LimitSetting,
    ) -> None:
        if preset not in (None, "eval") or per_language < 1:
            raise UsageError(
                f"expected preset None or 'eval' and per_language >= 1, got {preset!r} and {per_language}"
            )
        self._lang = parse_lang_option(lang)
        self.tally = Tally()
        self._policy = LimitPolicy(limits, _to_list(skip), defaults, bool(preset))
        self._defaults = defaults
        self._selection = EvalSetSelector(per_language) if preset else None
        self._rejects = rejects
        self._rejected: list[Record] = []
        self._get_plan = lru_cache(maxsize=4096)(self._create_plan)

        expressions = [parse_expression(text) for text in _to_list(where)]
        duplicates = DuplicateDetector(_to_list(unique))
        self._final_checks = [
            rules.build_where_check(expression, rejects is not None) for expression in expressions
        ]
        self._final_checks += [self._selection.check] if self._selection else []
        self._final_checks += [duplicates.check] if duplicates.fields else []
        self._unseen_fields = {path: read for parsed in expressions for path, read in parsed.fields.items()}
        self._unseen_fields |= duplicates.fields
        self._has_aligned_records = False

    def apply(self, record: Record) -> Outcome:
        return self._filter_chunk([record])[0]

    def iterate_outcomes(self, chunks: Iterable[list[Record]]) -> Iterator[list[Outcome]]:
        # One loop per chunk: at a few microseconds per record, call overhead is significant.
        for outcomes in map(self._filter_chunk, chunks):
            self.after_chunk()
            yield outcomes

    def after_chunk(self) -> None:
        if self._rejects is not None and self._rejected:
            self._rejects(self._rejected)
            self._rejected = []

    def held_back(self) -> Iterator[Record]:
        for record, lang, rejection in self._selection.iter_results() if self._selection else ():
            yield from map(
                trim_final_silence, self._count_result(record, rejection, self._get_counters(lang))
            )
            if len(self._rejected) >= _REJECT_BATCH_SIZE:
                self.after_chunk()
        self.after_chunk()

    def get_warnings(self) -> list[str]:
        """Return warnings about likely usage errors. Call it after all input is processed."""
        if not self.tally.languages:
            return []
        hint = "check its spelling, or put it in quotes if it is text"
        messages = [f"no record had `{path}`; {hint}" for path in self._unseen_fields]
        messages += [
            f"no record had the source or language `{key}`" for key in sorted(self._policy.unused_keys)
        ]
        if malformed := self.tally.as_json()["rules"].get("bad_field"):
            messages += [
                f"{malformed['records']:,} dropped for a field of the wrong type; --rejects names it"
            ]
        return messages

    def get_notes(self) -> list[str]:
        """Return notes on the default rules that could not be applied."""
        if not self._defaults or not self.tally.languages:
            return []
        messages = []
        if not self._has_aligned_records:
            messages += [
                "no record was aligned, so text was not checked against audio; run `lemas align` first"
            ]
        if other_languages := sorted(self.tally.languages.keys() - MEAN_SPEAKING_RATE.keys()):
            messages += [
                f"no default for speaking rate or script in these languages: {', '.join(other_languages)}"
            ]
        return messages

    def _filter_chunk(self, chunk: list[Record]) -> list[Outcome]:
        if self._lang:
            chunk = [record if record.get("lang") else record | {"lang": self._lang} for record in chunk]
        self._update_seen_fields(chunk)
        get_plan, count_result, selection, keys = (
            self._get_plan,
            self._count_result,
            self._selection,
            self._policy.keys,
        )
        results: list[Outcome] = []
        for record in chunk:
            lang = record.get("lang")
            checks, lang, outcomes = get_plan(
                lang if type(lang) is str else "",
                source if keys and (source := str(record.get("source"))) in keys else "",
                _get_aligner_name(record["models"]) if "models" in record else None,
                "words" in record,
                "quality" in record or "overlaps" in record,
            )
            rejection: Rejection | None = None
            if record.get("error") and "error" not in self._policy.skipped:
                results.append(count_result(record, ("error", record["error"], None), outcomes))
                continue
            try:
                candidate = trim_final_silence(record) if selection else record
                for check in checks:
                    if rejection := check(candidate):
                        break
                if selection and not rejection:
                    selection.add(record, lang)
                    results.append([])
                    continue
            except rules.MALFORMED_ERRORS as error:
                rejection = rules.reject_malformed(record, error)
            results.append(count_result(record, rejection, outcomes))
        return results

    def _create_plan(
        self, lang: str, source: str, model: str | None, aligned: bool, measured: bool
    ) -> tuple[list[Check], str, Outcomes]:
        """Return the checks, language code and counters shared by all records with these properties."""
        lang = to_language_code(lang)
        checks = rules.build_checks(self._policy.resolve_limits(lang, source, model), lang, aligned, measured)
        return checks + self._final_checks, lang, self._get_counters(lang)

    def _get_counters(self, lang: str) -> Outcomes:
        languages = self.tally.languages
        has_row = lang in languages or (lang and lang.isprintable() and len(languages) < _MAX_LANGUAGE_COUNT)
        return languages[lang[:20] if has_row else _NO_LANGUAGE]

    def _count_result(self, record: Record, rejection: Rejection | None, outcomes: Outcomes) -> Outcome:
        totals, seconds = outcomes[rejection[0] if rejection else KEPT], record.get("duration")
        totals.records += 1
        if (type(seconds) is float or type(seconds) is int) and 0.0 < seconds < 1e9:
            totals.seconds += seconds
        if not rejection:
            if "rejected" in record:
                record = {name: value for name, value in record.items() if name != "rejected"}
            return [record]
        if self._rejects is not None:
            rule, value, limit = rejection
            limit = round(limit, 6) if type(limit) is float else limit
            self._rejected.append(record | {"rejected": {"rule": rule, "value": value, "limit": limit}})
        return []

    def _update_seen_fields(self, chunk: list[Record]) -> None:
        for path, read in list(self._unseen_fields.items()):
            if any(read(record) is not None for record in chunk):
                del self._unseen_fields[path]
        if self._defaults and not self._has_aligned_records:
            self._has_aligned_records = any("confidence" in record or "match" in record for record in chunk)


def _get_aligner_name(models: Any) -> str | None:
    """Return the aligner's name. None means the paper's score scale, as in LEMAS-Dataset."""
    try:
        return str(models["align"]["model"]) if "align" in models else None
    except (KeyError, TypeError):
        return None


def _to_list(texts: str | Iterable[str]) -> list[str]:
    return [texts] if isinstance(texts, str) else list(texts)
