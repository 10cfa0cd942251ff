"""The fallback reader, for words with numbers in them, codes, formulas, addresses and signs."""

import re
import unicodedata
from collections.abc import Iterator

import regex

from lemas_tools.text.alternatives import join_alternatives
from lemas_tools.text.amounts import NUMBER
from lemas_tools.text.context import TokenContext
from lemas_tools.text.dates import read_time
from lemas_tools.text.letters import expand_acronym
from lemas_tools.text.measures import find_noun, get_plural, get_singular, parse_measure
from lemas_tools.text.numerals import spell_forms, spell_number
from lemas_tools.text.patterns import compile_lazily
from lemas_tools.text.quantities import read_quantity

_LETTERS = r"[\p{L}\p{M}]+(?:['’][\p{L}\p{M}]+)*"
_SEGMENT = compile_lazily(regex.compile, rf"[0-9]+|[nN][°º]|{_LETTERS}|[<>!]=|.", regex.DOTALL)
# A number with what may be its sign, currency and suffix. A hyphen is a sign only where it joins nothing.
_QUANTITY = compile_lazily(
    regex.compile,
    rf"(?P<bare>(?:(?<![\w.,%)])-|(?<=\b(?i:gmt|utc)|[0-9][eE])-)?\p{{Sc}}?(?<![0-9][.,]?)"
    rf"(?:[0-9]{{1,2}}:[0-9]{{2}}(?![0-9:])|(?<![0-9/])[1-9]/[1-9][0-9]?(?![0-9/.,])|(?:(?<!\w)|(?=[0-9])){NUMBER}))"
    r"(?P<suffix>(?:[°\p{L}]+[²³]?|[%‰°\p{Sc}])?)",
)
_UNIT_SEQUENCE = compile_lazily(
    regex.compile, rf"(?:{NUMBER}\p{{L}}+){{2,}}|[0-9]+\p{{L}}[0-9][0-9]|[0-9]+kg[0-9]"
)
_WEB_ADDRESS = compile_lazily(
    re.compile,
    r"@|^www\.|://|\.(?:com|org|net|edu|gov)\b|[a-z]{3}\.(?:io|info|dev|app|tv|ai|eu|uk|de|es|fr|it|pt|br|ru|vn|id|cn|mx)(?:/|$)",
)
_IP_ADDRESS = compile_lazily(re.compile, r"\d{1,3}(?:\.\d{1,3}){3}")
_OPERATORS = ("<", ">", "~", "^")  # read only beside a number
_MAX_COMPOUND_LENGTH = 200


def read_sign(context: TokenContext) -> list[str]:
    """Read a currency or unit symbol that has no digits beside it: `m²`, `km/h`, `€`."""
    core, lexicon = context.core, context.lexicon
    measure = None if core.isalpha() or core in lexicon.symbols else parse_measure(core, lexicon)
    if (
        measure is None
        or not measure.noun
        or (measure.rate and not find_noun(core.partition("/")[2], lexicon))
    ):
        return []
    is_singular = context.previous_core.lower() in (spell_number("1", lexicon), lexicon.per)
    noun = (get_singular if is_singular else get_plural)(measure.noun).format("")
    return join_alternatives(lexicon, [noun], [measure.rate])


def read_compound(context: TokenContext) -> list[str]:
    """Read each quantity, run of letters, run of digits and sign in the token separately."""
    if "*" in context.core:
        context = context.with_core(re.sub(r"(?<=\d)\*(?=\d)", "×", context.core))
    core, lexicon = context.core, context.lexicon
    has_digit = re.search("[0-9]", core) is not None
    beside_number = context.previous_core[-1:].isdigit() or context.following_core[:1].isdigit()
    if (
        not core.strip("#")
        and not context.following_core[:1].isdigit()
        and (core != "#" or not context.previous.core)
    ):
        return [""]  # the marks of a Markdown heading
    if core in lexicon.symbols:
        return lexicon.symbols[core] if beside_number or core not in _OPERATORS else []
    is_address = bool(lexicon.dot and _WEB_ADDRESS.search(core))
    signs = (segment for segment in _SEGMENT.findall(core) if segment not in _OPERATORS)
    if not (is_address or has_digit or any(segment in lexicon.symbols for segment in signs)):
        return []
    if _IP_ADDRESS.fullmatch(core):
        groups = [spell_forms(group, lexicon, ["digits", "cardinal"]) for group in core.split(".")]
        return join_alternatives(lexicon, *[part for group in groups for part in ([lexicon.dot], group)][1:])
    if is_address or len(core) > _MAX_COMPOUND_LENGTH:
        return join_alternatives(lexicon, *_read_segments(core, context, lexicon.dot))
    parts: list[list[str]] = []
    offset = 0
    for match in _QUANTITY.finditer(core):
        if found := _read_embedded_quantity(match, context):
            parts += [*_read_segments(core[offset : match.start()], context, lexicon.point), found[0]]
            offset = found[1]
    return join_alternatives(lexicon, *parts, *_read_segments(core[offset:], context, lexicon.point))


