"""The private page on which a reviewer sees each exam's images and overrules verdicts."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from sonoskill.criteria import CRITERION_TITLES
from sonoskill.planes import PlaneImage, PlaneStatus
from sonoskill_models.assessment.audit import overrides as override_file
from sonoskill_models.assessment.audit import result_cache
from sonoskill_models.assessment.audit.overrides import Overrides
from sonoskill_models.assessment.audit.rows import ExamRows, PlaneRow
from sonoskill_models.assessment.clip_result import ClipResult
from sonoskill_models.assessment.image_feedback import IMAGE_FEEDBACK, describe_view
from sonoskill_models.assessment.reports.rendering import write_page

FILE_NAME = "review.html"


class Thumbnail(NamedTuple):
    clip: ClipResult
    task: str
    """Empty for an image of none of the planes."""
    url: str | None
    """None if the clip shows no ultrasound image."""
    image: PlaneImage | None


def write_review_page(
    exams: Sequence[ExamRows],
    overrides: Overrides,
    titles: dict[str, str],
    private_directory: Path,
) -> None:
    """Write the page for `exams` in `private_directory`, with the model's failures first.

    The page embeds all of `overrides`, so that saving keeps those of exams that it does not show.
    """
    write_page(
        private_directory / FILE_NAME,
        "review.html",
        exams=sorted(exams, key=_rank_exam),
        overrides={f"{exam},{task}": status for (exam, task), status in overrides.items()},
        override_file=override_file,
        titles=titles,
        criterion_titles=CRITERION_TITLES,
        feedback=IMAGE_FEEDBACK,
        describe_view=describe_view,
        PlaneStatus=PlaneStatus,
        get_best_thumbnail=_get_best_thumbnail,
        list_other_thumbnails=_list_other_thumbnails,
    )


def _rank_exam(exam: ExamRows) -> tuple[int, int]:
    statuses = [row.plane.status for row in exam.planes.values()]
    return -statuses.count(PlaneStatus.FAIL), -statuses.count(PlaneStatus.MISSING)


def _build_thumbnail(clip: ClipResult, task: str) -> Thumbnail:
    file_name = clip.image_files.get(task)
    url = f"{result_cache.DIRECTORY_NAME}/{file_name}" if file_name else None
    images = [image for image in clip.list_images() if image.task == task]
    return Thumbnail(clip, task, url, min(images, key=lambda image: image.rank, default=None))


def _get_best_thumbnail(row: PlaneRow) -> Thumbnail | None:
    return _build_thumbnail(row.clip, row.task) if row.clip else None


def _list_other_thumbnails(exam: ExamRows) -> list[Thumbnail]:
    """Return the images of `exam` that are not the best of a plane."""
    return [
        _build_thumbnail(clip, task)
        for clip in exam.exam.clips
        for task in clip.image_files or [""]
        if task not in exam.planes or exam.planes[task].clip is not clip
    ]
