"""`lemas sing --dry-run`: output the notes to be sung, without loading a model."""

from lemas_tools.records.schema import Record
from lemas_tools.runner.stage import Outcome, Stage
from lemas_tools.singing.request import TuneOptions


class SingNotes(Stage):
    name = "sing"

    def __init__(self, tune: TuneOptions | None = None) -> None:
        self._options = tune or TuneOptions()

    def apply(self, record: Record) -> Outcome:
        tune = self._options.build_tune(record)
        return [self._options.drop_stale_fields(record) | tune.to_record_fields(self._options.transpose or 0)]
