"""Edits of a melody's lyrics leave the unchanged words on their notes."""

from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from lemas_tools.errors import RecordError
from lemas_tools.music.lyric_edits import edit_lyrics, replace_words
from lemas_tools.music.notes import Note, join_lyrics, make_contiguous, split_into_words
from tests.music.conftest import create_melody, format_lyric_marks

VOCABULARY = ["oh", "my", "love", "river", "forever", "la"]


@st.composite
def draw_transcriptions(draw):
    """Words with any number of notes, whatever their syllables, among rests and hummed notes."""
    notes, time = [], 0.0
    for lyric in [*draw(st.lists(st.sampled_from([*VOCABULARY, ""]), min_size=2, max_size=12)), "oh", "my"]:
        time += draw(st.sampled_from([0, 0, 0.125, 1]))
        for index, duration in enumerate(
            draw(st.lists(st.sampled_from([0.125, 0.5]), min_size=1, max_size=4))
        ):
            notes.append(
                Note(time, time + duration, 60 + index, lyric, "slur" if index and lyric else "lyric")
            )
            time += duration
    return make_contiguous(notes, time + 0.25)


def list_words(notes):
    return [word for word in split_into_words(notes) if word[0].lyric]


@given(draw_transcriptions())
def test_unchanged_lyrics_change_no_note(notes):
    assert edit_lyrics(notes, join_lyrics(notes), "en") == notes


@given(draw_transcriptions(), st.integers(0), st.sampled_from(["friend", "unbelievable"]))
def test_one_changed_word_moves_no_other(notes, index, new_word):
    before = list_words(notes)
    index %= len(before)
    text = " ".join(new_word if n == index else word[0].lyric for n, word in enumerate(before))
    after = list_words(edit_lyrics(notes, text, "en"))
    new, old = after.pop(index), before.pop(index)
    assert after == before
    assert (new[0].lyric, new[0].start, new[-1].end) == (new_word, old[0].start, old[-1].end)


@given(draw_transcriptions(), st.integers(0), st.integers(0, 2), st.lists(st.just("new"), max_size=3))
def test_any_small_edit_sings_exactly_the_new_text(notes, index, deleted_count, inserted):
    words = join_lyrics(notes).split()
    index = 1 + index % len(words)
    words[index : index + deleted_count] = inserted
    edited = edit_lyrics(notes, " ".join(words), "en")
    assert join_lyrics(edited).split() == words and edited[-1].end == notes[-1].end
    assert all(note.end == next_note.start for note, next_note in pairwise(edited))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Oh, my LOVE so true", [(0, "Oh,"), (0.5, "my"), (1, "LOVE"), (3, "so"), (3.5, "true")]),
        ("oh love so true", [(0, "oh"), (1, "love"), (3, "so"), (3.5, "true")]),
        (
            "oh my own love so true",
            [(0, "oh"), (0.5, "my"), (0.75, "own"), (1, "love"), (3, "so"), (3.5, "true")],
        ),
        (
            "oh my love\nand so true",
            [(0, "oh"), (0.5, "my"), (1, "love"), (2.75, "and"), (3, "so"), (3.5, "true")],
        ),
        (
            "oh my friend\nis not true",
            [(0, "oh"), (0.5, "my"), (1, "friend"), (3, "is"), (3.25, "not"), (3.5, "true")],
        ),
    ],
)
def test_words_are_inserted_deleted_and_fitted_within_their_phrase(text, expected):
    notes = create_melody("oh", "my", "love", None, None, None, "so", "true")
    assert [(word[0].start, word[0].lyric) for word in list_words(edit_lyrics(notes, text, "en"))] == expected


@pytest.mark.parametrize(
    ("lyrics", "text", "lang"),
    [
        (["in", "1998", "we"], "in 1998 we", "en"),
        (["mei", "ne", "Lie", "be"], "meine Liebe", "de"),
        (["may", "lobo"], "may lobo", "tl"),
    ],
)
def test_words_match_whatever_their_spelling_on_the_notes(lyrics, text, lang):
    notes = create_melody(*lyrics)
    assert edit_lyrics(notes, text, lang) == notes


def test_marks_for_every_note_override_the_present_words():
    notes = create_melody("oh", "my", "love", "-")
    assert format_lyric_marks(edit_lyrics(notes, "oh - my love", "en")) == ["oh", "-", "my", "love"]


def test_a_line_that_cannot_fit_is_reported_with_its_time():
    with pytest.raises(RecordError, match=r"8 syllables.*0:00\.50"):
        replace_words(
            create_melody("oh", "my", "love"), [("my", "one two three four five six eight nine")], "en"
        )


def test_replace_takes_whole_words_at_every_occurrence():
    notes = create_melody("Love,", "-", "glove", "my", "love")
    assert format_lyric_marks(replace_words(notes, [("love", "river")], "en")) == [
        "river",
        "+",
        "glove",
        "my",
        "river",
        "+",
    ]
    assert join_lyrics(replace_words(create_melody(*"月亮代表"), [("月亮", "太阳")], "zh")) == "太阳代表"
    with pytest.raises(RecordError, match="'lo' is not in the lyrics"):
        replace_words(notes, [("lo", "x")], "en")


def test_wholly_new_lyrics_must_match_a_score_but_are_fitted_to_a_transcription():
    notes = create_melody("oh", "my", None, "sweet", "love")
    with pytest.raises(RecordError, match="3 syllables"):
        edit_lyrics(notes, "go\nback home", "en")
    edited = edit_lyrics(notes, "go\nback home", "en", is_transcribed=True)
    assert format_lyric_marks(edited) == ["go", "-", "back", "home"]


@pytest.mark.parametrize(
    ("lyrics", "pairs", "lang", "expected"),
    [
        (["he", "loves", "me"], [("he", "me"), ("me", "he")], "en", "me loves he"),
        (["my", "love"], [("my love", "our song"), ("love", "friend")], "en", "our song"),
        (["mi", "linda amiga"], [("amiga", "vida"), ("linda", "dulce")], "es", "mi dulce vida"),
        ([*"看着爱人"], [("看著愛", "想念家")], "zh", "想念家人"),
    ],
)
def test_replacements_apply_to_the_present_words(lyrics, pairs, lang, expected):
    assert join_lyrics(replace_words(create_melody(*lyrics), pairs, lang)) == expected


def test_lyrics_in_the_other_chinese_script_are_unchanged_words():
    notes = create_melody(*"说爱", "-", "-", "这里")
    edited = edit_lyrics(notes, "說愛這裡", "zh")
    assert [(note.start, note.type) for note in edited] == [(note.start, note.type) for note in notes]
