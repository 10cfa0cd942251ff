"""Write F0 as a `time,hz` table, which `audio.f0` reads."""

from lemas_tools.audio.f0 import F0


def encode_f0_csv(f0: F0) -> bytes:
    """Return the CSV content. Times have two decimals, so frames must lie on a 10 ms grid."""
    return b"time,hz\n" + b"".join(b"%.2f,%g\n" % row for row in zip(f0.times, f0.hz.round(2), strict=True))
