"""Against the srt and webvtt-py libraries."""

import html
from datetime import timedelta
from itertools import pairwise

import pytest
import srt
import webvtt
from hypothesis import example, given
from hypothesis import strategies as st

from lemas_tools.errors import UsageError
from lemas_tools.stages.export import export_records
from tests.formats.conftest import (
    create_aligned_record,
    get_texts_or_error_codes,
    import_files,
    texts,
    write_file,
    write_noise,
)

CLEAN = (
    "1\n00:00:01,000 --> 00:00:02,500\n<i>Hello</i>\n{\\an8}a < b\n\n"
    "2\n00:00:03,000 --> 00:00:04,000\n42\n\n"
    "3\n00:00:05,000 --> 00:00:06,000\n你好\n世界\n"
)


def get_spans(records):
    return [(record["offset"], record["duration"], record["text"]) for record in records]


def export_srt_cues(output_directory, record):
    export_records([record], output=output_directory / "out.srt")
    return list(srt.parse((output_directory / "out.srt").read_text()))


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r\r\n"),
        CLEAN.replace("\n\n", "\n"),
        CLEAN.replace("\n", " \n"),
        "My film\n\n" + CLEAN.replace(",", ".").replace(" --> ", "->"),
        CLEAN[2:].replace("\n\n2\n", "\n\n").replace("\n\n3\n", "\n\n"),
    ],
)
def test_subrip_variants_give_the_same_records(tmp_path, talk, content):
    records = import_files(write_file(tmp_path / "talk.srt", content))
    assert get_spans(records) == [(1, 1.5, "Hello a < b"), (3, 1, "42"), (5, 1, "你好世界")]
    assert (records[0]["id"], records[0]["audio"]) == ("talk-0001", str(talk))


def test_webvtt_voices_comments_and_escapes(tmp_path, talk):
    content = (
        "WEBVTT - a talk\n\nSTYLE\n::cue { color: red }\n\nintro\n00:01.000 --> 00:02.000 align:start\n"
        "<v.loud Ann Lee>Q&amp;A <00:01.500><c.x>&lt;now&gt;</c></v>\n\nNOTE check\nthis\n\n"
        "last part\n01:00:00.000 --> 01:00:01.000\n<ruby>漢<rt>kan</rt></ruby>\n\nNOTE\nthe end\n"
    )
    records = import_files(write_file(tmp_path / "talk.de.vtt", content))
    assert get_spans(records) == [(1, 1, "Q&A <now>"), (3600, 1, "漢")]
    assert [(record.get("speaker"), record["lang"]) for record in records] == [
        ("Ann Lee", "de"),
        (None, "de"),
    ]


def test_an_invalid_cue_fails_only_its_record(tmp_path, talk):
    timings = ["00:00:0l,000 --> 00:00:02,000", "00:00:04,000 --> 00:00:03,000", "00:00:05,000 00:00:06,000"]
    content = CLEAN + "".join(f"\n9\n{timing}\nlost\n" for timing in timings) + "\n9\n00:07,0 --> 00:08,0\n"
    assert get_texts_or_error_codes(import_files(write_file(tmp_path / "talk.srt", content))) == [
        *("Hello a < b", "42", "你好世界"),
        *("bad_cue", "bad_field", "bad_cue", "bad_cue"),
    ]


def test_the_recording_must_be_unambiguous(tmp_path, talk):
    with pytest.raises(UsageError, match="no recording"):
        import_files(write_file(tmp_path / "film.srt", CLEAN))
    write_noise(tmp_path / "talk.flac")
    with pytest.raises(UsageError, match=r"talk\.wav or talk\.flac"):
        import_files(write_file(tmp_path / "talk.srt", CLEAN))
    assert import_files(tmp_path / "film.srt", audio=talk)[0]["audio"] == str(talk)


