import json

from lemas_tools.report.page import Report
from tests.conftest import as_jsonl, run_lemas
from tests.report.conftest import Page, find_by_class, generate_tone, get_text


def test_the_worst_come_first_for_either_metric_direction(render_page):
    records = [{"id": f"r{n}", "metrics": {"wer": n / 10, "sim": n / 10}} for n in (2, 0, 4, 1, 3)]
    page = render_page(records, worst=3)
    assert page.get_ranking("wer") == ["r4", "r3", "r2"]
    assert page.get_ranking("sim") == ["r0", "r1", "r2"]
    assert len(list(page.root.iter("article"))) == 5


def test_align_output_makes_a_corpus_report(render_page):
    words = [{"word": "guten", "start": 1, "end": 1.5}, {"word": "Tag!", "start": 1.5, "end": 2}]
    german = {"lang": "de", "duration": 3600, "text": "guten Tag!", "words": words, "confidence": 0.4}
    page = render_page(
        [
            {"id": "a", "lang": "en", "duration": 90, "match": 0.5, "confidence": 0.9},
            german | {"id": "b", "match": 0.9},
            german | {"id": "c", "match": 0.1},
        ]
    )
    assert page.get_rows("languages") == [
        ["Language", "Records", "Audio", "Match", "Confidence", "Duration", "Characters/s"],
        ["de", "2", "2.0 h", "0.50", "0.40", "3,600.0 s", "10.0"],
        ["en", "1", "1.5 min", "0.50", "0.90", "90.0 s", ""],
    ]
    assert "median 0.50" in get_text(page["spread-match"])
    assert page.get_ranking("match") == ["c", "a", "b"]
    assert [get_text(tab) for tab in page.root.iter("button")] == ["Match"]


def test_the_command_shows_its_figures_gates_and_baseline(tmp_path):
    def create_records(hyp):
        return [{"id": str(n), "lang": "en", "text": "one two three four", "hyp": hyp} for n in range(8)]

    (tmp_path / "old.jsonl").write_text(as_jsonl(r | {"metrics": {"wer": 0}} for r in create_records("")))
    options = "--metrics wer --require wer<=0.05 --baseline old.jsonl --summary s.json --html r.html"
    run_lemas(
        "eval", *options.split(), stdin=create_records("one too three four"), cwd=tmp_path, expected_status=1
    )
    page = Page((tmp_path / "r.html").read_text(encoding="utf-8"))
    assert get_text(page["headlines"]).startswith("WER 25.0% 95%: 25.0% to 25.0%")
    assert page.get_rows("gates")[1][:2] == ["wer<=0.05", "missed"]
    assert page.get_rows("baseline")[1][:5] == ["WER", "worse", "0.0%", "25.0%", "+25.0%"]
    assert page.get_rows("by-1") == [["lang", "Records", "WER"], ["en", "8", "25.0%"]]
    labels = json.loads((tmp_path / "s.json").read_text())["labels"]
    assert [row[0] for row in page.get_rows("details")[1:]] == list(labels)


def test_failures_are_counted_and_their_old_scores_ignored(render_page):
    error = {"stage": "synth", "code": "bad_audio", "message": "the prompt is silent"}
    failures = [{"id": f"f{n}", "error": error, "metrics": {"wer": 0.9}} for n in range(25)]
    page = render_page([*failures, {"id": "odd", "error": "boom"}, {"id": "fine", "metrics": {"wer": 0.1}}])
    assert "26 failed" in get_text(page["totals"])
    assert [get_text(chip) for chip in find_by_class(page["failures"], "chip")] == [
        "synth: bad_audio 25",
        "other 1",
    ]
    assert "the prompt is silent" in get_text(page["failures"])
    assert "boom 15 more" in get_text(page["failures"])
    assert list(page.cards) == ["fine"]


def test_text_is_escaped_and_nothing_is_fetched(render_page, wav):
    markup = '</title><script>alert("x")</script>\' שלום'
    words = [{"word": markup, "start": 0, "end": 1}]
    record = dict.fromkeys(("id", "text", "lang", "speaker", "hyp", "prompt"), markup)
    record |= {"audio": wav(generate_tone(220, 1)), "words": words, "metrics": {"wer": 1}}
    summary = {
        "wer": 1,
        "by": {markup: {markup: {"records": 1}}},
        "warnings": [markup],
        "models": {markup: markup},
    }
    page = render_page(
        [record, {"id": markup, "error": {"code": markup, "message": markup}}], summary, title=markup
    )
    assert get_text(page.root.find(".//title")) == markup
    assert get_text(find_by_class(page.cards[markup], "transcript")[0]) == markup
    assert find_by_class(page.cards[markup], "output")[-1][0].get("title").startswith(markup)
    assert len(list(page.root.iter("script"))) == 1
    links = [
        element.get(name) for element in page.root.iter() for name in ("src", "href") if element.get(name)
    ]
    assert {link[0] if link[0] == "#" else link[:5] for link in links} == {"#", "data:"}
    assert "url(" not in page.source


def test_the_page_does_not_grow_with_the_corpus(render_page):
    def measure_page_size(count):
        good = ({"id": n, "lang": f"l{n}", "duration": n % 97, "match": n / count} for n in range(count))
        bad = ({"id": n, "error": {"code": f"c{n}"}} for n in range(count))
        return len(render_page([*good, *bad]).source)

    assert measure_page_size(10_000) < 1.05 * measure_page_size(500)


def test_a_record_is_shown_as_it_was_added(tmp_path, wav):
    record = {"audio": wav(generate_tone(220, 1)), "match": 0.5}
    report = Report("Report")
    report.add(record)
    record["audio"] = "made/relative.wav"
    report.write(tmp_path / "report.html", None)
    assert Page((tmp_path / "report.html").read_text("utf-8")).cards["record 1"].find(".//audio") is not None


def test_no_records_make_a_page(render_page):
    assert get_text(render_page([])["totals"]) == "0 records"


def test_fields_of_any_type_are_rendered(render_page, wav):
    span = {"word": "a", "start": 0, "end": 0.1, "score": 1}
    good = {"audio": wav(generate_tone(220, 0.1)), "duration": 0.1, "text": "a", "hyp": "b", "words": [span]}
    fields = "id audio offset duration lang text hyp words notes f0 ref prompt mixture metrics error models"
    values = [True, -1, 1e308, float("nan"), "\udcff\0", [None, {"start": "0"}], {"wer": "1", "audio": 1}]
    records = [good | {"match": 0.5, name: value} for name in fields.split() for value in values]
    page = render_page(records, worst=len(records))
    assert len(page.get_ranking("match")) == len(records) - len(values)
    assert f"{len(values)} failed" in get_text(page["totals"])
