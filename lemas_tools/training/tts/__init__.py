"""`lemas train tts`: the flow model of LEMAS-TTS and F5-TTS."""

from lemas_tools.training.tts.objective import TtsObjective

OBJECTIVE = TtsObjective
