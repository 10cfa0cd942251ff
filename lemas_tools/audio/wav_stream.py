"""Streaming WAV output for pipes: the header declares no length, and each block is flushed."""

import struct
from typing import BinaryIO

import numpy as np

from lemas_tools.audio.decoders import Samples
from lemas_tools.audio.write import SampleWriter

_UNKNOWN_SIZE = 0xFFFFFFFF


def start_wav_stream(pipe: BinaryIO, sample_rate: int, comment: str) -> SampleWriter:
    """Write a 16-bit mono WAV header to `pipe`, and return a function that appends samples.

    libsndfile writes WAV only to seekable files.
    """
    padded_comment = comment.encode().ljust(len(comment) // 2 * 2 + 2, b"\0")
    pipe.write(struct.pack("<4sI4s", b"RIFF", _UNKNOWN_SIZE, b"WAVE"))
    pipe.write(struct.pack("<4sIHHIIHH", b"fmt ", 16, 1, 1, sample_rate, 2 * sample_rate, 2, 16))
    pipe.write(
        struct.pack("<4sI4s4sI", b"LIST", 12 + len(padded_comment), b"INFO", b"ICMT", len(padded_comment))
        + padded_comment
    )
    pipe.write(struct.pack("<4sI", b"data", _UNKNOWN_SIZE))

    def write(samples: Samples) -> None:
        pipe.write(np.rint(samples * 32768).clip(-32768, 32767).astype("<i2").tobytes())
        pipe.flush()

    return write
