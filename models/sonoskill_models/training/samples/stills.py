"""The public still images, read from their published layouts."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from enum import StrEnum, auto
from pathlib import Path

import numpy as np

from sonoskill.arrays import FloatArray, ImageArray
from sonoskill.criteria import Criterion
from sonoskill.ellipse import Ellipse
from sonoskill.segment import Segment
from sonoskill.shapes import Outline
from sonoskill.tasks import AC, FL, HC
from sonoskill_models.training.samples.dataset_files import (
    DatasetSplit,
    SplitAssigner,
    index_images,
    read_grey_image,
    read_optional_rows,
    read_rows,
)
from sonoskill_models.training.samples.model_labels import load_criterion_labels, load_view_labels


class ViewClass(StrEnum):
    """What a still shows. These are the views that the task model names."""

    THALAMIC = auto()
    VENTRICULAR = auto()
    CEREBELLAR = auto()
    OTHER_BRAIN = auto()
    ABDOMEN = auto()
    THORAX = auto()
    FEMUR = auto()
    CERVIX = auto()
    PROFILE = auto()
    OTHER = auto()
    OTHER_ORGAN = auto()
    KIDNEYS = auto()
    SPINE = auto()
    FACE = auto()
    OUTFLOW = auto()
    BLADDER = auto()
    EXTREMITY = auto()
    OTHER_LONG_BONE = auto()


STANDARD_PLANES = {
    ViewClass.THALAMIC: HC.name,
    ViewClass.VENTRICULAR: HC.name,
    ViewClass.ABDOMEN: AC.name,
    ViewClass.FEMUR: FL.name,
}
ANATOMY = {**STANDARD_PLANES, ViewClass.CEREBELLAR: HC.name, ViewClass.OTHER_BRAIN: HC.name}
OTHER_VIEWS = (
    ViewClass.CEREBELLAR,
    ViewClass.THORAX,
    ViewClass.CERVIX,
    ViewClass.PROFILE,
    ViewClass.KIDNEYS,
    ViewClass.SPINE,
    ViewClass.FACE,
    ViewClass.OUTFLOW,
    ViewClass.BLADDER,
    ViewClass.EXTREMITY,
    ViewClass.OTHER_LONG_BONE,
)
"""Standard views of a routine scan, on which none of the tasks is measured."""

_VALIDATION_ORGANS = ("busi_breast", "plus_phantom")
_PUBLISHED_VIEWS = {
    "Trans-thalamic": ViewClass.THALAMIC,
    "Trans-ventricular": ViewClass.VENTRICULAR,
    "Trans-cerebellum": ViewClass.CEREBELLAR,
    "Fetal brain": ViewClass.OTHER_BRAIN,
    "Fetal abdomen": ViewClass.ABDOMEN,
    "Fetal thorax": ViewClass.THORAX,
    "Fetal femur": ViewClass.FEMUR,
    "Maternal cervix": ViewClass.CERVIX,
}
_VIEW_CRITERIA = {
    ViewClass.THALAMIC: {Criterion.CEREBELLUM_ABSENT: True},
    ViewClass.VENTRICULAR: {Criterion.CEREBELLUM_ABSENT: True},
    ViewClass.CEREBELLAR: {Criterion.CEREBELLUM_ABSENT: False},
    ViewClass.ABDOMEN: {Criterion.KIDNEYS_ABSENT: True},
    ViewClass.KIDNEYS: {Criterion.KIDNEYS_ABSENT: False},
}
"""The criteria that follow from a still's view."""
_POSSIBLE_PLANE = "possible_plane"
_HEAD_LANDMARKS_TO_HC18 = 1.02
"""The head landmarks lie about 2% inside the outline that HC18's sonographers drew."""


@dataclass(frozen=True)
class Still:
    dataset: str
    path: Path
    subject: str
    split: DatasetSplit
    view: ViewClass
    outline: Outline | None = None
    circumference_mm: float | None = None
    criteria: dict[Criterion, bool] = field(default_factory=dict)
    cavum_centre: tuple[float, float] | None = None
    """The cavum septi pellucidi's x and y, as fractions of the image."""
    is_possible_plane: bool = False
    """Whether it is published as `Other`, but is model-labelled as one of the tasks' planes."""

    def read_image(self) -> ImageArray:
        """Return the grey image. Raise `InputError` if it is unreadable."""
        return read_grey_image(self.path)


def find_stills(data_directory: Path) -> list[Still]:
    """Return every still under `data_directory`. Raise `InputError` if a table is missing."""
    assigner = SplitAssigner(data_directory)
    return [
        *_find_hc18_stills(data_directory / "hc18", assigner),
        *_find_fetal_plane_stills(data_directory / "fetal_planes", assigner),
        *_find_profile_stills(data_directory / "sagittal", assigner),
        *_find_other_organ_stills(data_directory / "other_organs"),
    ]


def remove_corner_text(pixels: ImageArray) -> ImageArray:
    """Return `pixels` with black top corners, where a scanner's preset would reveal the anatomy."""
    height, width = pixels.shape
    redacted = pixels.copy()
    redacted[: round(0.24 * height), round(0.85 * width) :] = 0
    redacted[: round(0.12 * height), : round(0.14 * width)] = 0
    return redacted


