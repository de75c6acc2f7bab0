"""Recognition of a frozen frame after scrolling, gain, zoom, calipers or a new video mode."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from sonoskill.arrays import BoolArray, FloatArray, ImageArray
from sonoskill_models.screen.area_image import AreaGeometry, AreaImage, create_scaling
from sonoskill_models.screen.frame_difference import (
    BLACK_LEVEL,
    MAX_CALIPER_FRACTION,
    THUMBNAIL_SIZE,
    compute_difference,
    create_thumbnail,
)
from sonoskill_models.screen.image_registration import SiftFeatures


@dataclass(frozen=True)
class FrameMatchConfig:
    compression_tolerance: float = 1.0
    """Each tolerance is a difference between thumbnails, in grey levels."""
    resampling_tolerance: float = 1.5
    """Added when a transform is undone."""
    keyframe_tolerance: float = 1.5
    """Added after `keyframe_min_repeat_count` repeats. A live image changes again sooner."""
    keyframe_min_repeat_count: int = 6
    max_residual_fraction: float = 0.7
    """The fraction of a scroll's, gain's or zoom's change that may remain, up to `max_residual`.

    A codec encodes a changed image anew, whereas a new live frame leaves nearly all of it.
    """
    max_residual: float = 5.0
    min_overlap_fraction: float = 0.04
    min_correlation: float = 0.9
    """Without this limit, any image would match a blank one at zero gain."""
    min_unseen_correlation: float = 0.8
    """In real sweeps, other patients' frames are below this, and nearly all unseen frames above."""
    max_distance_ratio: float = 0.8
    """Of 1 − correlation: an unseen frame's to its nearest, over that frame's to a neighbour."""
    sparse_interval_s: float = 0.075
    shortlist_length: int = 16
    sparse_stride: int = 3
    """All cine frames are compared at this pixel stride, and the shortlist at every pixel."""
    max_geometry_count: int = 4
    """The cine may span several image areas. This many of the newest are tried."""


_CONFIG = FrameMatchConfig()
_ALIGNMENT_CRITERIA = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 50, 1e-5)
_IDENTITY = np.eye(3)


class CineFrame(NamedTuple):
    number: int
    """Counts the scanner's distinct live images, across videos and scans."""
    time_s: float
    thumbnail: ImageArray
    geometry: AreaGeometry


