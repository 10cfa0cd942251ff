"""A change to a digit, a sign or a decimal point is heard, is edited and counts as an error."""

import re

from hypothesis import given, settings
from hypothesis import strategies as st

from lemas_tools.editing.plan import plan_edits
from lemas_tools.editing.transcript import TimedTranscript
from lemas_tools.evaluation.metrics.wer import count_word_errors
from lemas_tools.formats.words import WordInterval
from lemas_tools.text.languages import PAPER_LANGUAGES
from lemas_tools.text.lexicon import load_lexicon
from lemas_tools.text.tokens import tokenize
from tests.phonetics.support import make_sentence
from tests.text.support import seeded

# `N` is an integer, `D` a decimal, `d` a digit, and `S` an optional minus sign.
SHAPES = [
    *(
        "SN",
        "SD",
        "SDx",
        "D-star",
        "D-inch",
        "S$D",
        "$D/hr",
        "$DM",
        "SD €",
        "€ D",
        "N,N",
        "D USD",
        "SD%",
        "SD°C",
    ),
    *(
        "SDkm/h",
        "D m²",
        "Dkg/d",
        "Dk",
        "vD",
        "GPT-D",
        "mid-19d0s",
        "x=SD",
        "D–D",
        "D-D km",
        "$D-$D",
        "SN/N",
        "N d/N",
    ),
    *(
        "N:N",
        "1d:3d",
        "1d:2d:4d",
        "20dd-0d-1d",
        "1d/0d/dd",
        "5dd-dddd",
        "+1 ddd ddd dddd",
        "#N",
        "(SD)",
        "D—ok",
    ),
    *("1 ddd ddd", "N.N.N", "AdddB", "NxN", "DeSd"),
]


@st.composite
def draw_changed_pair(draw):
    """Return a language, a text with a number, and that text with one character changed or removed."""
    lang = draw(st.sampled_from(PAPER_LANGUAGES))
    mark = load_lexicon(lang).decimal_mark
    fields = {
        "N": st.integers(1, 9999).map(str),
        "D": st.builds(f"{{}}{mark}{{}}".format, st.integers(1, 999), st.integers(1, 99)),
        "d": st.integers(1, 9).map(str),
        "S": st.sampled_from(["", "-"]),
    }
    shape = draw(st.sampled_from(SHAPES))
    parts = [
        (part, draw(fields[part]) if part in fields else part) for part in re.findall(r"USD|mid|/d$|.", shape)
    ]
    old = "".join(value for _, value in parts)
    changes, offset = [], 0
    for part, value in parts:
        for index, character in enumerate(value, offset):
            if character in "0123456789":
                changes += [(index, digit) for digit in "0123456789" if digit != character]
            elif part in ("D", "S"):
                changes.append((index, ""))
        offset += len(value)
    index, replacement = draw(st.sampled_from(changes))
    frame = "它是{}了" if lang == "zh" else "Anna {} Anna"
    return lang, frame.format(old), frame.format(old[:index] + replacement + old[index + 1 :])


@settings(seeded, max_examples=200)
@given(draw_changed_pair())
def test_a_changed_number_changes_speech_edits_and_wer(pair):
    lang, old, new = pair
    spoken = [re.sub(r"\W", "", make_sentence(text, lang).spoken) for text in (old, new)]
    assert spoken[0] != spoken[1]
    words = [WordInterval(token.text, index, index + 0.9) for index, token in enumerate(tokenize(old))]
    assert plan_edits(TimedTranscript(old, lang, words, len(words)), new, 0.0).changes
    for reference, hypothesis in ((old, new), (new, old)):
        assert count_word_errors(reference, hypothesis, lang).errors
