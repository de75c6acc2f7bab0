"""The retry schedule of searches that are too slow to run on every frame."""

from sonoskill.frames import FRAME_RATE_HZ

_MAX_INTERVAL_FRAMES = 2 * FRAME_RATE_HZ


def is_retry_due(frame_count: int) -> bool:
    """Return whether to search after `frame_count` frames: at 0, 1, 2, 4, ... and every 2 s."""
    return frame_count.bit_count() <= 1 or frame_count % _MAX_INTERVAL_FRAMES == 0
