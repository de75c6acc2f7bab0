"""Writing the audit's shareable reports, which hold no path, subject or ultrasound image."""

from collections import Counter
from pathlib import Path

from sonoskill.messages import AttemptFault
from sonoskill.planes import PlaneStatus
from sonoskill_models.assessment.audit import wording
from sonoskill_models.assessment.audit.attempt_statistics import (
    compute_attempt_statistics,
    get_metric,
)
from sonoskill_models.assessment.audit.csv_tables import build_tables
from sonoskill_models.assessment.audit.rates import MIN_SUBJECT_COUNT, Rate
from sonoskill_models.assessment.audit.rows import AttemptKind, AttemptRow
from sonoskill_models.assessment.audit.summary import (
    OPERATOR_FILE_PATTERN,
    AuditSummary,
    OperatorSummary,
    compute_scanner_rates,
)
from sonoskill_models.assessment.image_feedback import IMAGE_FEEDBACK, describe_view
from sonoskill_models.assessment.learning_curve import CompetenceCriteria, OperatorAttempts, Row
from sonoskill_models.assessment.reports.charts import render_bland_altman_plot
from sonoskill_models.assessment.reports.operator_report import summarise_learning
from sonoskill_models.assessment.reports.rendering import write_page
from sonoskill_models.inference.bundle import Bundle
from sonoskill_models.scoring.feedback_text import get_feedback_key

FILE_NAME = "report.html"


def write_reports(
    audit: AuditSummary,
    skipped_file_counts: Counter[str],
    bundle: Bundle,
    pass_mark: CompetenceCriteria,
    output_directory: Path,
) -> None:
    """Write the pages and tables of `audit`, replacing an earlier run's in `output_directory`.

    `skipped_file_counts` is the number of files that were not scored, by reason.
    """
    output_directory.mkdir(parents=True, exist_ok=True)
    for file in output_directory.iterdir():
        if OPERATOR_FILE_PATTERN.fullmatch(file.name):
            file.unlink()
    for table in build_tables(audit, bundle.identity):
        table.write_csv(output_directory)
    context = {
        "audit": audit,
        "bundle": bundle,
        "titles": bundle.manifest.titles,
        "wording": wording,
        "feedback": IMAGE_FEEDBACK,
        "describe_view": describe_view,
        "target_rate": 1 - pass_mark.acceptable_failures,
        "min_subject_count": MIN_SUBJECT_COUNT,
        "compute_rate": Rate.from_rows,
        "compute_scanner_rates": compute_scanner_rates,
        "compute_attempt_statistics": compute_attempt_statistics,
        "get_metric": get_metric,
        "render_bland_altman_plot": render_bland_altman_plot,
        "PlaneStatus": PlaneStatus,
        "AttemptKind": AttemptKind,
    }
    for operator in audit.operators:
        attempts = _collect_attempts(operator)
        write_page(
            output_directory / operator.file_name,
            "audit_operator.html",
            operator=operator,
            learning=summarise_learning(attempts, bundle.manifest.titles, pass_mark),
            **context,
        )
    write_page(
        output_directory / FILE_NAME,
        "audit.html",
        skipped_file_counts=skipped_file_counts,
        **context,
    )


def _collect_attempts(operator: OperatorSummary) -> OperatorAttempts:
    """Return the video rows of `operator` for the learning curve, oldest first.

    The order within a day is unknown, so the low scores come last. Any other order could show
    competence that the true order would not.
    """
    rows = sorted(operator.video_rows, key=lambda row: (str(row.clip.date or ""), -_get_score(row)))
    exam_numbers: dict[str, int] = {}
    curve_rows: list[Row] = [
        (
            exam_numbers.setdefault(row.exam_code, len(exam_numbers)),
            row.task,
            _get_score(row),
            get_feedback_key(row.attempt.fault, row.attempt.chosen)
            if row.attempt
            else AttemptFault.NOT_FOUND,
        )
        for row in rows
    ]
    dates = [str(row.clip.date) for row in rows if row.clip.date]
    date_range = min(dates, default=None), max(dates, default=None)
    return OperatorAttempts(
        operator.name, operator.is_simulated, len(exam_numbers), date_range, curve_rows
    )


def _get_score(row: AttemptRow) -> float:
    return get_metric(row, "score") or 0.0
