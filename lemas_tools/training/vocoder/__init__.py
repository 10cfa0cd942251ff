"""`lemas train vocoder`: Vocos, with its discriminators."""

from lemas_tools.training.vocoder.objective import VocoderObjective

OBJECTIVE = VocoderObjective
