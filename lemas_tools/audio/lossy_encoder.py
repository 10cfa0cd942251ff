"""Encode MP3, AAC and Opus with FFmpeg."""

import struct
from base64 import b64encode
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from fractions import Fraction
from pathlib import Path
from typing import NamedTuple

import av
import numpy as np
import soxr
from av.container import OutputContainer
from av.packet import PacketSideData, packet_sidedata_type_from_literal
from av.stream import Disposition

from lemas_tools.audio.decoders import Samples
from lemas_tools.audio.tags import Metadata, Picture

type _Packets = list[av.Packet[av.AudioStream]]


class _Format(NamedTuple):
    container: str
    encoder: str
    codec: str
    sample_rates: tuple[int, ...]


_COMMON_RATES = (8000, 11025, 12000, 16000, 22050, 24000, 32000, 44100, 48000)
_OPUS = _Format("ogg", "libopus", "opus", (8000, 12000, 16000, 24000, 48000))
_FORMATS = {
    ".mp3": _Format("mp3", "libmp3lame", "mp3", _COMMON_RATES),
    ".m4a": _Format("ipod", "aac", "aac", _COMMON_RATES),
    ".opus": _OPUS,
    ".ogg": _OPUS,
}
_DEFAULT_CHANNEL_BIT_RATE = 64_000
_MAX_OPUS_CHANNEL_BIT_RATE = 256_000
_PICTURE_TYPES = {"mjpeg": b"image/jpeg", "png": b"image/png"}
_FRONT_COVER = 3
_MP3_DELAY = 1105  # samples: 576 in LAME and 529 in the decoder


@contextmanager
def open_lossy_encoder(
    path: Path, suffix: str, sample_rate: int, channel_count: int, metadata: Metadata
) -> Iterator[Callable[[Samples], None]]:
    """Yield a function that encodes [frames, channels] blocks to `path`, in the format of `suffix`.

    The audio is resampled if the codec does not support `sample_rate`.
    """
    target = _FORMATS[suffix]
    output_rate = next((rate for rate in target.sample_rates if rate >= sample_rate), target.sample_rates[-1])
    resampler = soxr.ResampleStream(sample_rate, output_rate, channel_count)
    layout, frame_count = f"{channel_count}c", 0

    def set_encoder_delay(packets: _Packets) -> _Packets:
        """Up to 24 kHz, LAME's delay spans two packets, and the muxer keeps only the last one's part."""
        for packet in packets:
            if target.codec == "mp3" and (packet.pts or 0) < 0:
                _set_skipped_samples(packet, _MP3_DELAY, 0)
        return packets

    def encode(samples: Samples) -> _Packets:
        nonlocal frame_count
        frame = av.AudioFrame.from_ndarray(samples.reshape(1, -1), "flt", layout)
        frame.rate, frame.pts = output_rate, frame_count
        frame_count += len(samples)
        return set_encoder_delay(stream.encode(frame))

    def write(samples: Samples, is_last: bool = False) -> None:
        samples = np.ascontiguousarray(samples, np.float32)
        samples = samples if sample_rate == output_rate else resampler.resample_chunk(samples, is_last)
        if len(samples):
            output.mux(encode(samples))

    # PyAV rejects cover art in FFmpeg's M4A variant of MP4.
    container = "mp4" if target.container == "ipod" and metadata.cover else target.container
    # Opened by path: given a Python file object, PyAV prints a traceback when a write fails.
    with av.open(f"file:{path}", "w", format=container) as output:
        output.metadata.update(metadata.tags)
        output.set_chapters(
            [
                {
                    "id": index,
                    "start": round(1000 * start),
                    "end": round(1000 * end),
                    "time_base": Fraction(1, 1000),
                    "metadata": dict(tags),
                }
                for index, (start, end, tags) in enumerate(metadata.chapters)
            ]
        )
        bit_rate, options = _choose_rate_control(target, channel_count, metadata)
        stream: av.AudioStream = output.add_stream(
            target.encoder, output_rate, layout=layout, bit_rate=bit_rate
        )  # type: ignore[assignment]
        stream.codec_context.options = {**options}
        if metadata.cover and metadata.cover.width and metadata.cover.codec in _PICTURE_TYPES:
            _add_cover(output, metadata.cover)
        yield write
        write(np.zeros((0, channel_count), np.float32), is_last=True)
        if target.codec == "mp3" and "abr" not in options:
            silence = np.zeros((output_rate, channel_count), np.float32)
            output.mux(_flush_mp3_encoder(lambda: encode(silence), frame_count))
        else:
            output.mux(set_encoder_delay(stream.encode(None)))


def _choose_rate_control(target: _Format, channel_count: int, source: Metadata) -> tuple[int, dict[str, str]]:
    """Return the bit rate and the encoder options. A low rate that suits one codec may not suit another."""
    default = _DEFAULT_CHANNEL_BIT_RATE * channel_count
    if not source.bit_rate:
        return default, {"abr": "1"} if target.codec == "mp3" else {}
    bit_rate = source.bit_rate if source.codec == target.codec else max(source.bit_rate, default)
    if target.codec == "opus":
        return min(bit_rate, _MAX_OPUS_CHANNEL_BIT_RATE * channel_count), {"vbr": "off"}
    return bit_rate, {}


def _flush_mp3_encoder(encode_silence: Callable[[], _Packets], frame_count: int) -> _Packets:
    """Return the remaining packets, up to sample `frame_count`.

    At a constant bit rate LAME buffers more stereo frames than FFmpeg can receive in a flush.
    """
    packets = []
    while True:
        for packet in encode_silence():
            packets.append(packet)
            if (padding := (packet.pts or 0) + (packet.duration or 0) - frame_count) >= 0:
                _set_skipped_samples(packet, 0, padding)
                return packets


def _set_skipped_samples(packet: "av.Packet[av.AudioStream]", start_count: int, end_count: int) -> None:
    content = struct.pack("<IIxx", start_count, end_count)
    side_data = PacketSideData(packet_sidedata_type_from_literal("skip_samples"), len(content))  # type: ignore[call-arg]
    side_data.update(content)
    packet.set_sidedata(side_data)


def _add_cover(output: OutputContainer, cover: Picture) -> None:
    if output.format.name == "ogg":  # a FLAC picture block, as a comment
        mime_type = _PICTURE_TYPES[cover.codec]
        header = struct.pack(">II", _FRONT_COVER, len(mime_type)) + mime_type
        header += struct.pack(">6I", 0, cover.width, cover.height, 0, 0, len(cover.content))
        output.metadata["METADATA_BLOCK_PICTURE"] = b64encode(header + cover.content).decode()
        return
    stream = output.add_mux_stream(cover.codec, width=cover.width, height=cover.height)
    stream.disposition = Disposition.attached_pic
    stream.metadata["comment"] = "Cover (front)"
    packet = av.Packet(cover.content)
    packet.stream, packet.pts, packet.dts = stream, 0, 0
    output.mux(packet)
