"""The evaluation's report: one HTML page, with a CSV file for each table."""

from collections.abc import Sequence
from pathlib import Path

from sonoskill.frames import FRAME_RATE_HZ
from sonoskill_models.assessment.reports.charts import BLUE, ORANGE, ChartSeries, render_line_chart
from sonoskill_models.assessment.reports.rendering import write_page
from sonoskill_models.assessment.reports.table import Table
from sonoskill_models.study import tables
from sonoskill_models.study.labelling.labels import LabellingMethod
from sonoskill_models.study.preparation import Study

_MAX_CASE_COUNT = 3
_COLOURS = {"pos": ORANGE, "acc": BLUE}
_NO_MOTION_NOTE = (
    "Too few clips have motion, so there is no Table 2 and nothing here is about motion."
)
_OUTLINE_LABELS_NOTE = (
    "Labels come from the default network's outlines. They favour a classifier that shares its"
    " encoder, since both err on the same frames."
)


def write_report(studies: Sequence[Study], output_directory: Path) -> list[Table]:
    """Write the page and the CSV files into `output_directory`, and return the tables.

    The first of `studies` fills the paper's tables. Any other is only compared with it.
    """
    study, clips = studies[0], studies[0].clips
    candidate_tables = (
        *tables.build_paper_tables(study),
        tables.build_experience_table(study),
        tables.build_surrogate_table(clips),
    )
    report_tables = [table for table in candidate_tables if table and table.rows]
    if len(studies) > 1:
        report_tables.append(tables.build_architecture_table(studies))
    output_directory.mkdir(parents=True, exist_ok=True)
    predictions = tables.build_predictions_table(study)
    for table in (*report_tables, predictions):
        table.write_csv(output_directory)
    write_page(
        output_directory / "report.html",
        "evaluation.html",
        networks=study.architecture.name,
        clips=len(clips),
        simulated=sum(clip.info.simulated is not None for clip in clips),
        operators=len({clip.operator for clip in clips}),
        splits=study.splits,
        tables=report_tables,
        notes=[_NO_MOTION_NOTE] * (not study.has_motion)
        + [_OUTLINE_LABELS_NOTE] * any(clip.method is LabellingMethod.OUTLINES for clip in clips),
        cases=[case for task in study.tasks for case in _plot_cases(study, task)],
    )
    return [*report_tables, predictions]


def _plot_cases(study: Study, task: str) -> list[tuple[str, str]]:
    """Return Figure 2's (title, chart) pairs for `task`: one test clip for each operator."""
    experiment = study.get_experiments(task)[0]
    cases: dict[str, tuple[str, str]] = {}
    for clip, curves in zip(experiment.split.test, experiment.test_curves, strict=True):
        lines = [
            ChartSeries(
                f"{score}, {kind}",
                _COLOURS[score],
                curve.frames / FRAME_RATE_HZ,
                values,
                kind == "true",
            )
            for score, curve in curves.items()
            for kind, values in (("true", curve.true), ("predicted", curve.predicted))
            if len(values)
        ]
        diagnostic_s = clip.numbers.searchsorted(clip.info.diagnostic_frame or 0) / FRAME_RATE_HZ
        years = clip.info.years_of_experience
        title = f"{task.upper()}, {clip.operator}" + ("" if years is None else f", {years:g} years")
        title += f": the diagnostic frame is at {diagnostic_s:.1f} s"
        cases.setdefault(clip.operator, (title, render_line_chart(lines, "Seconds")))
    return list(cases.values())[:_MAX_CASE_COUNT]
