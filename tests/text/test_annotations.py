import pytest
from hypothesis import given

from lemas_tools.alignment.alphabet import CtcAlphabet
from lemas_tools.alignment.targets import prepare_targets
from lemas_tools.errors import RecordError
from lemas_tools.phonetics.f5 import to_f5_symbols
from lemas_tools.text.annotations import mask_annotations
from tests.phonetics.support import VocabularyExcept, make_sentence
from tests.text.support import edge_case_text, seeded


def create_alphabet(letters="abcdefghijklmnopqrstuvwxyz"):
    return CtcAlphabet({token: index for index, token in enumerate(["<pad>", "|", *letters])})


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("[Anna] Her suit (laughs)\nis dark. [door closes]", "Her suit is dark."),
        ("JOHN: Hi. MARY ANN: <unk> Yes", "Hi. Yes"),
        ("- [ANNA] MAN 2: Go *laughs* {NOISE}", "- Go"),
        ("JOHN (V.O.): Go\n>> Speaker 2: No", "Go No"),
        ("(softly) Come (AUDIENCE LAUGHING) here", "Come here"),
        ("Ja (lacht) sí (risas) да (смеётся)", "Ja sí да"),
        ("好（笑）我<unk>是[音乐]人", "好 我 是 人"),
    ],
)
def test_annotations_are_masked(text, expected):
    assert " ".join(mask_annotations(text).split()) == expected


@pytest.mark.parametrize(
    "text",
    [
        *("Go (twice) to the agency (NASA).", "The arts (like music) (see above)", "(a) First", "人（北京）"),
        *("WARNING: hot", "CHAPTER 1: Home", "HE SAID: NO", "At 10:30 AM: go", "John: it is *really* so"),
        *("He said [the plan] failed", "[T]he a[i] [SQL](sequel) [1.5s]", "x < y > z"),
    ],
)
def test_prose_and_markup_are_not_masked(text):
    assert mask_annotations(text) == text


@seeded
@given(edge_case_text, edge_case_text)
def test_masking_preserves_offsets(before, after):
    text = f"{before} [noise] {after}"
    assert all(new in (old, " ") for old, new in zip(text, mask_annotations(text), strict=True))


def test_annotations_are_not_spoken_unless_escaped():
    assert make_sentence(r"JOHN: Hi (laughs) \[Anna\] <unk>").spoken == "Hi Anna"


def test_annotations_are_tokens_but_not_alignment_targets():
    targets = prepare_targets("[Anna] She (laughs) left", "en", create_alphabet())
    assert (len(targets.tokens), list(targets.readings)) == (4, [1, 3])
    assert list(prepare_targets("[music]", "en", create_alphabet()).readings) == [0]


@pytest.mark.parametrize(("text", "lang"), [("東京", "ja"), ("東京へ行く", "zh"), ("Say 東京へ", "en")])
def test_kanji_is_never_read_as_mandarin(text, lang):
    sentence = make_sentence(text, lang)
    assert "zh" not in {word.lang for word in sentence.words}
    with pytest.raises(RecordError, match="Japanese"):
        prepare_targets(text, lang, create_alphabet())
    with pytest.raises(RecordError, match="Japanese"):
        to_f5_symbols(make_sentence("Hi."), sentence, VocabularyExcept())


def test_kanji_is_aligned_by_a_model_that_has_it():
    alphabet = create_alphabet("dongji東")
    assert list(prepare_targets("東京", "ja", alphabet).readings) == [0]
