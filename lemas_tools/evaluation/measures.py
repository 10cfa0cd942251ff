"""Scoring functions. Each returns one metric's entries for a record's `metrics`.

Audio is decoded before the model is requested, so that unreadable audio loads no model.
"""

from functools import partial
from typing import TYPE_CHECKING

import msgspec
import numpy as np

from lemas_tools.audio.decoders import Samples
from lemas_tools.audio.downmix import mix_to_mono
from lemas_tools.audio.read import Audio, read_audio, read_audio_info
from lemas_tools.audio.time_conversion import SPEECH_SAMPLE_RATE
from lemas_tools.errors import RecordError
from lemas_tools.evaluation.clip import (
    EvalClip,
    parse_sung_notes,
    parse_turns,
    read_mono,
    select_voice,
    stream_source,
    validate_field,
)
from lemas_tools.evaluation.metrics import stoi
from lemas_tools.evaluation.metrics.der import DiarizationErrors, compute_diarization_errors
from lemas_tools.evaluation.metrics.sdr import compute_distortion_ratios
from lemas_tools.evaluation.metrics.timing import compute_boundary_errors, match_words
from lemas_tools.evaluation.metrics.wer import (
    WordErrors,
    count_character_errors,
    count_word_errors,
    split_units,
)
from lemas_tools.evaluation.sim_levels import get_sim_levels
from lemas_tools.formats.words import parse_words
from lemas_tools.records.schema import Record, get_audio_span, get_text_field
from lemas_tools.text.tokens import join_words

if TYPE_CHECKING:
    from lemas_tools.audio.f0 import F0

ScoreByName = dict[str, float]

_TIMING_TOLERANCE_MS = 50
_ROUNDING_SECONDS = 0.05


class _EditSpan(msgspec.Struct):
    start: float = 0
    end: float = 0
    new_start: float = 0
    new_end: float = 0


def measure_wer(clip: EvalClip) -> ScoreByName:
    hypothesis = _get_hypothesis(clip)
    return _to_wer_scores(count_word_errors(clip.target_text, hypothesis, clip.lang, clip.preset.normalizer))


def measure_cer(clip: EvalClip) -> ScoreByName:
    hypothesis = _get_hypothesis(clip)
    counts = count_character_errors(clip.target_text, hypothesis, clip.lang, clip.preset.normalizer)
    return _to_cer_scores(*counts)


def _get_hypothesis(clip: EvalClip) -> str:
    """Return `hyp`. If the record has none, it is transcribed once for all metrics."""
    if (hyp := clip.added_fields.get("hyp", get_text_field(clip.record, "hyp"))) is None:
        samples, lang = clip.samples, clip.lang
        hyp, detected_lang = clip.get_model("asr").transcribe([samples], lang)
        clip.added_fields |= {"hyp": hyp} if lang else {"hyp": hyp, "lang": detected_lang}
    clip.models["normalizer"] = f"{clip.preset.name}:{clip.lang or 'und'}"
    return hyp


def measure_wer_of_silence(clip: EvalClip) -> ScoreByName:
    """Return the scores of an empty hypothesis: every reference unit is a deletion."""
    count = max(1, len(_split_target(clip)))
    return _to_wer_scores(WordErrors(count, 0, count, 0))


def measure_cer_of_silence(clip: EvalClip) -> ScoreByName:
    count = max(1, len(join_words(_split_target(clip))))
    return _to_cer_scores(count, count)


def _split_target(clip: EvalClip) -> list[str]:
    try:
        return split_units(clip.target_text, clip.lang, clip.preset.normalizer)
    except RecordError:
        return split_units(str(clip.record.get("text")), None)


def _to_cer_scores(unit_count: int, error_count: int) -> ScoreByName:
    return {"cer": error_count / max(1, unit_count), "cer_errors": error_count, "cer_units": unit_count}


def _to_wer_scores(errors: WordErrors) -> ScoreByName:
    counts = {f"wer_{name}": count for name, count in errors._asdict().items()}
    return {"wer": errors.errors / max(1, errors.units), "wer_errors": errors.errors, **counts}


def measure_sim(clip: EvalClip) -> ScoreByName:
    samples, prompt = clip.samples, get_text_field(clip.record, "prompt")
    reference = (
        {"audio": prompt} if prompt else _locate_original(clip.record, len(samples) / SPEECH_SAMPLE_RATE)
    )
    encoder = clip.get_model("speaker")
    reference_embedding = clip.metric_models.get_prompt_embedding(
        repr(reference), lambda: encoder.embed(clip.read_model_input("speaker", reference))
    )
    similarity = encoder.embed(clip.read_model_input("speaker")) @ reference_embedding
    return _round_scores(sim=similarity) | get_sim_levels(clip.models["speaker"]["model"], clip.is_singing)


