"""Choose the recording that gives a single-speaker run its voice, so that `synth` needs no prompt."""

import logging
from contextlib import suppress
from pathlib import Path

from lemas_tools.audio.activity import require_sound
from lemas_tools.audio.downmix import mix_to_mono
from lemas_tools.audio.read import Audio, read_audio
from lemas_tools.audio.tags import derive_comment
from lemas_tools.audio.write import write_audio
from lemas_tools.errors import RecordError
from lemas_tools.formats.utterance import Utterance
from lemas_tools.models.run_directory import PROMPT_FILE, write_prompt_transcript
from lemas_tools.records.schema import Record

log = logging.getLogger(__name__)

_MAX_CANDIDATE_COUNT = 200
_IDEAL_SECONDS, _MAX_SECONDS = 7, 12  # a longer prompt is truncated, which needs the aligner


class DefaultPromptSelector:
    def __init__(self) -> None:
        self._speakers: set[str] = set()
        self._candidates: list[Record] = []

    def add_record(self, record: Record) -> None:
        if len(self._speakers) < 2 and record.get("speaker") not in (None, ""):
            self._speakers.add(str(record["speaker"]))
        if len(self._candidates) < _MAX_CANDIDATE_COUNT:
            self._candidates.append(record)

    def write_prompt(self, directory: Path) -> None:
        """Write the best candidate, unless the records name several speakers or the run has a prompt."""
        if len(self._speakers) > 1 or (path := directory / PROMPT_FILE).exists():
            return
        utterances = []
        for record in self._candidates:
            with suppress(RecordError):  # reported when the features are computed
                utterances.append(Utterance.from_record(record))
        for utterance in sorted(
            (item for item in utterances if item.text and item.lang), key=_rank_utterance
        ):
            with suppress(RecordError):
                samples, sample_rate = read_audio(utterance.audio, utterance.offset, utterance.duration)
                require_sound(samples := mix_to_mono(samples), sample_rate // 2)
                write_prompt_transcript(directory, utterance.text, utterance.lang)
                write_audio(
                    path, Audio(samples[:, None], sample_rate), comment=derive_comment(utterance.audio)
                )
                log.info("%s is a copy of record %s, and the run's default voice", path, utterance.id)
                return


def _rank_utterance(utterance: Utterance) -> tuple[bool, bool, float]:
    """Prefer a complete sentence, since the model tends to continue an incomplete one."""
    is_incomplete = utterance.text.rstrip()[-1:].isalnum()
    return utterance.duration > _MAX_SECONDS, is_incomplete, abs(utterance.duration - _IDEAL_SECONDS)
