"""Spoken forms of numbers, signs and abbreviations: one TOML file per language."""

import re
import tomllib
from functools import cached_property, lru_cache
from itertools import chain
from pathlib import Path
from string import ascii_lowercase
from typing import Literal

import msgspec

from lemas_tools.text.cldr import CURRENCY_CODES

Spelling = Literal["cardinal", "ordinal", "year", "digits", "pairs", "padded"]
Cue = Literal["attributive", "between", "date", "last_term", "region", "score", "telephone", "time"]
Rules = list[tuple[str, list[str]]]

_LANGUAGE_ALIASES = {"yue": "zh"}
# Of the languages without a file, these write 1,250.75 and the rest 1.250,75.
_DECIMAL_POINT_LANGUAGES = frozenset({"am", "ar", "bn", "cy", "fa", "he", "ja", "kn", "ko", "te", "th"})


class NumberForm(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """A spoken form of an integer: a base spelling, then regex replacements that inflect it.

    Names combine with spaces: `ordinal feminine` applies both forms in order.
    """

    to: Spelling | None = None
    options: dict[str, str | bool] = {}  # for num2words
    replace: list[tuple[str, str]] = []
    when: dict[str, str] = {}  # another form, for the digits that match a pattern


class Lexicon(msgspec.Struct, dict=True, eq=False, forbid_unknown_fields=True):
    """The tables of one language. Lists of alternatives are ordered most likely first.

    A context pattern is searched, ignoring case, in the token between `<` and `>` with its neighbours
    as written: `am <3>. Mai`. In a list of rules, the first match applies.
    """

    lang: str
    space: str = " "
    decimal_mark: str = ","
    other_decimal_marks: str = ".,"
    groups_with_spaces: bool = False
    date_order: Literal["dmy", "mdy", "ymd"] = "dmy"
    plural_rule: Literal["one", "below_two", "slavic"] = "one"

    # Which forms a number takes. The names are keys of `forms` or values of `Spelling`.
    forms: dict[str, NumberForm] = {}
    cardinals: list[str] = msgspec.field(default_factory=lambda: ["cardinal"])
    counting: list[str] = []  # before a unit
    years: list[str] = []
    days: list[str] = []
    days_before_month: list[str] = []  # where they differ from `days`
    romans: list[str] = []
    dotted: list[str] = []  # `3.`, where a full stop marks an ordinal
    suffixes: dict[str, list[str]] = {}  # `3rd`, `1990s`
    numerator: str = "cardinal"
    denominators: tuple[str, str] = ("cardinal", "cardinal")  # numerator 1, numerator above 1
    named_denominators: str = r"\d+"  # the others use the second of `fractions`
    mixed_whole: str = ""  # the integer before a fraction, where it does not agree with the noun
    decimal_whole: str = "cardinal"  # the integer before the decimal mark
    long_decimals: str = "digits"  # decimals that are too many to read as one number
    serial_digits: int = 10  # an ungrouped integer with this many significant digits is a serial number
    hour: str = "cardinal"
    telephone: tuple[str, str] = ("digits", "digits")  # the country code, the other groups

    # Context patterns.
    number_rules: Rules = []  # the forms of an integer or a Roman numeral
    roman_rules: Rules = []  # tried first for a Roman numeral
    ordinal_rules: Rules = []  # the forms of a day or a dotted ordinal
    word_rules: Rules = []  # the readings of an abbreviation, which is a literal in its pattern
    # The readings of a token that is neither a word nor an integer. `{1:form}` spells the first group.
    token_rules: Rules = []
    genders: list[tuple[str, str]] = []  # the form in which a count agrees with its noun
    cases: list[tuple[str, str]] = []  # and the form of its grammatical case
    cues: dict[Cue, str] = {}
    unit_cues: dict[str, str] = {}  # where a symbol that is also a word, such as `in`, is a unit

    # Templates.
    decimals: list[str] = []
    fractions: list[str] = []
    named_fractions: dict[str, list[str]] = {}
    mixed_fractions: dict[str, str] = {}  # after an integer
    cents: list[str] = []
    cents_of: dict[str, list[str]] = {}  # by the currency's singular; none for a plain decimal
    times: list[str] = []
    whole_hours: list[str] = []
    times_with_seconds: list[str] = []
    dates: list[str] = []
    day_months: list[str] = []
    month_years: list[str] = []
    periods: dict[str, str] = {}  # by the letter in `3Q24`
    meridiems: list[tuple[str, str]] = []  # by a pattern of `5pm`, where they are not letters
    powers: dict[str, str] = {}  # by exponent; `{}` is the unit
    corrections: list[tuple[str, str]] = []  # replacements applied to every number reading

    # Words. A noun lists its singular and plurals between bars; `{}` is the number's placeholder.
    minus: str = ""
    to: str = ""
    ratio: str = ""
    per: str = ""
    plus_fraction: str = ""
    fraction_of: str = ""  # between a fraction and its unit
    mixed_of: str = ""  # between a mixed fraction and its unit, which is then singular
    half: str = ""  # before a unit
    half_of: str = ""  # between `half` and the unit
    partitive: tuple[str, str] | None = None  # the pattern of "million", and the word between it and a noun
    plural_noun: str = ""  # the pattern of a word that takes the partitive
    point: str = ""
    dot: str = ""
    oh: str = ""  # the zero of 10:05
    clock_word: str = ""  # written after a time but spoken inside it
    hour_marks: str = ""  # separators of hours and minutes besides `:`, `.` and `h`
    time_units: tuple[str, str, str] = ("h", "min", "s")
    months: str = ""
    month_homographs: frozenset[str] = frozenset()  # words that are also the first letters of a month
    alphabet: str = ascii_lowercase
    letters: str = ""
    cent: str = ""
    cent_of: dict[str, str] = {}  # by the currency's singular, where it is not `cent`
    currencies: dict[str, str] = {}
    units: dict[str, str] = {}
    rates: dict[str, str] = {}  # after a slash, where `per` and the unit's singular are wrong
    scale_words: frozenset[str] = frozenset()  # spoken before the currency in `$5 million`
    scales: dict[str, str] = {}  # their abbreviations
    money_scales: dict[str, str] = {}  # abbreviations only beside a currency, as in `$5m`
    infix_scales: dict[str, int] = {}  # powers of ten that replace the decimal mark, as in `1k5`
    symbols: dict[str, list[str]] = {}
    address_symbols: dict[str, str] = {}  # in an e-mail address or a URL
    clipped: dict[str, str] = {}  # `th'`
    abbreviations: dict[str, list[str]] = {}  # a key's full stop or upper case is required
    endings: dict[str, str] = {}  # the abbreviated ending of a compound, as in `Hauptstr.`
    titles: dict[str, list[str]] = {}  # abbreviations that never end a sentence
    labels: dict[str, list[str]] = {}  # abbreviations only before a number
    weekdays: dict[str, str] = {}  # abbreviations only before a date
    regions: dict[str, str] = {}  # postal abbreviations, where the `region` cue matches
    numbered: frozenset[str] = frozenset()  # words after which `I` is a numeral
    short_romans: frozenset[str] = frozenset()  # one-letter numerals with a suffix, such as `Ier`
    ordinal_cues: frozenset[str] = frozenset()  # words after which `3.` is an ordinal

    @cached_property
    def letter_names(self) -> dict[str, str]:
        return dict(zip(self.alphabet, self.letters.split(), strict=True)) if self.letters else {}

    @cached_property
    def month_names(self) -> list[str]:
        return [month.replace("_", " ") for month in self.months.split()]

    @cached_property
    def month_numbers(self) -> dict[str, int]:
        """The number of each month, by its lower-case name and by its first three to five letters."""
        return {
            name.lower()[:length]: number
            for number, name in enumerate(self.month_names, 1)
            for length in (3, 4, 5, None)
            if name.isalpha()
        }

    @property
    def has_twelve_hour_clock(self) -> bool:
        return "a.m" in self.abbreviations or bool(self.meridiems)

    @cached_property
    def currency_names(self) -> dict[str, str]:
        """The forms of each currency, by any one of them in lower case."""
        return {form.lower(): noun for noun in self.currencies.values() for form in noun.split("|")}

    @cached_property
    def rules_by_word(self) -> dict[str, Rules]:
        """`word_rules`, by the lower-case word between `<` and `>`."""
        rules: dict[str, Rules] = {}
        for rule in self.word_rules:
            for word in set(re.findall(r"<(\w+)>", rule[0].lower())):
                rules.setdefault(word, []).append(rule)
        return rules

    @cached_property
    def special_words(self) -> frozenset[str]:
        """Lower-case words whose reading may differ from their spelling, with any full stop they require."""
        months = self.month_numbers.keys() - {name.lower() for name in self.month_names}
        tables = (self.abbreviations, self.titles, self.labels, self.weekdays, self.currencies, self.clipped)
        keys = " ".join(chain(*tables, self.short_romans, self.rules_by_word, months, CURRENCY_CODES, "ivx"))
        return frozenset(keys.lower().replace(".", ". ").replace("'", " ").split())

    @cached_property
    def line_corrections(self) -> list[tuple[str, str]]:
        """`corrections` for a text with one reading on each line."""
        return [(f"(?m){pattern}", replacement) for pattern, replacement in self.corrections]

    @cached_property
    def special_endings(self) -> tuple[str, ...]:
        return tuple(self.endings)


@lru_cache(256)
def load_lexicon(lang: str) -> Lexicon:
    """Return the tables for `lang`, which are empty if the language has no file."""
    name = _LANGUAGE_ALIASES.get(lang, lang)
    path = Path(__file__).with_name(f"{name}.toml") if re.fullmatch("[a-z]{2,3}", name) else None
    if path is None or not path.exists():
        decimal_mark = "." if lang in _DECIMAL_POINT_LANGUAGES else ","
        return Lexicon(lang, space="" if lang == "ja" else " ", decimal_mark=decimal_mark)
    return msgspec.convert({"lang": name, **tomllib.loads(path.read_text(encoding="utf-8"))}, Lexicon)
