"""`--cut`, `--max-pause`, `--remove-fillers` and moved sentences, none of which synthesizes speech."""

from itertools import pairwise
from string import ascii_lowercase

import numpy as np
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st

from lemas_tools.alignment.align import align_text
from lemas_tools.alignment.alphabet import CtcAlphabet
from lemas_tools.alignment.bands import FRAME_RATE
from lemas_tools.alignment.ctc_graph import FIRST_LETTER
from lemas_tools.alignment.emissions import Emissions
from lemas_tools.alignment.targets import prepare_targets
from lemas_tools.audio.tags import Chapter, Metadata, read_metadata
from lemas_tools.audio.write import open_audio_writer
from lemas_tools.editing.filler_sounds import find_filler_sounds
from lemas_tools.editing.filler_words import find_filler_words
from lemas_tools.editing.plan import plan_edits
from lemas_tools.editing.recording import Recording
from lemas_tools.editing.removals import Removal, add_removals, parse_removal_options
from lemas_tools.editing.transcript import TranscriptResolver
from lemas_tools.errors import UsageError
from lemas_tools.models.runtime import Runtime
from lemas_tools.stages.edit import Edit
from lemas_tools.text.tokens import tokenize
from tests.editing.conftest import (
    TEXT,
    assert_untouched_outside_edits,
    detect_word_indices,
    read_float64,
    write_tone_record,
)
from tests.editing.test_texts import create_transcript

SENTENCES = ["The cat sat down.", "The dog ran far away.", "Thank you.", "It was late, so we left."]


@pytest.fixture
def no_models(monkeypatch):
    monkeypatch.setattr(Runtime, "fetch", None)


@pytest.fixture
def written_fillers_only(monkeypatch):
    """The aligner cannot read tones, so the record's times are used."""
    monkeypatch.setattr(
        TranscriptResolver,
        "resolve",
        lambda self, record, recording, *_: (self.read_timed_transcript(record, recording), {}),
    )


def insert_silence(record, word_index, seconds):
    """Lengthen the gap before a word of a tone record."""
    samples, rate = read_float64(record["audio"])
    position = round((record["words"][word_index]["start"] - 0.025) * rate)
    noise = np.random.default_rng(1).normal(0, 0.001, (round(seconds * rate), 1))
    soundfile.write(record["audio"], np.concatenate([samples[:position], noise, samples[position:]]), rate)
    for word in record["words"][word_index:]:
        word |= {"start": word["start"] + seconds, "end": word["end"] + seconds}


def get_gaps(result):
    return [after["start"] - before["end"] for before, after in pairwise(result["words"])]


def test_cuts_are_exact_and_update_the_text_without_a_model(edit, tmp_path, no_models):
    record = write_tone_record(tmp_path / "a.wav", sample_rate=44_100, channel_gains=(1, 0.5))
    result = edit(record, cut=["0:03.425-3.875", (0.725, 1.2), "1-1.625"])
    assert result["text"] == "The fox jumps over the dog." and detect_word_indices(result) == [
        0,
        3,
        4,
        5,
        6,
        8,
    ]
    assert [(item["old"], item["kind"]) for item in result["edits"]] == [
        ("quick brown", "cut"),
        ("lazy", "cut"),
    ]
    assert soundfile.info(record["audio"]).duration - result["duration"] == pytest.approx(1.35, abs=1e-4)
    assert_untouched_outside_edits(result)


@pytest.mark.parametrize(
    ("cuts", "seconds"), [(["0-1"], 3.6), (["4-"], 4), (["4-99"], 4), (["1-2", "2-3"], 2.6)]
)
def test_a_file_without_words_is_cut_and_loses_its_stale_text(edit, cuts, seconds, tmp_path, no_models):
    record = write_tone_record(tmp_path / "a.wav")
    result = edit({"audio": record["audio"], "text": TEXT, "turns": []}, cut=cuts)
    assert result["duration"] == pytest.approx(seconds, abs=0.02)
    assert not {"text", "words", "lang", "turns"} & set(result)
    assert_untouched_outside_edits(result)


@pytest.mark.parametrize("cut", ["5-6", "0-"])
def test_a_cut_of_nothing_or_everything_is_an_error(edit, cut, tmp_path):
    assert edit(write_tone_record(tmp_path / "a.wav"), cut=[cut])["error"]["code"] == "bad_cut"


@pytest.mark.parametrize(
    ("cuts", "max_pause"),
    [
        *(([cut], None) for cut in ("3", "3-2", "-1-2", "a-b", "nan-2", (1, 1), 5)),
        ([], 0),
        ([], float("nan")),
    ],
)
def test_invalid_removal_options_are_rejected(cuts, max_pause):
    with pytest.raises(UsageError, match="expected"):
        parse_removal_options(cuts, False, max_pause)


def test_a_replacement_inside_a_cut_is_dropped(edit, tmp_path, no_models):
    result = edit(write_tone_record(tmp_path / "a.wav"), replace=[("fox", "boy")], cut=["1.175-2.525"])
    assert result["text"] == "The quick over the lazy dog."


