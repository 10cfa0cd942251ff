"""The `--where` expression language, compiled to closures. Python's `eval` is never used."""

import re
from collections.abc import Callable
from typing import Any, NamedTuple, NoReturn

from lemas_tools.errors import UsageError
from lemas_tools.filtering import values
from lemas_tools.filtering.values import Evaluate

MAX_EXPRESSION_LENGTH = 20_000  # characters, enough for a list of ids
MAX_OPERATORS = 200
MAX_DEPTH = 20

_NAME = r"(?:[^\W\d]\w*|`[^`]+`)"
_PATH = rf"\.?{_NAME}(?:\.{_NAME}|\[\s*-?\d{{1,9}}\s*\])*"
_NUMBER = r"(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?(?![\w.])"
_TEXT = r""""(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'"""
_COMPARISON = r"==|!=|<=|>=|=~|!~|[=<>~]|(?ai:not\s+in|is\s+not|in|is)\b"
_NEGATED = {"not in": "in", "is not": "is", "!~": "~"}
_CONSTANTS = {"true": True, "false": False, "null": None, "none": None}
_RESERVED = r"(?ai:and|or|not|in|is|true|false|null|none)\b"
# Shells strip quotes, so after these fields a bare word is text: `lang=en`, `source in [mls, cmu-arctic]`.
_LABEL_FIELDS = ("lang", "source", "speaker")
_BARE_WORD = rf"(?!{_RESERVED})[^\W\d][\w-]*(?![\w.(\[-])(?<!lang)(?<!source)(?<!speaker)"
_NOT_CONSTANT = object()


class Expression(NamedTuple):
    text: str
    evaluate: Evaluate
    fields: dict[str, Evaluate]
    """A reader for each field path in the expression, keyed as written."""


def parse_expression(text: str) -> Expression:
    if len(text) > MAX_EXPRESSION_LENGTH:
        raise UsageError(
            f"the expression has {len(text):,} characters; expected at most {MAX_EXPRESSION_LENGTH:,}"
        )
    if re.search("[\ud800-\udfff]", text):
        raise UsageError(f"the expression {text!a:.200} is not UTF-8")
    parser = _ExpressionParser(text)
    return Expression(text, parser.parse().evaluate, parser.fields)


def make_field_reader(path: str) -> Evaluate:
    """Return a function that reads the value at `path`, such as `metrics.wer`, from a record."""
    if not re.fullmatch(_PATH, path):
        raise UsageError(f"{path!r} is not a field; expected a name or a path such as metrics.wer")
    return values.lookup_path(_split_path(path))


def _split_path(path: str) -> list[str | int]:
    matches = re.findall(rf"({_NAME})|\[\s*(-?\d+)", path)
    return [name.strip("`") if name else int(index) for name, index in matches]


class _Node(NamedTuple):
    evaluate: Evaluate
    constant: Any = _NOT_CONSTANT
    name: str | None = None  # of a plain top-level field


def _make_constant(value: Any) -> _Node:
    return _Node(lambda _: value, value)


def _expand_labels(constant: Any) -> list[Any]:
    """Return the accepted values. `speaker=103` also matches "103"; `in (mls)` is not a substring test."""
    labels = constant if isinstance(constant, list) else [constant]
    return labels + [str(label) for label in labels if type(label) is int]


