import operator

import pytest
from hypothesis import given
from hypothesis import strategies as st

from lemas_tools.errors import UsageError
from lemas_tools.filtering.expression import parse_expression

RECORD = {
    "id": "clip-1",
    "lang": "en",
    "prompt_lang": "en",
    "source": "cmu-arctic",
    "speaker": "103",
    "text": 'Say "No. 5" twice',
    "duration": 4,
    "metrics": {"wer": 0.04, "dns-mos": 3.5},
    "words": [{"word": "Say", "score": 0.5}, {"word": "twice", "score": 1.0}],
    "index": 2,
}
TRUE = r"""
lang == "en" && !(duration > 5)
lang=en AND source=cmu-arctic
.lang != 'de' and lang != id
lang == prompt_lang
lang in [de, en] and lang not in ("fr", "it")
speaker=103 and speaker in [7, 103]
metrics.wer<=0.05 and metrics.`dns-mos` > 3
3 <= duration <= 15
duration - 1 - 1 == 2 and 1 + 2 * 3 == 7 and -duration == -4 and duration-1 == 3 and 7 % 4 == 3
true or false and false
not duration == 5
len(words) / duration == .5 and len(absent) == 0
words[0].word == "Say" and words[-1].score == 1 and words[2] is null
min(words.score) == 0.5 and mean(words.score) == 0.75 and max(duration, 9) == 9
"twice" in words.word and "say" in lower(text) and "wer" in metrics
text ~ "No\. \d" and id =~ '^clip' and text !~ "^say" and text ~ "\"No"
absent == null and duration is not None and absent != 3 and not absent
duration / 0 == null and text * 1000000000000 == null and abs(text) == null
index < 1e3
"""
FALSE = """
absent > 1 or absent <= 1 or absent.deeper[3] or absent ~ "x" or 1 in absent
text > 3 or duration ~ "4" or duration.x
source in ("cmu-arctic-2")
speaker != 103
3 <= duration <= 3.5
"""


@pytest.mark.parametrize("text", TRUE.strip().splitlines())
def test_true_expressions(text):
    assert parse_expression(text).evaluate(RECORD)


@pytest.mark.parametrize("text", FALSE.strip().splitlines())
def test_false_expressions(text):
    assert not parse_expression(text).evaluate(RECORD)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "at the end: expected a field"),
        ("duration > 3s", "at '3s': expected a field"),
        ("duration 3", "expected an operator"),
        ("text == 'open", "text in quotes"),
        ("(duration > 3", r"expected \)"),
        ("text ~ '('", "bad regular expression"),
        ("text ~ id", "in quotes"),
        ("__import__('os')", "no function __import__"),
        ("text.upper()", "expected an operator"),
        ("9 ** 9", "expected a field"),
        ("text == '\udcff'", "not UTF-8"),
        pytest.param("(" * 500 + "1" + ")" * 500, "nested", id="brackets"),
        pytest.param("not " * 500 + "1", "nested", id="negations"),
        pytest.param("1" + "+1" * 500, "operators", id="sum"),
        pytest.param("x" * 30_000, "at most", id="length"),
    ],
)
def test_syntax_errors_have_specific_messages(text, message):
    with pytest.raises(UsageError, match=message):
        parse_expression(text)


def test_a_path_reaches_data_and_never_attributes():
    assert parse_expression("text.__class__").evaluate(RECORD) is None


def test_list_items_do_not_count_as_operators():
    assert parse_expression(f"id in {[f'clip-{number}' for number in range(1000)]}").evaluate(RECORD)


def _combine_expressions(parts, operators):
    """Return a strategy of (expression, value) pairs that combines two pairs from `parts`."""

    def join(left, symbol, right):
        return f"({left[0]} {symbol} {right[0]})", operators[symbol](left[1], right[1])

    return st.builds(join, parts, st.sampled_from(list(operators)), parts)


NUMBERS = st.recursive(
    st.integers(-9, 9).map(lambda n: (str(n), n)) | st.sampled_from([("duration", 4), ("len(words)", 2)]),
    lambda inner: _combine_expressions(inner, {"+": operator.add, "-": operator.sub, "*": operator.mul}),
    max_leaves=4,
)
CONDITIONS = st.recursive(
    _combine_expressions(
        NUMBERS, {"<": operator.lt, ">=": operator.ge, "==": operator.eq, "!=": operator.ne}
    ),
    lambda inner: (
        _combine_expressions(inner, {"and": operator.and_, "&&": operator.and_, "or": operator.or_})
        | inner.map(lambda pair: (f"(not {pair[0]})", not pair[1]))
    ),
    max_leaves=4,
)
TOKENS = ["(", ")", "[", "]", ",", "not", "and", "in", "is", "==", "<", "~", "-", "/", "*", "."]
TOKENS += ["len(", "min(", "lang", "words", "text", "0", "1e999", "'a'", "null", '"', "`"]


@given(NUMBERS | CONDITIONS)
def test_values_agree_with_python(pair):
    assert parse_expression(pair[0]).evaluate(RECORD) == pair[1]


@given(st.lists(st.sampled_from(TOKENS), max_size=6).map(" ".join) | st.text(max_size=12))
def test_any_text_is_rejected_or_gives_a_json_value(text):
    try:
        expression = parse_expression(text)
    except UsageError as error:
        assert "expression" in str(error)
    else:
        assert isinstance(expression.evaluate(RECORD), int | float | str | list | dict | None)


@given(st.text(max_size=12))
def test_any_text_can_be_quoted(text):
    escaped = text.replace("\\", "\\\\").replace('"', '\\"')
    assert parse_expression(f'text == "{escaped}"').evaluate({"text": text})
