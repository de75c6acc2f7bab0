"""A screen's evidence for its scale: the ruler for the height, the lettering for the width."""

from dataclasses import replace
from typing import NamedTuple

from sonoskill.calibration import Calibration
from sonoskill.clips import Setup
from sonoskill.crop import Crop
from sonoskill.frames import Frame
from sonoskill.framing import LetteringReading, RulerReading
from sonoskill.images import resample_to_square_pixels
from sonoskill.pixel_aspect import AspectVerdict, ScreenSize, decide_stretch
from sonoskill_models.inference.runtime import Network
from sonoskill_models.screen.lettering_tracker import LetteringTracker
from sonoskill_models.screen.ruler import RulerTracker


class ScaleEvidence(NamedTuple):
    screen: ScreenSize
    ruler: RulerReading | None
    unit_mm: float | None
    """The ruler's unit, from its pattern or from the room's check."""
    lettering: LetteringReading | None
    aspect: AspectVerdict

    @property
    def corrected_screen(self) -> ScreenSize:
        """The size of `screen` with square pixels."""
        return round(self.screen[0] / self.aspect.stretch), self.screen[1]


class ScaleEvidenceReader:
    """Reads one scanner's frames, in order and before any stretch is corrected."""

    def __init__(self, aspect_network: Network) -> None:
        self.calibration = Calibration()
        self._aspect_network = aspect_network
        self._ruler_tracker = RulerTracker()
        self.apply_setup(Setup())

    def apply_setup(self, setup: Setup) -> None:
        """Use `setup` from now on, and measure the lettering again: the source may be another."""
        self._setup = setup
        self._lettering_tracker = LetteringTracker(self._aspect_network)
        self._lettering_by_screen: dict[ScreenSize, LetteringReading | None] = {}

    def read_evidence(self, frame: Frame, area: Crop | None) -> ScaleEvidence:
        """Return the evidence of `frame`, whose image `area` is None if it has no image.

        A frame without a ruler retains the last lettering, so that its size does not change.
        """
        screen = self._setup.screen or Crop.from_image(frame.pixels)[2:]
        ruler = None
        if area and frame.framing:
            if ruler := frame.framing.ruling:
                self._lettering_by_screen = {screen: frame.framing.lettering}
        elif area and (ruler := self._ruler_tracker.read_ruler(frame.pixels, area)):
            lettering = self._lettering_tracker.read_lettering(frame.pixels, area, ruler)
            self._lettering_by_screen = {screen: lettering}
        lettering = self._lettering_by_screen.get(screen)
        unit_mm = self.calibration.get_unit_mm(ruler, screen) if ruler else None
        aspect = self._decide_aspect(frame, screen, lettering)
        return ScaleEvidence(screen, ruler, unit_mm, lettering, aspect)

    def _decide_aspect(
        self, frame: Frame, screen: ScreenSize, lettering: LetteringReading | None
    ) -> AspectVerdict:
        setup = self._setup
        if setup.pixel_aspect:
            return AspectVerdict(1 / setup.pixel_aspect)
        # One scale for both axes states that the pixels are square.
        is_square = setup.aspect_declared or (frame.framing or setup).mm_per_px
        expected_stretch = 1 if is_square else self.calibration.get_stretch(screen)
        return decide_stretch(lettering, screen, expected_stretch)


def correct_stretch(frame: Frame, area: Crop | None, stretch: float) -> tuple[Frame, Crop | None]:
    """Return `frame` and its image `area` with their widths divided by `stretch`."""
    if stretch == 1:
        return frame, area
    pixels = resample_to_square_pixels(frame.pixels, 1 / stretch)
    if area:
        width = pixels.shape[1]
        left = min(round(area.x / stretch), width - 1)
        right = min(round((area.x + area.width) / stretch), width)
        area = area._replace(x=left, width=max(right - left, 1))
    return replace(frame, pixels=pixels), area
