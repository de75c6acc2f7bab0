"""A fetal head, trunk and thigh, built from ellipsoids. Later ones cover earlier."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from sonoskill.errors import InputError
from sonoskill.tasks import AC, FL, HC
from sonoskill_models.simulation.geometry import Ellipsoid, Plane, compute_rotation
from sonoskill_models.simulation.subject import TRUNK_REACH, Anatomy

FLUID, BONE = 0.015, 2.6
_CEREBELLAR_TILT_DEG = 35.0
_Triple = tuple[float, float, float]
_Part = tuple[_Triple, _Triple, float]
"""Centre and semi-axes, as fractions of the anatomy's own semi-axes, and echo strength."""


@dataclass(frozen=True)
class Organ:
    shape: Ellipsoid
    echo: float
    """Echo amplitude, where ordinary tissue is about 0.3."""


def _mirror_part(centre: _Triple, size: _Triple, echo: float) -> list[_Part]:
    """Return the part at `centre` and its mirror image across the midline."""
    x, y, z = centre
    return [((x, y, z), size, echo), ((x, -y, z), size, echo)]


_HEAD: list[_Part] = [
    ((0, 0, 0), (1.04, 1.05, 1.05), 0.35),  # scalp
    ((0, 0, 0), (1, 1, 1), BONE),
    ((0, 0, 0), (0.962, 0.948, 0.95), 0.13),  # brain
    *_mirror_part((0.05, 0.62, 0), (0.2, 0.035, 0.4), 0.55),  # Sylvian fissures
    *_mirror_part((0.45, 0.3, -0.22), (0.32, 0.13, 0.17), 0.03),  # lateral ventricles
    *_mirror_part((0.33, 0.31, -0.18), (0.22, 0.1, 0.14), 0.6),  # choroid plexus
    *_mirror_part((-0.5, 0.16, -0.1), (0.15, 0.06, 0.16), 0.03),  # anterior horns
    ((0.1, 0, 0.08), (0.3, 0.33, 0.26), 0.3),
    *_mirror_part((0.07, 0.13, 0.06), (0.21, 0.14, 0.22), 0.07),  # thalami
    ((0, 0, -0.15), (0.94, 0.016, 0.8), 0.95),  # falx
    ((-0.36, 0, -0.02), (0.12, 0.1, 0.2), 0.7),
    ((-0.36, 0, -0.02), (0.1, 0.07, 0.18), FLUID),  # cavum septi pellucidi
    ((0.66, 0, 0.42), (0.16, 0.3, 0.2), FLUID),  # cisterna magna
    *_mirror_part((0.48, 0.17, 0.42), (0.16, 0.2, 0.23), 0.6),
    *_mirror_part((0.48, 0.17, 0.42), (0.13, 0.16, 0.19), 0.16),  # cerebellum
    *_mirror_part((0.15, 0.38, 0.68), (0.25, 0.09, 0.16), BONE),  # petrous ridges
    *_mirror_part((-0.3, 0.3, 0.62), (0.07, 0.28, 0.14), BONE),  # sphenoid wings
    *_mirror_part((-0.62, 0.3, 0.7), (0.2, 0.23, 0.23), 1.2),
    *_mirror_part((-0.64, 0.3, 0.7), (0.16, 0.18, 0.18), FLUID),  # orbits
]

_TRUNK: list[_Part] = [
    ((0, 0, 0), (1, 1, 1), 0.75),  # skin
    ((0, 0, 0), (0.95, 0.95, 0.98), 0.16),
    ((0, 0, 0), (0.87, 0.87, 0.95), 0.3),  # liver
    *_mirror_part((0.15, 0.35, -0.48), (0.5, 0.36, 0.27), 0.5),  # lungs
    ((-0.25, 0.08, -0.42), (0.42, 0.38, 0.2), 0.55),
    *_mirror_part((-0.38, 0.16, -0.42), (0.2, 0.11, 0.15), FLUID),
    *_mirror_part((-0.06, 0.15, -0.42), (0.11, 0.12, 0.13), FLUID),  # heart
    ((-0.15, 0, 0.42), (0.55, 0.6, 0.24), 0.52),  # bowel
    *_mirror_part((0.45, 0.38, 0.36), (0.21, 0.2, 0.17), 0.15),
    *_mirror_part((0.45, 0.38, 0.36), (0.07, 0.05, 0.08), FLUID),  # kidneys
    ((-0.2, 0, 0.74), (0.24, 0.22, 0.12), FLUID),  # bladder
    ((0.05, 0.45, 0), (0.3, 0.2, 0.19), FLUID),  # stomach
    ((-0.33, -0.02, 0.01), (0.24, 0.06, 0.13), FLUID),
    ((-0.12, -0.15, 0), (0.07, 0.18, 0.12), FLUID),  # umbilical vein and portal sinus
    ((0.42, 0.08, 0), (0.06, 0.06, 0.8), FLUID),  # aorta
    ((0.6, 0, 0), (0.07, 0.08, 0.8), BONE),
    *_mirror_part((0.78, 0.13, 0), (0.07, 0.045, 0.6), BONE),  # spine
    *_mirror_part((0.15, 0.84, -0.1), (0.32, 0.035, 0.3), 1.6),  # ribs
]


