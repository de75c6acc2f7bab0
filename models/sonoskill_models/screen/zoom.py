"""Detection of a change of the scanner's zoom, after which sizes in pixels are not comparable."""

from dataclasses import dataclass

import cv2
import numpy as np

from sonoskill.arrays import FloatArray, ImageArray
from sonoskill.crop import Crop
from sonoskill.images import downsample_image
from sonoskill_models.screen.frame_difference import BLACK_LEVEL

_CANDIDATE_FACTORS = np.exp(np.r_[-0.7:-0.02:0.025, 0.025:0.71:0.025])


@dataclass(frozen=True)
class ZoomDetectionConfig:
    unchanged_correlation: float = 0.45
    """Above this correlation of fine detail at the same size, there was no large zoom."""
    min_zoom_correlation: float = 0.4
    min_zoom_margin: float = 0.27
    """A large zoom's correlation must exceed that at the same size by this margin."""
    min_zoom_change: float = 0.02
    """A scanner's smallest step is larger."""
    max_probe_zoom_change: float = 0.03
    """A moving probe can enlarge a section this much in one frame."""
    min_small_zoom_margin: float = 0.08
    """A change below `max_probe_zoom_change` must improve the correlation by this margin."""
    point_spacing_px: int = 13
    min_point_count: int = 10
    min_inlier_fraction: float = 0.2


_CONFIG = ZoomDetectionConfig()


class ZoomChangeDetector:
    """Compare each of the task model's canvases with the previous one."""

    def __init__(self) -> None:
        self._previous: tuple[ImageArray, float] | None = None

    def detect_change(self, canvas: ImageArray, crop: Crop) -> bool:
        """Return whether the zoom of `canvas` is new. A new `crop` alone is not a zoom."""
        image = downsample_image(canvas, 2)
        canvas_scale = min(canvas.shape[1] / crop.width, canvas.shape[0] / crop.height)
        previous, self._previous = self._previous, (image, canvas_scale)
        if previous is None:
            return False
        previous_image, previous_scale = previous
        factor = _estimate_flow_zoom(previous_image, image) or search_zoom(previous_image, image)
        return bool(
            abs((factor or 1) * previous_scale / canvas_scale - 1) >= _CONFIG.min_zoom_change
        )


def search_zoom(before: ImageArray, after: ImageArray) -> float | None:
    """Return the factor by which `after` magnifies `before`, or None if it does not.

    Moving the probe also enlarges a section, but it changes the fine detail. Only a zoom shows
    the same detail at another size.
    """
    details = _extract_detail(before), _extract_detail(after)
    unchanged_correlation = _correlate_at_zoom(*details, 1.0)
    if unchanged_correlation > _CONFIG.unchanged_correlation:
        return None
    correlation, factor = max(
        (_correlate_at_zoom(*details, factor), factor) for factor in _CANDIDATE_FACTORS.tolist()
    )
    threshold = max(_CONFIG.min_zoom_correlation, unchanged_correlation + _CONFIG.min_zoom_margin)
    return factor if correlation > threshold else None


def _estimate_flow_zoom(before: ImageArray, after: ImageArray) -> float | None:
    """Return the magnification by optical flow, or None if the flow is unreliable."""
    grid = np.argwhere(
        before[:: _CONFIG.point_spacing_px, :: _CONFIG.point_spacing_px] > BLACK_LEVEL
    )
    if len(grid) < _CONFIG.min_point_count:
        return None
    points = (_CONFIG.point_spacing_px * grid[:, ::-1]).astype(np.float32)
    moved_points, *_ = cv2.calcOpticalFlowPyrLK(
        before, after, points, points.copy(), winSize=(13, 13), maxLevel=2, criteria=(3, 8, 0.03)
    )
    affine, inliers = cv2.estimateAffinePartial2D(
        points, moved_points, ransacReprojThreshold=0.7, maxIters=60
    )
    if affine is None or inliers.mean() < _CONFIG.min_inlier_fraction:
        return None
    factor = float(np.hypot(*affine[:, 0]))
    if abs(factor - 1) < _CONFIG.min_zoom_change:
        return factor
    rigid = np.c_[affine[:, :2] / factor, affine[:, 2]]
    rigid[:, 2] += (affine - rigid)[:, :2] @ points[inliers.ravel() > 0].mean(axis=0)
    margin = _correlate_warped(before, after, affine) - _correlate_warped(before, after, rigid)
    min_margin = (
        _CONFIG.min_small_zoom_margin if abs(factor - 1) < _CONFIG.max_probe_zoom_change else 0
    )
    return factor if margin > min_margin else None


def _correlate_warped(before: ImageArray, after: ImageArray, affine: FloatArray) -> float:
    """Correlate the fine detail of `after` with that of `before` under the (2, 3) map `affine`."""
    is_tissue = cv2.erode((after > BLACK_LEVEL).view(np.uint8), np.ones((7, 7), np.uint8))
    warped = cv2.warpAffine(_extract_detail(before), affine, after.shape[::-1])
    return float(cv2.computeECC(_extract_detail(after), warped, is_tissue))


def _extract_detail(pixels: ImageArray) -> FloatArray:
    """Band-pass `pixels` and equalise the contrast, so that a bright skull does not dominate."""
    grey = pixels.astype(np.float32)
    detail = cv2.GaussianBlur(grey, (0, 0), 0.7) - cv2.GaussianBlur(grey, (0, 0), 1.8)
    return np.asarray(cv2.divide(detail, cv2.GaussianBlur(np.abs(detail), (0, 0), 2) + 0.3))


def _correlate_at_zoom(before: FloatArray, after: FloatArray, factor: float) -> float:
    """Return the best correlation of the closer view's centre with the wider view."""
    wide, close, scale = (before, after, 1 / factor) if factor > 1 else (after, before, factor)
    height, width = close.shape
    centre = close[height // 14 : -height // 14, width // 14 : -width // 14]
    template = cv2.resize(centre, None, fx=scale, fy=scale)
    return float(cv2.matchTemplate(wide, template, cv2.TM_CCOEFF_NORMED).max())
