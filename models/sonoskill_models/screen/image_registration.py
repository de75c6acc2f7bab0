"""Feature-based registration of one image onto another."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from sonoskill.arrays import FloatArray, ImageArray
from sonoskill.images import downsample_image
from sonoskill_models.screen.area_image import create_scaling


@dataclass(frozen=True)
class RegistrationConfig:
    max_keypoint_count: int = 300
    min_match_count: int = 12
    contrast_threshold: float = 0.01
    """A quarter of SIFT's default, because tissue is soft and often dark."""


_CONFIG = RegistrationConfig()
_FROM_HALF_SIZE = create_scaling(2, 2)
"""Features are detected at half size, which SIFT doubles again."""


class SiftFeatures:
    """A grey image's SIFT features, which are computed on first use."""

    def __init__(self, grey: ImageArray) -> None:
        self._grey = grey

    def find_transform(self, target: SiftFeatures, *, allow_stretch: bool) -> FloatArray | None:
        """Return the (3, 3) map from this image's pixels to `target`'s, or None if there is none.

        It is a similarity transform, or a full affine one if `allow_stretch`.
        """
        points, descriptors = self._features
        target_points, target_descriptors = target._features
        if min(len(points), len(target_points)) < _CONFIG.min_match_count:
            return None
        matches = cv2.BFMatcher(crossCheck=True).match(descriptors, target_descriptors)
        pairs = np.array([(points[m.queryIdx].pt, target_points[m.trainIdx].pt) for m in matches])
        if len(pairs) < _CONFIG.min_match_count:
            return None
        estimate = cv2.estimateAffine2D if allow_stretch else cv2.estimateAffinePartial2D
        affine, inliers = estimate(
            pairs[:, 0].copy(), pairs[:, 1].copy(), ransacReprojThreshold=0.7
        )
        if affine is None or inliers.sum() < _CONFIG.min_match_count:
            return None
        transform = np.vstack([affine, [0, 0, 1]])
        return np.asarray(_FROM_HALF_SIZE @ transform @ np.linalg.inv(_FROM_HALF_SIZE))

    @cached_property
    def _features(self) -> tuple[Sequence[cv2.KeyPoint], FloatArray]:
        detector = cv2.SIFT.create(
            _CONFIG.max_keypoint_count, 3, _CONFIG.contrast_threshold, enable_precise_upscale=True
        )
        return detector.detectAndCompute(downsample_image(self._grey, 2), None)
