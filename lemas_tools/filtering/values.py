"""Operators and functions of `--where` expressions. None of them raises on record data."""

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

from lemas_tools.records.schema import Record

Evaluate = Callable[[Record], Any]
BinaryOperator = Callable[[Any, Any], Any]


def lookup_path(steps: Sequence[str | int]) -> Evaluate:
    """Return a reader of the value at `steps`, or None. A name maps over a list, as in `words.score`."""
    first, rest = str(steps[0]), steps[1:]

    def read_path(record: Record) -> Any:
        value = record.get(first)
        for step in rest:
            if isinstance(value, dict):
                value = value.get(step)
            elif not isinstance(value, list):
                return None
            elif isinstance(step, str):
                value = [item[step] for item in value if isinstance(item, dict) and step in item] or None
            else:
                value = value[step] if -len(value) <= step < len(value) else None
        return value

    return read_path if rest else lambda record: record.get(first)


def make_comparison(test: BinaryOperator, left: Evaluate, right: Evaluate) -> Evaluate:
    def evaluate(record: Record) -> Any:
        try:
            return test(left(record), right(record))
        except TypeError:
            return False

    return evaluate


def make_field_comparison(test: BinaryOperator, name: str, constant: Any) -> Evaluate:
    """A fast path of `make_comparison` for a top-level field and a constant, at half the cost."""

    def evaluate(record: Record) -> Any:
        try:
            return test(record.get(name), constant)
        except TypeError:
            return False

    return evaluate


def make_arithmetic(operation: BinaryOperator, left: Evaluate, right: Evaluate) -> Evaluate:
    def evaluate(record: Record) -> Any:
        a, b = left(record), right(record)
        try:
            # Numbers only: `text * 1000000000` must not exhaust memory.
            return operation(a, b) if type(a) in (int, float) and type(b) in (int, float) else None
        except ArithmeticError:
            return None

    return evaluate


def make_call(function: Callable[[Any], Any], argument: Evaluate) -> Evaluate:
    def evaluate(record: Record) -> Any:
        try:
            return function(argument(record))
        except (TypeError, ValueError, ArithmeticError):
            return None

    return evaluate


def make_and(left: Evaluate, right: Evaluate) -> Evaluate:
    return lambda record: left(record) and right(record)


def make_or(left: Evaluate, right: Evaluate) -> Evaluate:
    return lambda record: left(record) or right(record)


def make_not(operand: Evaluate) -> Evaluate:
    return lambda record: not operand(record)


def is_in(item: Any, collection: Any) -> bool:
    return item in collection


COMPARISONS: dict[str, BinaryOperator] = {
    "==": operator.eq,
    "=": operator.eq,
    "is": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "in": is_in,
}
ARITHMETIC: dict[str, BinaryOperator] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
    "%": operator.mod,
}
FUNCTIONS: dict[str, Callable[[Any], Any]] = {
    "len": lambda value: 0 if value is None else len(value),
    "abs": abs,
    "lower": str.lower,
    "min": min,
    "max": max,
    "sum": math.fsum,
    "mean": lambda numbers: math.fsum(numbers) / len(numbers),
}
