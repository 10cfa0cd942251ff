"""Plan all edits of a record: those of its text, and the removal of cuts, fillers and long pauses."""

import logging
from collections.abc import Mapping, Sequence
from functools import partial
from typing import NamedTuple

from lemas_tools.editing.editors import MAX_MARGIN_SECONDS, EditorLoader
from lemas_tools.editing.filler_sounds import find_filler_sounds
from lemas_tools.editing.filler_words import find_filler_words, transfer_sentence_marks
from lemas_tools.editing.pauses import detect_sound, find_pause_excess
from lemas_tools.editing.plan import EditPlan, locate_change, plan_edits
from lemas_tools.editing.recording import Recording
from lemas_tools.editing.removals import Removal, RemovalOptions, add_removals, clip_cuts, trim_moves
from lemas_tools.editing.replace import Replacements
from lemas_tools.editing.transcript import TimedTranscript, TranscriptResolver
from lemas_tools.errors import RecordError
from lemas_tools.models.runtime import Runtime
from lemas_tools.models.silero.detector import SpeechDetector
from lemas_tools.records.schema import Record, get_text_field
from lemas_tools.runner.lazy import Lazy
from lemas_tools.text.tokens import join_words

log = logging.getLogger(__name__)


class RecordPlan(NamedTuple):
    plan: EditPlan
    transcript: TimedTranscript | None
    """None if only times are removed, and the record has no `words`."""
    new_text: str | None
    """None if it is unknown."""
    editor_name: str
    models: Record
    """The `models` entries of the models that ran."""


class EditPlanner:
    def __init__(
        self,
        runtime: Runtime,
        resolver: TranscriptResolver,
        editors: EditorLoader,
        replacements: Replacements,
        removals: RemovalOptions,
        pronunciations: Mapping[str, str],
    ) -> None:
        self._resolver, self._editors, self._replacements = resolver, editors, replacements
        self._removals, self._pronunciations = removals, pronunciations
        self._detector = Lazy(lambda: SpeechDetector(runtime))

    def check_request(self, record: Record) -> None:
        if not (self._changes_words(record) or self._removals.cuts or self._removals.max_pause):
            message = "give --new-text, --replace, --remove-fillers, --max-pause or --cut"
            raise RecordError("no_text", f"the record has no `new_text`; {message}")

    def plan_record(self, record: Record, recording: Recording) -> RecordPlan:
        removals = list(clip_cuts(self._removals.cuts, recording.seconds))
        planned = self._plan_text(record, recording)
        text_plan, transcript, new_text, _, models = planned
        if transcript and self._removals.fillers:
            text_plan, fillers = _plan_fillers(text_plan, transcript)
            removals += fillers
        sound = detect_sound(recording, self._detector()) if self._removals.max_pause else None
        if self._removals.max_pause or self._removals.fillers:
            models = models | {"vad": self._detector().description}

        def apply_removals(plan: EditPlan) -> EditPlan:
            plan = add_removals(plan, removals)
            if sound is None or not self._removals.max_pause:
                return plan
            excess = find_pause_excess(sound, plan, self._removals.max_pause)
            return add_removals(plan, (Removal(*span, "pause") for span in excess))

        plan = apply_removals(text_plan)
        if any(change.source for change in plan.changes):
            plan = trim_moves(plan, apply_removals(text_plan._replace(changes=[])).changes)
        if plan.changes and sum(c.end - c.start for c in plan.changes if c.is_deletion) >= recording.seconds:
            raise RecordError("bad_cut", f"the edits remove all {recording.seconds:g} s of the audio")
        if transcript and (words := plan.new_words) != text_plan.new_words:
            new_text = join_words(word.text for word in words)
        return planned._replace(plan=plan, new_text=new_text, models=models)

    def _changes_words(self, record: Record) -> bool:
        has_new_text = get_text_field(record, "new_text") is not None
        return has_new_text or bool(self._replacements.phrases) or self._removals.fillers

    def _plan_text(self, record: Record, recording: Recording) -> RecordPlan:
        new_text, models = get_text_field(record, "new_text"), Record()
        transcript: TimedTranscript | None
        if self._changes_words(record):
            find_fillers = None
            if self._removals.fillers:
                find_fillers = partial(find_filler_sounds, recording=recording, detector=self._detector())
            transcript, models = self._resolver.resolve(record, recording, new_text, find_fillers)
        else:
            transcript = self._resolver.read_timed_transcript(record, recording)
        if not transcript:
            text = get_text_field(record, "text")
            if text and self._removals.cuts:
                log.warning(
                    "%s: `text` is dropped; --cut needs `words` to update it: align first", record["id"]
                )
            return RecordPlan(EditPlan([], []), None, None if self._removals.cuts else text, "light", models)
        boundaries: Sequence[tuple[int, int]] = ()
        if new_text is None:
            new_text, boundaries = self._replacements.apply(transcript.text, transcript.lang)
        editor_name = self._editors.select_kind(transcript.lang)
        plan = plan_edits(
            transcript, new_text, MAX_MARGIN_SECONDS[editor_name], boundaries, self._pronunciations
        )
        return RecordPlan(plan, transcript, new_text, editor_name, models)


def _plan_fillers(plan: EditPlan, transcript: TimedTranscript) -> tuple[EditPlan, list[Removal]]:
    """Return `plan` with its punctuation adjusted, and the removals of written and unwritten fillers."""
    words = plan.source_words
    texts = [source.word.text if source.word.is_spoken else "" for source in words]
    indices = find_filler_words(texts, transcript.lang)
    changes = (locate_change(words, range(index, index + 1), [], transcript.seconds) for index in indices)
    spans = [*((change.start, change.end) for change in changes), *transcript.filler_spans]
    marked = transfer_sentence_marks([source.word for source in words], indices)
    words = [source._replace(word=word) for source, word in zip(words, marked, strict=True)]
    return EditPlan(words, plan.changes), [Removal(*span, "filler") for span in sorted(spans)]
