"""The inputs of the runs in `stored-0.2.0/`, which lemas 0.2.0 trained for `STORED_STEP` steps."""

import numpy as np
import soundfile

from lemas_tools.stages.train import train
from support.standins.editing import write_editor

STORED_STEP = 3

_SAMPLE_RATE = 16_000
_VOCODER = {"width": 4, "layers": 1, "critic_width": 1, "crop_frames": 8, "batch_frames": 16}
_SINGER = {"width": 8, "layers": 1, "heads": 2, "note_width": 4, "note_layers": 1, "batch_frames": 200}
_EDITOR = {"width": 8, "layers": 1, "heads": 2, "batch_frames": 300}
RUNS = {
    "edit": ("edit", _EDITOR | {"codec": "editor/encodec_4cb2048_giga.th"}),
    "sing": ("sing", _SINGER | {"short_seconds": (0.5, 0.8), "prompt_seconds": 0.4, "long_share": 0}),
    "vocoder": ("vocoder", _VOCODER | {"ema": 0}),
    "lora": ("edit", {"model": "editor", "lora_rank": 1, "batch_frames": 300, "learning_rate": 1e-3}),
}


def write_tone(path, seconds, hz=220):
    time = np.arange(round(seconds * _SAMPLE_RATE)) / _SAMPLE_RATE
    noise = 0.01 * np.random.default_rng(round(hz)).standard_normal(len(time))
    harmonics = sum(0.2 / n * np.sin(2 * np.pi * n * hz * time) for n in range(1, 6))
    soundfile.write(path, noise + harmonics, _SAMPLE_RATE)
    return str(path)


def write_inputs(directory):
    """Write the stand-in editor and the audio, and return records that suit every kind."""
    write_editor(directory / "editor")
    spans = {"see": (0.1, 0.4), "you": (0.4, 0.6), "soon": (0.6, 0.9)}
    words = [{"word": word, "start": start, "end": end} for word, (start, end) in spans.items()]
    return [
        {"id": str(index), "audio": write_tone(directory / f"{index}.wav", 1, 200 + 20 * index), "lang": "en"}
        | {"text": " ".join(spans), "words": words, "speaker": "a"}
        | {"notes": [{"start": 0.1, "end": 0.9, "lyric": "see", "pitch": 55 + index}]}
        for index in range(3)
    ]


def train_stored_run(name, records, step_count):
    """Train the run called `name`. The working directory must be that of `write_inputs`."""
    kind, keys = RUNS[name]
    options = {"warmup_steps": 0, "decay_share": 0, "samples": 0, "device": "cpu", "precision": "float32"}
    return train(kind, records, name, "tiny", steps=step_count, **options | keys)