def _read_embedded_quantity(match: regex.Match[str], context: TokenContext) -> tuple[list[str], int] | None:
    """Return the readings of a quantity inside a token, and its end offset. The digits of a code are none."""
    before, after = context.core[: match.start()], context.core[match.end() :]
    lexicon = context.lexicon
    is_delimited = not before[-1:].isalnum() and not after[:1].isalnum()
    candidates = (
        [match[0]] if match["suffix"] and (is_delimited or _UNIT_SEQUENCE.fullmatch(context.core)) else []
    )
    is_attributive = not before and re.fullmatch(r"(?:-[^\W\d]{3,})+", after) is not None  # `100-year`
    is_operand = re.search(r"[=+×÷<>≤≥≠≈~^#№]", before[-1:] + after[:1]) is not None
    is_year = not after and re.fullmatch(r"[^\W\d]{2}[a-z]+-(?:19|20)\d\d", context.core)  # `mid-1998`
    if not match["bare"].isdigit() or (not match["suffix"] and (is_attributive or is_operand or is_year)):
        candidates.append(match["bare"])
    for text in candidates:
        inner, end = context.with_core(text).remove_neighbours(), match.start() + len(text)
        if text.isdigit() and not is_year and not text.startswith("0"):
            return spell_forms(text, lexicon, lexicon.cardinals), end
        if ":" in text and before.lower().rstrip("+") in ("gmt", "utc"):  # an offset is not a time of day
            hours, minutes = text.removeprefix("-").split(":")
            words = (spell_number(field, lexicon) for field in (hours, minutes) if field != "00")
            return [lexicon.space.join([*[lexicon.minus] * text.startswith("-"), *words])], end
        if span := read_time(inner) or read_quantity(inner):
            return span[0], end
    return None


def _read_segments(text: str, context: TokenContext, dot: str) -> Iterator[list[str]]:
    """`dot` is the word for a full stop, which is silent beside letters except in an address."""
    lexicon, segments = context.lexicon, _SEGMENT.findall(text)
    is_address = _WEB_ADDRESS.search(context.core) if segments else None
    for previous, segment, following in zip(["", *segments], segments, [*segments[1:], ""], strict=False):
        is_numeric = previous.isdigit() and following.isdigit()
        if segment == "." and (is_numeric or is_address):
            yield [dot]
        elif is_address and segment in lexicon.address_symbols:
            yield [lexicon.address_symbols[segment], ""]
        elif (
            not previous
            and context.core.removeprefix(f"{segment}.").isdigit()
            and (label := lexicon.labels.get(f"{segment.lower()}."))
        ):
            yield label  # `No.1`
        elif segment == "-" and "=" in context.core and not is_address:
            yield lexicon.symbols.get("−", [lexicon.minus])
        elif segment == "#" and context.core.partition("#")[2][:1].isdigit():
            yield lexicon.symbols.get("№", [""])
        else:
            yield _read_segment(segment, context)


def _read_segment(segment: str, context: TokenContext) -> list[str]:
    lexicon = context.lexicon
    if segment.isascii() and segment.isdigit():
        is_serial = len(segment) > 3 or segment.startswith("0") or not context.core[0].isalpha()
        if len(segment) <= 2 and not segment.startswith("0"):
            return spell_forms(segment, lexicon, ["cardinal", "digits"])
        forms = ["digits", "pairs", "cardinal"] if is_serial else ["cardinal", "pairs", "digits"]
        return spell_forms(segment, lexicon, forms)
    if segment in lexicon.symbols:
        return lexicon.symbols[segment]
    if segment.lower() in ("n°", "nº"):
        return lexicon.symbols.get("№", [segment])
    if unicodedata.category(segment[0])[0] in "PZ" and segment != "%":
        return [""]
    if segment.isalpha() and (len(segment) == 1 or segment.isupper() or segment.lower() in ("am", "pm")):
        letters = expand_acronym(segment, lexicon, context.all_capitals)
        return letters + lexicon.symbols.get("×", []) if segment.lower() == "x" else letters
    if not segment.isalpha() and (noun := find_noun(segment, lexicon)):
        return [get_plural(noun).format("")]
    return [segment]
