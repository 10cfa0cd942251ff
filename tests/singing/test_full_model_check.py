"""The singing smoke tests must pass correct output and fail incorrect output."""

from unittest.mock import patch

import pytest

from lemas_tools.model_check import singing
from lemas_tools.model_check.context import TEXT, CheckContext
from lemas_tools.singing.conversion import VoiceConverter
from support.shared_data import get_shared_path
from support.standins.singing import write_tiny
from tests.conftest import load_or_skip


@pytest.fixture
def context(tmp_path):
    return CheckContext(str(write_tiny(tmp_path / "model")), tmp_path, "cpu", "auto")


def test_random_weights_fail(context):
    word_error_rate, pitch_error, _ = load_or_skip(singing.check_singer, context)
    assert not word_error_rate.is_in_range and not pitch_error.is_in_range


def test_a_conversion_passes_only_in_the_voice_of_its_prompt(context):
    male_vocal, female_vocal = load_or_skip(singing._synthesize_guide_vocals, context, TEXT)
    with patch.object(VoiceConverter, "convert", side_effect=[male_vocal, female_vocal]):
        for expected in ([True, True, True], [True, True, False]):
            assert [
                measurement.is_in_range for measurement in load_or_skip(singing.check_converter, context)
            ] == expected


def test_a_table_must_spell_all_three_languages(tmp_path):
    (incomplete_table := tmp_path / "marks.json").write_text('["<PAD>", "<SP>", "<BOW>", "<EOW>", "<SEP>"]')
    for table, expected in (
        (incomplete_table, False),
        (get_shared_path("conformance/soulx-singer/phone_set.json"), True),
    ):
        assert (
            singing.check_phone_table(CheckContext(str(table), tmp_path, "cpu", "auto"))[0].is_in_range
            == expected
        )
