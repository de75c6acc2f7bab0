import io

import av
import cv2
import numpy as np
import pytest

from sonoskill.crop import Crop
from sonoskill_models.screen.area_image import normalise_area
from sonoskill_models.screen.freeze import FreezeDetector
from support import add_speckle_noise, render_section, zoom_image

LIVE = [add_speckle_noise(render_section(), seed) for seed in range(40)]


def detect_freezes(images, detector=None):
    detector = detector or FreezeDetector()
    return [
        detector.add_image(normalise_area(p, Crop.from_image(p), p.shape[::-1]), n / 30)
        for n, p in enumerate(images)
    ]


def add_grabber_noise(image, seed, noise):
    return cv2.convertScaleAbs(image + np.random.default_rng(seed).normal(0, noise, image.shape))


@pytest.mark.parametrize("noise", [0, 1.5, 4])
def test_detector_image_held_half_second_is_frozen(noise):
    states = detect_freezes(
        LIVE[:10] + [add_grabber_noise(LIVE[10], seed, noise) for seed in range(40)] + LIVE[11:]
    )
    assert states == [False] * 25 + [True] * 25 + [False] * 29


def test_detector_moving_calipers_stay_frozen():
    held = [cv2.ellipse(LIVE[0].copy(), ((240, 180), (200 + n, 150), n), 255) for n in range(60)]
    assert all(detect_freezes(held)[15:])


def apply_gain(image, gain=1.2):
    return cv2.convertScaleAbs(image, alpha=gain)


HELD = LIVE[19]
ADJUSTMENTS = {
    "more gain": [apply_gain(HELD)] * 5,
    "less gain": [apply_gain(HELD, 0.7)] * 5,
    "a turn of the gain knob": [apply_gain(HELD, 1 + step / 30) for step in range(12)],
    "another grey map": [(255 * (HELD / 255) ** 0.7).astype(np.uint8)] * 5,
    "zoom in": [zoom_image(HELD, 1.2)] * 5,
    "zoom out": [zoom_image(HELD, 0.8)] * 5,
    "a turn of the zoom knob": [zoom_image(HELD, 1 + step / 30) for step in range(12)],
    "both at once": [apply_gain(zoom_image(HELD, 1.2))] * 5,
    "zoom, then scroll": [zoom_image(image, 1.2) for image in LIVE[19:12:-1]],
    "scroll, then both": [
        *LIVE[18:14:-1],
        apply_gain(LIVE[15]),
        apply_gain(zoom_image(LIVE[15], 1.3)),
    ],
}


@pytest.mark.parametrize("noise", [0, 2])
@pytest.mark.parametrize("adjustment", ADJUSTMENTS)
def test_detector_adjusted_image_stays_frozen_until_live(adjustment, noise):
    images = LIVE[:20] + [HELD] * 25 + ADJUSTMENTS[adjustment] + LIVE[20:25]
    states = detect_freezes(
        add_grabber_noise(image, seed, noise) for seed, image in enumerate(images)
    )
    assert states[34:] == [True] * (len(images) - 39) + [False] * 5


@pytest.mark.slow
def test_detector_keyframes_and_reencoded_cine_stay_frozen():
    images = LIVE[:20] + [HELD] * 70 + LIVE[18:10:-1] + LIVE[20:25]
    file = io.BytesIO()
    with av.open(file, "w", format="mp4") as container:
        stream = container.add_stream("h264", 30, options={"crf": "23", "g": "20", "threads": "1"})
        stream.codec_context.width, stream.codec_context.height = 960, 720
        for image in images:
            frame = av.VideoFrame.from_ndarray(cv2.resize(image, (960, 720)), "gray")
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    with av.open(io.BytesIO(file.getvalue())) as container:
        states = detect_freezes(frame.to_ndarray(format="gray") for frame in container.decode())
    assert states[38:] == [True] * 60 + [False] * 5


def test_detector_nearly_still_probe_after_freeze_is_live():
    sweep = [add_speckle_noise(render_section("hc", mm), 0) for mm in np.linspace(-20.0, 0, 20)]
    still = [cv2.addWeighted(sweep[-1], 0.6, image, 0.4, 0) for image in LIVE[1:]]
    assert not any(detect_freezes(sweep + [sweep[-1]] * 25 + still)[47:])


def test_detector_lifted_probe_after_freeze_is_live():
    assert detect_freezes(LIVE[:20] + [HELD] * 25 + [np.full_like(HELD, 12)])[-2:] == [True, False]


def test_detector_repeated_frames_are_live():
    assert not any(detect_freezes(image for image in LIVE for _ in range(3)))


def test_detector_slow_drift_without_noise_is_live():
    shifts = (np.array([[1, 0, n / 20], [0, 1, 0]]) for n in range(60))
    assert not any(detect_freezes(cv2.warpAffine(LIVE[0], shift, (480, 360)) for shift in shifts))


def test_detector_cine_scroll_stays_frozen_and_reports_time():
    detector = FreezeDetector()
    states = detect_freezes(LIVE[:30] + [LIVE[29]] * 20 + LIVE[28:11:-1], detector)
    assert all(states[45:])
    assert detector.held_time_s == 12 / 30
