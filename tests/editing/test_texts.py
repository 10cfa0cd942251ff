"""Text diffing, edit planning and `--replace`."""

from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from lemas_tools.editing.diff import diff_tokens
from lemas_tools.editing.plan import plan_edits
from lemas_tools.editing.replace import Replacements
from lemas_tools.editing.timing import map_times_to_tokens
from lemas_tools.editing.transcript import TimedTranscript
from lemas_tools.errors import RecordError, UsageError
from lemas_tools.formats.words import WordInterval
from lemas_tools.text.tokens import join_words, tokenize

TOKENS = st.lists(
    st.sampled_from(["a", "A,", "b", "a-b", "cat", "dog.", "–", "2", "two", "你", "好。"]), max_size=10
)


def get_token_texts(text):
    return [token.text for token in tokenize(text)]


def find_changes(old, new, lang="en", boundaries=()):
    old_tokens, new_tokens = get_token_texts(old), get_token_texts(new)
    pairs = (pair for pair in diff_tokens(old, new, lang, boundaries) if pair.differs)
    return [
        (join_words(old_tokens[index] for index in a), join_words(new_tokens[index] for index in b))
        for a, b, _ in pairs
    ]


def create_transcript(text, step=0.5):
    words = [
        WordInterval(word, 1 + index * step, 1 + index * step + 0.4)
        for index, word in enumerate(get_token_texts(text))
    ]
    return TimedTranscript(text, "en", words, words[-1].end + 1)


@pytest.mark.parametrize(
    ("old", "new", "lang"),
    [
        ("See you, on Monday!", "see you on monday", "en"),
        ("It's an e-mail – don’t", "its an email dont", "en"),
        ("In 1998 we paid $5.", "in nineteen ninety-eight we paid five dollars", "en"),
        ("Dr. Jones", "doctor Jones", "en"),
        ("[Anna] See you (laughs) soon", "See you soon [music]", "en"),
        ("這個問題，很難。", "这个问题很难", "zh"),
        ("l' eau , déjà", "L’eau de\u0301ja\u0300", "fr"),
    ],
)
def test_another_spelling_of_the_same_speech_is_no_change(old, new, lang):
    assert find_changes(old, new, lang) == []


@pytest.mark.parametrize(
    ("old", "new", "lang", "expected"),
    [
        ("we were there", "we we're there", "en", [("were", "we're")]),
        ("twenty-one cats", "twenty-two cats", "en", [("twenty-one", "twenty-two")]),
        ("it is 3.5", "it is 35", "en", [("3.5", "35")]),
        ("Monday or Monday", "Monday or Friday", "en", [("Monday", "Friday")]),
        ("今天天气很好。", "明天天气不好。", "zh", [("今", "明"), ("很", "不")]),
    ],
)
def test_changes_are_whole_words_or_characters(old, new, lang, expected):
    assert find_changes(old, new, lang) == expected


@given(TOKENS, TOKENS)
def test_pairs_cover_both_texts_in_order(old, new):
    pairs = diff_tokens(" ".join(old), " ".join(new), "en")
    assert [index for pair in pairs for index in pair.old] == list(range(len(old)))
    assert [index for pair in pairs for index in pair.new] == list(range(len(new)))
    assert not any(pair.differs for pair in diff_tokens(" ".join(old), " ".join(old), "en"))


@given(TOKENS, TOKENS, st.sampled_from([0.0, 0.07, 0.19, 1.0]))
def test_a_plan_produces_the_new_text_with_non_overlapping_changes(old, new, reach):
    old, new = " ".join([*old, "end"]), " ".join(["start", *new])
    plan = plan_edits(create_transcript(old), new, reach)
    assert [word.text for word in plan.new_words] == get_token_texts(new)
    for a, b in pairwise(plan.changes):
        assert a.end + reach < b.start - reach if a.kind == b.kind == "text" else a.end <= b.start


def test_an_insertion_joins_its_clause_and_leaves_the_pause():
    old = create_transcript("Hello. Come in", step=5)
    assert plan_edits(old, "Hello there. Come in", 0.1).changes[0].start == old.words[0].end
    assert plan_edits(old, "Hello. Please come in", 0.1).changes[0].start == old.words[1].start


@pytest.mark.parametrize(
    ("text", "phrases", "occurrence", "expected"),
    [
        ("A cat in a catalogue.", [("cat", "dog")], None, "A dog in a catalogue."),
        ('See you "on Monday".', [("ON monday", "soon")], None, 'See you "soon".'),
        ("Yes, I know it well.", [("well", ""), ("yes", "No")], None, "No, I know it."),
        ("Well, um, yes", [("um", "")], None, "Well, yes"),
        ("Um, yes", [("um", "")], None, "yes"),
        ("cats and dogs", [("cats", "dogs"), ("dogs", "cats")], None, "dogs and cats"),
        ("one cat, two cat", [("cat", "dog")], 2, "one cat, two dog"),
        ("one cat, two cat", [("cat", "dog"), ("one", "a")], "all", "a dog, two dog"),
        ("one cat, two cat", [("two cat", "two dog")], None, "one cat, two dog"),
        ("one cat, two cat", [("cat", ""), ("er", "")], "all", "one, two"),
        ("one cat", [("er", "")], "all", "one cat"),
        ("See you tonight—not now.", [("tonight", "soon"), ("not", "or")], None, "See you soon—or now."),
        ("I have 3 cats", [("three", "four")], None, "I have four cats"),
        ("今天天气很好。", [("很好", "不错")], None, "今天天气不错。"),
    ],
)
def test_replace(text, phrases, occurrence, expected):
    assert Replacements(phrases, occurrence).apply(text, "en")[0] == expected


@pytest.mark.parametrize(
    ("phrases", "occurrence", "message"),
    [
        ([("cat", "dog")], None, "occurs 2 times .*--occurrence"),
        ([("cat", "dog")], 3, "1 to 2"),
        ([("ca", "do")], None, "not in the text"),
        ([("one cat", "x"), ("cat two", "y")], None, "the same word"),
    ],
)
def test_replace_rejects_ambiguous_and_missing_phrases(phrases, occurrence, message):
    with pytest.raises(RecordError, match=message):
        Replacements(phrases, occurrence).apply("one cat, two cat", "en")


@pytest.mark.parametrize(("phrases", "occurrence"), [([(" ,", "x")], None), ([("a", "b")], "0"), ([], 1)])
def test_invalid_replacements_are_rejected(phrases, occurrence):
    with pytest.raises(UsageError):
        Replacements(phrases, occurrence)


@given(TOKENS, st.sampled_from(["", "x", "x y.", "们"]))
def test_replacing_changes_no_other_word(tokens, new):
    text = join_words(["so", *tokens, "cat"])
    new_text, boundaries = Replacements([("cat", new)], "all").apply(text, "en")
    assert {old.strip(" –") for old, _ in find_changes(text, new_text, boundaries=boundaries)} == {"cat"}


def test_another_aligners_words_are_used_as_they_are():
    texts = ["we", "paid", "twenty", "five", "<unk>", "for", "it", "on", "the", "day"]
    words = create_transcript(" ".join(texts)).words
    actual = map_times_to_tokens("We paid 25 euros – for it on the day.", words, "en", 10)
    assert [(word.word, word.start, word.end) for word in actual[2:4]] == [("25", 2, 2.9), ("euros", 3, 3.4)]
    assert map_times_to_tokens("Something else was said here.", words, "en", 10) is None
    with pytest.raises(RecordError, match="after the audio ends"):
        map_times_to_tokens(" ".join(texts), words, "en", 2)
