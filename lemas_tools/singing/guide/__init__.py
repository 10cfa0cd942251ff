"""The light tier's singer: Kokoro's speech, re-timed and re-pitched."""

from lemas_tools.models.kokoro.voices import DEFAULT_VOICES
from lemas_tools.singing.guide.singer import GuideSinger
from lemas_tools.singing.guide.words import can_sing

__all__ = ["LANGUAGES", "GuideSinger", "can_sing"]

LANGUAGES = tuple(DEFAULT_VOICES)
