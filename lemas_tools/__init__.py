"""The library behind the `lemas` command. Names are imported lazily, so `Filter` never imports torch."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from lemas_tools.records.read import read_records as read_records
    from lemas_tools.records.write import write_records as write_records
    from lemas_tools.runner.workers import Workers as Workers
    from lemas_tools.stages.align import Align as Align
    from lemas_tools.stages.cover import Cover as Cover
    from lemas_tools.stages.diarize import Diarize as Diarize
    from lemas_tools.stages.edit import Edit as Edit
    from lemas_tools.stages.eval import Eval as Eval
    from lemas_tools.stages.filter import Filter as Filter
    from lemas_tools.stages.measure import Measure as Measure
    from lemas_tools.stages.separate import Separate as Separate
    from lemas_tools.stages.sing import Sing as Sing
    from lemas_tools.stages.split import Split as Split
    from lemas_tools.stages.synth import Synth as Synth
    from lemas_tools.stages.train import train as train
    from lemas_tools.stages.transcribe_notes import TranscribeNotes as TranscribeNotes

__version__ = "0.3.0"

_MODULE_BY_NAME = {
    "Align": "stages.align",
    "Cover": "stages.cover",
    "Diarize": "stages.diarize",
    "Edit": "stages.edit",
    "Eval": "stages.eval",
    "Filter": "stages.filter",
    "Measure": "stages.measure",
    "Separate": "stages.separate",
    "Sing": "stages.sing",
    "Split": "stages.split",
    "Synth": "stages.synth",
    "TranscribeNotes": "stages.transcribe_notes",
    "Workers": "runner.workers",
    "read_records": "records.read",
    "train": "stages.train",
    "write_records": "records.write",
}
__all__ = list(_MODULE_BY_NAME)


def __getattr__(name: str) -> Any:
    if name not in _MODULE_BY_NAME:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULE_BY_NAME[name]}"), name)
