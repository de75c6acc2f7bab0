"""Cutting of one clip from a longer video, for the recorder and for `extract`."""

import bisect
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from sonoskill.arrays import FloatArray, ImageArray
from sonoskill.clips.metadata import AttemptInterval, ClipMetadata
from sonoskill.clips.writer import ClipWriter
from sonoskill.crop import Crop
from sonoskill.framing import Framing
from sonoskill.images import to_bgr
from sonoskill.messages import Attempt


class ClipCutter:
    """Write redacted images into a new lossless clip in `output_directory`.

    Every time is given on the longer video's clock, on which the clip starts at `start_time_s`.
    `framing` is the first frame's. Frames have the width and height `frame_size`, and are stored
    in colour, because a coloured caliper may appear later.
    """

    def __init__(
        self,
        output_directory: Path,
        metadata: ClipMetadata,
        framing: Framing,
        frame_size: tuple[int, int],
        start_time_s: float,
    ) -> None:
        self._directory, self._framing = output_directory, framing
        self._metadata = metadata.model_copy(update=dict(framing))
        self._canvas: ImageArray = np.zeros((*frame_size[::-1], 3), np.uint8)
        self._writer = ClipWriter(output_directory, self._metadata, self._canvas, lossless=True)
        self._start_time_s = self.last_time_s = start_time_s
        self._times_s: list[float] = []

    def can_hold(self, crop: Crop) -> bool:
        """Return whether `crop` lies within the clip's frames."""
        return crop.intersect_with(Crop.from_image(self._canvas)) == crop

    def add_frame(self, time_s: float, image: ImageArray, framing: Framing) -> None:
        """Append a frame that has `image` at `framing.crop`, and is black elsewhere."""
        if framing != self._framing:
            self._canvas[:] = 0
            self._framing = framing
            self._update_metadata(
                "framings", self._metadata.framings | {len(self._times_s): framing}
            )
        (framing.crop or Crop.from_image(self._canvas)).crop_image(self._canvas)[:] = to_bgr(image)
        self._times_s.append(time_s)
        self.last_time_s = time_s
        self._writer.add_frame(time_s - self._start_time_s, self._canvas)

    def add_motion(self, rows: FloatArray) -> None:
        """Append (n, 4) `rows` of time in seconds and angular velocity in degrees a second."""
        self._writer.add_motion(rows - [self._start_time_s, 0, 0, 0])

    def set_diagnostic_frame(self, time_s: float) -> None:
        """Mark the frame at `time_s` as diagnostic, or none if the clip has no such frame."""
        index = bisect.bisect_left(self._times_s, time_s)
        is_stored = self._times_s[index : index + 1] == [time_s]
        self._update_metadata("diagnostic_frame", index if is_stored else None)

    def set_discarded_attempts(self, attempts: Iterable[Attempt]) -> None:
        """Store which `attempts` are discarded. It also works after `close`."""
        intervals = [
            AttemptInterval(
                task=attempt.task,
                start_s=round(attempt.start - self._start_time_s, 3),
                end_s=round(attempt.end - self._start_time_s, 3),
            )
            for attempt in attempts
            if attempt.discarded
        ]
        self._update_metadata("discarded_attempts", intervals)

    def close(self) -> None:
        """Close the clip's writer."""
        self._writer.close()

    def _update_metadata(self, name: str, value: object) -> None:
        if getattr(self._metadata, name) != value:
            self._metadata = self._metadata.model_copy(update={name: value})
            self._metadata.write(self._directory)
