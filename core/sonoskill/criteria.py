"""The criteria by which a stored image of a biometry plane is judged (Salomon et al. 2006)."""

from enum import StrEnum, auto

from sonoskill.tasks import AC, FL, HC


class Criterion(StrEnum):
    MAGNIFICATION_OK = auto()
    SYMMETRY_OK = auto()
    CSP_VISIBLE = auto()
    CEREBELLUM_ABSENT = auto()
    SHAPE_OK = auto()
    STOMACH_VISIBLE = auto()
    UMBILICAL_VEIN_VISIBLE = auto()
    KIDNEYS_ABSENT = auto()
    ANGLE_OK = auto()
    ENDS_VISIBLE = auto()


type Criteria = dict[Criterion, bool | None]
"""Whether an image meets each criterion of its task. None means unsure, and is no failure."""

CRITERION_TITLES = {
    Criterion.MAGNIFICATION_OK: "Magnified enough",
    Criterion.SYMMETRY_OK: "Symmetrical about the midline",
    Criterion.CSP_VISIBLE: "Cavum septi pellucidi seen",
    Criterion.CEREBELLUM_ABSENT: "No cerebellum",
    Criterion.SHAPE_OK: "Round section",
    Criterion.STOMACH_VISIBLE: "Stomach seen",
    Criterion.UMBILICAL_VEIN_VISIBLE: "Umbilical vein seen",
    Criterion.KIDNEYS_ABSENT: "No kidneys",
    Criterion.ANGLE_OK: "Under 45° from the horizontal",
    Criterion.ENDS_VISIBLE: "Both ends clear",
}

TASK_CRITERIA = {
    HC.name: (
        Criterion.MAGNIFICATION_OK,
        Criterion.SYMMETRY_OK,
        Criterion.CSP_VISIBLE,
        Criterion.CEREBELLUM_ABSENT,
    ),
    AC.name: (
        Criterion.MAGNIFICATION_OK,
        Criterion.SHAPE_OK,
        Criterion.STOMACH_VISIBLE,
        Criterion.UMBILICAL_VEIN_VISIBLE,
        Criterion.KIDNEYS_ABSENT,
    ),
    FL.name: (Criterion.MAGNIFICATION_OK, Criterion.ANGLE_OK, Criterion.ENDS_VISIBLE),
}
