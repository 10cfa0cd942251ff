"""Separate the song and the prompt into stems."""

from collections.abc import Iterator
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from lemas_tools.audio.activity import require_sound
from lemas_tools.audio.decoders import AudioInfo, Samples
from lemas_tools.audio.downmix import detect_polarity, mix_to_mono
from lemas_tools.audio.read import read_audio_info, resample_blocks, stream_audio
from lemas_tools.audio.tags import SEPARATED_COMMENT, derive_comment
from lemas_tools.audio.time_conversion import SPEECH_SAMPLE_RATE
from lemas_tools.audio.write import SampleWriter, open_audio_writer
from lemas_tools.models.fetch import compute_model_fingerprint
from lemas_tools.models.runtime import Runtime
from lemas_tools.records.schema import Record, get_audio_span, get_text_field
from lemas_tools.runner.progress import create_progress_bar
from lemas_tools.separation.roformer import RoformerPass
from lemas_tools.separation.separator import Separator
from lemas_tools.singing.analysis_models import AnalysisModels
from lemas_tools.singing.cover.gate import compute_smoothed_level_db
from lemas_tools.singing.cover.step_cache import StepCache
from lemas_tools.singing.mixing import Track
from lemas_tools.singing.prompts import SingingPrompt, crop_prompt, find_cleanest_span
from lemas_tools.singing.tune import Span
from lemas_tools.synthesis.engine import SYNTH_SAMPLE_RATE
from lemas_tools.synthesis.prompts import MAX_PROMPT_SECONDS

_CLEANNESS_DB = (-10, 25)  # vocal-to-backing ratio
_MIN_SOLO_RATIO_DB = 12


class StemFiles(NamedTuple):
    vocals: str
    accompaniment: str
    dry: str
    """The vocals after de-reverb, or `vocals` if that is disabled."""


class StemExtractor:
    """De-reverb is a separate pass: otherwise the original singer's reverb would stay in the backing."""

    def __init__(self, runtime: Runtime, model: str | None, dereverb_model: str | None) -> None:
        self._separator, self._dereverb = Separator(runtime, model, dereverb=False), None
        self.models = dict(self._separator.models)
        if dereverb_model or runtime.tier == "full":
            files = runtime.fetch("dereverb", dereverb_model)
            self._dereverb = RoformerPass(files, runtime, "dereverb")
            self.models["dereverb"] = runtime.describe(files)

    def get_resume_key(self) -> list[Any]:
        return [
            [description | {"seed": None}, compute_model_fingerprint(description["model"])]
            for description in self.models.values()
        ]

    def separate_song(self, record: Record, cache: StepCache, excerpt: Span | None = None) -> StemFiles:
        """Return the stems of the song or its `excerpt`. Those from `separate` are reused, others cached."""
        song, offset, duration = get_audio_span(record)
        vocals, backing, dry = (cache.get_path(name, ".wav") for name in StemFiles._fields)
        if (accompaniment := get_text_field(record, "accompaniment")) and not offset:
            if not excerpt:
                return StemFiles(song, accompaniment, song)
            Track.from_file(song, excerpt).write(vocals)
            Track.from_file(accompaniment, excerpt).write(backing)
            return StemFiles(str(vocals), str(backing), str(vocals))
        if excerpt:
            offset, duration = offset + excerpt[0], excerpt[1] - excerpt[0]
        song = get_text_field(record, "mixture") or song
        info, comment = read_audio_info(song), derive_comment(song, SEPARATED_COMMENT)
        if not (vocals.exists() and backing.exists()):
            with (
                _open_stem(vocals, info, comment) as write_vocals,
                _open_stem(backing, info, comment) as write_backing,
            ):
                for stems in self._separator.stream(
                    _stream_with_progress(song, offset, duration, info), info.sample_rate
                ):
                    write_vocals(stems.vocals)
                    write_backing(stems.accompaniment)
        if not self._dereverb:
            return StemFiles(str(vocals), str(backing), str(vocals))
        if not dry.exists():
            # The model averages the channels, which would cancel an inverted one.
            wet_blocks = detect_polarity(_stream_with_progress(str(vocals), 0, None, info))
            in_phase_blocks = (block * polarity for block, polarity in wet_blocks)
            with _open_stem(dry, info, comment) as write:
                for block in self._dereverb(in_phase_blocks, info.sample_rate, info.channel_count):
                    write(block)
        return StemFiles(str(vocals), str(backing), str(dry))

    def extract_prompt(self, path: str, analysis_models: AnalysisModels) -> SingingPrompt:
        """Return the cleanest span of the first ten minutes. A solo voice is used unseparated."""
        info = read_audio_info(path)
        blocks = _stream_with_progress(
            path, 0, MAX_PROMPT_SECONDS if info.duration > MAX_PROMPT_SECONDS else None, info
        )
        pairs = (
            np.stack([mix_to_mono(stems.mixture), mix_to_mono(stems.vocals)], 1)
            for stems in self._separator.stream(blocks, info.sample_rate)
        )
        mixture, vocals = np.concatenate(
            list(resample_blocks(pairs, info.sample_rate, SYNTH_SAMPLE_RATE, 2))
        ).T.copy()
        require_sound(mixture, SYNTH_SAMPLE_RATE // 4)
        contour = analysis_models.track_contour(vocals)
        vocal_db, backing_db = (
            compute_smoothed_level_db(
                resample_blocks([stem], SYNTH_SAMPLE_RATE, SPEECH_SAMPLE_RATE), len(contour.hz)
            )
            for stem in (vocals, mixture - vocals)
        )
        span = find_cleanest_span(contour, np.interp(vocal_db - backing_db, _CLEANNESS_DB, (0.05, 1)))
        mixture_prompt, vocal_prompt = crop_prompt(mixture, contour, span), crop_prompt(vocals, contour, span)
        if np.var(vocal_prompt.samples) > np.var(mixture_prompt.samples - vocal_prompt.samples) * 10 ** (
            _MIN_SOLO_RATIO_DB / 10
        ):
            return mixture_prompt
        if not self._dereverb:
            return vocal_prompt
        dry = np.concatenate(
            list(self._dereverb(iter([vocal_prompt.samples[:, None]]), SYNTH_SAMPLE_RATE, 1))
        )
        return SingingPrompt(dry[:, 0], span, vocal_prompt.hz)


def _open_stem(path: Path, info: AudioInfo, comment: str) -> AbstractContextManager[SampleWriter]:
    return open_audio_writer(path, info.sample_rate, info.channel_count, "FLOAT", comment)


def _stream_with_progress(
    path: str, offset: float, duration: float | None, info: AudioInfo
) -> Iterator[Samples]:
    with create_progress_bar(
        f"separating {Path(path).name}", round(duration or info.duration - offset), "s"
    ) as bar:
        sample_count = 0
        for block in stream_audio(path, offset, duration):
            yield block
            sample_count += len(block)
            bar.update(sample_count // info.sample_rate - bar.n)
