"""Write audio atomically, in the format that the file's suffix selects."""

import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import BinaryIO

import numpy as np
import soundfile

from lemas_tools.audio.decoders import AudioInfo, Samples
from lemas_tools.audio.read import Audio
from lemas_tools.audio.tags import SEPARATED_COMMENT as SEPARATED_COMMENT
from lemas_tools.audio.tags import SYNTHETIC_COMMENT as SYNTHETIC_COMMENT
from lemas_tools.audio.tags import Metadata
from lemas_tools.audio.tags import read_comment as read_comment
from lemas_tools.errors import RecordError, UsageError
from lemas_tools.files import get_draft_path, open_atomic_file

SampleWriter = Callable[[Samples], None]
"""Appends [frames, channels]. Lossless formats also take float64, which keeps 32-bit samples exact."""

_LOSSLESS_CONTAINERS = {".wav": "WAV", ".flac": "FLAC"}
_MAX_CHANNEL_COUNTS = {".flac": 8, ".mp3": 2, ".m4a": 6, ".opus": 8, ".ogg": 8}
_LOSSY_SUFFIXES = (".mp3", ".m4a", ".opus", ".ogg")
_PRESERVED_SUBTYPES = ("PCM_S8", "PCM_U8", "ULAW", "ALAW", "PCM_16", "PCM_24", "PCM_32", "FLOAT", "DOUBLE")
# libsndfile's name for each tag that it can write, by FFmpeg's name.
_LOSSLESS_TAGS = {"track": "tracknumber"} | {
    name: name for name in ("title", "artist", "album", "date", "genre", "copyright", "comment")
}

MAX_WAV_BYTES = 2**32 - 2**16
WRITABLE_SUFFIXES = (*_LOSSLESS_CONTAINERS, *_LOSSY_SUFFIXES)


def write_audio(path: str | Path, audio: Audio, subtype: str | None = None, comment: str = "") -> None:
    """Write `audio` to `path`. See `open_audio_writer` for `subtype` and `comment`."""
    with open_audio_writer(path, audio.sample_rate, audio.samples.shape[1], subtype, comment) as write:
        write(audio.samples)


@contextmanager
def open_audio_writer(
    path: str | Path,
    sample_rate: int,
    channel_count: int,
    subtype: str | None = None,
    comment: str = "",
    metadata: Metadata | None = None,
) -> Iterator[SampleWriter]:
    """Yield a function that appends [frames, channels] blocks to `path`, which is written atomically.

    `subtype` is the sample encoding, as in `AudioInfo.subtype`; the default for WAV and FLAC is PCM_16.
    `metadata` gives the tags and the bit rate to keep. Its comment follows `comment` on a new line.
    """
    metadata = _insert_comment_line(metadata or Metadata(), comment)
    suffix = get_writable_suffix(path)
    check_channels(suffix, channel_count)
    with open_atomic_file(Path(path)) as file:
        if suffix in _LOSSLESS_CONTAINERS:
            encoder = _open_lossless_encoder(
                file, sample_rate, channel_count, metadata.tags, _LOSSLESS_CONTAINERS[suffix], subtype
            )
        else:
            from lemas_tools.audio.lossy_encoder import open_lossy_encoder

            encoder = open_lossy_encoder(
                get_draft_path(Path(path)), suffix, sample_rate, channel_count, metadata
            )
        with _check_disk_space(file), encoder as write:
            yield lambda samples: write(_require_finite(samples))


def get_writable_suffix(path: str | Path) -> str:
    """Return the lower-case suffix of `path`, or raise `UsageError` if no encoder supports it."""
    if (suffix := Path(path).suffix.lower()) not in WRITABLE_SUFFIXES:
        raise UsageError(f"cannot write {path}: the name must end in {', '.join(WRITABLE_SUFFIXES)}")
    return suffix


def check_channels(suffix: str, channel_count: int) -> None:
    """Raise `RecordError` if the format of `suffix` does not support `channel_count` channels."""
    if channel_count > _MAX_CHANNEL_COUNTS.get(suffix, channel_count):
        raise RecordError("bad_format", f"{suffix} cannot hold {channel_count} channels; write WAV")


def choose_copy_subtype(source: AudioInfo) -> str:
    """Return the subtype that represents the source's decoded samples exactly.

    Compressed audio has no bit depth and often decodes above full scale, so it gets floats.
    """
    return source.subtype if source.subtype in _PRESERVED_SUBTYPES else "FLOAT"


def _insert_comment_line(metadata: Metadata, comment: str) -> Metadata:
    lines = [line for line in metadata.tags.get("comment", "").splitlines() if line != comment]
    return (
        replace(metadata, tags={**metadata.tags, "comment": "\n".join([comment, *lines])})
        if comment
        else metadata
    )


def _require_finite(samples: Samples) -> Samples:
    """Reject NaN and infinite samples, which encoders silently turn into clicks or silence."""
    if not np.isfinite(samples).all():
        raise RecordError("bad_audio", "the result has NaN or infinite samples; try --precision float32")
    return samples


@contextmanager
def _open_lossless_encoder(
    file: BinaryIO,
    sample_rate: int,
    channel_count: int,
    tags: Mapping[str, str],
    container: str,
    subtype: str | None,
) -> Iterator[SampleWriter]:
    def write(samples: Samples) -> None:
        sound_file.write(samples)
        if container == "WAV" and file.raw.tell() > MAX_WAV_BYTES:  # type: ignore[attr-defined]
            raise UsageError("a WAV file is limited to 4 GB; write FLAC")

    subtype = _choose_nearest_subtype(container, subtype)
    with soundfile.SoundFile(
        file.fileno(), "w", sample_rate, channel_count, subtype, None, container, False
    ) as sound_file:
        for name, attribute in _LOSSLESS_TAGS.items():
            if value := tags.get(name):
                setattr(
                    sound_file, attribute, value.encode(errors="surrogateescape").decode(errors="replace")
                )
        yield write


@contextmanager
def _check_disk_space(file: BinaryIO) -> Iterator[None]:
    """Try a one-byte write on exit, since encoders hide the cause of a write error, or the error itself."""
    try:
        yield
    finally:
        size = os.fstat(file.fileno()).st_size
        os.pwrite(file.fileno(), b"\0", size)
        os.truncate(file.fileno(), size)


def _choose_nearest_subtype(container: str, subtype: str | None) -> str:
    if subtype in _PRESERVED_SUBTYPES and soundfile.check_format(container, subtype):
        return subtype
    return "PCM_24" if subtype in ("PCM_32", "FLOAT", "DOUBLE") else "PCM_16"