@pytest.mark.parametrize("has_words", [True, False])
def test_long_pauses_are_shortened_and_others_kept(edit, has_words, tmp_path):
    record = write_tone_record(tmp_path / "a.wav", lead=2)
    insert_silence(record, 2, 3)
    insert_silence(record, 5, 0.4)
    result = edit(record if has_words else {"audio": record["audio"], "text": TEXT}, max_pause=0.6)
    assert [item["kind"] for item in result["edits"]] == ["pause"] * 3 and result["text"] == TEXT
    assert result["duration"] == pytest.approx(9 * 0.4 + 6 * 0.05 + 0.45 + 3 * 0.6, abs=0.08)
    assert not has_words or detect_word_indices(result) == list(range(9))
    assert_untouched_outside_edits(result)


def test_the_pauses_around_a_cut_count_as_one(edit, tmp_path):
    record = write_tone_record(tmp_path / "a.wav")
    insert_silence(record, 3, 0.45)
    insert_silence(record, 4, 0.45)
    result = edit(
        record, cut=[(record["words"][3]["start"] - 0.01, record["words"][3]["end"] + 0.01)], max_pause=0.6
    )
    assert len(result["edits"]) == 1 and max(get_gaps(result)) == pytest.approx(0.6, abs=0.03)


@pytest.mark.parametrize(
    ("text", "lang", "expected"),
    [
        ("Um, the ER is uh 5 mm away. Uh-huh, to err, hmm", "en", ["Um,", "uh", "hmm"]),
        ("SO UM YES", "en", ["UM"]),
        ("Er kommt, ähm, um äh acht", "de", ["ähm,", "äh"]),
        ("É um, ahn, carro em casa", "pt", ["ahn,"]),
        ("Il a eu, euh, peur", "fr", ["euh,"]),
        ("А это, э-э, дом", "ru", ["э-э,"]),
        ("嗯，我呃不去", "zh", ["嗯，", "呃"]),
        ("kia um hmm ora", "mi", ["hmm"]),
    ],
)
def test_written_fillers_depend_on_the_language(text, lang, expected):
    texts = [token.text for token in tokenize(text)]
    assert [texts[index] for index in find_filler_words(texts, lang)] == expected


def test_written_fillers_are_cut_and_leave_their_sentence_marks(edit, tmp_path, written_fillers_only):
    record = write_tone_record(tmp_path / "a.wav", "Um, uh, so um I um went, uh. Home")
    record["words"][4] |= {"start": 2.25, "end": 2.33}  # too short to separate two synthesized edits
    result = edit(record, remove_fillers=True)
    assert result["text"] == "So I went. Home" and detect_word_indices(result) == [2, 4, 6, 8]
    assert {(item["kind"], item["takes"]) for item in result["edits"]} == {("filler", 0)}
    assert_untouched_outside_edits(result)


