import pytest
from hypothesis import given

from lemas_tools.text.tokens import join_words, tokenize
from tests.text.support import edge_case_text, seeded

CASES = [
    "我|用|iPhone|拍|的，|好|看|吗？",
    "2031|年|涨|了|7.5%。",
    "他|说：|“你|好。”|（iPad，|Mac）",
    '他|说|"好"，|是|¥100',
    "きょ|う|は|コー|ヒー|を|か|った",
    "か\u3099|葛\U000e0100|城",
    "เขา|ไป|ที่",
    "tonight—|not--|$20—|“go”—|1941—1945",
]


@pytest.mark.parametrize("case", CASES)
def test_unspaced_text_round_trips(case):
    text = case.replace("|", "")
    words = [token.text for token in tokenize(text)]
    assert words == case.split("|")
    assert join_words(words) == text


def test_spaced_text_is_split_at_white_space_only():
    text = "“Well-known” – —dijo él— y --flag naïve 😀 don’t,stop 안녕 하세요"
    words = [token.text for token in tokenize(text)]
    assert words == text.split()
    assert join_words(words) == text


@seeded
@given(edge_case_text)
def test_tokens_cover_all_but_white_space(text):
    position = 0
    for token in tokenize(text):
        assert position <= token.start < token.end
        assert text[token.start : token.end] == token.text
        assert token.text.split() == [token.text]
        assert not text[position : token.start].strip()
        position = token.end
    assert not text[position:].strip()
