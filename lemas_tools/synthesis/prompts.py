"""Load a voice recording as a prompt whose transcript matches its audio exactly."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import soxr
import torch
from torchaudio.functional import resample

from lemas_tools.alignment.align import align_text
from lemas_tools.alignment.emissions import EmissionEncoder
from lemas_tools.alignment.targets import prepare_targets
from lemas_tools.audio.activity import require_sound
from lemas_tools.audio.decoders import Samples
from lemas_tools.audio.read import read_audio_info, stream_mono
from lemas_tools.audio.time_conversion import SPEECH_SAMPLE_RATE, to_samples
from lemas_tools.errors import RecordError
from lemas_tools.models.whisper.recognizer import WhisperRecognizer
from lemas_tools.phonetics.reading import guess_lang, read_words
from lemas_tools.phonetics.sentence import Sentence, Word
from lemas_tools.synthesis.engine import SYNTH_SAMPLE_RATE, SpeechPrompt
from lemas_tools.synthesis.excerpt import PromptExcerpt, select_prompt_excerpt
from lemas_tools.text.sentences import Break

MAX_PROMPT_SECONDS = 600

_MIN_SAMPLE_COUNT = SYNTH_SAMPLE_RATE // 4
_CUT_MARGIN_SECONDS = 0.1  # a word that ends closer than this to a cut may be truncated
_FADE_SAMPLES = SYNTH_SAMPLE_RATE // 100


class PromptFile(NamedTuple):
    path: str
    text: str | None
    lang: str | None


def read_prompt(path: str) -> Samples:
    """Return the first `MAX_PROMPT_SECONDS` of the file at `path`, in mono at 24 kHz."""
    info = read_audio_info(path)
    blocks = stream_mono(
        path, info.sample_rate, 0, MAX_PROMPT_SECONDS if info.duration > MAX_PROMPT_SECONDS else None
    )
    # The authors' resampler: a sharper filter leaves an empty band that the models were not trained on.
    samples = resample(
        torch.from_numpy(np.concatenate(list(blocks))), info.sample_rate, SYNTH_SAMPLE_RATE
    ).numpy()
    require_sound(samples, _MIN_SAMPLE_COUNT)
    return samples


def load_transcribed_prompt(
    file: PromptFile,
    get_recognizer: Callable[[], WhisperRecognizer],
    get_emission_model: Callable[[], EmissionEncoder],
) -> SpeechPrompt:
    """Return an excerpt of `file` with its transcript. The model getters are called only if needed."""
    samples, text, lang = read_prompt(file.path), file.text, file.lang
    selection = select_prompt_excerpt(samples)
    if not text or read_audio_info(file.path).duration > MAX_PROMPT_SECONDS:
        samples = selection.samples
        selection = selection._replace(end=len(samples) / SYNTH_SAMPLE_RATE - 0.05, is_complete=True)
        text, lang = get_recognizer().transcribe([_resample_to_speech_rate(samples)], lang)
    lang = (
        lang
        or guess_lang(text)
        or get_recognizer().detect_language([_resample_to_speech_rate(selection.samples)])
    )
    words = read_words(text, lang)
    if not any(word.is_spoken for word in words):
        raise RecordError("no_speech", "no words were recognized; pass --prompt-text or set `prompt_text`")
    if selection.is_complete and not (selection.is_cut_off and len(words) > 2):
        return SpeechPrompt(selection.samples, Sentence(tuple(words), lang))
    return _cut_at_word_boundary(samples, selection, words, lang, get_emission_model())


def _cut_at_word_boundary(
    samples: Samples, selection: PromptExcerpt, words: list[Word], lang: str, emission_model: EmissionEncoder
) -> SpeechPrompt:
    targets = prepare_targets(" ".join(word.text for word in words), lang, emission_model.alphabet)
    starts, ends = align_text(
        emission_model.compute_emissions([_resample_to_speech_rate(samples)]), targets
    ).times.T
    max_end = selection.end + (-_CUT_MARGIN_SECONDS if selection.is_cut_off else _CUT_MARGIN_SECONDS)
    complete_indices = [
        index for index, word in enumerate(words) if word.is_spoken and ends[index] <= max_end
    ]
    if not complete_indices:
        raise RecordError("bad_prompt", "no word of the transcript aligns with the first 12 s of speech")
    # Prefer a clause boundary: the model tends to complete a truncated clause.
    last_index = max(
        complete_indices[len(complete_indices) * 2 // 3 :],
        key=lambda index: (words[index].break_after, index),
    )
    next_start = starts[last_index + 1] if last_index + 1 < len(words) else selection.end
    cut = samples[
        : to_samples(
            min(max(next_start, ends[last_index]), ends[last_index] + _CUT_MARGIN_SECONDS), SYNTH_SAMPLE_RATE
        )
    ].copy()
    cut[-_FADE_SAMPLES:] *= np.linspace(1, 0, min(len(cut), _FADE_SAMPLES))
    kept_words = (*words[:last_index], replace(words[last_index], break_after=Break.SENTENCE))
    return SpeechPrompt(select_prompt_excerpt(cut).samples, Sentence(kept_words, lang))


def _resample_to_speech_rate(samples: Samples) -> Samples:
    return soxr.resample(samples, SYNTH_SAMPLE_RATE, SPEECH_SAMPLE_RATE)
