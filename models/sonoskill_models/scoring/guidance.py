"""Whether the probe is nearing the plane, from the last half second."""

import math
import statistics
from collections import deque
from dataclasses import dataclass

from sonoskill.messages import GuidanceAction, Hint
from sonoskill_models.scoring.task_model import TaskPrediction


@dataclass(frozen=True)
class GuidanceConfig:
    window_length: int = 13
    recent_frame_count: int = 6
    """The minimum for a trend. The slope of these last frames must not oppose it."""
    hold_frame_count: int = 3
    max_hold_offset_mm: float = 5.0
    """Further from the plane a head is borderline, so the advice is not to hold."""
    min_rate: float = 0.0006
    """The relative change of size per frame. A slower one is within the outline's jitter."""
    start_t_statistic: float = 3.3
    """The slope, in standard errors, that starts an advice."""
    continue_t_statistic: float = 1.9
    """The slope that continues it. The hysteresis prevents flicker."""
    max_size_step: float = 0.08
    """A larger relative change in one frame is a zoom or an outline error."""


_CONFIG = GuidanceConfig()
_HINTS_WITH_RELIABLE_OUTLINE = (None, Hint.OFF_PLANE, Hint.SHADOWED)


class GuidanceEstimator:
    """The trend of the outline's size. It grows towards the plane, which is the largest section."""

    def __init__(self) -> None:
        self._log_sizes: deque[float] = deque(maxlen=_CONFIG.window_length)
        self._central_frame_count = 0
        self._last_action: GuidanceAction | None = None

    def update_guidance(
        self, prediction: TaskPrediction, frame_count: int
    ) -> GuidanceAction | None:
        """Add a live frame's `prediction` `frame_count` times, and return the advice or None."""
        is_central = (
            prediction.positive and abs(prediction.offset_mm or 0) < _CONFIG.max_hold_offset_mm
        )
        self._central_frame_count = self._central_frame_count + frame_count if is_central else 0
        if prediction.outline is None or prediction.hint not in _HINTS_WITH_RELIABLE_OUTLINE:
            self._log_sizes.clear()
        else:
            log_size = math.log(prediction.outline.size)
            if self._log_sizes and abs(
                log_size - self._log_sizes[-1]
            ) > _CONFIG.max_size_step * max(frame_count, 1):
                self._log_sizes.clear()
            self._log_sizes.extend([log_size] * frame_count)
        if prediction.positive:
            self._last_action = (
                GuidanceAction.HOLD
                if self._central_frame_count >= _CONFIG.hold_frame_count
                else None
            )
        else:
            self._last_action = self._classify_trend(list(self._log_sizes))
        return self._last_action

    def _classify_trend(self, log_sizes: list[float]) -> GuidanceAction | None:
        if (
            len(log_sizes) < _CONFIG.recent_frame_count
            or abs(rate := _compute_slope(log_sizes)) < _CONFIG.min_rate
        ):
            return None
        action = GuidanceAction.KEEP_GOING if rate > 0 else GuidanceAction.GO_BACK
        is_reversing = (
            _compute_slope(log_sizes[-_CONFIG.recent_frame_count :]) * math.copysign(1, rate)
            < -_CONFIG.min_rate
        )
        r_squared = statistics.correlation(range(len(log_sizes)), log_sizes) ** 2
        min_t_statistic = (
            _CONFIG.continue_t_statistic
            if action is self._last_action
            else _CONFIG.start_t_statistic
        )
        is_significant = r_squared * (len(log_sizes) - 2) > min_t_statistic**2 * (1 - r_squared)
        return action if is_significant and not is_reversing else None


def _compute_slope(values: list[float]) -> float:
    return statistics.linear_regression(range(len(values)), values).slope
