"""`lemas edit`: change the words of a recording, and keep all other samples identical."""

import logging
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from lemas_tools.editing.background import BackgroundSeparator
from lemas_tools.editing.editors import EditorLoader
from lemas_tools.editing.fields import build_result_fields, describe_lang, describe_plan
from lemas_tools.editing.patch import resolve_overlaps
from lemas_tools.editing.plan import WordChange
from lemas_tools.editing.planner import EditPlanner, RecordPlan
from lemas_tools.editing.recording import Recording
from lemas_tools.editing.removals import Cut, parse_removal_options
from lemas_tools.editing.replace import Replacements
from lemas_tools.editing.takes import ChangeResult, copy_change, cut_change, generate_change
from lemas_tools.editing.transcript import UNKNOWN_LANG, TranscriptResolver
from lemas_tools.editing.video import is_video, require_picture, write_video
from lemas_tools.editing.window import EditWindow, read_window
from lemas_tools.models.fetch import check_model_name
from lemas_tools.records.schema import Record, get_models
from lemas_tools.runner.batcher import Batcher
from lemas_tools.runner.destination import Destination, WritingStage
from lemas_tools.runner.lazy import Lazy
from lemas_tools.runner.stage import Outcome
from lemas_tools.stages.options import AudioOutputOptions
from lemas_tools.synthesis.full import FullOptions
from lemas_tools.synthesis.request import AUDIO_DEPENDENT_FIELDS
from lemas_tools.takes.selector import CandidateSelector, TakeOptions, warn_of_faults
from lemas_tools.text.languages import parse_lang_option

if TYPE_CHECKING:
    from lemas_tools.models.whisper.recognizer import WhisperRecognizer

log = logging.getLogger(__name__)

_STALE_FIELDS = AUDIO_DEPENDENT_FIELDS | {"text", "new_text", "normalized_text", "ref", "original_offset"}
_CUT_CONTEXT_SECONDS = 0.5


@dataclass(frozen=True, kw_only=True)
class EditOptions(AudioOutputOptions):
    lang: str | None = None
    replace: Sequence[tuple[str, str]] = ()
    occurrence: int | str | None = None
    remove_fillers: bool = False
    max_pause: float | None = None
    cut: Sequence[Cut] | None = None
    pronunciations: Mapping[str, str] | None = None
    dry_run: bool = False
    editor: str | None = None
    takes: TakeOptions | None = None
    full: FullOptions | None = None
    model: str | None = None
    asr_model: str | None = None

    def create_destination(self) -> Destination:
        if not (self.file and is_video(self.file)):
            return super().create_destination()
        path = Path(self.file).absolute()
        destination = Destination.from_options(self.folder, path.with_suffix(".wav"), force=self.force)
        return replace(destination, file=path, audio_suffix=path.suffix.lower())