def _locate_original(record: Record, output_seconds: float) -> Record:
    """The span of `original` that was edited or covered. The rest of the file may hold other speakers."""
    path, offset, _ = get_audio_span({"audio": record["original"], "offset": record.get("original_offset")})
    edits = validate_field(record.get("edits") or [], list[_EditSpan], "edits")
    if not (edits or offset):
        return {"audio": path}
    seconds = output_seconds + sum(edit.end - edit.start - edit.new_end + edit.new_start for edit in edits)
    reaches_end = offset + seconds > read_audio_info(path).duration - _ROUNDING_SECONDS
    return {"audio": path, "offset": offset, "duration": None if reaches_end else seconds}


def measure_mos(clip: EvalClip) -> ScoreByName:
    samples = clip.samples
    return _round_scores(mos=clip.get_model("quality").score(samples))


def measure_dnsmos(clip: EvalClip) -> ScoreByName:
    samples = clip.samples
    signal, background, overall = clip.get_model("dnsmos").score(samples)
    return _round_scores(dnsmos=overall, dnsmos_signal=signal, dnsmos_background=background)


def measure_opinion_score(job: str, clip: EvalClip) -> ScoreByName:
    """`job` is `singmos`, `sheet` or `utmos`."""
    samples = clip.read_model_input(job)
    return _round_scores(**{job: clip.get_model(job).score(samples)})


def measure_stoi(clip: EvalClip) -> ScoreByName:
    reference = clip.ref if clip.ref.get("audio") else _locate_stem(clip, clip.ref["vocals"])
    actual, expected = (
        partial(stream_source, source, stoi.SAMPLE_RATE) for source in (select_voice(clip.record), reference)
    )
    return _round_scores(stoi=stoi.compute_stoi(actual, expected))


def measure_ffe(clip: EvalClip) -> ScoreByName:
    from lemas_tools.audio.f0 import F0
    from lemas_tools.evaluation.metrics.ffe import count_frame_errors

    estimate = _load_f0(clip.record, clip)
    if clip.ref.get("f0") or clip.ref.get("audio"):
        reference = _load_f0(clip.ref, clip)
    else:
        reference = _render_score_f0(clip)
    start, end = clip.labelled_span
    labelled = (start <= reference.times) & (reference.times <= end)
    errors = count_frame_errors(estimate, F0(reference.times[labelled], reference.hz[labelled]))
    if not errors.frame_count:
        raise RecordError("bad_reference", "the reference pitch has no frames")
    # The parts are rounded first, so that they add up to the rounded sum.
    pitch, voicing = (
        round(count / errors.frame_count, 6) for count in (errors.pitch_errors, errors.voicing_errors)
    )
    gross = {"ffe_gpe": errors.pitch_errors / errors.both_voiced} if errors.both_voiced else {}
    fractions = _round_scores(ffe=pitch + voicing, ffe_pitch=pitch, ffe_voicing=voicing, **gross)
    return fractions | {"ffe_frames": errors.frame_count}


def _load_f0(source: Record, clip: EvalClip) -> "F0":
    from lemas_tools.audio.f0 import read_f0

    if path := get_text_field(source, "f0"):
        return read_f0(path)
    samples = clip.samples if source is clip.record else read_mono(source)
    return clip.get_model("pitch").track(samples)


def _render_score_f0(clip: EvalClip) -> "F0":
    from lemas_tools.audio.f0 import convert_notes_to_f0

    source, name = (clip.ref, "ref.notes") if clip.ref.get("notes") else (clip.record, "notes")
    return convert_notes_to_f0(msgspec.to_builtins(parse_sung_notes(source["notes"], name)))


def measure_mcd(clip: EvalClip) -> ScoreByName:
    from lemas_tools.evaluation.metrics.mcd import compute_mcd

    return _round_scores(mcd=compute_mcd(clip.samples, read_mono(clip.ref)))