@given(
    st.lists(st.tuples(st.integers(0, 10**7), st.integers(60, 9000), st.sampled_from(["Hi.", "7", "a\nb"])))
)
def test_files_from_reference_libraries_are_parsed(scratch, cues):
    subtitles = [
        srt.Subtitle(0, timedelta(milliseconds=start), timedelta(milliseconds=start + length), text)
        for start, length, text in sorted(cues)
    ]
    path = write_file(scratch / "talk.srt", srt.compose(subtitles))
    expected = [
        (start / 1000, length / 1000, text.replace("\n", " ")) for start, length, text in sorted(cues)
    ]
    assert get_spans(import_files(path)) == expected
    if cues:
        webvtt.from_srt(str(path)).save(str(scratch / "talk.vtt"))
        assert get_spans(import_files(scratch / "talk.vtt")) == expected


@given(texts)
@example("00:00:01,000")
@example("00:00:01,000 was the record")
def test_text_that_resembles_markup_round_trips(scratch, text):
    record = create_aligned_record(text, scratch / "talk.wav", offset=1.0, speaker="<Ann>\n--> Lee")
    cues = export_srt_cues(scratch, record)
    export_records([record], output=scratch / "out.vtt")
    captions = webvtt.read(str(scratch / "out.vtt")).captions
    parsed_texts = [
        [cue.content.replace("\u2060", "") for cue in cues],
        [caption.text for caption in captions],
        *(
            get_texts_or_error_codes(import_files(scratch / name, audio=scratch / "talk.wav"))
            for name in ("out.srt", "out.vtt")
        ),
    ]
    assert {"".join("".join(parsed).split()) for parsed in parsed_texts} == {"".join(text.split())}
    assert html.unescape(captions[0].voice) == "<Ann> --> Lee"
    assert all(first.start < first.end <= second.start for first, second in pairwise(cues))
    assert all(len(cue.content.splitlines()) <= 2 for cue in cues)


def test_cues_break_at_sentences_and_clauses(tmp_path):
    text = (
        "We met Dr. Lee there. Although the harbour had been closed to all shipping since early spring, "
        "a few fishing boats still went out before dawn."
    )
    assert [cue.content for cue in export_srt_cues(tmp_path, create_aligned_record(text))] == [
        "We met Dr. Lee there.",
        "Although the harbour had been closed\nto all shipping since early spring,",
        "a few fishing boats still\nwent out before dawn.",
    ]


def test_a_cue_ends_at_a_pause_and_keeps_a_wordless_dash(tmp_path):
    timed = [("wait", 0, 0.2), ("—", 0.2, 0.2), ("now", 3, 3.6)]
    words = [{"word": word, "start": start, "end": end} for word, start, end in timed]
    cues = export_srt_cues(
        tmp_path, create_aligned_record("wait — now", offset=3600, duration=4, words=words)
    )
    assert [(c.start.total_seconds(), c.end.total_seconds(), c.content) for c in cues] == [
        (3600, 3600.5, "wait —"),
        (3603, 3603.6, "now"),
    ]


def test_a_record_without_word_times_is_one_cue(tmp_path):
    (cue,) = export_srt_cues(tmp_path, create_aligned_record("one\n\ntwo", offset=2, words=None))
    assert (cue.start.total_seconds(), cue.end.total_seconds(), cue.content) == (2, 2.8, "one two")


def format_cues(cues, header=""):
    """Each cue is (start, end, text). Without a WebVTT `header`, they are numbered."""
    blocks = [
        ("" if header else f"{number}\n") + f"00:00:{start:06.3f} --> 00:00:{end:06.3f}\n{text}\n\n"
        for number, (start, end, text) in enumerate(cues, 1)
    ]
    return header + "".join(blocks)


@pytest.mark.parametrize(
    ("codec", "prefix", "option"),
    [
        ("utf-16-le", "\ufeff", None),
        ("utf-16-be", "\ufeff", None),
        ("cp1252", "", "cp1252"),
        ("utf-16", "", "utf-16"),
    ],
)
@pytest.mark.parametrize("name", ["talk.srt", "talk.txt"])
def test_encodings(tmp_path, talk, codec, prefix, option, name):
    content = prefix + format_cues([(1, 2, "un café")]).replace("\n", "\r\n")
    assert get_spans(import_files(write_file(tmp_path / name, content.encode(codec)), encoding=option)) == [
        (1, 1, "un café")
    ]


