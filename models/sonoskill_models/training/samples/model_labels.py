"""The model-labelled views and criteria of the public images, which ship in `training/labels`."""

from functools import cache
from pathlib import Path

from sonoskill.criteria import Criterion
from sonoskill_models.training.samples.dataset_files import read_rows

_LABEL_DIRECTORY = Path(__file__).parents[1] / "labels"


@cache
def load_view_labels() -> dict[str, str]:
    """Return the view of each FETAL_PLANES_DB still that is published as `Other`, by its stem."""
    return {row["image"]: row["view"] for row in read_rows(_LABEL_DIRECTORY / "views.csv")}


@cache
def load_criterion_labels() -> dict[str, dict[Criterion, bool]]:
    """Return whether each labelled image meets each criterion, by its stem."""
    return {
        row["image"]: {name: row[name] == "1" for name in Criterion if row.get(name)}
        for path in sorted(_LABEL_DIRECTORY.glob("*_criteria.csv"))
        for row in read_rows(path)
    }
