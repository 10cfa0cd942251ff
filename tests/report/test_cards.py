import re

import av
import numpy as np
import pytest
import soundfile

from lemas_tools.audio.read import read_audio
from lemas_tools.audio.tags import SYNTHETIC_COMMENT
from lemas_tools.audio.write import write_audio
from lemas_tools.report.media import to_height_fraction
from tests.report.conftest import decode_data_url, find_by_class, generate_tone, get_text


@pytest.fixture
def render_card(render_page):
    return lambda **record: render_page([{"id": "r", "metrics": {"wer": 0.5}} | record]).cards["r"]


def measure_players(card):
    """Each player's length and strongest frequency."""
    decoded = [soundfile.read(decode_data_url(player)) for player in card.iter("audio")]
    return [(len(x) / rate, round(np.abs(np.fft.rfft(x)).argmax() * rate / len(x))) for x, rate in decoded]


def create_words(count, **overrides):
    words = [{"word": "go", "start": n, "end": n + 0.5, "score": 0.9} for n in range(count)]
    words[40] |= overrides
    return words


def write_f0_file(path, hz_each_second):
    rows = (f"{n / 50},{hz}\n" for n, hz in enumerate(np.repeat(hz_each_second, 50)))
    path.write_text("time,hz\n" + "".join(rows))
    return str(path)


def test_players_hold_the_records_span_its_stems_and_the_start_of_its_prompt(render_card, wav):
    card = render_card(
        audio=wav(generate_tone(200, 1), generate_tone(400, 2), generate_tone(200, 1)),
        offset=1,
        duration=2,
        prompt=wav(generate_tone(300, 12), name="prompt.wav"),
        mixture=wav(generate_tone(200, 1), generate_tone(500, 3), name="mixture.wav"),
    )
    assert measure_players(card) == [(2, 400), (10, 300), (2, 500)]


def test_embedded_audio_keeps_the_synthetic_marker(render_card, wav, tmp_path):
    natural, synthetic = wav(generate_tone(300, 1)), str(tmp_path / "synthetic.wav")
    write_audio(synthetic, read_audio(natural), comment=SYNTHETIC_COMMENT)
    card = render_card(audio=synthetic, prompt=natural, vocals=synthetic)
    comments = [av.open(decode_data_url(player)).metadata.get("comment-eng") for player in card.iter("audio")]
    assert comments == [SYNTHETIC_COMMENT, None, SYNTHETIC_COMMENT]
    assert measure_players(card) == [(1, 300)] * 3


def test_quiet_audio_is_amplified_and_its_peak_is_shown(render_card, wav):
    card = render_card(audio=wav(generate_tone(300, 1, level=0.01)))
    assert "peak -40 dBFS" in get_text(card)
    assert soundfile.read(decode_data_url(card.find(".//audio")))[0].max() > 0.2