def test_undecodable_text_names_the_encoding_option(tmp_path, talk):
    with pytest.raises(UsageError, match=r"talk\.srt .* --encoding"):
        import_files(write_file(tmp_path / "talk.srt", format_cues([(1, 2, "café")]).encode("cp1252")))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("H<sub>2</sub>O, 1<SUP>st</SUP>", "H2O, 1st"),
        ("{Y:i}{c:$0000ff}far {i}away{/i}", "far away"),
        ("ten\\hmiles\\Nnorth", "ten miles north"),
        ("<em>it&#39;s</em>&nbsp;R&D &amp; more", "it's R&D & more"),
        ("<laughs> {sic} 1 < 2", "<laughs> {sic} 1 < 2"),
    ],
)
def test_markup_is_removed(tmp_path, talk, text, expected):
    assert get_texts_or_error_codes(
        import_files(write_file(tmp_path / "talk.srt", format_cues([(1, 2, text)])))
    ) == [expected]


@pytest.mark.parametrize("header", ["", "WEBVTT\n\n"])
@pytest.mark.parametrize("index", range(3))
def test_a_cue_without_timing_is_reported(tmp_path, talk, header, index):
    expected = ["one", "two", "three"]
    content = format_cues([(start, start + 1, text) for start, text in enumerate(expected)], header)
    content = content.replace(f"00:00:0{index}.000 --> 00:00:0{index + 1}.000\n", "")
    records = import_files(write_file(tmp_path / "talk.srt", content))
    assert expected[index] in records[index]["row"]["text"]
    expected[index] = "bad_cue"
    assert get_texts_or_error_codes(records) == expected


def test_a_blank_line_between_consecutive_numbers_is_text(tmp_path, talk):
    content = format_cues([(1, 2, "one\n\ntwo"), (2, 3, "three\n\nfour")])
    assert get_texts_or_error_codes(import_files(write_file(tmp_path / "talk.srt", content))) == [
        "one two",
        "three four",
    ]


@given(
    st.lists(
        st.tuples(st.sampled_from(["no", "no no", "so we", "so"]), st.booleans()), min_size=1, max_size=12
    ),
    st.sampled_from(["", "WEBVTT\nKind: captions\n\n"]),
)
def test_youtube_captions_give_each_word_once(scratch, lines, header):
    cues, top_line = [], " "
    for start, (line, clears_screen) in enumerate(lines):
        top_line = " " if clears_screen else top_line
        tagged = line.replace(" ", f"<00:00:{start:02d}.500><c> ") if header else line
        cues += [(start, start + 0.99, f"{top_line}\n{tagged}"), (start + 0.99, start + 1, f"{line}\n ")]
        top_line = line
    records = import_files(write_file(scratch / "talk.srt", format_cues(cues, header)))
    assert get_spans(records) == [(start, 0.99, line) for start, (line, _) in enumerate(lines)]


@pytest.mark.parametrize(
    ("texts", "expected"),
    [
        (["a", "a\nb", "a\nb\nc", "b\nc\nd"], [(0, 1, "a"), (1, 1, "b"), (2, 1, "c"), (3, 1, "d")]),
        (["we", "we went", "we went\nhome"], [(0, 1, "we"), (1, 1, "went"), (2, 1, "home")]),
        (["<u>we</u> went", "we <u>went</u>", "<u>home</u>"], [(0, 2, "we went"), (2, 1, "home")]),
        (["No.", "No.", "No.\nStop."], [(0, 1, "No."), (1, 1, "No."), (2, 1, "No. Stop.")]),
    ],
    ids=["roll-up", "growing", "highlighted", "repeated by the speaker"],
)
def test_repeated_caption_text(tmp_path, talk, texts, expected):
    content = format_cues([(start, start + 1, text) for start, text in enumerate(texts)])
    assert get_spans(import_files(write_file(tmp_path / "talk.srt", content))) == expected


def test_staggered_cues_end_where_the_next_starts(tmp_path, talk):
    content = format_cues([(0, 2, "a"), (1, 3, "b"), (2, 5, "c"), (3, 6, "d")])
    assert get_spans(import_files(write_file(tmp_path / "talk.srt", content))) == [
        (0, 1, "a"),
        (1, 1, "b"),
        (2, 1, "c"),
        (3, 3, "d"),
    ]
