"""Select the editor for a record, and load each editor on first use."""

import logging
from functools import partial
from typing import NamedTuple

from lemas_tools.editing.patch import Editor
from lemas_tools.errors import UsageError
from lemas_tools.models.engines import detect_engine
from lemas_tools.models.fetch import ModelFiles, fetch_model
from lemas_tools.models.registry import find_spec, get_default_spec
from lemas_tools.models.runtime import Runtime
from lemas_tools.records.schema import Record
from lemas_tools.runner.lazy import Lazy
from lemas_tools.synthesis.full import FullOptions

log = logging.getLogger(__name__)

MAX_MARGIN_SECONDS = {"codec": 0.19, "infill": 0.12, "light": 0.07}
"""How far each editor may alter audio on either side of a change, including retries and fades."""

_CODEC_LANGUAGES = ("zh", "en", "de", "fr", "pt", "es", "it")
_DEFAULT_JOB_AND_TIER = {"codec": ("edit", "full"), "infill": ("synth", "full"), "light": ("synth", "light")}
_EDITOR_BY_ENGINE = {"codec_editor": "codec", "flow_tts": "infill", "kokoro": "light"}


class LoadedEditor(NamedTuple):
    editor: Editor
    description: Record


class EditorLoader:
    def __init__(self, runtime: Runtime, editor: str | None, model: str | None, options: FullOptions) -> None:
        if editor not in (None, *MAX_MARGIN_SECONDS):
            raise UsageError(f"unknown editor {editor!r}; use {', '.join(MAX_MARGIN_SECONDS)}")
        self._runtime, self._options, self._requested_kind = runtime, options, editor
        self._files = _fetch_model(model) if model else None
        if self._files:
            self._requested_kind = _detect_editor_kind(self._files)
            if editor not in (None, self._requested_kind):
                raise UsageError(f"{model} is a model for --editor {self._requested_kind}, not {editor}")
        self._lazy_editors = {kind: Lazy(partial(self._load, kind)) for kind in MAX_MARGIN_SECONDS}

    def select_kind(self, lang: str) -> str:
        """Return `codec`, `infill` or `light`: the requested editor, else the tier's default for `lang`."""
        if self._requested_kind or self._runtime.tier == "light":
            return self._requested_kind or "light"
        return "codec" if lang in _CODEC_LANGUAGES else "infill"

    def get_editor(self, kind: str) -> LoadedEditor:
        return self._lazy_editors[kind]()

    def _load(self, kind: str) -> LoadedEditor:
        files = self._files or _fetch_model(get_default_spec(*_DEFAULT_JOB_AND_TIER[kind]).name)
        self._runtime.log_model(files)
        editor: Editor
        if kind == "codec":
            from lemas_tools.editing.codec.token_editor import TokenEditor

            editor = TokenEditor(files, self._runtime)
        elif kind == "infill":
            from lemas_tools.editing.infill import InfillEditor

            editor = InfillEditor(files, self._runtime, self._options)
        else:
            from lemas_tools.editing.light import LightEditor

            log.info("the light editor's new words resemble the speaker; they do not clone the voice")
            editor = LightEditor(files, self._runtime)
        return LoadedEditor(editor, self._runtime.describe(files) | editor.describe())


def _fetch_model(name: str) -> ModelFiles:
    spec = find_spec(name, "edit")
    return fetch_model(name, "synth" if spec and spec.job == "synth" else "edit")


def _detect_editor_kind(files: ModelFiles) -> str:
    return _EDITOR_BY_ENGINE[detect_engine(files, "edit")]
