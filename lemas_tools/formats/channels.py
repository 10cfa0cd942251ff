"""Extract channels to a separate file, since a record always refers to all channels of its file."""

import hashlib
from collections.abc import Sequence
from pathlib import Path

from lemas_tools.audio.read import read_audio_info, stream_audio
from lemas_tools.audio.tags import derive_comment
from lemas_tools.audio.write import choose_copy_subtype, open_audio_writer
from lemas_tools.errors import RecordError
from lemas_tools.files import to_safe_stem


def extract_channels(source: Path, indices: Sequence[int], output_directory: Path) -> Path:
    """Write the channels `indices` of `source` to a FLAC file, and return its path.

    The name contains a checksum of the source's path, size and modification time, so an existing copy is
    reused and never replaced.
    """
    status = source.stat() if source.is_file() else None
    version = source.resolve(), status and (status.st_size, status.st_mtime_ns)
    checksum = hashlib.blake2b(repr(version).encode(), digest_size=6).hexdigest()
    name = f"{to_safe_stem(source.stem)}-{checksum}.channel-{'-'.join(map(str, indices))}.flac"
    if not (path := output_directory.absolute() / name).exists():
        info = read_audio_info(source)
        if max(indices) >= info.channel_count:
            raise RecordError(
                "bad_field", f"channel {max(indices)} is not among the {info.channel_count} in {source}"
            )
        with open_audio_writer(
            path, info.sample_rate, len(indices), choose_copy_subtype(info), derive_comment(source)
        ) as write:
            for block in stream_audio(source):
                write(block[:, indices])
    return path
