from tests.filtering.samples import get_ids, make_record, run_filter


def get_kept_ids(records, unique):
    numbered = [{"id": number} | record for number, record in enumerate(records)]
    return get_ids(run_filter(numbered, unique=unique, defaults=False)[0])


def test_text_is_compared_without_case_punctuation_spacing_or_width():
    texts = ["Café at 1.5!", "cafe\u0301  at １.５", "Cafe at 1.5", "Café at 15", "你好。", "你 好"]
    assert get_kept_ids([{"text": text} for text in texts], "text") == [0, 2, 3, 4]


def test_audio_means_the_same_span_of_the_same_file():
    spans = [{"duration": 2}, {"offset": 0.0, "duration": 2.0}, {"offset": 2, "duration": 2}, {}]
    assert get_kept_ids([{"audio": "/a.wav"} | span for span in spans], "audio") == [0, 2, 3]


def test_commas_join_fields_and_repeats_are_separate_keys():
    records = [{"speaker": speaker, "ref": {"take": take}} for speaker, take in ["ax", "ay", "by", "ax"]]
    assert get_kept_ids(records, "speaker,ref.take") == [0, 1, 2]
    assert get_kept_ids(records, ["speaker", "ref.take"]) == [0, 2]


def test_records_that_lack_the_field_are_not_duplicates():
    assert get_kept_ids([{}, {}], ["text", "audio", "speaker"]) == [0, 1]


def test_a_rejected_record_is_not_remembered_for_deduplication():
    kept, dropped = run_filter(
        [make_record(match=0.1), make_record(take=1), make_record(take=2)], unique="id"
    )
    assert kept == [make_record(take=1)]
    assert dropped[1]["rejected"] == {"rule": "duplicate", "value": "a", "limit": "id"}
