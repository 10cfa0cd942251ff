from fractions import Fraction

import av
import numpy as np
import soxr

SAMPLE_RATE = 48_000


def create_noise(seconds, sample_rate=SAMPLE_RATE, channels=1):
    """Band-limited, so that lossy codecs keep its waveform."""
    noise = np.random.default_rng(0).normal(0, 0.15, (round(seconds * 2000), channels))
    return soxr.resample(noise.astype(np.float32), 2000, sample_rate)


def encode_file(
    path, samples, codec, *, retime=None, video_seconds=0, options=None, bit_rate=64_000, tags=None
):
    """`retime` maps a packet's time in seconds to its timestamp, or to None to drop the packet."""
    layout = ("mono", "stereo")[samples.shape[1] - 1]
    with av.open(str(path), "w", options=options) as output:
        output.metadata.update(tags or {})
        video = output.add_stream("mpeg4", 5, width=16, height=16) if video_seconds else None
        audio = output.add_stream(codec, SAMPLE_RATE, layout=layout, bit_rate=bit_rate)
        frame = av.AudioFrame.from_ndarray(samples.reshape(1, -1), "flt", layout)
        frame.rate, frame.pts, frame.time_base = SAMPLE_RATE, 0, Fraction(1, SAMPLE_RATE)
        packets = []
        for packet in audio.encode(frame) + audio.encode(None):
            if (time := (retime or float)(float(packet.pts * packet.time_base))) is not None:
                packet.pts = packet.dts = round(time / packet.time_base)
                packets.append(packet)
        if video:
            for _ in range(5 * video_seconds):
                packets += video.encode(av.VideoFrame.from_ndarray(np.zeros((16, 16, 3), np.uint8)))
            packets += video.encode(None)
        output.mux(sorted(packets, key=lambda packet: packet.dts * packet.time_base))
    return path


def assert_same_waveform(actual, expected, tolerance=0.3):
    assert actual.shape == expected.shape
    assert np.std(actual - expected) < tolerance * np.std(expected)
