"""The decision on a frame's pixel aspect, which is a pixel's width over its height on the scanner.

A screen that a recorder drew 4/3 too wide has a stretch of 4/3 and a pixel aspect of 3/4.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

from sonoskill.framing import LetteringReading, ScaleProblem

ScreenSize = tuple[int, int]
"""The width and height of the grabber's frames, in pixels."""

_SCREEN_SHAPES = (5 / 4, 4 / 3, 16 / 10, 16 / 9)


@dataclass(frozen=True)
class AspectConfig:
    """Limits on the logarithm of a ratio, except for the slopes."""

    proof_tolerance: float = 0.025
    """Lettering this close to square, or to a known stretch, proves it."""
    min_alternative_distance: float = 0.05
    """A stretch is corrected only if the lettering is this far from every other known one."""
    conflict_tolerance: float = 0.04
    """Lettering further than this from a declared or checked stretch contradicts it."""
    max_proof_slope: float = 0.007
    min_conflict_slope: float = 0.014
    screen_shape_tolerance: float = 0.012


ASPECT_CONFIG = AspectConfig()


class AspectVerdict(NamedTuple):
    stretch: float = 1
    """The factor by which the frame's width is divided to make its pixels square."""
    problem: ScaleProblem | None = None
    """Why the horizontal scale is unknown, or None if it is known."""


def decide_stretch(
    lettering: LetteringReading | None, screen: ScreenSize, expected_stretch: float | None
) -> AspectVerdict:
    """Return the stretch that the evidence supports for frames of size `screen`.

    `expected_stretch` comes from a file's header or a room's check. It holds unless `lettering`
    contradicts it. Without it, `lettering` must prove square pixels or a known stretch.
    """
    if expected_stretch is not None:
        is_contradicted = contradicts_stretch(lettering, expected_stretch)
        return AspectVerdict(expected_stretch, ScaleProblem.CONFLICT if is_contradicted else None)
    if proves_stretch(lettering, 1):
        return AspectVerdict()
    candidates = [
        stretch
        for stretch in list_known_stretches(screen)
        if lettering
        and compute_log_distance(lettering.stretch, stretch)
        < ASPECT_CONFIG.min_alternative_distance
    ]
    if len(candidates) == 1 and proves_stretch(lettering, candidates[0]):
        return AspectVerdict(candidates[0])
    return AspectVerdict(problem=ScaleProblem.UNKNOWN_ASPECT)


def list_known_stretches(screen: ScreenSize) -> list[float]:
    """Return 1 and, if `screen` has a standard shape, its stretch from each of the other three."""
    shape = min(
        _SCREEN_SHAPES, key=lambda shape: compute_log_distance(shape, screen[0] / screen[1])
    )
    if compute_log_distance(shape, screen[0] / screen[1]) > ASPECT_CONFIG.screen_shape_tolerance:
        return [1]
    return [shape / original_shape for original_shape in _SCREEN_SHAPES]


def proves_stretch(lettering: LetteringReading | None, stretch: float) -> bool:
    """Return whether `lettering` is level and has that `stretch`."""
    return (
        lettering is not None
        and abs(lettering.slope) <= ASPECT_CONFIG.max_proof_slope
        and compute_log_distance(lettering.stretch, stretch) <= ASPECT_CONFIG.proof_tolerance
    )


def contradicts_stretch(lettering: LetteringReading | None, stretch: float) -> bool:
    """Return whether `lettering` clearly slopes, or clearly has another `stretch`."""
    return lettering is not None and (
        abs(lettering.slope) >= ASPECT_CONFIG.min_conflict_slope
        or compute_log_distance(lettering.stretch, stretch) > ASPECT_CONFIG.conflict_tolerance
    )


def compute_log_distance(first: float, second: float) -> float:
    """Return |ln(first / second)|, which is the relative difference if it is small."""
    return abs(math.log(first / second))
