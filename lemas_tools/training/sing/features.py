"""The features of `train sing`: a transcribed recording's mel, tokens and pitch for each frame."""

from collections.abc import Iterator, Sequence

import numpy as np
import torch

from lemas_tools.audio.activity import require_sound
from lemas_tools.audio.f0 import F0, read_f0
from lemas_tools.audio.read import read_audio_info, stream_mono
from lemas_tools.audio.time_conversion import to_samples
from lemas_tools.errors import RecordError
from lemas_tools.models.soulx.audio import FFT_SIZE, HOP, SAMPLE_RATE, SoulxMel
from lemas_tools.models.soulx.content import compute_pitch_bins
from lemas_tools.music.notes import Note, make_contiguous, parse_notes
from lemas_tools.music.segments import cut_score
from lemas_tools.music.soulx_segments import build_soulx_segment, resolve_soulx_language
from lemas_tools.records.schema import Record, get_audio_span, get_language, get_text_field
from lemas_tools.singing.frames import tokenize_segment
from lemas_tools.training.objective import Features

_MAX_SEGMENT_SECONDS = 16


class _OpenPhoneTable(dict[str, int]):
    """Assigns an id to any phone, since the vocabulary is built from the corpus afterwards."""

    def __contains__(self, _: object) -> bool:
        return True

    def __missing__(self, phone: str) -> int:
        return self.setdefault(phone, len(self))


def compute_sing_features(record: Record, mel: SoulxMel) -> list[Features]:
    """Split a long record at its rests. The second stage concatenates the segments again."""
    path, offset, duration = get_audio_span(record)
    seconds, notes = duration or read_audio_info(path).duration - offset, parse_notes(record)
    if not (sung := [note for note in notes if note.type != "rest"]):
        raise RecordError("no_notes", "a singer learns from `notes`; run `lemas transcribe-notes` first")
    if sung[-1].start >= seconds:
        raise RecordError("bad_notes", "`notes` go on after the audio ends; times start at `offset`")
    lang, notes = resolve_soulx_language(get_language(record), notes), make_contiguous(notes, seconds)
    f0 = read_f0(table) if (table := get_text_field(record, "f0")) else None
    waveform = np.concatenate(list(stream_mono(path, SAMPLE_RATE, offset, duration)))
    require_sound(waveform, FFT_SIZE)
    segments = [notes] if seconds <= _MAX_SEGMENT_SECONDS else cut_score(notes, _MAX_SEGMENT_SECONDS)
    return list(_iterate_examples(segments, waveform, f0, lang, str(record.get("id", path)), mel))


def _iterate_examples(
    segments: Sequence[list[Note]], waveform: np.ndarray, f0: F0 | None, lang: str, name: str, mel: SoulxMel
) -> Iterator[Features]:
    for notes in segments:
        samples = waveform[to_samples(notes[0].start, SAMPLE_RATE) : to_samples(notes[-1].end, SAMPLE_RATE)]
        if len(samples) < FFT_SIZE:
            continue
        segment, table = build_soulx_segment(notes, lang, name, f0), _OpenPhoneTable()
        tokens, token_indices = tokenize_segment(segment, table)
        frame_count, phones = min(len(token_indices), len(samples) // HOP), list(table)
        arrays = {
            "mel": mel(torch.from_numpy(samples))[:frame_count].half().numpy(),
            "notes": np.array(tokens, np.int16)[:, 1:],
            "places": np.array(token_indices[:frame_count], np.int16),
        }
        if f0:
            arrays["melody"] = compute_pitch_bins(torch.tensor(segment.hz[:frame_count])).short().numpy()
        yield Features(frame_count, arrays, [phones[phone] for phone, _, _ in tokens], lang)
