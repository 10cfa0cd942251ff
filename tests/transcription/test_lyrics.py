import sys
from itertools import pairwise
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lemas_tools.audio.f0 import midi_to_hz
from lemas_tools.errors import RecordError, UnavailableError
from lemas_tools.models.fetch import ModelFiles
from lemas_tools.models.lyrics import loader
from lemas_tools.models.registry import find_spec
from lemas_tools.music.notes import Note
from lemas_tools.transcription import aligner
from lemas_tools.transcription.legato import join_legato_words, merge_scoops
from lemas_tools.transcription.notation import fill_phrase_words
from lemas_tools.transcription.reference import correct_lyrics
from lemas_tools.transcription.song import SungPhrase
from lemas_tools.transcription.underlay import fit_notes_to_words, fit_words_to_notes
from lemas_tools.transcription.words import SungWord, read_lyrics
from tests.transcription.synthetic_singing import ALPHABET, create_emissions_and_contour

VERSE = [("row", 1, 2.5), ("your", 2.5, 3), ("boat", 3, 5), ("gently", 20, 21), ("down", 21, 24)]


def align_synthetic_song(text, words, seconds):
    emissions, contour = create_emissions_and_contour(words, seconds)
    return aligner.align_lyrics(emissions, contour, read_lyrics(text, seconds), "en", ALPHABET)


def test_words_extend_to_rest_but_not_over_interlude():
    alignment = align_synthetic_song("[Verse 1]\r\nRow your boat –\r\n\r\ngently down", VERSE, 30)
    assert [word.text for word in aligner.extract_words(alignment)] == [
        "Row",
        "your",
        "boat",
        "–",
        "gently",
        "down",
    ]
    assert alignment.times[[0, 1, 2, 4, 5]] == pytest.approx(np.array([word[1:] for word in VERSE]), abs=0.07)


@pytest.mark.parametrize(("timestamp", "start"), [("00:01.20", 1), ("00:10.80", 11)])
def test_lrc_timestamp_disambiguates_repeats(timestamp, start):
    repeated = [(word, begin + shift, end + shift) for shift in (0, 10) for word, begin, end in VERSE[:3]]
    assert align_synthetic_song(f"[ti:Boat]\n[{timestamp}]row your boat", repeated, 20).times[
        0, 0
    ] == pytest.approx(start, abs=0.07)


@pytest.mark.parametrize("has_timestamps", [False, True])
def test_splitting_into_passages_preserves_times(monkeypatch, has_timestamps):
    words = [(word, start + 25 * verse, end + 25 * verse) for verse in range(6) for word, start, end in VERSE]
    text = "\n".join(
        f"[{start // 60:02.0f}:{start % 60:05.2f}]" * has_timestamps + word for word, start, _ in words
    )
    unsplit = align_synthetic_song(text, words, 150).times
    monkeypatch.setattr(aligner, "_MAX_TRELLIS_CELLS", 100_000)
    assert align_synthetic_song(text, words, 150).times == pytest.approx(unsplit, abs=0.03)


@pytest.mark.parametrize(
    "text",
    [
        "[Verse 1]\rmusic by night\r(Chorus)\r(oh yeah)",
        "Lyrics by: Me\r\nVerse 1:\r\nmusic by night\r\n(oh yeah)\r\n",
        "[00:00.00]作词 : 某人\n[00:00.50]编曲：某人\n[00:09.00]music by night\n[00:12.00](oh yeah)",
    ],
)
def test_headings_and_credits_are_dropped(text):
    assert read_lyrics(text, 60).text == "music by night\n(oh yeah)"


def test_too_long_lyrics_are_rejected():
    with pytest.raises(RecordError, match="the lyrics need"):
        align_synthetic_song("row your boat " * 20, VERSE[:1], 3)


@pytest.mark.parametrize(
    ("recognized", "expected"),
    [
        (["twinkle tinkle little car"], [("Twinkle, twinkle, little star", 0, 0)]),
        (["how I I wonder what you are"], [("How I I wonder what you are", 1, 0)]),
        (["how I what you are", ""], [("How I what you are", 0, 1), ("", 0, 0)]),
        (["how I wonder what"], [("How I wonder what", 0, 2)]),
        (["how I wonder", "what you are"], [("How I wonder", 0, 0), ("what you are", 0, 0)]),
        (["up above", "up a-dove"], [("Up above", 0, 0)] * 2),
    ],
)
def test_reference_lyrics_correct_substitutions_and_count_other_edits(recognized, expected):
    assert (
        correct_lyrics(recognized, "Twinkle, twinkle, little star\nHow I wonder what you are\nUp above", "en")
        == expected
    )


def test_homophones_and_traditional_characters_are_corrected():
    assert correct_lyrics(["月亮帶表我的新"], "你问我爱你有多深\n月亮代表我的心", "zh") == [
        ("月亮代表我的心", 0, 0)
    ]


