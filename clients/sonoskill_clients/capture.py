"""Streaming of a frame grabber into a room."""

import logging
import threading
from dataclasses import replace

import numpy as np

from sonoskill.clips import Setup
from sonoskill.crop import Crop
from sonoskill.errors import InputError
from sonoskill.frames import Frame
from sonoskill.framing import Framing
from sonoskill_clients.client import Client, ServiceError
from sonoskill_clients.grabber import Grabber
from sonoskill_models.inference.bundle import Bundle
from sonoskill_models.inference.models import ScreenNetworks
from sonoskill_models.screen.image_area import ImageAreaTracker
from sonoskill_models.screen.lettering import load_aspect_network
from sonoskill_models.screen.preprocessing import CachedNetwork
from sonoskill_models.screen.redaction import Redactor
from sonoskill_models.screen.scale_evidence import ScaleEvidenceReader

_RETRY_INTERVAL_S = 1.0
_BLANK_FRAME_SHAPE = (48, 64)

log = logging.getLogger(__name__)


def stream_grabber(
    grabber: Grabber,
    client: Client,
    stop_event: threading.Event,
    *,
    crop: Crop | None = None,
    jpeg_quality: int | None = None,
) -> None:
    """Send the newest frame of `grabber` repeatedly until `stop_event`, reconnecting as needed.

    Only the redacted image area and the ruler's reading leave this machine. A screen without
    an image area is sent as a small black frame.
    """
    reader = _RedactedFrameReader(grabber, crop)
    last_error = ""
    while not stop_event.is_set():
        if (frame := reader.read_frame()) is None:
            continue
        screen = reader.screen
        try:
            with client.source(Setup(screen=screen)) as source:
                while frame and reader.screen == screen and not stop_event.is_set():
                    source.score(frame, jpeg_quality=jpeg_quality)
                    if last_error:
                        last_error = ""
                        log.info("streaming again")
                    frame = reader.read_frame()
                source.finish()
        except (ServiceError, InputError) as error:
            if str(error) != last_error:
                last_error = str(error)
                log.warning("%s: retrying", last_error)
            stop_event.wait(_RETRY_INTERVAL_S)


class _RedactedFrameReader:
    def __init__(self, grabber: Grabber, crop: Crop | None) -> None:
        self._grabber, self._crop = grabber, crop
        bundle = Bundle.open()
        layout_network, text_network = map(CachedNetwork, ScreenNetworks.from_bundle(bundle))
        self._area_tracker = ImageAreaTracker(layout_network)
        self._redactor = Redactor(layout_network, text_network)
        self._evidence_reader = ScaleEvidenceReader(load_aspect_network(bundle))
        self.screen: tuple[int, int] | None = None
        """The width and height at which the grabber delivered the last frame."""

    def read_frame(self) -> Frame | None:
        """Return the next redacted image area, or None if the grabber delivers no frame in time."""
        if (frame := self._grabber.pop_frame(_RETRY_INTERVAL_S)) is None:
            return None
        self.screen = Crop.from_image(frame.pixels)[2:]
        if (area := self._area_tracker.find_area(frame.pixels, self._crop)) is None:
            return replace(frame, pixels=np.zeros(_BLANK_FRAME_SHAPE, np.uint8))
        image = self._redactor.redact_frame(frame.pixels, area)
        evidence = self._evidence_reader.read_evidence(frame, area)
        # The crop stops the service from cropping again.
        framing = Framing(
            crop=Crop.from_image(image), ruling=evidence.ruler, lettering=evidence.lettering
        )
        return replace(frame, pixels=image, framing=framing)
