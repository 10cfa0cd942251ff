"""The normalized words and sentences that are the input of every model's front end."""

from dataclasses import dataclass
from typing import NamedTuple

from lemas_tools.text.sentences import Break
from lemas_tools.text.tokens import join_words


@dataclass(frozen=True)
class Word:
    """One token of the text: a word with its punctuation, or a Han character."""

    text: str
    """As written, without markup."""
    spoken: str
    """With numbers and abbreviations expanded, or the user's respelling. It may be several words."""
    lang: str
    phonemes: str | None = None
    """The user's pronunciation override: IPA, or numbered pinyin for a Han character."""
    pause: int = 0
    """The pause mark after the word: 1 to 4, or 0 for none."""
    silence: float | None = None
    """The exact silence after the word, in seconds."""
    break_after: Break = Break.NONE
    pause_before: int = 0
    silence_before: float | None = None
    """Like `pause_before`, this is only for the first word of a text."""

    @property
    def is_spoken(self) -> bool:
        """False for punctuation, and for a token that is read with its neighbour, like the sign in `€ 4`."""
        return self.phonemes is not None or any(map(str.isalnum, self.spoken))


@dataclass(frozen=True)
class Sentence:
    """The unit of one synthesis call: a sentence, or part of a long one."""

    words: tuple[Word, ...]
    lang: str

    @property
    def text(self) -> str:
        return join_words(word.text for word in self.words)

    @property
    def spoken(self) -> str:
        return join_words(word.spoken for word in self.words)


class Symbols(NamedTuple):
    """A sentence in one model's vocabulary."""

    known: list[str]
    unknown: list[str]
    """Out-of-vocabulary symbols, which are omitted from `known`."""
