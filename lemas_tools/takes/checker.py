"""Detect where a generated take differs from its text."""

from dataclasses import replace

import numpy as np
import soxr

from lemas_tools.alignment.align import Alignment, align_text
from lemas_tools.alignment.emissions import EmissionEncoder
from lemas_tools.alignment.targets import prepare_targets
from lemas_tools.audio.activity import require_sound
from lemas_tools.audio.decoders import Samples
from lemas_tools.audio.time_conversion import SPEECH_SAMPLE_RATE, to_samples, to_seconds
from lemas_tools.errors import RecordError
from lemas_tools.models.runtime import Runtime
from lemas_tools.models.wav2vec2.loader import load_ctc
from lemas_tools.takes import phones
from lemas_tools.takes.check_result import CheckResult, Fault
from lemas_tools.takes.faults import LocatedFault, find_faults
from lemas_tools.takes.omissions import compute_omission_gains, compute_sequence_cost
from lemas_tools.takes.repetition import compute_repetition_scores
from lemas_tools.takes.smoothing import EmissionSmoother
from lemas_tools.text.tokens import tokenize

MAX_TAKE_SECONDS = 60  # the search is quadratic in the duration

_MIN_MATCH = 0.1
_MAX_SHORT_SECONDS, _PADDING_SECONDS = 1.5, 0.16
_MAX_PHONE_COST, _PHONE_COST_PER_MATCH = 1.75, 0.5  # nats per frame; a correct take has about 0.8
_MIN_OMISSION_GAIN = -4.0  # nats; a spoken word is usually far lower
_MAX_NOISE_SECONDS = 4
_CONFIDENT_MEDIAN_SCORE, _MIN_WORD_SCORE = 0.85, 0.05
_MIN_GARBLED_SECONDS = 0.15


class TakeChecker:
    """Checks takes with a CTC aligner. Thread-safe."""

    def __init__(self, runtime: Runtime, model: str | None = None) -> None:
        self.files = runtime.fetch("align", model)
        self.description = runtime.describe(self.files)
        ctc = load_ctc(self.files, runtime.hardware)
        self.emission_model = EmissionEncoder(ctc, runtime)
        self._smoother = EmissionSmoother(self.emission_model.alphabet)
        self._phone_probe = (
            phones.PhoneProbe(ctc.compute_states, runtime)
            if ctc.compute_states and self.files.name == phones.MODEL
            else None
        )

    def check(
        self, samples: Samples, sample_rate: int, text: str, lang: str, *, focus: range | None = None
    ) -> CheckResult:
        """Return the faults, intelligibility and token times of one sentence of mono `samples`.

        With `focus`, only faults in or adjacent to that range of token indices are reported.
        """
        duration = to_seconds(len(samples), sample_rate)
        if duration > MAX_TAKE_SECONDS:
            raise RecordError(
                "too_long",
                f"cannot check a {duration:.1f} s take: the maximum is {MAX_TAKE_SECONDS} s. Split the text",
            )
        samples = soxr.resample(samples, sample_rate, SPEECH_SAMPLE_RATE)
        if duration > _MAX_SHORT_SECONDS or not self._phone_probe or lang not in ("en", *phones.LANGUAGES):
            return self._check_samples(samples, text, lang, focus, is_short=False)
        # The light aligner often emits no letter for a word without silence around it.
        padded = np.pad(samples, to_samples(_PADDING_SECONDS, SPEECH_SAMPLE_RATE))
        return _remove_padding(self._check_samples(padded, text, lang, focus, is_short=True), duration)

    def _check_samples(
        self, samples: Samples, text: str, lang: str, focus: range | None, *, is_short: bool
    ) -> CheckResult:
        duration = to_seconds(len(samples), SPEECH_SAMPLE_RATE)
        garbled = Fault("garbled", None, 0.0, duration)
        try:
            require_sound(samples, 1)
            targets = prepare_targets(text, lang, self.emission_model.alphabet)
            alignment = align_text(self.emission_model.compute_emissions([samples]), targets)
        except RecordError as error:
            # Text outside the aligner's alphabet is not a fault of the take.
            return _create_unaligned_result([] if error.code == "no_words" else [garbled], text, duration)
        smoothed = self._smoother.smooth(alignment.emissions)
        if not len(smoothed.frame_indices):
            return _create_unaligned_result([garbled], text, duration)

        evidence = None
        if self._phone_probe and (is_short or lang in phones.LANGUAGES):
            evidence = self._phone_probe.compute_evidence(samples, text, lang)
        omission_scores = compute_omission_gains(*evidence) if evidence and lang in phones.LANGUAGES else None
        located_faults, intelligibility = find_faults(
            alignment, smoothed, compute_repetition_scores(samples), omission_scores
        )
        located_faults += _find_low_score_words(alignment, located_faults) + _find_noise_spans(
            alignment, located_faults
        )
        if is_short and evidence and not located_faults:
            located_faults = _find_omitted_word(alignment, evidence)
        all_tokens = range(len(targets.tokens))
        focus = all_tokens if focus is None else focus
        faults = [
            fault
            for fault, token_range in located_faults
            if token_range.start <= focus.stop and focus.start <= token_range.stop
        ]
        match = alignment.compute_match_score(all_tokens, 0.0, duration)
        if _is_other_text(match, evidence if is_short else None) and (faults or focus == all_tokens):
            faults = [garbled]
        faults.sort(key=lambda fault: fault.start)
        return CheckResult(faults, intelligibility, alignment.times, alignment.scores)