class _ExpressionParser:
    """A recursive descent parser, ordered from the lowest operator precedence to the highest."""

    def __init__(self, text: str) -> None:
        self.fields: dict[str, Evaluate] = {}
        self._text = text
        self._position = self._depth = self._operator_count = 0
        self._after_label = False

    def parse(self) -> _Node:
        node = self._parse_or()
        if self._text[self._position :].strip():
            self._fail("expected an operator such as ==, <= or `and`")
        return node

    def _parse_or(self) -> _Node:
        node = self._parse_and()
        while self._match_operator(r"(?i:or)\b|\|\|"):
            node = _Node(values.make_or(node.evaluate, self._parse_and().evaluate))
        return node

    def _parse_and(self) -> _Node:
        node = self._parse_not()
        while self._match_operator(r"(?i:and)\b|&&"):
            node = _Node(values.make_and(node.evaluate, self._parse_not().evaluate))
        return node

    def _parse_not(self) -> _Node:
        if self._match_operator(r"(?i:not)\b|!"):
            return _Node(values.make_not(self._parse_nested(self._parse_not).evaluate))
        return self._parse_comparison_chain()

    def _parse_comparison_chain(self) -> _Node:
        """Parse a chain such as `3 <= duration <= 15`, which is true if every comparison is."""
        left, chain = self._parse_sum(), None
        while symbol := " ".join(self._match_operator(_COMPARISON).lower().split()):
            self._after_label = left.name in _LABEL_FIELDS
            right = self._parse_sum()
            self._after_label = False
            comparison = self._build_comparison(_NEGATED.get(symbol, symbol), left, right)
            comparison = values.make_not(comparison) if symbol in _NEGATED else comparison
            left, chain = right, values.make_and(chain, comparison) if chain else comparison
        return _Node(chain) if chain else left

    def _build_comparison(self, symbol: str, left: _Node, right: _Node) -> Evaluate:
        if symbol in ("~", "=~"):
            search = values.make_call(self._compile_pattern(right).search, left.evaluate)
            return lambda record: search(record) is not None
        if (
            left.name in _LABEL_FIELDS
            and symbol in ("==", "=", "is", "!=", "in")
            and right.constant is not _NOT_CONSTANT
        ):
            membership = values.make_field_comparison(values.is_in, left.name, _expand_labels(right.constant))
            return values.make_not(membership) if symbol == "!=" else membership
        if left.name and right.constant is not _NOT_CONSTANT:
            return values.make_field_comparison(values.COMPARISONS[symbol], left.name, right.constant)
        return values.make_comparison(values.COMPARISONS[symbol], left.evaluate, right.evaluate)

    def _compile_pattern(self, node: _Node) -> re.Pattern[str]:
        if not isinstance(node.constant, str):
            self._fail("~ takes a regular expression in quotes")
        try:
            return re.compile(node.constant)
        except (re.error, RecursionError, OverflowError) as error:
            self._fail(f"bad regular expression: {error}")

    def _parse_sum(self) -> _Node:
        return self._parse_arithmetic(r"[-+]", self._parse_product)

    def _parse_product(self) -> _Node:
        return self._parse_arithmetic(r"[*/%]", self._parse_operand)

    def _parse_arithmetic(self, symbols: str, parse_operand: Callable[[], _Node]) -> _Node:
        node = parse_operand()
        while symbol := self._match_operator(symbols):
            node = _Node(
                values.make_arithmetic(values.ARITHMETIC[symbol], node.evaluate, parse_operand().evaluate)
            )
        return node

    def _parse_operand(self) -> _Node:
        if number := self._match_token(rf"-?{_NUMBER}"):
            return _make_constant(int(number) if re.fullmatch(r"-?\d{1,99}", number) else float(number))
        if text := self._match_token(_TEXT):
            # Only quotes and the backslash are escaped, so that \d reaches a regular expression.
            return _make_constant(re.sub(r"""\\(["'\\])""", r"\1", text[1:-1]))
        if word := self._match_token(rf"(?ai:{'|'.join(_CONSTANTS)})\b"):
            return _make_constant(_CONSTANTS[word.lower()])
        if self._after_label and (word := self._match_token(_BARE_WORD)):
            return _make_constant(word)
        if self._match_operator("-"):
            operand = self._parse_nested(self._parse_operand).evaluate
            return _Node(values.make_arithmetic(values.ARITHMETIC["-"], _make_constant(0).evaluate, operand))
        if bracket := self._match_token(r"[(\[]"):
            return self._parse_nested(lambda: self._parse_brackets(")" if bracket == "(" else "]"))
        if name := self._match_token(r"\w+(?=\()"):
            if name not in values.FUNCTIONS:
                self._fail(f"there is no function {name}; expected one of {', '.join(values.FUNCTIONS)}")
            return _Node(values.make_call(values.FUNCTIONS[name], self._parse_operand().evaluate))
        if not (path := self._match_token(rf"(?!{_RESERVED}){_PATH}")):
            self._fail('expected a field, a number or "text in quotes"')
        steps = _split_path(path)
        self.fields[path.lstrip(".")] = evaluate = values.lookup_path(steps)
        return _Node(evaluate, name=str(steps[0]) if len(steps) == 1 else None)

    def _parse_brackets(self, closing: str) -> _Node:
        """Parse a list, or one expression in parentheses."""
        items = []
        while not self._match_token(re.escape(closing)):
            items.append(self._parse_or())
            if not self._match_token(","):
                if not self._match_token(re.escape(closing)):
                    self._fail(f"expected {closing}")
                if closing == ")" and len(items) == 1:
                    return items[0]
                break
        if all(item.constant is not _NOT_CONSTANT for item in items):
            return _make_constant([item.constant for item in items])
        return _Node(lambda record: [item.evaluate(record) for item in items])

    def _parse_nested(self, parse_part: Callable[[], _Node]) -> _Node:
        self._depth += 1
        if self._depth > MAX_DEPTH:
            self._fail(f"nested more than {MAX_DEPTH} deep")
        node = parse_part()
        self._depth -= 1
        return node

    def _match_operator(self, pattern: str) -> str:
        symbol = self._match_token(pattern)
        self._operator_count += bool(symbol)
        if self._operator_count > MAX_OPERATORS:
            self._fail(f"more than {MAX_OPERATORS} operators; `in [...]` takes a long list")
        return symbol

    def _match_token(self, pattern: str) -> str:
        """Consume and return the next token if it matches `pattern`, else return ""."""
        if match := re.compile(rf"\s*({pattern})").match(self._text, self._position):
            self._position = match.end()
        return match[1] if match else ""

    def _fail(self, problem: str) -> NoReturn:
        rest = self._text[self._position :].strip()
        location = f"at {rest[:30]!r}" if rest else "at the end"
        raise UsageError(f"in the expression {self._text[:200]!r}, {location}: {problem}")
