"""Estimation of the time offset between a motion log and its video, on any clock."""

from array import array
from collections.abc import Iterable
from itertools import product
from typing import NamedTuple

import cv2
import numpy as np

from sonoskill.arrays import BoolArray, FloatArray, NumericArray
from sonoskill.frames import FRAME_RATE_HZ
from sonoskill.messages import FrameState
from sonoskill.motion import MAX_AGE_S, Motion
from sonoskill_models.scorer import FrameResult
from sonoskill_models.scoring.ring_buffer import MAX_GAP_S

MIN_CONFIDENCE = 0.42
_THUMBNAIL_SIZE = (96, 72)
_Y, _X = np.mgrid[-36:36, -48:48].astype(np.float32) / 40
_MIN_FRAME_CHANGE = 0.05
"""In grey levels. A frame with a smaller mean change is a duplicate."""
_RESTING_DPS = 1.0
_TREND_FRAMES = 11
"""The detrending window. Only fast motion, such as hand tremor, gives a distinct peak."""
_MIN_OVERLAP_FRACTION = 0.5
_MIN_FRAME_COUNT = 3 * FRAME_RATE_HZ
_PEAK_FRAMES = FRAME_RATE_HZ // 2
_MAX_LOG_DURATION_S = 48 * 3600


class MotionOffset(NamedTuple):
    seconds: float
    """The value to subtract from the log's timestamps to get video timestamps."""
    confidence: float
    """From 0 to 1: 1 − (second highest correlation peak / highest peak)."""

    @property
    def is_confident(self) -> bool:
        return self.confidence >= MIN_CONFIDENCE


class FrameChangeSeries:
    """The rate of change and the optical flow of a video, accumulated frame by frame."""

    def __init__(self) -> None:
        self._rows = array("d")
        self._last: tuple[float, FloatArray] | None = None

    def add_result(self, result: FrameResult) -> None:
        """Add the next frame's `result`. Frames that are duplicates or not live add no sample."""
        canvas, time_s, last = result.preprocessed.canvas, result.score.time, self._last
        if result.score.state is not FrameState.LIVE or canvas is None:
            self._last = None
            return
        thumbnail = cv2.resize(canvas, _THUMBNAIL_SIZE, interpolation=cv2.INTER_AREA).astype(
            np.float32
        )
        change = float(np.mean(abs(thumbnail - last[1]))) if last else np.inf
        if change < _MIN_FRAME_CHANGE:
            return
        self._last = time_s, thumbnail
        if last and 0 < (elapsed_s := time_s - last[0]) <= MAX_GAP_S:
            rates = np.array([change, *_estimate_flow(last[1], thumbnail)]) / elapsed_s
            self._rows.extend([time_s - elapsed_s / 2, *rates])

    def estimate_offset(self, motion: Motion) -> MotionOffset | None:
        """Return the offset of `motion` that best correlates it with the video's changes.

        The rate of change is correlated with the angular speed, and the image's translation and
        rotation with each gyroscope axis. The sum of squared correlations does not depend on how
        the IMU is mounted. Return None if either series is too short, the log exceeds 48 hours, or
        there is no peak.
        """
        times_s, rates, *flow = np.array(self._rows).reshape(-1, 5).T
        if (
            min(len(times_s), len(motion.time_s)) < _MIN_FRAME_COUNT
            or np.ptp(motion.time_s) > _MAX_LOG_DURATION_S
        ):
            return None
        speeds = np.linalg.norm(motion.gyro_dps, axis=1) + _RESTING_DPS
        (video, video_mask), (log, log_mask) = (
            _resample_and_detrend(times_s, np.log(rates)),
            _resample_and_detrend(motion.time_s, np.log(speeds)),
        )
        correlations = _compute_correlations(log, log_mask, video, video_mask).clip(0) ** 2
        for axis, part in product(
            _decorrelate_channels(motion.time_s, motion.gyro_dps.T),
            _decorrelate_channels(times_s, flow),
        ):
            correlations += _compute_correlations(axis, log_mask, part, video_mask) ** 2
        peak_index = int(correlations.argmax())
        if not 0 < peak_index < len(correlations) - 1:
            return None
        second_peak = np.where(
            abs(np.arange(len(correlations)) - peak_index) > _PEAK_FRAMES, correlations, 0
        ).max()
        before, peak, after = correlations[peak_index - 1 : peak_index + 2]
        frames = (
            peak_index - (len(video) - 1) + (before - after) / (2 * (before - 2 * peak + after))
        )
        seconds = motion.time_s[0] - times_s[0] + frames / FRAME_RATE_HZ
        return MotionOffset(
            round(float(seconds), 3), round(float(1 - second_peak / peak), 2) if second_peak else 0
        )