def find_fillers_among_vowels(directory, text, letters_by_vowel, is_recognized=False, glide=0.0, speech=1.0):
    """Search six vowels of 0.4 s, in each of which the aligner emits one letter, or none for a space."""
    times = np.arange(6 * 9600) / 16_000
    is_vowel = times % 0.6 > 0.2
    formant_hz = 700 + glide * np.sin(2 * np.pi * 8 * times)
    samples = is_vowel * sum(
        np.sin(2 * np.pi * hz * times) / (1 + ((hz - formant_hz) / 60) ** 2) for hz in range(120, 4000, 120)
    )
    soundfile.write(path := directory / "vowels.wav", 0.3 * samples, 16_000)
    log_probs = np.full((180, FIRST_LETTER + 26), -12, np.float32)
    log_probs[:, :FIRST_LETTER] = 0
    for index, letter in enumerate(letters_by_vowel):
        if letter != " ":
            log_probs[30 * index + 12, :FIRST_LETTER] = -12, -12, -2
            log_probs[30 * index + 12, FIRST_LETTER + ord(letter) - ord("a")] = 0
            log_probs[30 * index + 12, FIRST_LETTER + ord("x") - ord("a")] = -3  # weak evidence
    levels = np.where(is_vowel[:: 16_000 // FRAME_RATE, None], [0, 0, -50], -50).astype(np.float32)
    alphabet = CtcAlphabet({token: index for index, token in enumerate(["<pad>", *ascii_lowercase])})
    alignment = align_text(
        Emissions(log_probs, levels, 320, len(times)), prepare_targets(text, "mi", alphabet)
    )

    class Detector:
        def compute_probabilities(self, _):
            return np.full(120, speech)

    spans, _ = find_filler_sounds(
        alignment, is_recognized, Recording.from_record({"audio": str(path)}), Detector()
    )
    return [int(np.mean(span) / 0.6) for span in spans]


def test_a_sustained_vowel_that_no_word_needs_is_a_filler(tmp_path):
    assert find_fillers_among_vowels(tmp_path, "a b c d", "a bucd") == [1, 3]
    assert find_fillers_among_vowels(tmp_path, "a b u c d", "a bucd") == [1]


def test_untranscribed_words_and_music_are_not_fillers(tmp_path):
    assert find_fillers_among_vowels(tmp_path, "a b c d", "a bucd", glide=500) == []
    assert find_fillers_among_vowels(tmp_path, "a b c d", "a bucd", speech=0.1) == []


def test_a_word_that_recognition_invented_does_not_protect_a_filler(tmp_path):
    assert find_fillers_among_vowels(tmp_path, "a b x c d e", "abucde") == []
    assert find_fillers_among_vowels(tmp_path, "a b x c d e", "abucde", is_recognized=True) == [2]


@pytest.mark.parametrize("order", [(1, 0, 2, 3), (3, 0, 1, 2), (0, 2, 1, 3), (3, 2, 1, 0), (1, 3, 0)])
def test_moved_sentences_are_spliced(edit, order, tmp_path, no_models):
    record = write_tone_record(tmp_path / "a.wav", " ".join(SENTENCES))
    starts = np.cumsum([0, *(len(sentence.split()) for sentence in SENTENCES)])
    result = edit(record, new_text := " ".join(SENTENCES[index] for index in order))
    assert detect_word_indices(result) == [word for i in order for word in range(starts[i], starts[i + 1])]
    assert [word["word"] for word in result["words"]] == new_text.split() and min(get_gaps(result)) >= 0
    assert_untouched_outside_edits(result)


def test_a_sentence_moves_with_other_annotations_around_it(edit, tmp_path, no_models):
    record = write_tone_record(tmp_path / "a.wav", "We left then. The dog ran far away.")
    result = edit(record, "[Anna] The dog ran far away. [Bob] We left then. (laughs)")
    spoken = [word for word in result["words"] if word["word"][0].isalpha()]
    assert detect_word_indices(result | {"words": spoken}) == [3, 4, 5, 6, 7, 0, 1, 2]


def test_audio_in_memory_is_cut_in_memory():
    samples = np.random.default_rng(0).uniform(-1, 1, 48_000).astype(np.float32)
    [result] = Edit(tier="light", cut=["1-2"])([{"audio": {"array": samples, "sampling_rate": 16_000}}])
    assert len(result["audio"]["array"]) == 32_000
    assert np.array_equal(result["audio"]["array"][17_000:], samples[33_000:])


def test_a_moved_sentence_loses_its_fillers(edit, tmp_path, written_fillers_only):
    record = write_tone_record(tmp_path / "a.wav", "We um left then. The dog ran far away today.")
    result = edit(record, "The dog ran far away today. We um left then.", remove_fillers=True)
    assert detect_word_indices(result) == [4, 5, 6, 7, 8, 9, 0, 2, 3]
    assert result["text"] == "The dog ran far away today. We left then."


def test_a_repeated_clause_and_a_clause_between_two_changes_do_not_move():
    for old, new in [
        ("I know so, he said. I think so, she said.", "I think so, he said. I think so, she said."),
        ("Well, this is it.", "This is it, then."),
    ]:
        assert {change.kind for change in plan_edits(create_transcript(old), new, 0.07).changes} == {"text"}


@given(
    st.lists(st.sampled_from([*SENTENCES, "Good.", "– Yes ?"]), min_size=1, max_size=5),
    st.lists(st.sampled_from([*SENTENCES, "Good.", "and", "– Yes ?"]), min_size=1, max_size=5),
    st.lists(st.tuples(st.floats(0, 12), st.floats(0.01, 3)), max_size=4),
)
def test_changes_stay_ordered_and_produce_the_new_text(old, new, cuts):
    plan = plan_edits(create_transcript(" ".join(old)), " ".join(new), 0.07)
    assert [word.text for word in plan.new_words] == " ".join(new).split()
    plan = add_removals(plan, [Removal(start, start + seconds, "cut") for start, seconds in cuts])
    assert all(a.end <= b.start and a.old.stop <= b.old.start for a, b in pairwise(plan.changes))


def test_chapters_follow_the_audio(edit, tmp_path):
    samples, rate = read_float64(write_tone_record(tmp_path / "a.wav")["audio"])
    chapters = [
        Chapter(start, end, {"title": title})
        for start, end, title in ((0, 1, "a"), (1, 2, "b"), (2, 4.5, "c"))
    ]
    with open_audio_writer(
        source := tmp_path / "a.m4a", rate, 1, metadata=Metadata(chapters=chapters)
    ) as write:
        write(samples)
    result = edit({"audio": str(source)}, cut=["0.5-2"], audio_format="mp3")
    actual = read_metadata(result["audio"]).chapters
    assert [chapter.tags["title"] for chapter in actual] == ["a", "c"]
    assert np.ravel([chapter[:2] for chapter in actual]) == pytest.approx([0, 0.5, 0.5, 3], abs=0.02)
