"""Grapheme-to-phoneme conversion: from written text to each model's input symbols."""
