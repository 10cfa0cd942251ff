"""LEMAS-Edit and VoiceCraft: speech editing with a language model over codec tokens."""
