"""The filter that excludes the previous patient's frames from the next scan."""

from collections import deque
from dataclasses import dataclass

from sonoskill.arrays import FloatArray
from sonoskill_models.screen.area_image import AreaImage
from sonoskill_models.screen.frame_difference import compute_difference, create_thumbnail
from sonoskill_models.screen.freeze import FREEZE_CONFIG, FreezeDetector


@dataclass(frozen=True)
class PreviousScanConfig:
    max_occluded_fraction: float = 0.5
    """The fraction of non-black pixels that a dialog may cover in a frame that still matches."""
    live_image_count: int = 5
    """After this many consecutive distinct images without a match, the scanner is live again."""
    max_scan_count: int = 8


_CONFIG = PreviousScanConfig()


class _PreviousScan:
    """The cine of one ended scan. It can be scrolled only after the scanner has frozen."""

    def __init__(self, detector: FreezeDetector) -> None:
        self._matcher = detector.create_matcher()
        self._cine = self._matcher.cine
        if not detector.is_at_rest:
            self._matcher.cine = [self._matcher.frame]

    def match_image(self, image: AreaImage) -> bool:
        if self._matcher.repeat_count > FREEZE_CONFIG.max_live_repeat_count:
            self._matcher.cine = self._cine
        is_match = self._matcher.match_image(image, _CONFIG.max_occluded_fraction)
        return is_match or self._matcher.match_unseen_frame(image)


class PreviousScanFilter:
    """Recognise the frames of ended scans, until the scanner is live again."""

    def __init__(self) -> None:
        self._scans: deque[_PreviousScan] = deque(maxlen=_CONFIG.max_scan_count)
        self._unmatched_thumbnails: list[FloatArray] = []

    def add_scan(self, detector: FreezeDetector) -> None:
        """Match, from now on, the image and the cine that `detector` holds."""
        self._scans.append(_PreviousScan(detector))
        self._unmatched_thumbnails = []

    def match_image(self, image: AreaImage) -> bool:
        """Return whether `image`, the scanner's next one, belongs to an ended scan."""
        if not self._scans:
            return False
        current, unmatched = create_thumbnail(image.pixels), self._unmatched_thumbnails
        if (
            unmatched
            and compute_difference(unmatched[-1], current) <= FREEZE_CONFIG.max_noise_level
        ):
            return False
        if any(scan.match_image(image) for scan in reversed(self._scans)):
            unmatched.clear()
            return True
        unmatched.append(current)
        if len(unmatched) == _CONFIG.live_image_count:
            self._scans.clear()
        return False
