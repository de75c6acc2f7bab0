import cv2
import numpy as np
import pytest

from sonoskill_models.scoring.hints import has_doppler
from sonoskill_models.simulation.geometry import Plane
from support import get_phantom, render_section

TINTS_BGR = {"grey": (110, 110, 110), "sepia": (60, 105, 140), "blue": (160, 110, 60)}


def apply_tint(task, midtone_bgr):
    """Map the phantom through black, `midtone_bgr` and white, with saturated bone."""
    levels = np.clip(1.5 * render_section(task), 0, 255)
    channels = [np.interp(levels, [0, 150, 255], [0, midtone, 255]) for midtone in midtone_bgr]
    return np.dstack(channels).astype(np.uint8)


@pytest.mark.parametrize("tint", TINTS_BGR)
@pytest.mark.parametrize("task", ["hc", "fl"])
def test_has_doppler_tint_with_white_highlights_is_false(task, tint):
    outline = get_phantom(task).compute_outline(Plane()).region
    assert not has_doppler(apply_tint(task, TINTS_BGR[tint]), outline)


@pytest.mark.parametrize("tint", TINTS_BGR)
@pytest.mark.parametrize("flow_bgr", [(0, 0, 220), (230, 20, 0), (0, 240, 255)])
def test_has_doppler_flow_on_tint_is_true(tint, flow_bgr):
    outline, pixels = get_phantom().compute_outline(Plane()), apply_tint("hc", TINTS_BGR[tint])
    cv2.circle(pixels, (round(outline.cx), round(outline.cy)), 25, flow_bgr, -1)
    assert has_doppler(pixels, outline)
