"""Sections on and off the plane: sliced from a subject, or made by altering a still."""

from dataclasses import replace

import cv2
import numpy as np

from sonoskill.arrays import ImageArray
from sonoskill.criteria import Criterion
from sonoskill.ellipse import Ellipse
from sonoskill.segment import Segment
from sonoskill.tasks import HC, TASKS
from sonoskill_models.simulation.geometry import Plane, compute_rotation
from sonoskill_models.simulation.subject import MAX_TILT_DEG, Subject
from sonoskill_models.training.samples.example import (
    OFFSET_UNIT_MM,
    UNKNOWN,
    Example,
    compute_ramp,
    generate_smooth_noise,
)
from sonoskill_models.training.samples.stills import ViewClass


def sample_plane_at(offset_mm: float, tilt_deg: float, rng: np.random.Generator) -> Plane:
    """Return a plane at `offset_mm`, tilted by `tilt_deg` in a direction drawn from `rng`."""
    direction = rng.uniform(0, 2 * np.pi)
    axes = compute_rotation(tilt_deg * np.array([np.cos(direction), np.sin(direction), 0]))
    return Plane(axes[:, 2] * offset_mm, axes)


def sample_plane(rng: np.random.Generator, *, reach_mm: float) -> Plane:
    """Return a random plane within about 1.25 `reach_mm`, usually near the diagnostic plane."""
    offset = rng.normal(-0.05, 0.3) if rng.random() < 0.72 else rng.uniform(-1.25, 1.25)
    tilt = rng.uniform(0, 17) if rng.random() < 0.85 else rng.uniform(17, 75)
    return sample_plane_at(offset * reach_mm, tilt, rng)


def slice_subject(subject: Subject, plane: Plane) -> Example:
    """Return `subject` in `plane`, with soft labels that fall from 1 to 0 across each limit."""
    anatomy = subject.anatomy
    delta, delta_min = anatomy.compute_delta(plane), TASKS[anatomy.task].delta_min
    low, high = anatomy.accepted_offsets_mm
    outside_mm = max(low - plane.offset_mm, plane.offset_mm - high)
    fit = (
        compute_ramp(delta, 1.25 * delta_min, 0.75 * delta_min)
        * compute_ramp(outside_mm, 2.2, -0.2)
        * compute_ramp(plane.tilt_deg, MAX_TILT_DEG + 5, MAX_TILT_DEG - 4)
    )
    in_view = 1.0 if delta < 0.3 else 0.0 if delta > 0.6 else UNKNOWN
    # Only a head's landmarks say which side of the plane a section is on.
    is_head = anatomy.task == HC.name
    pose = (
        plane.offset_mm / OFFSET_UNIT_MM if is_head else UNKNOWN,
        plane.tilt_deg / 30,
        delta**0.5 * 4,
    )
    # A section that is clearly off the plane must not be classified as a standard view.
    off_plane_view = ViewClass.OTHER_BRAIN if is_head and delta < 0.5 else ViewClass.OTHER
    return Example(
        subject.render_image(plane),
        anatomy.task,
        in_view,
        fit,
        subject.compute_outline(plane) if delta < 0.4 else None,
        outline_weight=0.3 if plane.tilt_deg < 25 else 0.1,
        view=off_plane_view if delta > 0.06 else None,
        criteria={Criterion.CEREBELLUM_ABSENT: True} if is_head and fit > 0.9 else {},
        pose=pose if delta < 0.4 else (UNKNOWN, UNKNOWN, UNKNOWN),
    )


def transplant_region(
    host: ImageArray,
    target: Ellipse,
    donor: ImageArray,
    source: Ellipse,
    *,
    reach: float,
    opacity: float,
) -> ImageArray:
    """Return `host` with the region `source` of `donor` blended over the region `target`.

    The blend has `opacity`, from 0 to 1, and fades out at `reach` times the size of `target`.
    """
    height, width = host.shape
    graft = cv2.warpAffine(donor, source.map_onto(target), (width, height))
    mask: ImageArray = np.zeros(host.shape, np.float32)
    cv2.ellipse(mask, target.apply_scale(reach).to_rotated_rect(), (opacity,), cv2.FILLED)
    inside = mask > 0
    if not inside.any():
        return host
    graft = cv2.convertScaleAbs(graft, alpha=(host[inside].mean() + 1) / (graft[inside].mean() + 1))
    feather = round(0.16 * target.b) | 1
    mask = cv2.blur(mask, (feather, feather))
    return np.asarray(cv2.blendLinear(graft, host, mask, 1 - mask))