class FrozenFrameMatcher:
    """Match the screen to a frame of the cine, at any gain and zoom, with calipers on it.

    Each change is compared with a frame as it was live, and never with the previous change,
    so small movements cannot accumulate unnoticed.
    """

    def __init__(
        self, image: AreaImage, cine: Sequence[CineFrame], noise_level: float, repeat_count: int
    ) -> None:
        self.frame = cine[-1]
        """The frame that is on screen."""
        self.cine = list(cine)
        self.repeat_count = repeat_count
        """Consecutive frames for which the screen has not changed."""
        self._tolerance = max(_CONFIG.compression_tolerance, 1.5 * noise_level)
        self._last_thumbnail, self._last_geometry = create_thumbnail(image.pixels), image.geometry
        self._transform: FloatArray = _IDENTITY
        self._anchor: tuple[SiftFeatures, FloatArray] = SiftFeatures(image.pixels), _IDENTITY

    def match_image(
        self, image: AreaImage, occluded_fraction: float = MAX_CALIPER_FRACTION
    ) -> bool:
        """Return whether `image` shows a cine frame, and if so set `frame` to it.

        Up to `occluded_fraction` of the non-black pixels may be drawn over.
        """
        current_thumbnail = create_thumbnail(image.pixels)
        difference = compute_difference(self._last_thumbnail, current_thumbnail, occluded_fraction)
        if difference <= self._tolerance:
            self.repeat_count += 1
            return True
        features = SiftFeatures(image.pixels)
        for transform in self._generate_transforms(image, features):
            if frame := self._verify_transform(image.pixels, transform, difference):
                if frame.number != self.frame.number or image.geometry != self._last_geometry:
                    self._anchor = features, transform
                self.frame, self._transform, self.repeat_count = frame, transform, 0
                self._last_thumbnail, self._last_geometry = current_thumbnail, image.geometry
                return True
        return False

    def match_unseen_frame(self, image: AreaImage) -> bool:
        """Return whether `image` may be a frame of the scanner's cine that `cine` lacks.

        Such a frame was dropped, or was drawn between two captures. It resembles its nearest cine
        frame, and either lies between that frame's neighbours or falls where `cine` is sparse.
        """
        return any(
            self._is_between_frames(*self._warp_thumbnail(image.pixels, transform))
            for transform in self._predict_transforms(image)
        )

    def _is_between_frames(self, warped: FloatArray, overlap: BoolArray) -> bool:
        if overlap.mean() < _CONFIG.min_overlap_fraction:
            return False
        nearest, correlation = self._find_nearest_frame(warped, overlap)
        neighbours = [frame for frame in self.cine if abs(frame.number - nearest.number) == 1]
        if correlation < _CONFIG.min_unseen_correlation or not neighbours:
            return False
        is_sparse = all(
            abs(n.time_s - nearest.time_s) > _CONFIG.sparse_interval_s for n in neighbours
        )
        reference = nearest.thumbnail.astype(np.float32)
        spacing = 1 - float(_compute_correlations(neighbours, reference, overlap, 1).max())
        return is_sparse or 1 - correlation < _CONFIG.max_distance_ratio * spacing

    def _predict_transforms(self, image: AreaImage) -> Iterator[FloatArray]:
        """Yield the (3, 3) maps from `image` to the cine that follow from the geometry alone."""
        if image.geometry == self._last_geometry:
            yield self._transform
        else:
            for transform in image.geometry.generate_transforms(self._last_geometry):
                yield self._transform @ transform
        geometries = dict.fromkeys(frame.geometry for frame in reversed(self.cine))
        for geometry in list(geometries)[: _CONFIG.max_geometry_count]:
            if geometry != self._last_geometry:
                yield from image.geometry.generate_transforms(geometry)

    def _generate_transforms(
        self, image: AreaImage, features: SiftFeatures
    ) -> Iterator[FloatArray]:
        """Yield (3, 3) candidate maps from `image` to the frame as it was live, cheapest first.

        A scanner only zooms and pans. A new image area can also stretch each axis separately.
        """
        yield from self._predict_transforms(image)
        if is_new_area := image.geometry != self._last_geometry:
            yield self._refine_transform(image.pixels, self._transform)
        anchor_features, anchor_transform = self._anchor
        onto_anchor = features.find_transform(anchor_features, allow_stretch=is_new_area)
        if onto_anchor is not None:
            yield anchor_transform @ onto_anchor

    def _refine_transform(self, pixels: ImageArray, transform: FloatArray) -> FloatArray:
        """Return `transform`, corrected by aligning `pixels` with the most similar cine frame."""
        warped, overlap = self._warp_thumbnail(pixels, transform)
        correction = np.eye(3, dtype=np.float32)
        if overlap.mean() >= _CONFIG.min_overlap_fraction:
            target = self._find_nearest_frame(warped, overlap)[0].thumbnail.astype(np.float32)
            with suppress(cv2.error):  # Raised when the alignment does not converge.
                correction[:2] = cv2.findTransformECC(
                    warped, target, correction[:2].copy(), cv2.MOTION_AFFINE, _ALIGNMENT_CRITERIA
                )[1]
        enlarge = create_scaling(*np.divide(pixels.shape[::-1], THUMBNAIL_SIZE))
        return np.asarray(enlarge @ correction @ np.linalg.inv(enlarge) @ transform)

    def _verify_transform(
        self, pixels: ImageArray, transform: FloatArray, difference: float
    ) -> CineFrame | None:
        """Return the cine frame onto which `transform` maps `pixels`, or None."""
        warped, overlap = self._warp_thumbnail(pixels, transform)
        if overlap.mean() < _CONFIG.min_overlap_fraction:
            return None
        frame, correlation = self._find_nearest_frame(warped, overlap)
        tolerance = max(
            min(_CONFIG.max_residual_fraction * difference, _CONFIG.max_residual),
            self._tolerance
            + _CONFIG.resampling_tolerance * (transform is not _IDENTITY)
            + _CONFIG.keyframe_tolerance * (self.repeat_count >= _CONFIG.keyframe_min_repeat_count),
        )
        levels = warped[overlap]
        is_match = (
            correlation >= _CONFIG.min_correlation
            and compute_difference(_match_gain(frame.thumbnail[overlap], levels), levels)
            <= tolerance
        )
        return frame if is_match else None

    def _warp_thumbnail(
        self, pixels: ImageArray, transform: FloatArray
    ) -> tuple[FloatArray, BoolArray]:
        """Return the thumbnail of `pixels` under `transform`, and the mask of comparable pixels."""
        layers = np.dstack([pixels, np.ones_like(pixels)]).astype(np.float32)
        warped, coverage = cv2.split(
            create_thumbnail(cv2.warpAffine(layers, transform[:2], pixels.shape[::-1]))
        )
        # Pure black may be redaction that only one of the two images has had.
        return warped, (coverage > 0.999) & (warped > 0) & (self.frame.thumbnail > 0)

    def _find_nearest_frame(self, warped: FloatArray, mask: BoolArray) -> tuple[CineFrame, float]:
        """Return the best-correlated cine frame and its correlation. The newest wins a tie."""
        frames = self.cine[::-1]
        sparse = _compute_correlations(frames, warped, mask, _CONFIG.sparse_stride)
        indices = np.sort(np.argsort(-sparse, kind="stable")[: _CONFIG.shortlist_length])
        correlations = _compute_correlations([frames[index] for index in indices], warped, mask, 1)
        return frames[int(indices[correlations.argmax()])], float(correlations.max())


def _compute_correlations(
    frames: Sequence[CineFrame], reference: FloatArray, mask: BoolArray, stride: int
) -> FloatArray:
    """Correlate each of `frames` with the thumbnail `reference`, within `mask`, at `stride`."""
    images = [reference, *(frame.thumbnail for frame in frames)]
    grid = np.array([image[::stride, ::stride] for image in images], np.float32)
    samples = grid.reshape(len(grid), -1).compress(mask[::stride, ::stride].ravel(), axis=1)
    samples -= samples.sum(axis=1, keepdims=True) / max(samples.shape[1], 1)
    # Not `@`: for a product of this size, BLAS starts threads that keep spinning.
    norms = np.sqrt(np.einsum("ij,ij->i", samples, samples))
    return np.asarray(np.einsum("ij,j->i", samples[1:], samples[0]) / (norms[1:] * norms[0] + 1e-6))


def _match_gain(source: ImageArray, target: FloatArray) -> FloatArray:
    """Apply to `source` the grey map that best turns it into `target`: each band's median."""
    order = np.flatnonzero(source > BLACK_LEVEL)
    order = order[source[order].argsort()]
    bands = [band for band in np.array_split(order, 16) if band.size]
    source_levels, target_levels = (
        [levels.min(), *(np.median(levels[band]) for band in bands), levels.max()]
        for levels in (source, target)
    )
    return np.asarray(np.interp(source, source_levels, target_levels))
