"""Distinguish recognition errors from requested edits, by testing whether the audio says the new words.

Two log-likelihood ratios of the new words against the recognised ones decide: the aligner's, which is
independent of the recogniser, and the recogniser's own, which shows how certain it was.
"""

import logging
import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import regex

from lemas_tools.alignment.align import Alignment
from lemas_tools.alignment.ctc_graph import Spelling, count_required_frames
from lemas_tools.alignment.search import find_word_spans
from lemas_tools.alignment.targets import AlignmentTargets
from lemas_tools.audio.time_conversion import SPEECH_SAMPLE_RATE, to_samples
from lemas_tools.editing.diff import TokenPair, diff_tokens
from lemas_tools.editing.recording import Recording
from lemas_tools.errors import RecordError
from lemas_tools.formats.words import normalize_to_alphanumeric
from lemas_tools.phonetics.espeak import GAP, MARKS, phonemize_text
from lemas_tools.phonetics.pinyin import to_pinyin
from lemas_tools.text.tokens import join_words

if TYPE_CHECKING:
    from lemas_tools.models.whisper.rescorer import Rescorer

log = logging.getLogger(__name__)

_CONTEXT_TOKENS = 2
_MAX_EXCERPT_SECONDS, _EXCERPT_MARGIN_SECONDS = 29.0, 0.2
_MAX_DIFFERENCE_SECONDS = 10.0
_OUTER_PUNCTUATION = regex.compile(r"^(\p{P}*)(.*?)(\p{P}*)$", regex.DOTALL)

# Log-likelihood ratios are in nats. A CTC model is overconfident, so its ratio has a low weight.
_ALIGNER_WEIGHT = 0.2
_MIN_COMBINED_RATIO = -6.5
_MIN_ALIGNER_RATIO = -20.0
_DECISIVE_ALIGNER_RATIO = 10.0
_MAX_EXACT_MATCH_COST = 3.0


class _Difference(NamedTuple):
    old_span: range
    new_words: list[str]
    aligner_ratio: float


def correct_transcript(
    alignment: Alignment, new: AlignmentTargets, recording: Recording, rescorer: "Rescorer"
) -> str:
    """Return the text of `alignment`, with the words of `new` wherever the recording contains those."""
    old = alignment.targets
    corrections = []
    undecided_by_excerpt: defaultdict[range, list[_Difference]] = defaultdict(list)
    for pair in diff_tokens(old.text, new.text, old.lang):
        if not pair.differs:
            continue
        old_words, new_words = _get_words(old, pair.old), _get_words(new, pair.new)
        aligner_ratio, new_cost = _score_with_aligner(alignment, new, pair)
        difference = _Difference(pair.old, new_words, aligner_ratio)
        old_phones, new_phones = (phonemize_words(words, old.lang) for words in (old_words, new_words))
        is_exact_match = aligner_ratio >= _DECISIVE_ALIGNER_RATIO and new_cost <= _MAX_EXACT_MATCH_COST
        if old_phones == new_phones or (is_exact_match and new_words):
            corrections.append(difference)
        # Whisper omits fillers and repetitions readily, so it cannot cancel a deletion by itself.
        elif aligner_ratio >= (_MIN_ALIGNER_RATIO if new_words else _DECISIVE_ALIGNER_RATIO):
            undecided_by_excerpt[_select_excerpt(alignment, pair.old)].append(difference)
    for excerpt, differences in undecided_by_excerpt.items():
        if excerpt:
            corrections += _select_errors(alignment, excerpt, differences, recording, rescorer)

    words = _get_words(old, range(len(old.tokens)))
    for span, new_words, _ in sorted(corrections, key=lambda item: item.old_span.start, reverse=True):
        log.info(
            "the audio says %r, which was recognised as %r",
            join_words(new_words),
            join_words(words[span.start : span.stop]),
        )
        words[span.start : span.stop] = new_words
    return join_words(words) if corrections else old.text


def phonemize_words(words: list[str], lang: str) -> str:
    """Return a key that is equal for homophones. Stress and tone count, as in `hablo` and `habló`."""
    text = join_words(words)
    if lang == "zh":
        return "".join(
            syllable or normalize_to_alphanumeric(character)
            for character, syllable in zip(text, to_pinyin(text), strict=True)
        )
    try:
        phones = phonemize_text(text, lang, stress=True)
    except RecordError:  # espeak-ng lacks the language
        return normalize_to_alphanumeric(text)
    return "".join(phone for phone in phones if phone != GAP and phone not in MARKS)


