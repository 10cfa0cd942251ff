"""Conformance with upstream's edit spans. Where upstream has a text bug, the corrected text is expected."""

import pytest

from lemas_tools.editing.codec.token_editor import add_pause_marks, compute_token_span
from lemas_tools.editing.editors import MAX_MARGIN_SECONDS
from lemas_tools.editing.infill import compute_mel_span
from lemas_tools.editing.plan import plan_edits
from lemas_tools.editing.transcript import TimedTranscript
from lemas_tools.formats.words import WordInterval, parse_words
from support.standins.editing import KITS
from tests.conftest import parse_jsonl

pytestmark = pytest.mark.conformance

SPANS = parse_jsonl((KITS / "lemas-edit/spans.jsonl").read_text("utf-8"))
MASKS = parse_jsonl((KITS / "lemas-tts/edit_mask.jsonl").read_text("utf-8"))
CORRECTED_TEXTS = {
    "A": "A ferry leaves #2 at noon.",
    "taxi": "#2 We took a taxi #3 home #4 yesterday",
    "one": "We took one train home yesterday",
}
# The authors add up rounded lengths, which loses a frame, and count an overlap twice.
CORRECTED_SPANS = {120_000: [[39, 104], [197, 265], [366, 422]], 48_000: [[38, 122]]}


@pytest.mark.parametrize("case", SPANS)
def test_words_to_codec_frames_and_text(case):
    words, first, last = parse_words(case["words"]), case["first"], case["last"]
    texts = [word.word for word in words]
    old = TimedTranscript(case["source"][1], "en", words, case["duration"])
    plan = plan_edits(
        old, " ".join([*texts[:first], case["new_text"], *texts[last + 1 :]]), MAX_MARGIN_SECONDS["codec"]
    )
    [change] = plan.changes
    start, end, is_ui = change.start, change.end, case["entry"] == "ui"
    # The web UI also selects the silence at an end of the clip. lemas does not, like upstream's script.
    start, end = (
        0 if is_ui and first == 0 else start,
        old.seconds if is_ui and last == len(words) - 1 else end,
    )
    assert [list(compute_token_span(start, end, old.seconds))] == case["mask"]

    marked = add_pause_marks(plan.source_words, change)
    tokens = [f"#{marked[0].pause_before}", *(token for w in marked for token in (w.text, f"#{w.pause}"))]
    text = " ".join(token for token in tokens if token[0] != "#" or (is_ui and token != "#0"))
    recorded = "".join(run for _, run in case["runs"])
    assert text == (CORRECTED_TEXTS[case["new_text"]] if "upstream_bug" in case else recorded)


@pytest.mark.parametrize("case", MASKS)
def test_spans_to_mel_frames(case):
    seconds, count = case["samples"] / 24_000, len(case["spans"])
    words = []
    for start, end in case["spans"]:
        words += [WordInterval("old", start, end), WordInterval("kept", end, end)]
    old = TimedTranscript("old kept " * count, "en", words, seconds)
    changes = plan_edits(old, "new kept " * count, MAX_MARGIN_SECONDS["infill"]).changes
    spans = [compute_mel_span(change.start, change.end, seconds) for change in changes]
    assert [[span.start, span.stop] for span in spans] == CORRECTED_SPANS.get(
        case["samples"], case["regenerate"]
    )
