"""All that is known about one scanner's screen. It outlives scans, videos and connections."""

import zlib

import numpy as np

from sonoskill.clips import Setup
from sonoskill.clock import MAX_BACKWARD_STEP_S
from sonoskill.frames import Frame
from sonoskill.messages import FrameState
from sonoskill_models.inference.models import Models
from sonoskill_models.screen.area_image import AreaImage
from sonoskill_models.screen.frame_difference import compute_difference, create_thumbnail
from sonoskill_models.screen.freeze import FREEZE_CONFIG, FreezeDetector
from sonoskill_models.screen.image_area import ImageAreaTracker
from sonoskill_models.screen.lettering import load_aspect_network
from sonoskill_models.screen.preprocessing import CachedNetwork
from sonoskill_models.screen.previous_scan_filter import PreviousScanFilter
from sonoskill_models.screen.redaction import Redactor
from sonoskill_models.screen.scale_evidence import ScaleEvidenceReader
from sonoskill_models.screen.scale_resolver import ScaleResolver


class ScannerState:
    """The image area, the scale, the freeze state, the cine and the previous patient's frames.

    A room has one for its whole life, and batch scoring has one for each clip.
    """

    def __init__(self, models: Models) -> None:
        layout_network, text_network = map(CachedNetwork, models.screen)
        self.image_area = ImageAreaTracker(layout_network)
        self.redactor = Redactor(layout_network, text_network)
        self.evidence_reader = ScaleEvidenceReader(load_aspect_network(models.bundle))
        self.scale_resolver = ScaleResolver()
        self._skips_repeats = False
        self._screen: tuple[int, int] | None = None
        self._last_image: AreaImage | None = None
        self._last_state = FrameState.NO_SIGNAL
        self._last_time_s: float | None = None
        """None between videos."""
        self._last_interval_s = np.inf
        self._awaits_first_image = True
        self._first_image_checksum: int | None = None
        self._freeze_detector, self._previous_scans = FreezeDetector(), PreviousScanFilter()
        self._scan_start_number = 0
        """Cine frames with a lower number belong to an earlier scan."""

    @property
    def held_time_s(self) -> float:
        """When the image on screen was live."""
        return self._freeze_detector.held_time_s

    @property
    def has_stopped(self) -> bool:
        """Whether the video moved and is now at rest, even if too briefly to count as frozen."""
        return self._freeze_detector.has_stopped

    @property
    def has_seen_image(self) -> bool:
        """Whether any frame has shown ultrasound."""
        return self._last_image is not None

    def apply_setup(self, setup: Setup) -> None:
        """Use the `setup` of the source that sends the following frames."""
        self._skips_repeats = setup.skips_repeats
        self.evidence_reader.apply_setup(setup)
        self.scale_resolver.apply_setup(setup)

    def start_scan(self) -> None:
        """Treat every image seen so far as the previous patient's."""
        if self._freeze_detector.live_image_count > self._scan_start_number:
            self._previous_scans.add_scan(self._freeze_detector)
            self._scan_start_number = self._freeze_detector.live_image_count

    def end_video(self) -> None:
        """Make the next frame start a video. The cine and the scale's expiry are retained."""
        self._last_time_s = None

    def is_new_video(self, time_s: float, screen: tuple[int, int]) -> bool:
        """Return whether a frame follows an end of video, a clock restart or a resize."""
        last_time_s = self._last_time_s
        return (
            last_time_s is None
            or time_s < last_time_s - MAX_BACKWARD_STEP_S
            or screen != self._screen
        )

    def advance_clock(self, time_s: float, screen: tuple[int, int]) -> float | None:
        """Move on to the frame at `time_s`, before it is classified.

        If a video that skips repeats was frozen in the gap before that frame, return when the
        frozen image was live. A video whose every interval is long is only slow.
        """
        if self.is_new_video(time_s, screen):
            self._freeze_detector.start_video(time_s)
            self._last_time_s, self._screen, self._last_interval_s = time_s, screen, np.inf
            self._awaits_first_image = True
            return None
        assert self._last_time_s is not None
        last_interval_s, interval_s = self._last_interval_s, time_s - self._last_time_s
        self._last_time_s, self._last_interval_s = time_s, interval_s
        is_gap = (
            self._skips_repeats and last_interval_s < FREEZE_CONFIG.min_duration_s <= interval_s
        )
        if not is_gap or self._last_state is not FrameState.LIVE:
            return None
        self._freeze_detector.mark_frozen()
        return self.held_time_s

    def classify_frame(self, frame: Frame, image: AreaImage | None) -> FrameState:
        """Return the state of `frame`, whose ultrasound `image` is None if it has none.

        A frame of the previous patient is `NO_SIGNAL`.
        """
        self._last_state = self._classify_image(frame, image) if image else FrameState.NO_SIGNAL
        return self._last_state

    def _classify_image(self, frame: Frame, image: AreaImage) -> FrameState:
        if self._awaits_first_image:
            self._awaits_first_image = False
            self._clear_cine_on_replay(frame, image)
        self._last_image = image
        if self._previous_scans.match_image(image):
            return FrameState.NO_SIGNAL
        is_frozen = self._freeze_detector.add_image(image, frame.time_s)
        if self._freeze_detector.held_frame.number < self._scan_start_number:
            return FrameState.NO_SIGNAL
        return FrameState.FROZEN if is_frozen else FrameState.LIVE

    def _clear_cine_on_replay(self, frame: Frame, image: AreaImage) -> None:
        """Clear the cine if a video's first `frame` is, bit for bit, the previous video's first.

        That is a recording that is played again. A scanner would resume on its last image.
        """
        last_image = self._last_image
        if last_image and (
            compute_difference(create_thumbnail(last_image.pixels), create_thumbnail(image.pixels))
            <= FREEZE_CONFIG.max_noise_level
        ):
            return
        checksum = zlib.crc32(frame.pixels.tobytes())
        if checksum == self._first_image_checksum:
            self._freeze_detector, self._previous_scans = FreezeDetector(), PreviousScanFilter()
            self._scan_start_number = 0
        self._first_image_checksum = checksum
