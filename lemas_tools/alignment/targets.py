"""Alignment targets: the tokens of a transcript, and their possible spellings in the model's alphabet."""

from dataclasses import replace
from typing import NamedTuple

from lemas_tools.alignment.alphabet import CtcAlphabet
from lemas_tools.alignment.ctc_graph import Spelling
from lemas_tools.errors import RecordError
from lemas_tools.text.annotations import select_speech
from lemas_tools.text.japanese import create_kanji_error, find_kanji
from lemas_tools.text.romanize import romanize
from lemas_tools.text.spoken import readings
from lemas_tools.text.tokens import Token, tokenize


class Reading(NamedTuple):
    romanized: str
    letters: Spelling
    spoken: str


class AlignmentTargets(NamedTuple):
    text: str
    lang: str
    tokens: list[Token]
    readings: dict[int, list[Reading]]
    """By index in `tokens`, most likely first. Annotations and tokens without letters are absent."""
    speech_tokens: list[Token]
    """`tokens` without the characters of annotations."""


def prepare_targets(text: str, lang: str, alphabet: CtcAlphabet) -> AlignmentTargets:
    """Return the targets of `text`. Raises `RecordError` if no token has a letter in `alphabet`."""
    if (kanji := find_kanji(text, lang)) and not alphabet.spell(kanji, ""):
        raise create_kanji_error(kanji)
    tokens = tokenize(text)
    speech = select_speech(text, tokens)
    if not any(character.isalnum() for word in speech for character in word):
        speech = [token.text for token in tokens]  # `[music]` alone gets a low `match`, and not an error
    spoken_forms = readings(speech, lang)
    # Romanize the default readings together: a Han character's pronunciation depends on its context.
    default_romanizations = romanize([forms[0] for forms in spoken_forms], lang)
    readings_by_index = {}
    for index, (forms, default_romanization) in enumerate(
        zip(spoken_forms, default_romanizations, strict=True)
    ):
        romanized = [default_romanization, *(romanize([form], lang)[0] for form in forms[1:])]
        candidates = [
            Reading(romanization, alphabet.spell(form, "" if kanji else romanization), form)
            for form, romanization in zip(forms, romanized, strict=True)
        ]
        if usable := [reading for reading in candidates if reading.letters]:
            readings_by_index[index] = usable
    if not readings_by_index:
        raise RecordError("no_words", f"text={text!r:.80} has no word that this model can pronounce")
    speech_tokens = [
        token if word == token.text else replace(token, text=word)
        for token, word in zip(tokens, speech, strict=True)
    ]
    return AlignmentTargets(text, lang, tokens, readings_by_index, speech_tokens)