class Edit(WritingStage):
    """Edits `audio` to match `new_text`, writes it to a new file and adds `edits`. See `EditOptions`."""

    name = "edit"
    options_class = EditOptions

    def __init__(self, folder: str | Path | None = None, **keywords: Any) -> None:
        self._options = options = EditOptions(folder=folder, **keywords)
        super().__init__(Destination() if options.dry_run else options.create_destination())
        replacements = Replacements(options.replace, options.occurrence)
        removals = parse_removal_options(options.cut or (), options.remove_fillers, options.max_pause)
        self._writes_video = bool(options.file and is_video(options.file))
        if options.asr_model:
            check_model_name(options.asr_model, "asr")
        self._runtime = runtime = options.create_runtime()
        self._editors = EditorLoader(runtime, options.editor, options.model, options.full or FullOptions())
        self._selector = CandidateSelector(runtime, options.takes or TakeOptions())
        self._require_checker = Lazy(self._selector.require_models)
        self._resolver = TranscriptResolver(
            runtime, self._selector, parse_lang_option(options.lang), options.asr_model
        )
        self._planner = EditPlanner(
            runtime, self._resolver, self._editors, replacements, removals, options.pronunciations or {}
        )
        self._background_separator = BackgroundSeparator(runtime)
        self.concurrency = self._runtime.concurrency
        # All records share one pool, so utilization does not depend on the edit count per record.
        self._change_pool: Batcher[Callable[[], ChangeResult], ChangeResult] = Batcher(
            lambda jobs: [job() for job in jobs], lambda _: 1, 0, self.concurrency // 2 + 1
        )

    def get_resume_key(self) -> dict[str, Any] | None:
        return None if self._options.dry_run else self._options.build_resume_key(self._runtime, None)

    def make(self, record: Record) -> Outcome:
        self._planner.check_request(record)
        recording = Recording.from_record(record)
        path = None if self._options.dry_run else self.destination.allocate_audio_path(record)
        if path and self._writes_video:
            require_picture(recording, path)
        planned = self._planner.plan_record(record, recording)
        plan, transcript, new_text, editor_name, models = planned
        models = get_models(record) | models
        if path is None:
            fields = describe_plan(planned, recording.seconds)
            return [record | fields | {"models": models | {"edit": {"editor": editor_name}}}]

        rendered = self._render_changes(recording, planned)
        write = write_video if self._writes_video else Recording.write_spliced
        sample_count = write(recording, path, [edit.splice for edit in rendered])
        result = {name: value for name, value in record.items() if name not in _STALE_FIELDS}
        result |= {"audio": str(path), "original": recording.path}
        result |= {"original_offset": record["offset"]} if recording.start_frame else {}
        result |= build_result_fields(plan, rendered, recording.info.sample_rate, sample_count)
        result |= describe_lang(transcript) | ({} if new_text is None else {"text": new_text})
        _log_warnings(result)
        return [result | {"models": models | self._describe_models(editor_name, rendered)}]

    def _render_changes(self, recording: Recording, planned: RecordPlan) -> list[ChangeResult]:
        jobs = (partial(self._render_change, recording, planned, change) for change in planned.plan.changes)
        results = list(self._change_pool.map(jobs))
        splices = resolve_overlaps((result.splice for result in results), recording.info.sample_rate)
        return [result._replace(splice=splice) for result, splice in zip(results, splices, strict=True)]

    def _render_change(self, recording: Recording, planned: RecordPlan, change: WordChange) -> ChangeResult:
        lang = planned.transcript.lang if planned.transcript else UNKNOWN_LANG
        # A model editor also regenerates the context of a deletion, unless it contains no words.
        if change.kind == "text" and not (change.is_deletion and planned.editor_name == "light"):
            window = read_window(recording, lang, planned.plan, change)
            if any(word.is_spoken for word in window.new_words):
                return self._generate_change(window, planned.editor_name)
        window = read_window(recording, lang, planned.plan, change, _CUT_CONTEXT_SECONDS)
        return copy_change(window, recording, change.source) if change.source else cut_change(window)

    def _generate_change(self, window: EditWindow, editor_name: str) -> ChangeResult:
        self._require_checker()
        if self._selector.options.check:
            self._selector.checker.prefetch()
        editor = self._editors.get_editor(editor_name).editor
        window = replace(self._background_separator.add_background(window), keeps_length=self._writes_video)
        models: Record = (
            {} if window.background is None else {"background": self._background_separator.describe()}
        )

        def load_recognizer() -> "WhisperRecognizer":
            models["check_asr"] = self._runtime.describe(self._resolver.recognizer().files)
            return self._resolver.recognizer()

        uses_recognizer = editor_name == "light" and self._selector.options.tries > 1
        result = generate_change(
            window, editor, self._selector, self._runtime.seed, load_recognizer if uses_recognizer else None
        )
        return result._replace(models=models)

    def _describe_models(self, editor_name: str, rendered: Sequence[ChangeResult]) -> Record:
        if not any(edit.take_count for edit in rendered):
            return {"edit": {"model": None, "tier": self._runtime.tier, "editor": editor_name}}
        models = {"edit": self._editors.get_editor(editor_name).description | {"editor": editor_name}}
        for edit in rendered:
            models |= edit.models or {}
        return models | self._selector.describe_models()


def _log_warnings(result: Record) -> None:
    warn_of_faults(result)
    if not result["edits"]:
        log.warning("%s: nothing needs to change, so the audio is unchanged", result["id"])
    if unknown := result.get("unknown_symbols"):
        log.warning("%s: the model has no symbol for %s", result["id"], " ".join(unknown))