def _is_other_text(match: float, evidence: phones.PhoneEvidence | None) -> bool:
    """A few letters are too little for `match` alone, so the phones of a short take decide with it."""
    if evidence is None:
        return match < _MIN_MATCH
    return compute_sequence_cost(*evidence) > _MAX_PHONE_COST + _PHONE_COST_PER_MATCH * match


def _find_omitted_word(alignment: Alignment, evidence: phones.PhoneEvidence) -> list[LocatedFault]:
    """Report a word that both the aligner and the probe miss. A short take's durations show no skip."""
    token_indices = np.flatnonzero(np.diff(evidence.word_offsets))
    gains = compute_omission_gains(*evidence)[token_indices]
    gains[~(alignment.scores[token_indices] < _MIN_WORD_SCORE)] = -np.inf
    if len(gains) < 2 or gains.max() < _MIN_OMISSION_GAIN:
        return []
    index = int(token_indices[gains.argmax()])
    word, start = alignment.targets.tokens[index].text, float(alignment.times[index, 0])
    return [LocatedFault(Fault("skipped", word, start, start), range(index, index + 1))]


def _remove_padding(result: CheckResult, duration: float) -> CheckResult:
    def shift_time(time: float) -> float:
        return min(max(round(time - _PADDING_SECONDS, 6), 0.0), duration)

    faults = [
        fault._replace(start=shift_time(fault.start), end=shift_time(fault.end)) for fault in result.faults
    ]
    return replace(result, faults=faults, times=np.vectorize(shift_time, [float])(result.times))


def _find_low_score_words(alignment: Alignment, located_faults: list[LocatedFault]) -> list[LocatedFault]:
    """Report words with very low scores. The search tolerates accents, but a high median rules one out."""
    token_indices = np.array(list(alignment.spellings))
    scores = alignment.scores[token_indices]
    if np.median(scores) < _CONFIDENT_MEDIAN_SCORE:
        return []
    low_score_faults = []
    for index in token_indices[1:][
        scores[1:] < _MIN_WORD_SCORE
    ].tolist():  # CTC often misses a short first word
        if not any(token_range.start - 1 <= index <= token_range.stop for _, token_range in located_faults):
            word, (start, end) = alignment.targets.tokens[index].text, alignment.times[index].tolist()
            is_garbled = end - start >= _MIN_GARBLED_SECONDS
            fault = Fault("garbled", word, start, end) if is_garbled else Fault("skipped", word, start, start)
            low_score_faults.append(LocatedFault(fault, range(index, index + 1)))
    return low_score_faults


def _find_noise_spans(alignment: Alignment, located_faults: list[LocatedFault]) -> list[LocatedFault]:
    """Report long, loud spans without letter emissions, which are excluded from the search."""
    noises = []
    for start, end in alignment.untranscribed.tolist():
        is_reported = any(fault.start < end and start < fault.end for fault, _ in located_faults)
        if end - start > _MAX_NOISE_SECONDS and not is_reported:
            token_index = int((alignment.times[:, 0] < start).sum())
            noises.append(LocatedFault(Fault("garbled", None, start, end), range(token_index, token_index)))
    return noises


def _create_unaligned_result(faults: list[Fault], text: str, duration: float) -> CheckResult:
    boundaries = np.linspace(0, duration, len(tokenize(text)) + 1)
    return CheckResult(
        faults, 0.0, np.stack([boundaries[:-1], boundaries[1:]], 1), np.zeros(len(boundaries) - 1)
    )