spans = st.lists(st.integers(0, 500), max_size=24, unique=True).map(
    lambda edges: [(a / 100, b / 100) for n, (a, b) in enumerate(pairwise(sorted(edges))) if n % 3 != 2]
)


@given(spans, spans)
def test_every_word_has_notes_within_its_span(note_spans, word_spans):
    notes, contour = [Note(*span, 60) for span in note_spans], create_emissions_and_contour([], 5)[1]
    words = [SungWord(f"w{index}", *span) for index, span in enumerate(word_spans)]
    for labeled, timed in (
        fit_words_to_notes(notes, words, contour, 5),
        (fit_notes_to_words(notes, words, contour), words),
    ):
        assert [note.lyric for note in labeled if note.type == "lyric" and note.lyric] == [
            w.text for w in words
        ]
        for items in (labeled, timed):
            assert all(item.start < item.end for item in items)
            assert all(earlier.end <= later.start for earlier, later in pairwise(items))
        for word in timed:
            assert all(word.start <= n.start and n.end <= word.end for n in labeled if n.lyric == word.text)


@given(spans, spans, st.sampled_from(["so", "to"]))
def test_filled_words_leave_no_short_rest(note_spans, word_spans, text):
    contour = create_emissions_and_contour([], 5)[1]
    notes, words = fit_words_to_notes(
        [Note(*span, 60) for span in note_spans], [SungWord(text, *span) for span in word_spans], contour, 5
    )
    filled = fill_phrase_words(SungPhrase(0, 5, words, notes), contour, False, "en")
    assert sum(note.type == "lyric" and note.lyric == text for note in filled.notes) == len(words)
    assert all(item.start < item.end for item in (*filled.notes, *filled.words))
    for earlier, later in pairwise(filled.notes if words else []):
        assert later.start == earlier.end or later.start - earlier.end > 0.2


def test_a_plosive_starts_at_its_release_and_a_fricative_in_the_gap():
    words = [
        SungWord("a", 0, 1),
        SungWord("tea", 1.125, 2),
        SungWord("so", 2.125, 3),
        SungWord("far", 3.5, 4),
    ]
    assert [word[1:3] for word in join_legato_words(words, "en")] == [
        (0, 1.125),
        (1.125, 2.0625),
        (2.0625, 3),
        (3.5, 4),
    ]


@pytest.mark.parametrize(("first_pitch", "expected"), [(55, [57]), (56, [56, 57])], ids=["glide", "steady"])
def test_a_scoop_is_part_of_the_note_that_it_reaches(first_pitch, expected):
    contour = create_emissions_and_contour([("a", 0, 1)], 1)[1]
    contour.hz[:30] = midi_to_hz(np.linspace(first_pitch, 112 - first_pitch, 30))
    notes = [Note(0, 0.3, 56, "a"), Note(0.3, 1, 57, "a", "slur")]
    assert [note.pitch for note in merge_scoops(notes, contour)] == expected


def test_each_language_uses_reference_recognizer(monkeypatch, tmp_path):
    """Uses a fake sherpa-onnx whose transcript lists its constructor arguments."""

    def create_factory(kind):
        def create_recognizer(*files, **options):
            description = " ".join(
                [kind, *(file.rpartition("/")[2] for file in files), *map(str, options.values())]
            )
            stream = SimpleNamespace(
                accept_waveform=lambda *_: None, result=SimpleNamespace(text=description, lang="<|yue|>")
            )
            return SimpleNamespace(create_stream=lambda: stream, decode_stream=lambda _: None)

        return create_recognizer

    def fetch(name, job):
        return ModelFiles(name, None, tmp_path, tuple(tmp_path / file for file in find_spec(name, job).files))

    factories = {f"from_{kind}": create_factory(kind) for kind in ("sense_voice", "paraformer", "transducer")}
    monkeypatch.setitem(
        sys.modules, "sherpa_onnx", SimpleNamespace(OfflineRecognizer=SimpleNamespace(**factories))
    )
    monkeypatch.setattr(loader, "fetch_model", fetch)
    recognizer, samples = loader.load_recognizer(None, "paper"), np.zeros(160, np.float32)
    assert recognizer.detect_language([samples], ("zh", "yue", "en")) == "yue"
    assert recognizer.transcribe_lyrics(samples, "zh") == "paraformer model.int8.onnx tokens.txt"
    assert recognizer.transcribe_lyrics(samples, "yue") == "sense_voice model.int8.onnx tokens.txt yue False"
    assert recognizer.transcribe_lyrics(samples, "en").endswith("joiner.int8.onnx tokens.txt nemo_transducer")
    with pytest.raises(RecordError, match="do not know de"):
        recognizer.transcribe_lyrics(samples, "de")
    monkeypatch.setitem(sys.modules, "sherpa_onnx", None)
    with pytest.raises(UnavailableError, match="pip install"):
        loader.load_recognizer(None, "paper")