def _score_with_aligner(alignment: Alignment, new: AlignmentTargets, pair: TokenPair) -> tuple[float, float]:
    """The new words' log-likelihood ratio, and how far they score below the aligner's own transcript."""
    old, emissions = alignment.targets, alignment.emissions.log_probs
    frames = alignment.times * len(emissions) / alignment.emissions.duration
    first, stop = max(0, pair.old.start - _CONTEXT_TOKENS), pair.old.stop + _CONTEXT_TOKENS
    start_frame = int(frames[first - 1, 1]) if first else 0
    emissions = emissions[start_frame : int(frames[stop, 0]) + 1 if stop < len(frames) else None]
    before, after = (
        _get_spellings(old, range(*ends)) for ends in ((first, pair.old.start), (pair.old.stop, stop))
    )

    def score_words(spellings: list[Spelling]) -> float:
        words = before + spellings + after
        is_possible = words and count_required_frames(words) <= len(emissions)
        return find_word_spans(emissions, words, lenient=False).path_score if is_possible else -math.inf

    new_score = score_words(_get_spellings(new, pair.new))
    ratio = new_score - score_words(_get_spellings(old, pair.old))  # NaN if neither fits: passes no threshold
    return ratio, float(emissions.max(1).sum()) - new_score


def _select_excerpt(alignment: Alignment, span: range) -> range:
    """The tokens around `span` that fit in the recogniser's window. Empty if `span` is too long."""
    times = alignment.times
    start, end = times[min(span.start, len(times) - 1), 0], times[max(span.stop - 1, 0), 1]
    if abs(end - start) > _MAX_DIFFERENCE_SECONDS:
        return range(0)
    if times[-1, 1] - times[0, 0] <= _MAX_EXCERPT_SECONDS:
        return range(len(times))
    context_seconds = (_MAX_EXCERPT_SECONDS - abs(end - start)) / 2
    first = int(times[:, 0].searchsorted(min(start, end) - context_seconds))
    stop = int(times[:, 1].searchsorted(max(start, end) + context_seconds, "right"))
    return range(min(first, span.start), max(stop, span.stop))


def _select_errors(
    alignment: Alignment,
    excerpt: range,
    differences: Sequence[_Difference],
    recording: Recording,
    rescorer: "Rescorer",
) -> Iterator[_Difference]:
    """The differences in `excerpt` that are recognition errors."""
    script = alignment.targets
    variants = []
    for span, new_words, _ in differences:
        before = _get_words(script, range(excerpt.start, span.start))
        after = _get_words(script, range(span.stop, excerpt.stop))
        restyled = _copy_style(join_words(_get_words(script, span)), join_words(new_words), span.start == 0)
        variants += [join_words([*before, *words, *after]) for words in (new_words, restyled.split())]
    if recording.seconds > _MAX_EXCERPT_SECONDS:
        start = max(0.0, alignment.times[excerpt.start, 0] - _EXCERPT_MARGIN_SECONDS)
        end = alignment.times[excerpt.stop - 1, 1] + _EXCERPT_MARGIN_SECONDS
        first, stop = (to_samples(time, recording.info.sample_rate) for time in (start, end))
        recording = replace(
            recording,
            start_frame=recording.start_frame + first,
            frame_count=min(stop, recording.frame_count) - first,
        )
    samples = np.concatenate(list(recording.stream_mono(SPEECH_SAMPLE_RATE)))
    ratios = rescorer.score_variants(samples, script.lang, join_words(_get_words(script, excerpt)), variants)
    for difference, ratio in zip(differences, np.reshape(ratios, (-1, 2)).max(1), strict=True):
        if ratio + _ALIGNER_WEIGHT * difference.aligner_ratio >= _MIN_COMBINED_RATIO:
            yield difference


def _copy_style(old_text: str, new_text: str, is_first: bool) -> str:
    """`new_text` with the outer punctuation and initial capital of `old_text`, which are not audible."""
    prefix, old_core, suffix = _OUTER_PUNCTUATION.findall(old_text)[0]
    core = _OUTER_PUNCTUATION.findall(new_text)[0][1]
    if is_first or old_core[:1].isupper():
        core = core[:1].upper() + core[1:]
    return core and prefix + core + suffix


def _get_words(script: AlignmentTargets, span: range) -> list[str]:
    return [script.tokens[index].text for index in span]


def _get_spellings(script: AlignmentTargets, span: range) -> list[Spelling]:
    return [script.readings[index][0].letters for index in span if index in script.readings]
