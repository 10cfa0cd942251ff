import pytest

from lemas_tools.errors import RecordError
from lemas_tools.text.languages import PAPER_LANGUAGES, normalize_lang, to_iso3


@pytest.mark.parametrize(
    ("alias", "code"),
    [
        *[(alias, "en") for alias in ("EN", "en-US", "eng", "English", " en ", "en_GB.UTF-8")],
        *[(alias, "zh") for alias in ("zh_CN", "cmn", "chi", "zh-Hant-TW", "Mandarin")],
        ("ger", "de"),
        ("zh-yue", "yue"),
        ("haw", "haw"),
        ("jw", "jv"),
    ],
)
def test_aliases_are_normalized(alias, code):
    assert normalize_lang(alias) == code


@pytest.mark.parametrize("alias", ["", "xx", "klingon", "-", "123"])
def test_unknown_language_is_a_record_error(alias):
    with pytest.raises(RecordError) as caught:
        normalize_lang(alias)
    assert caught.value.code == "bad_language"


def test_three_letter_codes_round_trip():
    assert to_iso3("ru") == "rus"
    assert tuple(normalize_lang(to_iso3(lang)) for lang in PAPER_LANGUAGES) == PAPER_LANGUAGES
