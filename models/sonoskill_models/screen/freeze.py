"""Detection of a frozen scanner, and the cine memory that scrolling is matched against."""

import copy
from collections import deque
from dataclasses import dataclass

import cv2
import numpy as np

from sonoskill.arrays import FloatArray
from sonoskill.frames import FRAME_RATE_HZ
from sonoskill_models.screen.area_image import AreaImage
from sonoskill_models.screen.frame_difference import compute_difference, create_thumbnail
from sonoskill_models.screen.frozen_frame_matcher import CineFrame, FrozenFrameMatcher


@dataclass(frozen=True)
class FreezeConfig:
    min_duration_s: float = 0.5 - 1e-3
    """An image that is held this long is frozen. A file may round its times to the millisecond."""
    max_live_repeat_count: int = 2
    """A live scanner that draws ten frames a second repeats each this often."""
    max_noise_level: float = 2.0
    """The largest difference between thumbnails that a grabber's noise causes, in grey levels."""
    min_noise_level: float = 0.3
    noise_margin: float = 1.35
    """A held image may drift by this multiple of the measured noise level."""
    cine_frame_count: int = 30 * FRAME_RATE_HZ


FREEZE_CONFIG = FreezeConfig()


class FreezeDetector:
    """Tell a frozen image from a live one.

    Noise leaves a held image as far from its first frame as from its previous one, whereas motion
    accumulates. A frozen scanner stays frozen while the screen matches a frame of the cine.
    """

    def __init__(self) -> None:
        self.live_image_count = 0
        """The `number` of the next cine frame."""
        self._matcher: FrozenFrameMatcher | None = None
        self._cine: deque[CineFrame] = deque(maxlen=FREEZE_CONFIG.cine_frame_count)
        self._last_image: AreaImage | None = None
        self._held_thumbnail: FloatArray = np.empty(0)
        self._last_thumbnail: FloatArray = np.empty(0)
        self._noise_level = 0.0
        self._repeat_count = 0
        self._video_start_number, self._video_start_time_s = 0, 0.0

    @property
    def held_frame(self) -> CineFrame:
        """The cine frame that is on screen."""
        return self._matcher.frame if self._matcher else self._cine[-1]

    @property
    def held_time_s(self) -> float:
        """When the image on screen was live, on the current video's clock."""
        frame = self.held_frame
        if (offset := frame.number - self._video_start_number) < 0:
            return self._video_start_time_s + offset / FRAME_RATE_HZ
        return frame.time_s

    @property
    def is_at_rest(self) -> bool:
        """Whether the scanner is frozen, or has repeated its image more often than when live."""
        return self._matcher is not None or self._repeat_count > FREEZE_CONFIG.max_live_repeat_count

    @property
    def has_stopped(self) -> bool:
        """Whether this video moved and is now at rest, even if too briefly to count as frozen."""
        return self.is_at_rest and self._cine[-1].number > self._video_start_number

    def start_video(self, time_s: float) -> None:
        """Switch to a clock that starts at `time_s`. The cine is retained."""
        self._video_start_number, self._video_start_time_s = self.live_image_count, time_s

    def add_image(self, image: AreaImage, time_s: float) -> bool:
        """Add the image captured at `time_s`, and return whether the scanner is frozen."""
        if self._matcher and self._matcher.match_image(image):
            return True
        current, self._last_image = create_thumbnail(image.pixels), image
        if self._matcher is None and self._is_repeat(current):
            self._last_thumbnail, self._repeat_count = current, self._repeat_count + 1
            self._cine.append(self._cine[-1]._replace(thumbnail=cv2.convertScaleAbs(current)))
            is_held = time_s - self.held_time_s >= FREEZE_CONFIG.min_duration_s
            if is_held and self._repeat_count > FREEZE_CONFIG.max_live_repeat_count:
                self.mark_frozen()
            return self._matcher is not None
        self._held_thumbnail = self._last_thumbnail = current
        self._matcher, self._noise_level, self._repeat_count = None, 0.0, 0
        self._cine.append(
            CineFrame(self.live_image_count, time_s, cv2.convertScaleAbs(current), image.geometry)
        )
        self.live_image_count += 1
        return False

    def mark_frozen(self) -> None:
        """Take the last image as frozen."""
        self._matcher = self.create_matcher()

    def create_matcher(self) -> FrozenFrameMatcher:
        """Return an independent matcher for the image on screen and the cine behind it."""
        if self._matcher:
            return copy.copy(self._matcher)
        assert self._last_image is not None
        return FrozenFrameMatcher(
            self._last_image, self._cine, self._noise_level, self._repeat_count
        )

    def _is_repeat(self, current: FloatArray) -> bool:
        if (
            not self._cine
            or (drift := compute_difference(self._held_thumbnail, current))
            > FREEZE_CONFIG.max_noise_level
        ):
            return False
        self._noise_level = max(
            self._noise_level, compute_difference(self._last_thumbnail, current)
        )
        return drift <= max(
            FREEZE_CONFIG.min_noise_level, FREEZE_CONFIG.noise_margin * self._noise_level
        )