def measure_timing(clip: EvalClip) -> ScoreByName:
    words, reference = (msgspec.to_builtins(parse_words(side["words"])) for side in (clip.record, clip.ref))
    if not (pairs := match_words(words, reference, clip.lang)):
        raise RecordError("no_output", "none of `words` can be paired with `ref.words`")
    errors = compute_boundary_errors(words, reference, pairs)
    starts, ends = errors.mean(0)
    return _round_scores(
        timing=np.abs(errors).mean(),
        timing_within_50ms=(np.abs(errors).round(6) <= _TIMING_TOLERANCE_MS).mean(),
        timing_start_bias=starts,
        timing_end_bias=ends,
    ) | {
        "timing_pairs": len(pairs),
        "timing_unpaired": len(reference) - sum(len(labelled) for _, labelled in pairs),
    }


def measure_notes(clip: EvalClip) -> ScoreByName:
    from lemas_tools.evaluation.metrics.notes import count_note_matches

    start, end = clip.labelled_span
    estimate, reference = (
        [
            (n.start, n.end, n.pitch or 0)
            for n in parse_sung_notes(side["notes"], name)
            if start <= n.start < end
        ]
        for side, name in ((clip.record, "notes"), (clip.ref, "ref.notes"))
    )
    matches = count_note_matches(estimate, reference)
    mean_count = max(1, len(estimate) + len(reference)) / 2
    return {
        "notes": matches.pitch / mean_count,
        "notes_onset": matches.onset / mean_count,
        "notes_offset": matches.offset / mean_count,
        "notes_precision": matches.pitch / max(1, len(estimate)),
        "notes_recall": matches.pitch / max(1, len(reference)),
    }


def measure_der(clip: EvalClip) -> ScoreByName:
    turns = parse_turns(clip.record["turns"], "turns", clip.labelled_span)
    reference = parse_turns(clip.ref["turns"], "ref.turns", clip.labelled_span)
    return _to_der_scores(compute_diarization_errors(turns, reference))


def measure_der_of_silence(clip: EvalClip) -> ScoreByName:
    """Return the scores of a hypothesis without turns: all of the reference is missed."""
    try:
        reference = parse_turns(clip.ref.get("turns"), "ref.turns", clip.labelled_span)
    except RecordError:
        reference = []
    seconds = max(0.001, compute_diarization_errors([], reference).reference if reference else 0)
    return _to_der_scores(DiarizationErrors(seconds, seconds, 0, 0))


def _to_der_scores(errors: DiarizationErrors) -> ScoreByName:
    reference_ms, *error_ms = (round(1000 * seconds) for seconds in errors)
    missed, false_alarm, confusion = (count / max(1, reference_ms) for count in error_ms)
    return {
        "der": sum(error_ms) / max(1, reference_ms),
        "der_missed": missed,
        "der_false_alarm": false_alarm,
        "der_confusion": confusion,
        "der_reference_ms": reference_ms,
    }


def _locate_stem(clip: EvalClip, path: object) -> Record:
    """Stems are time-aligned with the record's audio, so they use its span unless `ref` has one."""
    span = {name: clip.ref.get(name, clip.record.get(name)) for name in ("offset", "duration")}
    return span | {"audio": path}


def measure_sdr(clip: EvalClip) -> ScoreByName:
    vocals = read_audio(*get_audio_span(_locate_stem(clip, clip.ref["vocals"])))
    if not vocals.samples.any():
        raise RecordError("bad_reference", "`ref.vocals` is silent, so SDR is undefined")
    ratios = compute_distortion_ratios(*_read_comparable_samples(select_voice(clip.record), vocals))
    if not clip.record.get("mixture"):
        return _round_scores(**ratios._asdict())
    mixture_ratios = compute_distortion_ratios(
        *_read_comparable_samples(_locate_stem(clip, clip.record["mixture"]), vocals)
    )
    return _round_scores(
        **ratios._asdict(),
        sdr_gain=ratios.sdr - mixture_ratios.sdr,
        si_sdr_gain=ratios.si_sdr - mixture_ratios.si_sdr,
    )


def _read_comparable_samples(source: Record, reference: Audio) -> tuple[Samples, Samples]:
    """Return both signals, in mono at the reference's sample rate if their rates or channels differ."""
    audio = read_audio(*get_audio_span(source))
    if (audio.sample_rate, audio.samples.shape[1]) == (reference.sample_rate, reference.samples.shape[1]):
        return audio.samples, reference.samples
    return read_mono(source, reference.sample_rate)[:, None], mix_to_mono(reference.samples)[:, None]


def _round_scores(**scores: float) -> ScoreByName:
    if not np.isfinite(list(scores.values())).all():
        raise RecordError("bad_score", f"`{next(iter(scores))}` is not a number for this audio")
    return {name: round(float(score), 6) for name, score in scores.items()}
