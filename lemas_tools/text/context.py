"""A token and its neighbours, each split into a core and its surrounding punctuation."""

import re
import unicodedata
from collections.abc import Sequence
from functools import lru_cache

from msgspec import Struct
from msgspec.structs import replace

from lemas_tools.text.lexicon import Cue, Lexicon
from lemas_tools.text.measures import find_noun, find_scale
from lemas_tools.text.patterns import compile_lazily, search_rules, search_window

OPENING_PUNCTUATION = "\"'([{«»‹›“”‘’`´„‚¿¡（［｛〈《「『【〔—…*_"
CLOSING_PUNCTUATION = "\"')]}«»‹›“”‘’`´）］｝〉》」』】〕.,;:!?。，、；：！？—–…*_"

_WIDE_TO_ASCII = {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)}
_HOMOGLYPHS = _WIDE_TO_ASCII | str.maketrans("−‐‑⁄٪￥μ", "---/%¥µ")
_NON_ASCII_DIGIT = compile_lazily(re.compile, r"[^\D0-9]")
_VULGAR_FRACTION = compile_lazily(re.compile, "[¼-¾⅐-⅞]")
_INITIALS = compile_lazily(re.compile, r"[^\W\d](?:\.-?[^\W\d])*")
_COMPOSED_GLYPH = compile_lazily(re.compile, "[Ⅰ-Ⅿ㎀-㏟]")
_ORDINAL = r"(?:\d\d?\.[-–/]?)?\d{1,3}|[1-9]000|[IVX]+"  # also `3.-5.` and `24.12.`
_YEAR = compile_lazily(re.compile, r"(?:\d\d?\w{0,2},? |de )?\d{4}\b")  # after a month, and perhaps its day
_DAY_AND_MONTH = compile_lazily(re.compile, r"\d\d?[./]\d\d?[./]|\d\d/\d\d")
_ELISION = compile_lazily(re.compile, r"[^\W\d]+['’](?=\d)|(?i:l|d|[dn]ell|d?all|sull|un)['’]")
# How much a context pattern sees on each side.
_CONTEXT_WORDS, _CONTEXT_HAN_CHARACTERS, _MAX_CONTEXT_LENGTH = 3, 7, 60


class ParsedToken(Struct, frozen=True):
    """A token split into `opening + core + closing`. Digits and signs in `core` are normalized to ASCII."""

    opening: str = ""
    core: str = ""
    closing: str = ""

    @property
    def has_full_stop(self) -> bool:
        return self.closing.startswith(".") and not self.closing.startswith("..")

    @property
    def key(self) -> str:
        """The lexicon key: the lower-case core, with its full stop if it has one."""
        return self.core.lower() + ("." if self.has_full_stop else "")

    def lookup(self, table: dict[str, list[str]]) -> list[str]:
        return table.get(self.key) or table.get(self.core.lower(), [])


@lru_cache(1 << 12)
def parse_token(token: str) -> ParsedToken:
    rest = token.lstrip(OPENING_PUNCTUATION)
    core = rest.rstrip(CLOSING_PUNCTUATION)
    return ParsedToken(token[: len(token) - len(rest)], _normalize_core(core), rest[len(core) :])


_NO_TOKEN = ParsedToken()


