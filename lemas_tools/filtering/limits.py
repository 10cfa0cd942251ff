"""Limit resolution. In order of precedence: explicit limits, the preset, the defaults."""

import math
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from lemas_tools.errors import RecordError, UsageError
from lemas_tools.filtering.characters import ANY_SCRIPT, get_alphabet
from lemas_tools.text.languages import normalize_lang

DEFAULT_QUALITY_LIMITS = {
    "max_clipping": 0.002,
    "min_bandwidth": 4500.0,
    "max_music": 0.3,
    "max_overlap": 0.2,
    "max_second_voice": 0.38,
    "min_snr": 18.0,
    "min_loudness": -50.0,
    "min_dnsmos": 2.6,
}
"""Limits on the members of `quality`. Causes come before their symptoms, since the first is reported."""

RULE_BY_LIMIT = {
    "max_faults": "faults",
    **{name: name.partition("_")[2] for name in DEFAULT_QUALITY_LIMITS},
    "min_match": "match",
    "min_confidence": "confidence",
    "min_duration": "duration",
    "max_duration": "duration",
    "min_words": "words",
    "max_untranscribed": "untranscribed",
    "max_mismatch": "mismatch",
    "max_pause": "pause",
    "min_rate": "rate",
    "max_rate": "rate",
    "characters": "characters",
    "max_symbols": "symbols",
}
RULES = ("error", *dict.fromkeys(RULE_BY_LIMIT.values()))

# Characters per second in LEMAS-Dataset, whose Chinese is romanised: five per Han character.
MEAN_SPEAKING_RATE = {"zh": 20.88, "en": 15.56, "ru": 12.02, "es": 13.23, "id": 13.43}
MEAN_SPEAKING_RATE |= {"de": 13.76, "pt": 12.77, "vi": 16.31, "fr": 14.65, "it": 12.77}
_MIN_RATE_FACTOR, _MAX_RATE_FACTOR = 0.25, 2.5  # multiples of the mean
_SCRIPT_BY_LANG = dict.fromkeys(MEAN_SPEAKING_RATE, "Latin") | {"zh": "Han", "ru": "Cyrillic"}
_VALUE_RANGES = {
    **dict.fromkeys(("min_match", "min_confidence", "max_symbols"), (0, 1, "from 0 to 1")),
    **dict.fromkeys(("max_clipping", "max_music"), (0, 1, "from 0 to 1")),
    "min_loudness": (-math.inf, 0, "of 0 or less"),
    "min_dnsmos": (0, 5, "from 0 to 5"),
}

LimitValue = float | str | None
LimitSetting = LimitValue | Mapping[str, LimitValue] | Iterable[float | str]
"""A limit; `"off"`; limits by source or language, with `"*"` for the rest; or `"[KEY=]VALUE"` strings."""


class Limits(NamedTuple):
    values: dict[str, float]
    characters: str | None
    explicit: frozenset[str]
    """Limits from the user or preset. They have no exemptions, and reject a record that lacks the field."""


