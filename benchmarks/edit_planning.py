"""What `edit --new-text` plans without `--text`: no edit for the true text, and each injected change."""

import random
from collections import Counter, defaultdict
from functools import cache

from rapidfuzz.distance import Levenshtein

from benchmarks.common import load_records
from lemas_tools.alignment.align import align_text
from lemas_tools.alignment.targets import prepare_targets
from lemas_tools.audio.time_conversion import SPEECH_SAMPLE_RATE
from lemas_tools.editing.asr_errors import correct_transcript
from lemas_tools.editing.diff import diff_tokens
from lemas_tools.editing.recording import Recording
from lemas_tools.formats.words import normalize_to_alphanumeric
from lemas_tools.models.runtime import Runtime
from lemas_tools.models.whisper.rescorer import Rescorer
from lemas_tools.phonetics.espeak import GAP, MARKS, phonemize_text
from lemas_tools.phonetics.pinyin import to_pinyin
from lemas_tools.takes.checker import TakeChecker
from lemas_tools.text.tokens import join_words, tokenize

CHANGE_KINDS = ("substitution", "similar substitution", "insertion", "deletion")


@cache
def get_corpus_words(lang):
    """Return every word of the language's transcripts, with repetitions."""
    texts = {
        record["text"]
        for name in ("timing", "speech", "long", "train")
        for record in load_records(name)
        if record["lang"] == lang
    }
    words = (token.text.strip(".,;:!?\"'").lower() for text in sorted(texts) for token in tokenize(text))
    return [word for word in words if word.isalpha()]


@cache
def get_phones(word, lang):
    if lang == "zh":
        return tuple("".join(syllable or "" for syllable in to_pinyin(word)))
    return tuple(phone for phone in phonemize_text(word, lang) if phone != GAP and phone not in MARKS)


def insert_change(text, lang, kind, generator):
    """Return `text` with one word changed, and that word's token index. Homophones are excluded."""
    tokens = [token.text for token in tokenize(text)]
    index = generator.choice(
        [index for index, token in enumerate(tokens) if normalize_to_alphanumeric(token).isalpha()]
    )
    phones = get_phones(tokens[index], lang)
    candidates = [word for word in get_corpus_words(lang) if get_phones(word, lang) != phones]
    if kind == "similar substitution":
        distances = {
            word: Levenshtein.distance(phones, get_phones(word, lang)) for word in Counter(candidates)
        }
        min_distance = min(distances.values())
        candidates = [word for word, distance in distances.items() if distance == min_distance]
    word = generator.choice(candidates)
    tokens[index : index + 1] = {"insertion": [word, tokens[index]], "deletion": []}.get(kind, [word])
    return join_words(tokens), index


def list_changed_spans(old_text, new_text, lang):
    """Return the token spans of `new_text` for which `edit` plans a change."""
    return [pair.new for pair in diff_tokens(old_text, new_text, lang) if pair.differs]


def check_clip(record, emission_model, rescorer):
    """Yield each row label, and whether an edit is planned for that row's text."""
    recording, lang = Recording.from_record(record), record["lang"]
    recognized_text, _ = rescorer.transcribe(recording.stream_mono(SPEECH_SAMPLE_RATE), lang)
    emissions = emission_model.compute_emissions(recording.stream_mono(SPEECH_SAMPLE_RATE))
    alignment = align_text(emissions, prepare_targets(recognized_text, lang, emission_model.alphabet))

    def plan_changes(new_text):
        new_script = prepare_targets(new_text, lang, emission_model.alphabet)
        return list_changed_spans(
            correct_transcript(alignment, new_script, recording, rescorer), new_text, lang
        )

    yield (
        "true text, recognition taken as correct",
        bool(list_changed_spans(recognized_text, record["text"], lang)),
    )
    yield "true text", bool(plan_changes(record["text"]))
    for kind in CHANGE_KINDS:
        new_text, index = insert_change(record["text"], lang, kind, random.Random(f"{record['id']} {kind}"))
        # Next to a repeated word, the same change has two positions.
        is_found = any(span.start - 1 <= index <= span.stop for span in plan_changes(new_text))
        yield f"injected {kind}", is_found
        yield "all injected changes", is_found


def measure_edit_planning():
    runtime = Runtime.choose("light")
    emission_model, rescorer = (
        TakeChecker(runtime).emission_model,
        Rescorer(runtime.fetch("asr", None), runtime),
    )
    outcomes = defaultdict(list)
    for record in load_records("timing"):
        for label, is_planned in check_clip(record, emission_model, rescorer):
            outcomes[label].append((record["lang"] == "en", is_planned))
    outcomes["all injected changes"] = outcomes.pop("all injected changes")

    def format_count(flags):
        return f"{sum(flags)} of {len(flags)} ({sum(flags) / len(flags):.1%})"

    rows = [
        (
            label,
            *(
                format_count([flag for is_english, flag in pairs if is_english in group])
                for group in ({True, False}, {True}, {False})
            ),
        )
        for label, pairs in outcomes.items()
    ]
    return [("`--new-text`", "edit planned", "English", "Spanish and Chinese"), *rows]
