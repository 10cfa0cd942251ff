from lemas_tools.phonetics.reading import read_words
from lemas_tools.phonetics.sentence import Sentence
from support.shared_data import get_shared_path
from tests.conftest import parse_jsonl


class VocabularyExcept:
    """A vocabulary that contains every symbol except `missing`."""

    def __init__(self, *missing):
        self.missing = missing

    def __contains__(self, symbol):
        return symbol not in self.missing


def make_sentence(text, lang="en", **options):
    return Sentence(tuple(read_words(text, lang, **options)), lang)


def load_cases(relative_path):
    return parse_jsonl(get_shared_path(f"conformance/{relative_path}").read_text(encoding="utf-8"))


def load_vocabulary(relative_path):
    return (
        get_shared_path(f"conformance/{relative_path}")
        .read_text(encoding="utf-8")
        .removesuffix("\n")
        .split("\n")
    )
