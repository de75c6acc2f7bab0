"""The choice of each frame's scale. A wrong scale is far worse than none."""

from sonoskill.arrays import ImageArray
from sonoskill.clips import Setup
from sonoskill.crop import Crop
from sonoskill.frames import Frame
from sonoskill.framing import Scale, ScaleProblem, ScaleSource
from sonoskill.shapes import compute_delta
from sonoskill_models.screen.scale_evidence import ScaleEvidence
from sonoskill_models.screen.zoom import ZoomChangeDetector

_DICOM_RULER_TOLERANCE = 0.02
"""The largest relative difference between a DICOM region's scale and the ruler's."""


class ScaleResolver:
    """Prefer a frame's own scale, then the video's fixed scale, then the ruler's.

    The fixed scale expires at a change of zoom or of frame size. A frame's own scale holds only
    at the frame size for which that value was first given.
    """

    def __init__(self) -> None:
        self._setup = Setup()
        self._fixed_scale: Scale | None = None
        self._zoom_detector = ZoomChangeDetector()
        self._is_contradicted = False
        self._frame_size: tuple[int, int] | None = None
        self._framing_scale: Scale | None = None
        self._framing_frame_size: tuple[int, int] | None = None

    def apply_setup(self, setup: Setup) -> None:
        """Use `setup` from now on. An expired scale stays expired if `setup` only repeats it."""
        if setup.scale != self._setup.scale:
            self._fixed_scale, self._is_contradicted = setup.scale, False
            self._zoom_detector, self._frame_size = ZoomChangeDetector(), None
        self._setup = setup

    def track_zoom(self, canvas: ImageArray, area: Crop) -> None:
        """Expire the fixed scale if the zoom of `canvas` differs from the previous canvas's."""
        if self._fixed_scale and self._zoom_detector.detect_change(canvas, area):
            self._fixed_scale = None

    def resolve_scale(
        self, frame: Frame, evidence: ScaleEvidence, *, is_split_screen: bool
    ) -> Scale | ScaleProblem:
        """Return the scale of `frame`, or why it has none. Call it for each frame, in order."""
        stated_scale = self._update_stated_scale(frame, evidence)
        if is_split_screen or (self._is_contradicted and not frame.framing):
            return ScaleProblem.CONFLICT
        if stated_scale:
            return stated_scale
        framing = frame.framing or self._setup
        # A recording keeps its room's verdict, unless the user supplies what the room lacked.
        if framing.scale_problem and not (
            framing.scale_problem is ScaleProblem.UNKNOWN_ASPECT and self._setup.pixel_aspect
        ):
            return framing.scale_problem
        if evidence.ruler is None:
            return ScaleProblem.ZOOM_CHANGED if framing.scale else ScaleProblem.NO_RULER
        if evidence.unit_mm is None:
            return ScaleProblem.UNKNOWN_UNIT
        mm_per_px = round(evidence.unit_mm / evidence.ruler.pitch_px, 5)
        return evidence.aspect.problem or Scale(mm_per_px=mm_per_px, source=ScaleSource.RULER)

    def _update_stated_scale(self, frame: Frame, evidence: ScaleEvidence) -> Scale | None:
        """Return the scale that `frame` or the setup states, unless it has expired."""
        frame_size = Crop.from_image(frame.pixels)[2:]
        if self._frame_size not in (None, frame_size):
            self._fixed_scale = None
        self._frame_size = frame_size
        if frame.framing:
            if (framing_scale := frame.framing.scale) != self._framing_scale:
                self._framing_scale, self._framing_frame_size = framing_scale, frame_size
            return framing_scale if frame_size == self._framing_frame_size else None
        fixed_scale, ruler = self._fixed_scale, evidence.ruler
        if fixed_scale and fixed_scale.source is ScaleSource.DICOM and ruler and ruler.unit_mm:
            # If they differ, nothing shows which of the two is wrong.
            difference = compute_delta(ruler.unit_mm / ruler.pitch_px, fixed_scale.mm_per_px)
            self._is_contradicted |= difference > _DICOM_RULER_TOLERANCE
        return fixed_scale
