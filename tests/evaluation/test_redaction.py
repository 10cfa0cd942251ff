"""Reports hold no absolute paths."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from lemas_tools.records.redaction import redact_labels, redact_paths
from tests.conftest import as_jsonl, run_lemas
from tests.evaluation.conftest import create_utterance, generate_tone


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("/home/ann/a.wav: no such file", "a.wav: no such file"),
        ("cannot read '/home/ann lee/My Music/a b.wav'", "cannot read 'a b.wav'"),
        ("/x/a.wav is 24 kbit/s, unlike /y/z/b", "a.wav is 24 kbit/s, unlike b"),
        ("/x/run and /y/other", "run and other"),
        ("/home/ann/run/", "run/"),
        ("/a.wav", "a.wav"),
        *((text, text) for text in ("and/or 1 / 2", "owner/model", "https://example.org/a/b", "../a/b")),
    ],
)
def test_paths_are_reduced_to_names(text, expected):
    assert redact_paths(text) == expected


@given(st.lists(st.from_regex(r"(/?[ab]{1,2})(/[ab]( é)?){0,3}", fullmatch=True), unique=True, max_size=6))
def test_labels_stay_distinct(labels):
    redacted = redact_labels(labels)
    assert len(set(redacted)) == len(labels) and not any(label.startswith("/") for label in redacted)


def test_no_report_names_a_directory(tmp_path, wav):
    scores = {"metrics": {"sim": 0.5}, "models": {"eval": {"speaker": {"model": str(tmp_path / "encoder")}}}}
    records = [
        create_utterance(
            "a",
            2,
            audio=wav("my clips/a", generate_tone(200)),
            prompt=wav("ann/p", generate_tone(200)),
            **scores,
        ),
        create_utterance(str(tmp_path / "b"), 2, audio="gone.wav", prompt="bob/p.wav", **scores),
        {"id": "c", "text": "Hi.", "audio": "gone.wav"},
    ]
    (tmp_path / "in.jsonl").write_text(as_jsonl(records) + "{broken\n")
    reports = {"--summary": "s.json", "--markdown": "r.md", "--junit": "r.xml", "--html": "r.html"}
    options = [f"{option}={name}" for option, name in reports.items()]
    run_lemas(
        "eval",
        tmp_path / "in.jsonl",
        "--metrics=wer",
        "--by=prompt",
        *options,
        cwd=tmp_path,
        expected_status=1,
    )
    for name in reports.values():
        report = (tmp_path / name).read_text().replace("\\", "")
        assert "gone.wav" in report and tmp_path.name not in report
    summary = json.loads((tmp_path / "s.json").read_text())
    assert list(summary["by"]["prompt"]) == ["(none)", "ann/p.wav", "bob/p.wav"]
    assert (summary["format"], summary["models"]["speaker"]) == (1, {"model": "encoder"})
