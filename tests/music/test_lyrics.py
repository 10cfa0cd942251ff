from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from lemas_tools.errors import RecordError
from lemas_tools.music.lrc import LrcLine, format_lrc, parse_lrc
from lemas_tools.music.lyrics import set_lyrics
from lemas_tools.phonetics.sung import count_syllables, map_to_vocabulary, phonemize_lyrics
from tests.music.conftest import create_melody, format_lyric_marks


@pytest.mark.parametrize(
    ("text", "lang", "expected"),
    [
        ("river - + -", "en", "river|-|+|-"),
        ("river - runs", "en", "river|+|-|runs"),
        ("every + day", "en", "every|+|day"),
        ("\ufeff[Verse 1]\r\nTwin-kle, twin- kle\r\n", "en", "Twinkle,|+|twinkle|+"),
        ("well-known 42", "en", "well-known|+|forty-two|+|+"),
        ("fire~ on~the sea", "en", "fire|on the|sea"),
        ("月--光，照 3 次－", "zh", "月|-|-|光，|照|三|次|-"),
        ("我的little星", "zh", "我|的|little|+|星"),
        ("Freude schöner", "de", "Freude|+|schöner|+"),
        ("bel-le nuit", "fr", "belle|+|nuit"),
        ("사랑 해", "ko", "사랑|+|해"),
    ],
)
def test_one_syllable_per_note(text, lang, expected):
    expected_marks = expected.split("|")
    assert (
        format_lyric_marks(set_lyrics(create_melody(*["la"] * len(expected_marks)), text, lang))
        == expected_marks
    )


def test_holds_are_kept_when_the_counts_match():
    old = create_melody("golden", "-", "+", None, "sea", "-")
    new = set_lyrics(old, "deep river", "en")
    assert format_lyric_marks(new) == ["deep", "-", "river", "+", "-"]
    assert [note[:3] for note in new] == [note[:3] for note in old]
    assert format_lyric_marks(set_lyrics(old, "one two three four five", "en")) == [
        "one",
        "two",
        "three",
        "four",
        "five",
    ]


def test_a_transcribed_word_provides_one_note_per_syllable():
    assert format_lyric_marks(
        set_lyrics(create_melody("nothing", "-", "-", "more"), "go home now", "en")
    ) == [
        "go",
        "home",
        "-",
        "now",
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("river runs", r"3 syllables .* 4 notes.* 'runs', before the note at 0:01.50"),
        ("river runs away", r"5 syllables .* 4 notes.* ends at 0:02.00, with 'away' still to sing"),
        ("- one two three", "start with -"),
        ("...", "nothing to sing"),
    ],
)
def test_pitfall_34_mismatched_lyrics_are_rejected(text, message):
    with pytest.raises(RecordError, match=message):
        set_lyrics(create_melody(*["la"] * 4), text, "en")


@given(st.text("ab1 -+~'月[]\n.é", max_size=12), st.sampled_from(["en", "zh", "es"]))
def test_any_text_fits_or_raises_a_record_error(text, lang):
    with suppress(RecordError):
        notes = set_lyrics(create_melody("la", "-", "la"), text, lang)
        assert all(note.lyric for note in notes) and notes[0].type == "lyric"


@pytest.mark.parametrize(
    ("word", "phones"),
    [
        ("shimmerin'", "SH-IH1-M-ER0-IH0-N"),
        ("sooo", "S-OW1"),
        ("lov'd", "L-AH1-V-D"),
        ("“Don’t!”", "D-OW1-N-T"),
        ("nanana", "N-AA1-N-AA1-N-AA1"),
        ("blorfish", "B-L-AO1-R-F-IH0-SH"),
    ],
)
def test_informal_english_spellings_are_pronounced(word, phones):
    assert phonemize_lyrics([word], "en") == [f"en_{phones}"]


def test_characters_are_read_in_context_and_in_either_script():
    expected = ["zh_yin1", "zh_yue4", "zh_hen3", "zh_kuai4", "zh_le4"]
    assert phonemize_lyrics([*"音乐很快乐"], "zh") == phonemize_lyrics([*"音樂很快樂"], "zh") == expected
    assert phonemize_lyrics([*"看著什麼風"], "zh") == phonemize_lyrics([*"看着什么风"], "zh")


def test_a_missing_tone_falls_back_to_another():
    table = {"zh_dei1", "en_AY1"}
    assert [map_to_vocabulary(phoneme, table) for phoneme in ("zh_dei3", "zh_lo5", "en_AY1", "en_AY1-M")] == [
        "zh_dei1",
        None,
        "en_AY1",
        None,
    ]


@pytest.mark.parametrize(
    ("word", "lang", "count"),
    [("hmm", "en", 0), ("ciudad", "es", 2), ("любовь", "ru", 2), ("きょう", "ja", 2)],
)
def test_syllable_counts(word, lang, count):
    assert count_syllables(word, lang) == count


def test_lrc_with_an_offset_repeats_and_word_timestamps():
    lines = parse_lrc(
        "\ufeff[ti:Boats]\r\n[Offset: +500]\r\n[00:01.00][00:10]paper boats\r\n\r\n"
        "[0:03.5]<00:03.50>drift <00:04.00>by<00:05.000>\r\n[00:06:00]\r\n[Chorus]\r\n"
    )
    assert [line[:3] for line in lines] == [
        (0.5, 3, "paper boats"),
        (3, 4.5, "drift by"),
        (9.5, None, "paper boats"),
    ]
    assert lines[1].words == ((3, 3.5, "drift"), (3.5, 4.5, "by"))


def test_a_malformed_timestamp_is_an_error():
    with pytest.raises(RecordError, match="line 2"):
        parse_lrc("[00:01.00]one\n[00:O2.00]two")


@given(
    st.lists(
        st.sampled_from(["[00:01.00]", "<00:02.00>", "[offset:9]", "1:23.45]", "a", "月", " "]), min_size=1
    )
)
def test_text_that_resembles_lrc_markup_round_trips(fragments):
    text = " ".join(f"{''.join(fragments)}x".split())
    lines = [LrcLine(1.0, 2.0, text), LrcLine(3.0, None, text)]
    assert parse_lrc(format_lrc(lines)) == lines
