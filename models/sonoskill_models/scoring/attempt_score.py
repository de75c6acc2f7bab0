"""Whether an attempt reached the plane, and its score's components. Flags are at 30 Hz."""

from dataclasses import dataclass

import numpy as np

from sonoskill.arrays import BoolArray
from sonoskill.frames import FRAME_RATE_HZ
from sonoskill.messages import AttemptFault, ChosenFrame, ScoreComponents


@dataclass(frozen=True)
class AttemptScoreConfig:
    sustained_frame_count: int = 10
    """The plane is reached when this many frames of one window are positive."""
    sustained_window_length: int = 12
    contact_frame_count: int = 3
    """Fewer consecutive positives are false flags, and no evidence of contact with the plane."""
    hold_frame_count: int = FRAME_RATE_HZ
    half_score_time_s: float = 6.0
    """The time off the plane that halves the finding component."""
    on_plane_time_weight: float = 0.1
    """The cost of a second on the plane beyond `free_on_plane_s`, relative to one off it."""
    free_on_plane_s: float = 3.0
    negative_choice_score: float = 0.4


_CONFIG = AttemptScoreConfig()
_FAULT_THRESHOLDS = {
    AttemptFault.SLOW: 0.6,
    AttemptFault.UNSTEADY: 0.6,
    AttemptFault.POOR_CHOICE: 0.8,
}
"""A component at or above its threshold is not a fault."""


def find_first_sustained_index(
    positive: BoolArray,
    min_count: int = _CONFIG.sustained_frame_count,
    window_length: int = _CONFIG.sustained_window_length,
) -> int | None:
    """Return the first positive index from which the (n,) flags `positive` are sustained.

    Sustained means at least `min_count` of `window_length` frames. Return None if they never are.
    """
    positive_counts = np.convolve(positive, np.ones(window_length))[window_length - 1 :]
    indices = np.flatnonzero(positive & (positive_counts >= min_count))
    return int(indices[0]) if indices.size else None


def compute_score_components(
    positive: BoolArray, chosen: ChosenFrame | None, delta_min: float, *, is_found: bool
) -> ScoreComponents:
    """Return the components for the (n,) flags `positive` and the frozen frame `chosen`.

    `delta_min` is the task's δ_min, and `is_found` is whether the attempt yielded the plane.
    """
    return ScoreComponents(
        finding=round(_score_finding(positive), 3) if is_found else 0,
        steadiness=round(_score_steadiness(positive), 3),
        choice=round(_score_choice(chosen, delta_min), 3) if chosen else None,
    )


def compute_attempt_score(components: ScoreComponents) -> float:
    """Return the product of `components`, from 0 to 1."""
    return round(
        components.finding
        * components.steadiness
        * (1 if components.choice is None else components.choice),
        3,
    )


def identify_fault(components: ScoreComponents) -> AttemptFault | None:
    """Return the main fault in `components`, or None.

    A poor choice of frame takes precedence over a slow or an unsteady search.
    """
    if not components.finding:
        return AttemptFault.NOT_FOUND
    if (
        components.choice is not None
        and components.choice < _FAULT_THRESHOLDS[AttemptFault.POOR_CHOICE]
    ):
        return AttemptFault.POOR_CHOICE
    values = {AttemptFault.SLOW: components.finding, AttemptFault.UNSTEADY: components.steadiness}
    worst = min(values, key=lambda fault: values[fault] / _FAULT_THRESHOLDS[fault])
    return worst if values[worst] < _FAULT_THRESHOLDS[worst] else None


def _score_finding(positive: BoolArray) -> float:
    """Return 6 / (6 + the seconds off the plane + a tenth of those on it beyond three)."""
    on_s, off_s = (np.count_nonzero(flags) / FRAME_RATE_HZ for flags in (positive, ~positive))
    return _CONFIG.half_score_time_s / (
        _CONFIG.half_score_time_s
        + off_s
        + _CONFIG.on_plane_time_weight * max(on_s - _CONFIG.free_on_plane_s, 0)
    )


def _score_steadiness(positive: BoolArray) -> float:
    """Return the best second's positive fraction × the square of that since first contact."""
    best_hold_fraction = (
        np.convolve(positive, np.ones(_CONFIG.hold_frame_count)).max() / _CONFIG.hold_frame_count
    )
    first_contact_index = find_first_sustained_index(
        positive, _CONFIG.contact_frame_count, _CONFIG.contact_frame_count
    )
    return float(best_hold_fraction * positive[first_contact_index:].mean() ** 2)


def _score_choice(chosen: ChosenFrame, delta_min: float) -> float:
    """Return 1 if `chosen` is positive or else 0.4, halved per `delta_min` beyond the first."""
    excess_delta = max((chosen.delta or 0) / delta_min - 1, 0)
    return float((1 if chosen.positive else _CONFIG.negative_choice_score) * 0.5**excess_delta)