class LimitPolicy:
    def __init__(
        self, settings: Mapping[str, LimitSetting], skip: Iterable[str], defaults: bool, preset: bool
    ) -> None:
        if unknown := settings.keys() - RULE_BY_LIMIT.keys():
            raise UsageError(f"unknown limit {min(unknown)}; expected one of {', '.join(RULE_BY_LIMIT)}")
        self.skipped = {rule.strip().replace("-", "_") for rules in skip for rule in rules.split(",")}
        if unknown := self.skipped.difference(RULES):
            raise UsageError(f"--skip takes {', '.join(RULES)}, not {min(unknown)!r}")
        self._user_limits = {
            name: _parse_setting(name, setting) for name, setting in settings.items() if setting is not None
        }
        self._defaults, self._preset = defaults, preset
        self.keys = {key for by_key in self._user_limits.values() for key in by_key} - {"*"}
        self.unused_keys = set(self.keys)
        for min_name, max_name in (("min_duration", "max_duration"), ("min_rate", "max_rate")):
            for key in (
                self._user_limits.get(min_name, {}).keys() & self._user_limits.get(max_name, {}).keys()
            ):
                minimum, maximum = self._user_limits[min_name][key], self._user_limits[max_name][key]
                if isinstance(minimum, float) and isinstance(maximum, float) and minimum > maximum:
                    raise UsageError(
                        f"{_format_option_name(min_name)} {minimum:g} is above "
                        f"{_format_option_name(max_name)} {maximum:g}"
                    )

    def resolve_limits(self, lang: str, source: str, model: str | None) -> Limits:
        explicit: dict[str, LimitValue] = dict(_get_eval_preset_limits(lang, model)) if self._preset else {}
        for name, by_key in self._user_limits.items():
            keys = [source, *(key for key in by_key if lang and to_language_code(key) == lang), "*"]
            self.unused_keys.difference_update(keys)
            if matches := [by_key[key] for key in keys if key in by_key]:
                explicit[name] = matches[0]
        merged = (_get_default_limits(lang, model) if self._defaults else {}) | explicit
        merged = {name: value for name, value in merged.items() if RULE_BY_LIMIT[name] not in self.skipped}
        numbers = {name: float(value) for name, value in merged.items() if isinstance(value, int | float)}
        characters = merged.get("characters")
        active = frozenset(name for name in explicit if merged.get(name) is not None)
        return Limits(numbers, None if characters is None else str(characters), active)


def to_language_code(lang: str) -> str:
    """Return `en` for `en-US` or `English`. An unknown code is returned unchanged."""
    try:
        return normalize_lang(lang)
    except RecordError:
        return lang


def _get_default_limits(lang: str, model: str | None) -> dict[str, LimitValue]:
    mean_rate = MEAN_SPEAKING_RATE.get(lang)
    return {
        "max_faults": 0,
        **DEFAULT_QUALITY_LIMITS,
        "min_match": 0.5,
        "min_confidence": _get_min_confidence(lang, model),
        "min_duration": 0.5,
        "max_duration": 30,
        "max_untranscribed": 1,
        "max_mismatch": 0,
        "max_pause": 4,
        "min_rate": mean_rate and round(_MIN_RATE_FACTOR * mean_rate, 1),
        "max_rate": mean_rate and round(_MAX_RATE_FACTOR * mean_rate, 1),
        "characters": _SCRIPT_BY_LANG.get(lang, ANY_SCRIPT),
        "max_symbols": 0.2,
    }


def _get_min_confidence(lang: str, model: str | None) -> float | None:
    """Return the default threshold, or None for uncalibrated scores, where only `match` applies."""
    if model in (None, "mms-300m"):
        return 0.3
    return 0.5 if (model, lang) == ("wav2vec2-base", "en") else None


def _get_eval_preset_limits(lang: str, model: str | None) -> dict[str, float]:
    score = "min_confidence" if _get_min_confidence(lang, model) else "min_match"
    return {score: math.nextafter(0.9, 1), "min_words": 6, "min_duration": 3, "max_duration": 15}


def _parse_setting(name: str, setting: LimitSetting) -> dict[str, LimitValue]:
    if isinstance(setting, Mapping):
        return {key: _parse_value(name, value) for key, value in setting.items()}
    items = [setting] if isinstance(setting, str) or not isinstance(setting, Iterable) else setting
    pairs = (str(item).rpartition("=") for item in items)
    return {key.strip() or "*": _parse_value(name, value.strip()) for key, _, value in pairs}


def _parse_value(name: str, value: LimitValue) -> LimitValue:
    if value is None or str(value).lower() == "off":
        return None
    if name == "characters":
        return get_alphabet(str(value)).names
    minimum, maximum, expected_range = _VALUE_RANGES.get(name, (0, math.inf, "of 0 or more"))
    try:
        if minimum <= float(value) <= maximum:
            return float(value)
    except ValueError:
        pass
    raise UsageError(
        f"{_format_option_name(name)} takes a number {expected_range}, "
        f"`off`, or KEY=either of those; not {value!r}"
    )


def _format_option_name(name: str) -> str:
    return "--" + name.replace("_", "-")
