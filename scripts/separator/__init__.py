"""Train the light separator on synthesized songs. See docs/separate.md."""

SAMPLE_RATE = 16_000
CLIP_SAMPLES = 6 * SAMPLE_RATE
KEY_COUNT = 12
"""Voice or accompaniment clip `n` is in key `n % KEY_COUNT`."""

MAJOR_SCALE = (0, 2, 4, 5, 7, 9, 11)


def get_scale_pitch(key, degree):
    """Return the MIDI pitch of a major-scale `degree`, counted from the lowest tonic of `key`."""
    return key + 12 * (degree // 7) + MAJOR_SCALE[degree % 7]