class TokenContext(Struct, frozen=True):
    """A token in its text. `previous` and `following` are empty where punctuation separates them from it."""

    lexicon: Lexicon
    word: ParsedToken
    previous: ParsedToken = _NO_TOKEN
    following: ParsedToken = _NO_TOKEN
    tokens: Sequence[str] = ()
    index: int = 0
    all_capitals: bool = False  # the whole text is upper case

    @classmethod
    def from_tokens(
        cls, tokens: Sequence[str], index: int, lexicon: Lexicon, all_capitals: bool = False
    ) -> "TokenContext":
        count = len(tokens)
        previous = parse_token(tokens[index - 1]) if 0 < index <= count else _NO_TOKEN
        word = parse_token(tokens[index]) if 0 <= index < count else _NO_TOKEN
        following = parse_token(tokens[index + 1]) if -1 <= index < count - 1 else _NO_TOKEN
        # A full stop alone is not a boundary: it may belong to an abbreviation or an ordinal.
        if previous.closing not in ("", ".") or word.opening:
            previous = _NO_TOKEN
        if word.closing not in ("", ".") or following.opening:
            following = _NO_TOKEN
        return cls(lexicon, word, previous, following, tokens, index, all_capitals)

    def advance(self, offset: int = 1) -> "TokenContext":
        if not offset:
            return self
        return self.from_tokens(self.tokens, self.index + offset, self.lexicon, self.all_capitals)

    @property
    def core(self) -> str:
        return self.word.core

    @property
    def previous_core(self) -> str:
        """The core of the previous token, or "" if any punctuation separates the two."""
        return "" if self.previous.closing else self.previous.core

    @property
    def following_core(self) -> str:
        """The core of the following token, or "" if any punctuation separates the two."""
        return "" if self.word.closing else self.following.core

    def with_core(self, core: str) -> "TokenContext":
        return replace(self, word=replace(self.word, core=core))

    def remove_elision(self) -> "TokenContext":
        """Return the context without the elided article of `l'80%` or `dell'art.`; else `self`."""
        if ("'" in self.core or "’" in self.core) and (article := _ELISION.match(self.core)):
            rest = self.with_core(self.core[article.end() :])
            if rest.core[:1].isdigit() or (
                self.word.has_full_stop and rest.word.key in self.lexicon.special_words
            ):
                return rest
        return self

    def remove_neighbours(self) -> "TokenContext":
        return TokenContext(self.lexicon, ParsedToken(core=self.core))

    def format_window(self, noun: str = "", end: "TokenContext | None" = None) -> str:
        """Return the text that context patterns search: `am <3>. Mai`.

        `end` is the last token of a number that has several, and `noun` is the spoken form of its unit.
        """
        space, end = self.lexicon.space, end or self
        size = _CONTEXT_WORDS if space else _CONTEXT_HAN_CHARACTERS
        before = space.join([*self.tokens[max(self.index - size, 0) : self.index], self.word.opening])
        following = self.tokens[end.index + 1 : end.index + 1 + size]
        after = space.join([f"{space}{noun}" * bool(noun) + end.word.closing, *following])
        limit = _MAX_CONTEXT_LENGTH
        return f"{before[-limit:]}<{self.core[-limit:]}>{after[:limit]}"

    def has_cue(self, kind: Cue, window: str = "") -> bool:
        """Return whether the lexicon's pattern for `kind` occurs in `window`, by default the token's own."""
        pattern = self.lexicon.cues.get(kind)
        return pattern is not None and search_window(pattern, window or self.format_window()) is not None

    def search_word_rules(self) -> tuple[re.Match[str], list[str]] | None:
        rules = self.lexicon.rules_by_word.get(self.core.lower())
        return search_rules(rules, self.format_window()) if rules else None

    def precedes_month(self) -> bool:
        return self.following_core.lower() in self.lexicon.month_numbers and self.advance().get_month() > 0

    def expand_label(self) -> list[str]:
        """Return the readings of an abbreviation before a number or a date: `p. 5`, `Mon 3 May`."""
        if (weekday := self.lexicon.weekdays.get(self.core.lower())) and self._precedes_date():
            return [weekday]
        label, number = self.word.lookup(self.lexicon.labels), self.following.core
        if not (label and number):
            return []
        is_roman = not number.strip("IVX") and label[0].lower() in self.lexicon.numbered  # not `no. I`
        return label if number[0].isdigit() or is_roman else []

    def _precedes_date(self) -> bool:
        if self.previous_core[-1:].isdigit():  # `5 mar` is a month
            return False
        first = self.advance().core
        offsets = (2, 3) if first[:1].isdigit() else (1,)
        return bool(_DAY_AND_MONTH.match(first)) or any(
            self.advance(offset).get_month() for offset in offsets
        )

    def get_month(self) -> int:
        """Return the number of the month that the token names or abbreviates, or 0."""
        core, names = self.core, self.lexicon.month_names
        if not (number := self.lexicon.month_numbers.get(core.lower(), 0)):
            return 0
        if _YEAR.match(" ".join(self.tokens[self.index + 1 : self.index + 3])):
            return number
        has_full_stop, follows_day = self.word.has_full_stop, self.previous_core.isdigit()
        if core.lower() in self.lexicon.month_homographs:
            return number if has_full_stop and follows_day else 0
        # Transcripts are often lower-cased, but "may" is seldom a month.
        is_whole = len(core) == len(names[number - 1])
        is_certain = (
            (core in names or len(core) > 3)
            if is_whole
            else has_full_stop or (follows_day and len(core) == 3)
        )
        return number if is_certain or (core[0].isupper() and not self.all_capitals) else 0

    def is_dotted_ordinal(self) -> bool:
        """Return True for the `3.` of `am 3. Mai`, and False for a number that ends a sentence."""
        if not (self.lexicon.dotted and self.word.has_full_stop and re.fullmatch(_ORDINAL, self.core)):
            return False
        following = self.following.core
        if self.word.closing == ".,":
            return True
        if len(self.core) == 4 and self.core.isdigit():  # `im Jahr 2000.` ends a sentence
            return bool(following) and self.previous_core.lower() in self.lexicon.ordinal_cues
        return bool(following) and (
            following[0].islower()
            or not self.previous_core
            or self.previous_core.lower() in self.lexicon.ordinal_cues
            or self.advance().get_month() > 0
        )

    def expand_paired_abbreviation(self) -> list[str]:
        """Return this token's part of the expansion of a two-token abbreviation (`z. B.`), if any."""
        for pair_index, pair in enumerate(
            (self.word.key + self.following.key, self.previous.key + self.word.key)
        ):
            expansions = self.lexicon.titles.get(pair) or self.lexicon.abbreviations.get(pair)
            if expansions and self.word.has_full_stop and pair != self.word.key:
                first, _, rest = expansions[0].partition(" ")
                return [rest if pair_index else first]
        return []

    def has_non_terminal_full_stop(self) -> bool:
        """Return whether the full stop marks an abbreviation or an ordinal, and not a sentence end."""
        word, lexicon, following = self.word, self.lexicon, self.following.core
        if not word.has_full_stop or self.index + 1 >= len(self.tokens):
            return False
        if (rest := self.remove_elision()) is not self:
            return rest.has_non_terminal_full_stop()
        continues_sentence = word.closing[1:2] in (",", ";", ":") or (
            following != "" and not following[0].isupper()
        )
        if self._is_measure():
            return continues_sentence
        if self.expand_label():
            return True
        if found := self.search_word_rules():  # a rule that matches the next word spans the full stop
            return continues_sentence or ">. " in found[0][0]
        if word.core.capitalize() not in lexicon.month_names and self.get_month():
            return continues_sentence and word.core not in lexicon.month_names
        if self.expand_paired_abbreviation():
            return continues_sentence or self.previous.key + word.key not in lexicon.abbreviations
        if self.is_dotted_ordinal() or word.lookup(lexicon.titles) or self._is_initial():
            return True
        has_ending = word.core.lower().endswith(lexicon.special_endings)
        return continues_sentence and bool(has_ending or word.lookup(lexicon.abbreviations))

    def _is_measure(self) -> bool:
        lexicon = self.lexicon
        if self.core[:1].isdigit() and self.core[-1].isalpha():  # `5kg.`
            return True
        if find_noun(self.previous.key + self.core, lexicon) and self.previous.has_full_stop:  # `кв. м.`
            return True
        if not (self.previous_core[-1:].isdigit() or find_scale(self.previous.core, lexicon)):
            return False
        if self.core.lower() in lexicon.scales:
            return not self.word.lookup(lexicon.titles)  # a capitalised noun follows German `Mio.`
        return any(find_noun(symbol, lexicon) for symbol in (self.core, self.word.key + self.following.core))

    def _is_initial(self) -> bool:
        if self.core == "I" and self.lexicon.lang == "en":
            return not self.previous_core.islower()  # "So did I."
        return self.core.isupper() and _INITIALS.fullmatch(self.core) is not None


def _normalize_core(core: str) -> str:
    if core.isascii():
        return core
    core = _NON_ASCII_DIGIT.sub(lambda digit: str(int(digit[0])), unicodedata.normalize("NFC", core))
    core = _VULGAR_FRACTION.sub(lambda fraction: " " + unicodedata.normalize("NFKC", fraction[0]), core)
    core = _COMPOSED_GLYPH.sub(lambda glyph: unicodedata.normalize("NFKC", glyph[0]), core)
    return core.translate(_HOMOGLYPHS).replace("℃", "°C").replace("℉", "°F").strip()
