"""A voice of the light engine."""

from dataclasses import dataclass
from functools import cache

from lemas_tools.errors import RecordError
from lemas_tools.models.kokoro.blocks import STYLE_SIZE
from lemas_tools.models.kokoro.loader import Floats
from lemas_tools.models.kokoro.voices import DEFAULT_VOICES, get_stock_styles
from lemas_tools.synthesis.spectrum import Decibels

HIGH_VOICE_HZ = 160
STOCK_LEVEL_DB = -21.0


@dataclass(frozen=True, eq=False)
class LightVoice:
    timbre: Floats
    """[LENGTHS, STYLE_SIZE]"""
    prosody_style: Floats | None = None
    hz: float | None = None
    """The median pitch. None leaves it to the prosody style."""
    formant_ratio: float = 1.0
    """The factor applied to formant frequencies."""
    gains: Decibels | None = None
    level: float = STOCK_LEVEL_DB

    def get_prosody_style(self, lang: str) -> Floats:
        """Return the prosody style. An adapted voice uses that of a default stock voice for `lang`."""
        if self.prosody_style is not None:
            return self.prosody_style
        return get_stock_styles()[DEFAULT_VOICES[lang][(self.hz or 0) > HIGH_VOICE_HZ]][:, STYLE_SIZE:]


@cache
def load_stock_voice(name: str) -> LightVoice:
    styles = get_stock_styles().get(name.lower())
    if styles is None:
        raise RecordError(
            "bad_voice", f"unknown voice {name!r}; expected one of {', '.join(get_stock_styles())}"
        )
    return LightVoice(styles[:, :STYLE_SIZE], styles[:, STYLE_SIZE:])
