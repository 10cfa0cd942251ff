"""The features of `train edit`: an aligned recording's symbols, codes and word spans in frames."""

import numpy as np
import torch

from lemas_tools.audio.activity import require_sound
from lemas_tools.audio.read import read_audio_info, stream_mono
from lemas_tools.editing.codec.token_editor import FRAME_RATE, SAMPLE_RATE, add_pause_marks
from lemas_tools.editing.plan import SourceWord, WordChange
from lemas_tools.editing.timing import map_times_to_tokens
from lemas_tools.errors import RecordError
from lemas_tools.formats.words import parse_words
from lemas_tools.models.encodec.network import Encodec
from lemas_tools.phonetics.codec import to_codec_symbols
from lemas_tools.phonetics.reading import read_words
from lemas_tools.records.schema import Record, get_audio_span, get_language, get_text_field
from lemas_tools.training.objective import Features

_MAX_SECONDS = 60
_MIN_SAMPLES = SAMPLE_RATE // 5
_PEAK_LEVEL = 0.999
_COLUMNS_PER_SPAN = 16  # two markers, and the delays and ends of three parts


class _OpenVocabulary:
    """Contains every symbol, since the vocabulary is built from the corpus afterwards."""

    def __contains__(self, _: object) -> bool:
        return True


def compute_edit_features(record: Record, codec: Encodec) -> Features:
    path, offset, duration = get_audio_span(record)
    if (seconds := duration or read_audio_info(path).duration - offset) > _MAX_SECONDS:
        hint = "cut it with `lemas align --segment`"
        raise RecordError("too_long", f"an editor learns from {_MAX_SECONDS} s at most; {hint}")
    lang, timed_words = _read_timed_words(record, seconds)
    symbols = to_codec_symbols(
        add_pause_marks(timed_words, WordChange(range(0), [], 0, 0)), _OpenVocabulary()
    ).known
    waveform = np.concatenate(list(stream_mono(path, SAMPLE_RATE, offset, duration)))
    require_sound(waveform, _MIN_SAMPLES)
    with torch.inference_mode():
        codes = codec.encode(torch.from_numpy(waveform * (_PEAK_LEVEL / np.abs(waveform).max()))).numpy()
    times = np.array(
        [(timed_word.start, timed_word.end) for timed_word in timed_words if timed_word.word.is_spoken]
    )
    arrays = {"codes": codes.astype(np.int16), "words": (times * FRAME_RATE).round().astype(np.int16)}
    return Features(len(symbols) + codes.shape[1] + _COLUMNS_PER_SPAN, arrays, symbols, lang)


def _read_timed_words(record: Record, seconds: float) -> tuple[str, list[SourceWord]]:
    text, lang, timed = get_text_field(record, "text"), get_language(record), parse_words(record.get("words"))
    if not (text and timed):
        raise RecordError("no_words", "an editor learns from `text` and its `words`; run `lemas align` first")
    if not lang:
        raise RecordError("no_language", "the record has no `lang`")
    words, times = read_words(text, lang, markup=False), map_times_to_tokens(text, timed, lang, seconds)
    if times is None:
        raise RecordError("bad_field", "`words` are not those of `text`; run `lemas align` again")
    if not any(word.is_spoken for word in words):
        raise RecordError("no_words", "`text` has no words")
    return lang, [SourceWord(word, time.start, time.end) for word, time in zip(words, times, strict=True)]
