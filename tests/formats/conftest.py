import numpy as np
import pytest
import soundfile
from hypothesis import strategies as st

from lemas_tools.formats.inputs import ReadOptions
from lemas_tools.stages.import_ import import_records
from lemas_tools.text.tokens import tokenize

MARKUP_LIKE_WORDS = [
    '"so"',
    "it's",
    "-->",
    "<i>",
    "a<b",
    "&amp;",
    "{\\an8}",
    "42",
    "{Y:i}",
    "<sub>",
    "a\\hb\\N",
    "00:00:01,000",
    ";;",
    "naïve",
    "好。",
]
texts = st.lists(st.sampled_from([*MARKUP_LIKE_WORDS, "word", "Yes.", "well,"]), min_size=1, max_size=40).map(
    " ".join
)


def write_noise(path, seconds=1.0, sample_rate=8000, channels=1, subtype="PCM_16"):
    """Noise that differs from file to file."""
    path.parent.mkdir(parents=True, exist_ok=True)
    noise = np.random.default_rng(list(path.name.encode())).uniform(
        -1, 1, (round(seconds * sample_rate), channels)
    )
    soundfile.write(path, noise, sample_rate, subtype)
    return path


def write_file(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def import_files(*paths, format_name=None, **options):
    return list(import_records(paths, format_name, ReadOptions(**options)))


def get_texts_or_error_codes(records):
    """Return each record's text, or its error code."""
    return [record["error"]["code"] if "error" in record else record.get("text") for record in records]


def create_aligned_record(text, audio="/corpus/talk.wav", **fields):
    """Return a record like the output of `align`, with a word every 0.3 s."""
    words = [
        {
            "word": token.text,
            "start": round(0.1 + 0.3 * index, 3),
            "end": round(0.35 + 0.3 * index, 3),
            "score": 0.9,
        }
        for index, token in enumerate(tokenize(text))
    ]
    duration = round(0.3 * len(words) + 0.2, 3)
    base_fields = {"id": "one", "audio": str(audio), "duration": duration, "text": text, "lang": "en"}
    return base_fields | {"words": words, "confidence": 0.9} | fields


@pytest.fixture
def talk(tmp_path):
    return write_noise(tmp_path / "talk.wav", 10)


@pytest.fixture
def segments(talk):
    return [
        create_aligned_record("Good morning, all.", talk, id="s1", offset=0.0, speaker="Ann"),
        create_aligned_record('He said "no" twice.', talk, id="s2", offset=5.0, speaker="Ann"),
    ]


@pytest.fixture(scope="module")
def scratch(tmp_path_factory):
    """A directory shared by all examples of a property test."""
    directory = tmp_path_factory.mktemp("scratch")
    write_noise(directory / "talk.wav", 20)
    return directory