_THIGH: list[_Part] = [
    ((0, 0.7, 0), (1.75, 5.6, 2), 0.55),  # skin
    ((0, 0.7, 0), (1.7, 5.1, 1.9), 0.2),  # muscle
    ((0, 0, 0), (1, 1, 1), BONE),
    ((0, 3.2, 0), (1.1, 0.25, 1.4), 0.45),  # fascia
    *[
        ((side * 0.91, 0, 0), (0.09, 1.5, 0.33), BONE) for side in (1, -1)
    ],  # the shaft's flared ends
    *[((side * 1.2, 0.4, 0), (0.17, 1.9, 0.4), 0.04) for side in (1, -1)],  # cartilage
]


class _BodyPartSpec(NamedTuple):
    parts: list[_Part]
    semi_axes_mm: _Triple
    """At about 22 weeks. The femur's third is mostly the thickness of the beam."""
    accepted_offsets_mm: tuple[float, float]
    max_rotation_deg: float
    reach: float
    size_ratio: _Triple = (1, 1, 1)
    """The whole part's size, as a multiple of what is measured."""


_BODY_PART_SPECS = {
    HC.name: _BodyPartSpec(_HEAD, (35, 27.5, 29), (-np.inf, 6), 20, 1),
    AC.name: _BodyPartSpec(_TRUNK, (29, 27.5, 58), (-8, 8), 50, TRUNK_REACH),
    FL.name: _BodyPartSpec(_THIGH, (19, 2.1, 9), (-4, 4), 22, 0.35, (1.7, 9, 2.5)),
}


def compute_cerebellar_plane(head: Anatomy) -> Plane:
    """The standard view through a phantom head's cavum, thalami and cerebellum."""
    occiput, _, base = head.surface.directions
    return Plane(axes=compute_rotation(_CEREBELLAR_TILT_DEG * np.cross(occiput, base)))


def build_body_part(
    task: str, rng: np.random.Generator, size_mm: float | None = None
) -> tuple[Anatomy, list[Organ]]:
    """Return the anatomy and organs of `task` in amniotic fluid, oriented at random by `rng`.

    `size_mm` is the measurement on the diagnostic plane. Raise `InputError` if `task` has no
    phantom.
    """
    if task not in _BODY_PART_SPECS:
        raise InputError(
            f"there is no phantom for '{task}': only for {', '.join(_BODY_PART_SPECS)}"
        )
    parts, semi_axes_mm, accepted_offsets_mm, max_rotation_deg, reach, size_ratio = (
        _BODY_PART_SPECS[task]
    )
    rotation_deg = rng.uniform(-max_rotation_deg, max_rotation_deg)
    size = np.array(semi_axes_mm) * rng.uniform(0.88, 1.1) * rng.uniform(0.96, 1.04, 3)
    if size_mm:
        size *= (
            size_mm
            / Anatomy(task, Ellipsoid(np.zeros(3), size), accepted_offsets_mm).diagnostic_size_mm
        )
    orientation = compute_rotation(np.array([0, 0, rotation_deg + 180 * rng.integers(2)]))

    full_size = size * size_ratio
    pool = Ellipsoid(
        rng.uniform(-7, 7, 3), full_size * rng.uniform([1.15, 0.95, 2], [1.8, 1.25, 3])
    )
    organs = [Organ(pool, FLUID)]
    for _ in range(5):  # Limbs and loops of cord.
        position = (
            rng.uniform([1.3, -0.6, -1], [1.7, 0.9, 1]) * full_size * [rng.choice([-1, 1]), 1, 1]
        )
        limb = Ellipsoid(
            position, rng.uniform([4, 4, 15], [8, 8, 35]), compute_rotation(rng.normal(0, 20, 3))
        )
        organs.append(Organ(limb, rng.uniform(0.2, 0.6)))
    for index, (centre, semi_axes, echo) in enumerate(parts):
        jitter = 0.0 if index < 3 else 1.0  # The first three make the measured outline.
        position = (np.array(centre) + jitter * rng.normal(0, 0.012, 3)) * size
        extent = np.array(semi_axes) * size * (1 + jitter * rng.uniform(-0.08, 0.08, 3))
        organs.append(Organ(Ellipsoid(orientation @ position, extent, orientation.T), echo))
    return Anatomy(
        task, Ellipsoid(np.zeros(3), size, orientation.T), accepted_offsets_mm, reach
    ), organs
