import csv
import gzip
import io

import pytest
from hypothesis import given
from hypothesis import strategies as st

from lemas_tools.errors import UsageError
from tests.formats.conftest import get_texts_or_error_codes, import_files, write_file, write_noise

CLEAN = 'audio,text,duration,lang,votes\na.wav,"Hello, you",1.5,en,3\nb.wav,Tschüss,2.25,de,007\n'


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("\n", "\n\n,,,,\n"),
        "Recordings, May\n\n" + CLEAN,
        CLEAN.replace("b.wav", "\ufeffaudio,text,duration,lang,votes\nb.wav"),
        "sep=;\nFile Name;TRANSCRIPT;Duration (s);Language;Votes\n"
        "a.wav;Hello, you;1,500;English;3\nb.wav;Tschüss;2,25;de-DE;007",
        "path\tsentence\tdur\tlocale\tvotes\n"
        "a.wav\tHello, you\t1,5\tEN\t3\t\nb.wav\tTschüss\t0:02.25\tger\t007\n",
        "audio , text , duration , lang , votes\n"
        '"a.wav" , "Hello, you" , 1.5 , en , 3\nb.wav,Tschüss,2.25,de,007',
        gzip.compress(CLEAN.encode()),
    ],
)
def test_table_dialects_give_the_same_records(tmp_path, content):
    a, b = (str(tmp_path / name) for name in ("a.wav", "b.wav"))
    assert import_files(write_file(tmp_path / "list.csv", content)) == [
        {"id": "a", "audio": a, "duration": 1.5, "text": "Hello, you", "lang": "en", "votes": 3},
        {"id": "b", "audio": b, "duration": 2.25, "text": "Tschüss", "lang": "de", "votes": "007"},
    ]


def test_ljspeech_keeps_literal_quotes_and_finds_its_wavs(tmp_path):
    audio = [write_noise(tmp_path / "wavs" / f"LJ001-000{n}.wav") for n in (1, 2)]
    rows = 'LJ001-0001|"Printed in 1469, he|"Printed in fourteen sixty-nine, he\nLJ001-0002|"said"|"said"\n'
    records = import_files(write_file(tmp_path / "metadata.csv", rows + "LJ001-0003|gone|gone\n"), lang="en")
    assert get_texts_or_error_codes(records) == ['"Printed in 1469, he', '"said"', "missing_audio"]
    assert [record["audio"] for record in records[:2]] == list(map(str, audio))
    assert records[0]["id"] == "LJ001-0001"
    assert records[0]["normalized_text"] == '"Printed in fourteen sixty-nine, he'


def test_a_list_without_a_header_may_have_a_title_and_sentences_that_look_like_one(tmp_path):
    for name in ("a1", "a2", "a3"):
        write_noise(tmp_path / f"{name}.wav")
    rows = 'Book one\n\na1|rank, file, text\na2|"open\na3|shut"\n'
    assert get_texts_or_error_codes(import_files(write_file(tmp_path / "metadata.csv", rows))) == [
        "rank, file, text",
        '"open',
        'shut"',
    ]


@pytest.mark.parametrize(
    "start", ["1200.5", "1,200.5", "1.200,5", "1\xa0200,5", "1200,5", "20:00.5", "1.2005E+03"]
)
def test_time_notations_are_parsed(tmp_path, start):
    (record,) = import_files(write_file(tmp_path / "list.tsv", f"audio\tstart\na.wav\t{start}"))
    assert record["offset"] == 1200.5


def test_common_voice_saved_again_by_a_spreadsheet(tmp_path):
    rows = 'client_id\tpath\tsentence\tage\n1\ta.mp3\t"Say ""hi"""\t\n1\tb.mp3\t"two\nlines"\t\n'
    assert get_texts_or_error_codes(import_files(write_file(tmp_path / "train.tsv", rows))) == [
        'Say "hi"',
        "two\nlines",
    ]


