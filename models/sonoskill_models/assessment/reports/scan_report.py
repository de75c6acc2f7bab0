"""The summary page of a scan, a clip or an exam: planes, sizes, growth and each attempt."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from sonoskill.clips import Clip
from sonoskill.messages import Score
from sonoskill.record import ScanRecord
from sonoskill_models.assessment.attempt_snapshots import attach_snapshots, draw_snapshot
from sonoskill_models.assessment.image_feedback import IMAGE_FEEDBACK, describe_view
from sonoskill_models.assessment.reports.charts import (
    BLUE,
    GREEN,
    ORANGE,
    ChartSeries,
    render_line_chart,
)
from sonoskill_models.assessment.reports.rendering import render_page
from sonoskill_models.batch import ProgressCallback, create_record_builder, generate_clip_results
from sonoskill_models.inference.bundle import Bundle
from sonoskill_models.inference.models import Models
from sonoskill_models.scorer import FrameResult

type _TimelineSample = tuple[float, bool, float | None, float | None]
"""A frame's time in seconds, its flag, `pos` and `acc`."""


@dataclass
class ScanReport:
    record: ScanRecord
    attempt_jpegs: Sequence[Mapping[str, bytes]]
    """The `best` and `chosen` images of each of the record's attempts."""
    still_jpegs: Sequence[bytes] = ()
    """The image of each of the record's stills."""
    label: str | None = None
    timelines: dict[str, str] = field(default_factory=dict)
    """A chart for each attempted task."""
    error: str | None = None


def render_scan_reports(reports: Sequence[ScanReport], bundle: Bundle) -> str:
    """Return one self-contained HTML page with `reports`, which `bundle` scored."""
    return render_page(
        "scans.html",
        bundle=bundle,
        reports=reports,
        feedback=IMAGE_FEEDBACK,
        describe_view=describe_view,
    )


def build_scan_report(
    clip: Clip, models: Models, *, thread_count: int | None, on_frame: ProgressCallback
) -> ScanReport:
    """Score `clip`, calling `on_frame` after each frame, and return its report."""
    builder, attempt_jpegs, last_frame = create_record_builder(clip, models), [], None
    samples: dict[str, list[_TimelineSample]] = {task: [] for task in models.manifest.tasks}
    for item in attach_snapshots(
        generate_clip_results(clip, models, threads=thread_count, progress=on_frame)
    ):
        if isinstance(item, FrameResult):
            builder.add_message((last_frame := item).score)
            for task, task_samples in samples.items():
                task_samples.append(_get_timeline_sample(item.score, task))
        else:
            builder.add_message(item[0])
            attempt_jpegs.append(item[1])
    record = builder.record
    attempted_tasks = dict.fromkeys(attempt.task for attempt in record.attempts)
    return ScanReport(
        record,
        attempt_jpegs if record.attempts else [],
        [draw_snapshot(last_frame, still.task) for still in record.stills if last_frame],
        timelines={task: _render_timeline(samples[task]) for task in attempted_tasks},
    )


def merge_scan_reports(exam_record: ScanRecord, reports: Sequence[ScanReport]) -> ScanReport:
    """Return the report of `exam_record`, which merges the records of `reports` in that order."""
    return ScanReport(
        exam_record,
        [jpegs for report in reports for jpegs in report.attempt_jpegs],
        [jpeg for report in reports for jpeg in report.still_jpegs],
    )


def _get_timeline_sample(score: Score, task: str) -> _TimelineSample:
    task_score = score.tasks[task]
    return score.time, task_score.positive, task_score.skill.pos, task_score.skill.acc


def _render_timeline(samples: Sequence[_TimelineSample]) -> str:
    time_s, positive, pos, acc = np.array(samples, float).T
    series = [
        ChartSeries("Fit to measure", GREEN, time_s, positive, filled=True),
        ChartSeries("Plane score (pos)", ORANGE, time_s, pos),
        ChartSeries("Flag accuracy (acc)", BLUE, time_s, acc, dashed=True),
    ]
    return render_line_chart(series, "Seconds")
