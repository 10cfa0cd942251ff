import pytest

from lemas_tools.stages.filter import Filter

SLOW = {
    "lang": "en",
    "duration": 12,
    "text": "Ah love",
    "words": [{"word": "Ah", "start": 0, "end": 2}, {"word": "love", "start": 8, "end": 12}],
    "confidence": 0.2,
    "match": 0.9,
}
SUNG = SLOW | {"notes": [{"start": 0, "end": 12, "pitch": 60}]}
MISMATCH = {"mismatch": {"insertions": 0, "deletions": 2}}


def get_rejecting_rule(record, **options):
    dropped = []
    kept = list(Filter(rejects=dropped.extend, **options)([record]))
    return None if kept else dropped[0]["rejected"]["rule"]


@pytest.mark.parametrize(
    ("record", "options", "rule"),
    [
        (SUNG, {}, None),
        (SUNG | {"text": "", "words": []}, {}, None),
        (SUNG | {"match": 0.2}, {}, "match"),
        (SUNG | {"words": [], "untranscribed": [{"start": 0, "end": 3}]}, {}, "untranscribed"),
        (SUNG | MISMATCH, {}, "mismatch"),
        (SUNG | MISMATCH, {"skip": "mismatch"}, None),
        (SUNG, {"min_confidence": 0.3}, "confidence"),
        (SUNG, {"max_pause": 4}, "pause"),
        (SLOW, {}, "confidence"),
        (SLOW, {"skip": "confidence"}, "pause"),
        (SLOW | MISMATCH, {"skip": "confidence,pause,rate"}, None),
    ],
)
def test_singing_uses_separate_rules(record, options, rule):
    assert get_rejecting_rule(record, **options) == rule


def test_a_record_with_remaining_faults_is_dropped():
    faulty = SUNG | {"faults": [{"kind": "skipped", "word": "Ah", "start": 0, "end": 0}]}
    checked = faulty | {"models": {"check": {"model": "wav2vec2-base"}}}
    assert get_rejecting_rule(checked) == "faults"
    assert get_rejecting_rule(checked, skip="faults") is None
    assert get_rejecting_rule(faulty) is None
    assert get_rejecting_rule(faulty | {"models": {"sing": {"model": "kokoro"}}}) == "faults"
