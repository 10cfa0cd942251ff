"""Write an edited soundtrack together with a copy of the input's picture."""

import heapq
from collections.abc import Iterator, Sequence
from io import BytesIO
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

from lemas_tools.audio.tags import read_metadata
from lemas_tools.editing.patch import STRETCH_RANGE
from lemas_tools.editing.recording import Recording, Splice
from lemas_tools.errors import RecordError
from lemas_tools.files import get_draft_path, open_atomic_file

if TYPE_CHECKING:
    from av import Packet, VideoStream
    from av.container import InputContainer
    from av.stream import Stream

_FORMATS = {
    ".mp4": ("mp4", ".m4a"),
    ".m4v": ("mp4", ".m4a"),
    ".mov": ("mov", ".m4a"),
    ".mkv": ("matroska", ".opus"),
    ".webm": ("webm", ".opus"),
}
"""By suffix: FFmpeg's container format, and the suffix of the audio format for the soundtrack."""
_MAX_SHORTFALL_SECONDS = 0.1  # manifests round durations


def is_video(path: str | Path) -> bool:
    return Path(path).suffix.lower() in _FORMATS


def require_picture(recording: Recording, path: Path) -> None:
    """Raise `RecordError` unless `recording` is a whole video whose picture the format of `path` can hold."""
    import av

    from lemas_tools.audio.ffmpeg_decoder import open_container

    with open_container(recording.path) as container:
        if not (picture := _find_picture(container)):
            raise RecordError("bad_format", f"{path.name} is a video, and {recording.path} has no picture")
        with av.open(BytesIO(), "w", format=_FORMATS[path.suffix.lower()][0]) as output:
            try:
                output.add_stream_from_template(picture, opaque=True)
            except ValueError:
                message = f"{path.suffix} cannot hold the picture's codec, {picture.codec_context.name}"
                raise RecordError("bad_format", f"{message}; write .mkv") from None
    if recording.start_frame or recording.info.duration - recording.seconds > _MAX_SHORTFALL_SECONDS:
        raise _create_length_error(path, "`offset` and `duration` select a part of the video")


def write_video(recording: Recording, path: Path, splices: Sequence[Splice]) -> int:
    """Like `Recording.write_spliced`, with the picture copied. `splices` must keep the length."""
    if length_change := sum(splice.length_change for splice in splices):
        seconds = length_change / recording.info.sample_rate
        limits = "new words are stretched by {} to {} at most".format(*STRETCH_RANGE)
        raise _create_length_error(path, f"the edits change the length by {seconds:+.3f} s ({limits})")
    container_format, audio_suffix = _FORMATS[path.suffix.lower()]
    with TemporaryDirectory() as directory:
        frame_count = recording.write_spliced(audio_path := Path(directory, f"audio{audio_suffix}"), splices)
        with open_atomic_file(path):
            _mux_streams(recording.path, audio_path, get_draft_path(path), container_format)
    return frame_count


def _create_length_error(path: Path, reason: str) -> RecordError:
    message = f"cannot copy the picture to {path.name}, as it would be out of sync: {reason}"
    return RecordError("length_changed", f"{message}. Write an audio file, and cut the picture at `edits`")


def _mux_streams(video_path: str, audio_path: Path, path: Path, container_format: str) -> None:
    import av

    from lemas_tools.audio.ffmpeg_decoder import open_container

    with (
        open_container(video_path) as video,
        open_container(str(audio_path)) as audio,
        av.open(f"file:{path}", "w", format=container_format) as output,
    ):
        picture, soundtrack = _find_picture(video), audio.streams.audio[0]
        assert picture
        output.metadata.update(read_metadata(audio_path).tags)
        output.set_chapters(video.chapters())
        origin = max(0, video.start_time or 0) / av.time_base  # the decoder's time zero
        streams = [
            _read_packets(container, stream, output.add_stream_from_template(stream, opaque=True), seconds)
            for container, stream, seconds in ((video, picture, origin), (audio, soundtrack, 0.0))
        ]
        for _, packet in heapq.merge(*streams, key=lambda item: item[0]):
            output.mux(packet)


def _find_picture(container: "InputContainer") -> "VideoStream | None":
    from av.stream import Disposition

    return next((s for s in container.streams.video if not s.disposition & Disposition.attached_pic), None)


def _read_packets(
    container: "InputContainer", stream: "Stream", target: "Stream", origin: float
) -> Iterator[tuple[float, "Packet[Any]"]]:
    """Yield the packets of `stream` for `target`, `origin` seconds earlier, with their decoding times."""
    time_base = float(stream.time_base or 1)
    offset = round(origin / time_base)
    for packet in container.demux(stream):
        if packet.size:
            packet.pts, packet.dts = (
                None if time is None else time - offset for time in (packet.pts, packet.dts)
            )
            packet.stream = target
            yield (packet.dts or 0) * time_base, packet