def deform_example(example: Example, rng: np.random.Generator) -> Example:
    """Return `example` with a small random elastic deformation, and a lower outline weight."""
    height, width = shape = example.pixels.shape
    x, y = np.meshgrid(np.arange(width, dtype=np.float32), np.arange(height, dtype=np.float32))
    dx, dy = (0.009 * width * generate_smooth_noise(rng, 7, shape) for _ in "xy")
    pixels = cv2.remap(example.pixels, x + dx, y + dy, cv2.INTER_LINEAR)
    return replace(example, pixels=pixels, outline_weight=0.3 * example.outline_weight)


def augment_brain_contrast(example: Example, rng: np.random.Generator) -> Example:
    """Return `example` with random contrast in the brain, which must not predict offset."""
    pixels = example.pixels.astype(np.float32)
    inner: ImageArray = np.zeros(pixels.shape, np.float32)
    cv2.ellipse(inner, example.region.apply_scale(0.82).to_rotated_rect(), (1,), cv2.FILLED)
    local_mean = cv2.blur(pixels, (17, 17))
    change = float(np.exp(rng.uniform(-0.9, 0.65)) - 1) * (pixels - local_mean)
    height, width = pixels.shape
    grain = rng.standard_normal((height, width // int(rng.integers(2, 6))), np.float32)
    change += float(rng.uniform(0, 0.2)) * local_mean * cv2.resize(grain, (width, height))
    augmented = pixels + cv2.blur(inner, (13, 13)) * change
    return replace(example, pixels=augmented.clip(0, 255).astype(np.uint8))


def truncate_femur(example: Example, rng: np.random.Generator) -> Example:
    """Return the femur `example` with a random part faded out, as if it left the scan plane."""
    assert isinstance(example.outline, Segment)
    retained_end, faded_end = rng.permutation(example.outline.ends)
    along, length = (faded_end - retained_end) / example.outline.size, example.outline.size
    visible_fraction, fade = rng.uniform(0.35, 0.72), rng.uniform(0.12, 0.4) * length
    height, width = example.pixels.shape
    x, y = np.arange(width)[None, :] - retained_end[0], np.arange(height)[:, None] - retained_end[1]
    beyond = (x * along[0] + y * along[1] - visible_fraction * length) / fade + 0.5
    aside = np.abs(x * along[1] - y * along[0]) / length
    mask = (beyond.clip(0, 1) * (3 - aside / 0.06).clip(0, 1)).astype(np.float32)
    from_above = np.roll(example.pixels, round(rng.uniform(0.13, 0.25) * length), axis=0)
    thigh = np.where(cv2.blur(from_above, (5, 5)) < example.pixels, from_above, example.pixels)
    return replace(
        example,
        pixels=cv2.blendLinear(thigh, example.pixels, mask, 1 - mask),
        fit=0.0,
        outline=Segment(*retained_end, *(retained_end + visible_fraction * length * along)),
        outline_weight=0.15,
        criteria={Criterion.ENDS_VISIBLE: False},
        criterion_weights={},
        view=None,
    )


def simulate_oblique_section(example: Example, tilt_deg: float, direction: float) -> Example:
    """Return an abdomen as a plane tilted by `tilt_deg` would cut it: stretched by 1 / cos(tilt).

    `direction` is that of the stretch, in radians.
    """
    stretch = 1 / np.cos(np.radians(tilt_deg))
    along = np.array([np.cos(direction), np.sin(direction)])
    linear = (np.eye(2) + (stretch - 1) * np.outer(along, along)) / stretch**0.7
    centre = example.region.centre
    height, width = example.pixels.shape
    section = example.apply_affine(
        np.column_stack([linear, centre - linear @ centre]), (width, height)
    )
    # A stretch that leaves the section round is undetectable, so its label is unknown.
    elongation = compute_ramp(section.region.a / section.region.b, 1.25, 1.45) * compute_ramp(
        stretch, 1.08, 1.2
    )
    return replace(
        section, fit=0.0 if elongation == 1 else 1 - elongation if elongation > 0.3 else UNKNOWN
    )
