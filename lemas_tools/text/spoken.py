"""Text normalization: the spoken forms of each token, in the orthography of its language."""

from collections.abc import Callable, Sequence
from functools import cache

from lemas_tools.text.alternatives import MAX_READINGS, Span
from lemas_tools.text.context import CLOSING_PUNCTUATION, OPENING_PUNCTUATION, TokenContext
from lemas_tools.text.letters import is_lone_consonant
from lemas_tools.text.lexicon import Lexicon, load_lexicon

_PUNCTUATION = OPENING_PUNCTUATION + CLOSING_PUNCTUATION


def readings(words: Sequence[str], lang: str) -> list[tuple[str, ...]]:
    """Return one to four readings per token, most likely first, each with the token's punctuation.

    A reading is empty when a neighbour's reading includes the token, like the sign in `€ 4,50`.
    """
    lexicon = load_lexicon(lang)
    all_capitals = _is_all_capitals(words)
    results: list[tuple[str, ...]] = []
    for index, word in enumerate(words):
        if index < len(results):
            continue
        span: Span = []
        if not _is_ordinary(word, lexicon, all_capitals):
            context = TokenContext.from_tokens(words, index, lexicon, all_capitals)
            span = _import_readers()(context)
            for offset, candidates in enumerate(span):
                results.append(_add_punctuation(candidates, context.advance(offset)))
        if not span:
            results.append((word,))
    return results


@cache
def _import_readers() -> Callable[[TokenContext], Span]:
    """Return `run_readers`. Its import compiles patterns that a text of ordinary words does not need."""
    from lemas_tools.text.readers import run_readers

    return run_readers


def _is_ordinary(word: str, lexicon: Lexicon, all_capitals: bool) -> bool:
    core = word.strip(_PUNCTUATION)
    lowered = core.lower()
    if not core.isalpha() or lowered in lexicon.special_words:
        return False
    if "." in word and (f"{lowered}." in lexicon.special_words or lowered.endswith(lexicon.special_endings)):
        return False
    if all_capitals and len(core) > 1:
        return bool(core.strip("IVXLCDM"))
    return core == lowered or (core[1:] == lowered[1:] and not is_lone_consonant(core))


def _is_all_capitals(words: Sequence[str]) -> bool:
    """Return whether the whole text is upper case, so case marks no acronym. Han text with `NBA` is not."""
    if any(word != word.upper() for word in words):
        return False
    alphabetic_words = [word for word in words if any(map(str.isalpha, word))]
    return len(alphabetic_words) > 1 and all(map(str.isupper, alphabetic_words))


def _add_punctuation(candidates: list[str], context: TokenContext) -> tuple[str, ...]:
    opening, closing = context.word.opening, context.word.closing
    if context.has_non_terminal_full_stop():
        closing = closing[1:]
    return tuple({opening + reading + closing: None for reading in candidates})[:MAX_READINGS]
