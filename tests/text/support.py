"""Shared transcripts and generated text for the tests of the text front end."""

import json
from pathlib import Path
from typing import Any

import pytest
from hypothesis import HealthCheck, settings
from hypothesis import strategies as st

from lemas_tools.text.languages import PAPER_LANGUAGES

SHARED = Path(__file__).parents[3] / "shared"

seeded = settings(derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck))

_FRAGMENTS = [
    *"0123456789.,:/-–%$€°'’\"&+@№½٣７“”（）。？😀\u0301\n",
    *[" "] * 12,
    *["000", "12", "1998", "30", "10:30", "1/2", "R$", "km", "Uhr", "million", "th", "er", "й", "Dr."],
    *["XIV", "I", "FBI", "May", "Mai", "word", "ещё", "году", "年", "银行", "第", "きょ", "เขา"],
]
edge_case_text = st.one_of(
    st.lists(st.sampled_from(_FRAGMENTS), max_size=14).map("".join), st.text(max_size=20)
)
languages = st.sampled_from([*PAPER_LANGUAGES, "yue", "nl", "ja", "ar", "sw"])


def load_shared_records(name: str) -> list[dict[str, Any]]:
    path = SHARED / name
    if not path.exists():
        pytest.skip(f"shared/{name} does not exist")
    return [json.loads(line) for line in path.read_text(encoding="utf-8").splitlines()]
