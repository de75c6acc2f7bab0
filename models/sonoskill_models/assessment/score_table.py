"""Scores as a table, with a row for each frame."""

from sonoskill.clips import Clip
from sonoskill.messages import Score
from sonoskill_models.batch import score_clip
from sonoskill_models.inference.manifest import Manifest
from sonoskill_models.inference.models import Models

_FRAME_FIELDS = ("frame", "time", "state", "motion")
_SKILL_FIELDS = ("pos", "pos_predicted", "acc")
_GUIDANCE_FIELDS = ("side", "guide", "angle_to_best_deg")


class ScoreColumns:
    def __init__(self, manifest: Manifest) -> None:
        self._fields = {
            task: ("probability", "positive", *spec.shape.size_names, "hint")
            for task, spec in manifest.tasks.items()
        }
        self.names = [
            *_FRAME_FIELDS,
            *(
                f"{task}_{name}"
                for task, fields in self._fields.items()
                for name in fields + _SKILL_FIELDS
            ),
            *("mm_per_px", "view_name"),
            *(f"{task}_{name}" for task in self._fields for name in _GUIDANCE_FIELDS),
        ]

    def build_row(self, score: Score) -> list[object]:
        """Return the cells of `score`, in the order of `names`."""
        row: list[object] = [getattr(score, name) for name in _FRAME_FIELDS]
        for task, fields in self._fields.items():
            row += [getattr(score.tasks[task], name) for name in fields]
            row += [getattr(score.tasks[task].skill, name) for name in _SKILL_FIELDS]
        row += [score.scale and score.scale.mm_per_px, score.view_name]
        return row + [
            getattr(score.tasks[t], name) for t in self._fields for name in _GUIDANCE_FIELDS
        ]


def score_table(clip: Clip, models: Models) -> list[dict[str, object]]:
    """Return a row for each frame of `clip`, with the columns of `score --format csv`.

    >>> with open_clip("scan.mp4") as clip:
    ...     frames = pandas.DataFrame(score_table(clip, Models()))
    """
    columns = ScoreColumns(models.manifest)
    scores = (message for message in score_clip(clip, models) if isinstance(message, Score))
    return [dict(zip(columns.names, columns.build_row(score), strict=True)) for score in scores]
