"""ACOUSLIC-AI: real video frames from blind sweeps through the fetal abdomen."""

import itertools
import statistics
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from sonoskill.criteria import Criterion
from sonoskill.ellipse import Ellipse
from sonoskill.shapes import compute_delta
from sonoskill_models.training.samples.dataset_files import (
    DatasetSplit,
    SplitAssigner,
    index_images,
    read_optional_rows,
)
from sonoskill_models.training.samples.model_labels import load_criterion_labels

DATASET = "acouslic"
MAX_HIDDEN_FRACTION = 0.22
"""With more of its ellipse outside the fan, a frame is not expected to be flagged."""


@dataclass(frozen=True)
class SweepFrame:
    path: Path
    case: str
    split: DatasetSplit
    frame_index: int
    is_optimal: bool
    """The readers' label. The other frames are suboptimal."""
    outline: Ellipse
    hidden_fraction: float
    diagnostic_size_px: float | None
    """b*: the median circumference of the case's optimal frames, if it has any."""
    criteria: dict[Criterion, bool]

    @property
    def delta(self) -> float | None:
        """δ of the readers' ellipse."""
        return self.diagnostic_size_px and compute_delta(self.outline.size, self.diagnostic_size_px)


def find_sweep_frames(data_directory: Path) -> list[SweepFrame]:
    """Return the sweep frames under `data_directory`, by case and index. They are optional."""
    rows = read_optional_rows(data_directory / DATASET / "ellipses.csv")
    rows.sort(key=lambda row: (row["case"], int(row["frame"])))
    paths, assigner = index_images(data_directory / DATASET), SplitAssigner(data_directory)
    outlines = [Ellipse(*(float(row[n]) for n in ("cx", "cy", "a", "b", "angle"))) for row in rows]
    optimal_sizes = defaultdict(list)
    for row, outline in zip(rows, outlines, strict=True):
        if row["label"] == "optimal":
            optimal_sizes[row["case"]].append(outline.size)
    diagnostic_sizes = {case: statistics.median(sizes) for case, sizes in optimal_sizes.items()}
    return [
        SweepFrame(
            paths[row["image"]],
            *assigner.assign_image(DATASET, row["image"], row["case"]),
            int(row["frame"]),
            row["label"] == "optimal",
            outline,
            float(row["hidden"]),
            diagnostic_sizes.get(row["case"]),
            load_criterion_labels().get(row["image"], {}),
        )
        for row, outline in zip(rows, outlines, strict=True)
        if row["image"] in paths
    ]


def split_into_runs(frames: Sequence[SweepFrame]) -> list[list[SweepFrame]]:
    """Return the runs of consecutive video frames among the sorted `frames`."""
    groups = itertools.groupby(
        enumerate(frames), key=lambda pair: (pair[1].case, pair[1].frame_index - pair[0])
    )
    return [[frame for _, frame in group] for _, group in groups]
