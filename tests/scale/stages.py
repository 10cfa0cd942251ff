"""Test stages, in a module that workers can import without pytest."""

import logging
import os
import signal
import threading
import time
from itertools import count
from pathlib import Path

from lemas_tools.errors import RecordError, UnavailableError
from lemas_tools.files import open_atomic_file
from lemas_tools.runner.destination import Destination, WritingStage
from lemas_tools.runner.stage import Stage

log = logging.getLogger("lemas_tools.standin")


class ScriptedStage(Stage):
    """Performs each record's `action`. Record n becomes n % 3 records, except for the action `report`."""

    name = "scripted"

    def __init__(self, concurrency=3, seconds=0.0, event_log=None, device="auto"):
        self.concurrency, self._seconds, self._event_log = concurrency, seconds, event_log
        self._arrival_counter, self._is_full = count(1), threading.Event()
        log.warning("the model is loaded")

    def get_resume_key(self):
        return {"directory": Path("somewhere")}

    def apply(self, record):
        if self._event_log:
            with Path(self._event_log).open("a") as event_log:
                event_log.write(f"{record['id']} {os.getpid()}\n")
        time.sleep(record.get("sleep", self._seconds))
        match record.get("action"):
            case "fail":
                raise RecordError("scripted", "the action is `fail`")
            case "abort":
                raise UnavailableError("the device was lost")
            case "die":
                os.kill(os.getpid(), signal.SIGKILL)
            case "die once" if not Path(record["marker_path"]).exists():
                Path(record["marker_path"]).touch()
                os.kill(os.getpid(), signal.SIGKILL)
            case "wait for batch":
                if next(self._arrival_counter) == self.concurrency:
                    self._is_full.set()
                if not self._is_full.wait(30):
                    raise UnavailableError("the batch never filled")
            case "report":
                print("stray output")
                names = "OMP_NUM_THREADS", "CUDA_VISIBLE_DEVICES"
                return [{"pid": os.getpid()} | {name: os.environ.get(name) for name in names}]
        return [record | {"part": part} for part in range(record["id"] % 3)]


class SubtitleWriter(WritingStage):
    """Saves each record's text in a file."""

    name = "subtitle-writer"

    def __init__(self, directory, files_per_record=1):
        super().__init__(Destination.from_options(directory))
        self.files_per_record = files_per_record

    def get_resume_key(self):
        return {}

    def make(self, record):
        with open_atomic_file(path := self.destination.allocate_path(record | {}, ".srt")) as file:
            file.write(record["text"].encode())
        return [record | {"subtitles": str(path)}]


class CrashOnLoadStage(ScriptedStage):
    def __init__(self):
        os.kill(os.getpid(), signal.SIGKILL)


class InconsistentStage(ScriptedStage):
    def get_resume_key(self):
        return {"precision": os.getpid()}