def test_the_spectrogram_shows_a_tone_at_its_time_and_height(render_card, wav):
    card = render_card(audio=wav(generate_tone(2000, 1, level=0), generate_tone(2000, 1)))
    image = next(av.open(decode_data_url(card.find(".//img"))).decode()).to_ndarray(format="gray")
    rows, columns = image.shape
    assert image[:, : columns * 2 // 5].max() < 40
    assert 1 - image[:, columns * 3 // 4].argmax() / rows == pytest.approx(to_height_fraction(2000), abs=0.02)


def test_words_are_positioned_and_coloured_by_score(render_card, wav):
    words = [
        {"word": "你", "start": 1, "end": 2, "score": 0.9},
        {"word": "好", "start": 2, "end": 4, "score": 0},
    ]
    card = render_card(
        audio=wav(generate_tone(220, 4)), words=words, ref={"words": [words[0] | {"start": 0}]}
    )
    assert [(mark.get("class"), mark.get("style")) for mark in card.iter("i")] == [
        ("good", "left:25.00%;width:25.00%"),
        ("poor", "left:50.00%;width:50.00%"),
        ("reference", "left:0.00%;width:50.00%"),
    ]
    assert get_text(find_by_class(card, "transcript")[0]) == "你好"


def test_unreadable_audio_is_reported_and_the_rest_is_shown(render_card, tmp_path):
    (tmp_path / "bad.wav").write_text("not audio")
    words = [{"word": "hello", "start": 0, "end": 1}]
    card = render_card(audio=str(tmp_path / "bad.wav"), prompt=str(tmp_path / "gone.wav"), words=words)
    audio, prompt = map(get_text, find_by_class(card, "problem"))
    assert re.match("The audio is not shown: .*bad.wav cannot be decoded", audio)
    assert re.match("The prompt is not shown: .*gone.wav does not exist", prompt)
    assert get_text(find_by_class(card, "lane")[0]) == "hello"
    assert not measure_players(card)


@pytest.mark.parametrize(
    ("record", "missed", "extra"),
    [
        ({"lang": "en", "text": "The cat sat down.", "hyp": "the bat sat down now"}, ["cat"], ["bat", "now"]),
        ({"lang": "en", "text": "In 1984, yes.", "hyp": "in nineteen eighty four yes"}, [], []),
        ({"lang": "zh", "text": "今天天气很好。", "hyp": "今天田七很好"}, ["天气"], ["田七"]),
        ({"text": "on Monday", "new_text": "on Friday", "hyp": ""}, ["on friday"], []),
        ({"text": "2", "hyp": "two", "models": {"eval": {"normalizer": "seed-tts:en"}}}, ["2"], ["two"]),
    ],
)
def test_the_diff_marks_what_the_score_counts(render_card, record, missed, extra):
    card = render_card(**record)
    assert [get_text(change) for change in card.iter("del")] == missed
    assert [get_text(change) for change in card.iter("ins")] == extra


@pytest.mark.parametrize("measure", ["mos", "wer", "timing", "notes", "ffe"])
def test_a_long_record_is_cropped_around_its_errors(render_card, wav, tmp_path, measure):
    words = create_words(60)
    notes = [word | {"pitch": 57} for word in words]
    steady, slip = (
        write_f0_file(tmp_path / f"{hz}.csv", [220] * 40 + [hz] + [220] * 19) for hz in (220, 330)
    )
    fields = {
        "mos": {"words": create_words(60, score=0.1)},
        "wer": {"text": "go " * 60, "hyp": "go " * 40 + "no " + "go " * 19},
        "timing": {"words": create_words(60, end=40.9), "ref": {"words": words}},
        "notes": {"notes": notes[:40] + notes[41:], "f0": steady, "ref": {"notes": notes}},
        "ffe": {"f0": slip, "ref": {"f0": steady}},
    }
    audio = wav(generate_tone(200, 34), generate_tone(400, 12), generate_tone(200, 14))
    card = render_card(audio=audio, metrics={measure: 1}, **fields[measure])
    assert re.search("Excerpt, 0:3[56] to 0:4[56] of 1:00", get_text(card))
    assert measure_players(card) == [(10, 400)]


def test_a_long_diff_is_cut_with_its_excerpt(render_card):
    text = "a b " * 750 + "yes " + "c d " * 250
    card = render_card(duration=1000, text=text, hyp=text.replace("yes", "no"))
    assert re.fullmatch("… ([ab] ){70,80}yes no ([cd] ){70,80}…", get_text(find_by_class(card, "diff")[0]))


def test_pitch_is_drawn_over_notes(render_card, wav, tmp_path):
    notes = [{"start": 0, "end": 1, "pitch": 57, "lyric": "la"}, {"start": 1, "end": 2, "type": "rest"}]
    card = render_card(
        audio=wav(generate_tone(220, 2)), notes=notes, f0=write_f0_file(tmp_path / "f0.csv", [220, 0])
    )
    (note,) = card.iter("rect")
    assert (note.get("y"), get_text(note)) == ("-57.5", "A3 la 0.00–1.00 s")
    points = np.array(re.findall(r"([\d.]+) -([\d.]+)", card.find(".//path").get("d")), float)
    assert set(points[:, 1]) == {57}
    assert points[-1, 0] == pytest.approx(1, abs=0.03)


def test_pitch_is_tracked_where_no_file_holds_it(render_card, wav):
    voice = sum(generate_tone(220 * n, 1, level=0.3 / n) for n in range(1, 6))
    card = render_card(audio=wav(voice), ref={"notes": [{"start": 0, "end": 1, "pitch": 60}]})
    pitches = np.array(re.findall(r"-([\d.]+)", card.find(".//path").get("d")), float)
    assert np.median(pitches) == pytest.approx(57, abs=0.3)