def estimate_motion_offset(results: Iterable[object], motion: Motion) -> MotionOffset | None:
    """Return `FrameChangeSeries.estimate_offset` of `motion` for the frames in `results`."""
    changes = FrameChangeSeries()
    for result in results:
        if isinstance(result, FrameResult):
            changes.add_result(result)
    return changes.estimate_offset(motion)


def _estimate_flow(before: FloatArray, after: FloatArray) -> FloatArray:
    """Return the (3,) least-squares x and y translation and rotation from `before` to `after`."""
    middle, change = (
        cv2.GaussianBlur(part, (0, 0), 1) for part in (before + after, before - after)
    )
    gradient_x, gradient_y = cv2.Sobel(middle, -1, 1, 0) / 16, cv2.Sobel(middle, -1, 0, 1) / 16
    gradients = np.stack([gradient_x, gradient_y, _X * gradient_y - _Y * gradient_x]).reshape(3, -1)
    return np.asarray(
        np.linalg.solve(gradients @ gradients.T + np.eye(3), gradients @ change.ravel())
    )


def _decorrelate_channels(times_s: FloatArray, channels: Iterable[FloatArray]) -> FloatArray:
    """Return (3, frames) principal components of `channels`, resampled and tanh-compressed."""
    resampled = np.array([_resample_and_detrend(times_s, channel)[0] for channel in channels])
    compressed = np.tanh(resampled / (2 * np.abs(resampled).mean() + 1e-9))
    components: FloatArray = np.linalg.eigh(compressed @ compressed.T).eigenvectors.T @ compressed
    return components


def _resample_and_detrend(times_s: FloatArray, values: FloatArray) -> tuple[FloatArray, BoolArray]:
    """Return `values` at the frame rate minus their moving average, and a validity mask."""
    steps = (times_s - times_s[0]) * FRAME_RATE_HZ
    frame_indices = np.rint(steps).astype(int)
    counts = np.bincount(frame_indices)
    filled = np.flatnonzero(counts)
    centres, means = (
        np.bincount(frame_indices, v)[filled] / counts[filled] for v in (steps, values)
    )
    resampled = np.interp(np.arange(len(counts)), centres, means)
    gap_window = np.ones(2 * round(MAX_AGE_S * FRAME_RATE_HZ / 2) + 1)
    is_valid = _convolve_centred(counts, gap_window) > 0
    window = np.ones(_TREND_FRAMES)
    trend = _convolve_centred(resampled * is_valid, window) / np.maximum(
        _convolve_centred(is_valid, window), 1
    )
    return (resampled - trend) * is_valid, is_valid


def _convolve_centred(values: NumericArray, window: FloatArray) -> FloatArray:
    return np.convolve(values.astype(float), window)[len(window) // 2 :][: len(values)]


def _compute_correlations(
    log: FloatArray, log_mask: BoolArray, video: FloatArray, video_mask: BoolArray
) -> FloatArray:
    """Return the masked correlation at each lag, weighted by the square root of the overlap."""
    size = len(log) + len(video) - 1

    def cross_correlate(log_values: NumericArray, video_values: NumericArray) -> FloatArray:
        spectra = (
            np.fft.rfft(part.astype(float), size) for part in (log_values, video_values[::-1])
        )
        return np.fft.irfft(next(spectra) * next(spectra), size)

    overlap_count = cross_correlate(log_mask, video_mask).clip(0)
    energy = cross_correlate(log**2, video_mask) * cross_correlate(log_mask, video**2)
    has_overlap = overlap_count >= _MIN_OVERLAP_FRACTION * min(video_mask.sum(), log_mask.sum())
    correlations: FloatArray = (
        has_overlap
        * cross_correlate(log, video)
        * np.sqrt(overlap_count / np.maximum(energy, 1e-9))
    )
    return correlations