def compute_ellipse_from_diameters(ends: FloatArray) -> Ellipse | None:
    """Return the ellipse of two diameters, whose `ends` are (2, 2, 2) in pixels.

    Its centre is where their perpendicular bisectors meet, since they need not cross midway. Return
    None if they are too short, too unequal or far from perpendicular.
    """
    spans, midpoints = ends[:, 1] - ends[:, 0], ends.mean(axis=1)
    lengths = np.linalg.norm(spans, axis=1)
    if lengths.min() < 40 or lengths.max() > 2 * lengths.min():
        return None
    if abs(spans[0] @ spans[1]) > 0.3 * lengths.prod():
        return None
    centre = np.linalg.solve(spans, (spans * midpoints).sum(axis=1))
    along = spans[0] / lengths[0]
    across = np.array([-along[1], along[0]])
    return Ellipse.from_axes(centre, np.column_stack([along, across]) * lengths / 2)


def _find_hc18_stills(directory: Path, assigner: SplitAssigner) -> Iterator[Still]:
    paths = index_images(directory / "training_set")
    for row in read_rows(directory / "training_set_pixel_size_and_HC.csv"):
        stem = Path(row["filename"]).stem
        if stem not in paths:
            continue
        annotation = read_grey_image(directory / "training_set" / f"{stem}_Annotation.png")
        yield Still(
            "hc18",
            paths[stem],
            *assigner.assign_image("hc18", stem, stem.split("_")[0]),
            ViewClass.THALAMIC,
            Ellipse.from_points(np.argwhere(annotation > 127)[:, ::-1].astype(float)),
            float(row["head circumference (mm)"]),
        )


def _find_fetal_plane_stills(directory: Path, assigner: SplitAssigner) -> Iterator[Still]:
    rows = read_rows(directory / "FETAL_PLANES_DB_data.csv", delimiter=";")
    paths = index_images(directory / "Images")
    outlines: dict[str, Outline] = {
        **_read_ellipses(directory / "landmarks/Abdomen.csv", ("tad", "apad"), 1),
        **_read_ellipses(directory / "landmarks/Head.csv", ("ofd", "bpd"), _HEAD_LANDMARKS_TO_HC18),
        **{
            stem: Segment(*ends.ravel().tolist())
            for stem, ends in _read_landmarks(directory / "landmarks/Femur.csv", ("fl",))
        },
    }
    cavum_centres = {
        row["image"]: (float(row["cx"]), float(row["cy"]))
        for row in read_optional_rows(directory / "structures.csv")
        if row["structure"] == "csp"
    }
    for row in rows:
        stem = row["Image_name"]
        if stem not in paths:
            continue
        label = load_view_labels().get(stem, "")
        view = _PUBLISHED_VIEWS.get(row["Brain_plane"]) or _PUBLISHED_VIEWS.get(row["Plane"])
        view = view or (ViewClass(label) if label in ViewClass else ViewClass.OTHER)
        criteria = _VIEW_CRITERIA.get(view, {}) | load_criterion_labels().get(stem, {})
        if cavum_centres and view is ViewClass.VENTRICULAR:
            criteria[Criterion.CSP_VISIBLE] = stem in cavum_centres
        yield Still(
            "fetal_planes",
            paths[stem],
            *assigner.assign_image("fetal_planes", stem, row["Patient_num"]),
            view,
            outlines.get(stem),
            criteria=criteria,
            cavum_centre=cavum_centres.get(stem),
            is_possible_plane=label == _POSSIBLE_PLANE,
        )


def _read_ellipses(path: Path, diameters: tuple[str, str], scale: float) -> dict[str, Ellipse]:
    landmarks = _read_landmarks(path, diameters)
    outlines = {stem: compute_ellipse_from_diameters(ends) for stem, ends in landmarks}
    return {stem: outline.apply_scale(scale) for stem, outline in outlines.items() if outline}


def _read_landmarks(path: Path, line_names: tuple[str, ...]) -> Iterator[tuple[str, FloatArray]]:
    """Yield each image's stem, with the (lines, 2, 2) ends of `line_names` in pixels."""
    columns = [f"{name}_{end}_{axis}" for name in line_names for end in "12" for axis in "xy"]
    for row in read_rows(path):
        ends = np.array([float(row[column] or "nan") for column in columns]).reshape(-1, 2, 2)
        if np.isfinite(ends).all():
            yield Path(row["image_name"]).stem, ends


def _find_other_organ_stills(directory: Path) -> Iterator[Still]:
    """Patients cannot be distinguished, so each set lies wholly in one split."""
    for subdirectory in sorted(directory.glob("*/")):
        is_validation = subdirectory.name in _VALIDATION_ORGANS
        split = DatasetSplit.VALIDATION if is_validation else DatasetSplit.TRAIN
        for stem, path in index_images(subdirectory).items():
            yield Still(subdirectory.name, path, stem, split, ViewClass.OTHER_ORGAN)


def _find_profile_stills(directory: Path, assigner: SplitAssigner) -> Iterator[Still]:
    for stem, path in index_images(directory).items():
        subject, split = assigner.assign_image("sagittal", stem, stem)
        yield Still("sagittal", path, subject, split, ViewClass.PROFILE)
