"""Write a run's `log.jsonl`, TensorBoard events and audio samples."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from tensorboardX import SummaryWriter

from lemas_tools.audio.read import Audio
from lemas_tools.audio.write import SYNTHETIC_COMMENT, write_audio
from lemas_tools.files import to_safe_stem


class MetricsLogger:
    def __init__(self, directory: Path, step: int) -> None:
        """Discard the entries that a killed run logged after its checkpoint at `step`."""
        self._directory, self._file = directory, (directory / "log.jsonl").open("a+b")
        self._file.seek(0)
        valid_size = 0
        for line in self._file if step else ():
            entry = line.endswith(b"}\n") and msgspec.json.decode(line)
            if not entry or entry["step"] + (entry["event"] == "validation") > step:
                break
            valid_size += len(line)
        self._file.truncate(valid_size)
        log_directory = str(directory.resolve() / "tensorboard")
        self._writer = SummaryWriter(
            log_directory, purge_step=step and step + 1, max_queue=10_000, flush_secs=10
        )

    def log(self, event: str, step: int, fields: Mapping[str, Any]) -> None:
        self._file.write(msgspec.json.encode({"event": event, "step": step, **fields}) + b"\n")
        self._file.flush()
        for name, value in {**fields, **fields.get("parts", {})}.items():
            if isinstance(value, float):
                self._writer.add_scalar(f"{event}/{name}", value, step)

    def write_sample(self, step: int, weights: str, name: str, audio: Audio) -> None:
        samples = np.nan_to_num(audio.samples).clip(-1, 1)
        path = self._directory / "samples" / f"{step:09}-{weights}" / f"{to_safe_stem(name)}.wav"
        write_audio(path, Audio(samples, audio.sample_rate), comment=SYNTHETIC_COMMENT)
        self._writer.add_audio(f"{weights}/{path.stem}", samples, step, audio.sample_rate)

    def close(self) -> None:
        self._writer.close()
        self._file.close()
