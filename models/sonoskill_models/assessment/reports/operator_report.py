"""An operator's learning curve, from video attempts. It names nobody else."""

from typing import NamedTuple

import numpy as np

from sonoskill_models.assessment.learning_curve import (
    CompetenceCriteria,
    LearningCurve,
    OperatorAttempts,
    compute_curves,
    count_frequent_faults,
)
from sonoskill_models.assessment.reports.charts import (
    BLUE,
    ORANGE,
    ChartSeries,
    build_level_series,
    render_line_chart,
)
from sonoskill_models.assessment.reports.rendering import render_page
from sonoskill_models.scoring.feedback_text import FaultFeedback

_CHART_WIDTH = 520


class TaskProgress(NamedTuple):
    title: str
    curve: LearningCurve
    score_chart: str
    cusum_chart: str


class LearningSummary(NamedTuple):
    attempts: OperatorAttempts
    pass_mark: CompetenceCriteria
    recent_count: int
    """The number of latest attempts over which `faults` are counted."""
    faults: list[tuple[FaultFeedback, int]]
    tasks: list[TaskProgress]


def summarise_learning(
    attempts: OperatorAttempts, titles: dict[str, str], pass_mark: CompetenceCriteria
) -> LearningSummary:
    """Return the faults and the charted curves of `attempts`. `titles` names each task."""
    tasks = [
        TaskProgress(titles.get(task, task), curve, *_render_charts(curve, pass_mark))
        for task, curve in compute_curves(attempts.rows, pass_mark, attempts.bundles).items()
    ]
    return LearningSummary(attempts, pass_mark, *count_frequent_faults(attempts.rows), tasks)


def render_operator_report(
    attempts: OperatorAttempts, titles: dict[str, str], pass_mark: CompetenceCriteria
) -> str:
    """Return the HTML page of `summarise_learning`."""
    return render_page("operator.html", learning=summarise_learning(attempts, titles, pass_mark))


def _render_charts(curve: LearningCurve, pass_mark: CompetenceCriteria) -> tuple[str, str]:
    attempt_numbers, cusum = np.arange(len(curve.cusum) + 1.0), np.append(0, curve.cusum)
    score_series = [
        ChartSeries("Score", ORANGE, curve.scans, curve.scores),
        build_level_series("Pass mark", pass_mark.score, np.array([0.0, curve.scans.max() + 1])),
    ]
    cusum_series = [
        ChartSeries("Evidence", BLUE, attempt_numbers, cusum),
        build_level_series("Competent", pass_mark.limit, attempt_numbers),
    ]
    y_max = float(np.ceil(max(cusum.max(), pass_mark.limit) * 1.05))
    return (
        render_line_chart(score_series, "Scan", width=_CHART_WIDTH),
        render_line_chart(cusum_series, "Attempt", y_max=y_max, width=_CHART_WIDTH),
    )