def test_common_voice(tmp_path):
    audio = write_noise(tmp_path / "clips" / "cv_1.wav")
    rows = 'client_id\tpath\tsentence\tup_votes\tage\tlocale\n12\tcv_1.wav\t"好" 的\t2\t\tzh-CN\n'
    assert import_files(write_file(tmp_path / "train.tsv", rows)) == [
        {"id": "cv_1", "audio": str(audio), "text": '"好" 的', "lang": "zh", "speaker": "12", "up_votes": 2}
    ]


def test_an_invalid_row_fails_only_its_record(tmp_path):
    rows = [
        b"audio,text,start,end,lang",
        b'a.wav,"never closed,0,1,en',
        b'b.wav,closed here",0,1,en',
        b"c.wav,too,many,0,1,en",
        b"d.wav",
        b"e.wav,caf\xe9,0,1,fr",
        b"f.wav,backwards,2,1,en",
        b'g.wav,thousands,"1,234",2000,en',
        b"h.wav,which,0,1,klingon",
        b",nothing,0,1,en",
        b'i.wav,"two\nlines",1,2.5,en',
    ]
    records = import_files(write_file(tmp_path / "list.csv", b"\n".join(rows)))
    assert get_texts_or_error_codes(records) == [
        *('"never closed', 'closed here"', "bad_row", "bad_row", "bad_row"),
        *("bad_field", "bad_field", "bad_language", "no_audio", "two\nlines"),
    ]
    assert records[2]["id"].endswith("list.csv:4")
    assert records[2]["row"] == "c.wav,too,many,0,1,en"
    assert (records[-1]["id"], records[-1]["offset"], records[-1]["duration"]) == ("i@1.0", 1, 1.5)


def test_columns_can_be_mapped_and_none_is_lost(tmp_path):
    table = write_file(tmp_path / "list.csv", "Datei,Satz,text,notes\na.wav,Hallo,old,noisy\n")
    (record,) = import_files(table, columns={"audio": "datei", "text": "satz"})
    assert (record["text"], record["column_text"], record["column_notes"]) == ("Hallo", "old", "noisy")
    with pytest.raises(UsageError, match="--column audio="):
        import_files(table)
    with pytest.raises(UsageError, match="no column 'wort'"):
        import_files(table, columns={"audio": "datei", "text": "wort"})


def test_a_speaker_column_is_not_taken_for_the_text(tmp_path):
    table = write_file(tmp_path / "list.txt", "a.wav|p225|Please call Stella.\n")
    with pytest.raises(UsageError, match="number them"):
        import_files(table)
    (record,) = import_files(table, columns={"speaker": "2", "text": "3"})
    assert (record["id"], record["speaker"], record["text"]) == ("a", "p225", "Please call Stella.")


def test_a_non_utf_8_table_is_rejected(tmp_path):
    with pytest.raises(UsageError, match="save it as UTF-8"):
        import_files(write_file(tmp_path / "list.csv", CLEAN.encode("utf-16")))


cells = st.text('ab ,;|\t"\n好', min_size=1).filter(lambda text: text == text.strip())


@given(
    st.lists(cells, max_size=5), st.sampled_from(",;|\t"), st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
)
def test_csv_module_output_round_trips(scratch, texts, separator, quoting):
    writer = csv.writer(table := io.StringIO(), delimiter=separator, quoting=quoting)
    writer.writerows([("text", "audio"), *((text, f"{n}.wav") for n, text in enumerate(texts))])
    assert get_texts_or_error_codes(import_files(write_file(scratch / "list.csv", table.getvalue()))) == texts


@given(st.lists(st.binary(max_size=12).filter(lambda junk: not set(junk) & set(b"\r\n")), max_size=5))
def test_every_row_of_random_bytes_gives_one_record(scratch, rows):
    content = b"audio,text\n" + b"".join(b"a.wav," + row + b"\n" for row in rows)
    assert len(import_files(write_file(scratch / "list.csv", content))) == len(rows)
