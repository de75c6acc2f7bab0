"""The audit's shareable CSV tables."""

from sonoskill_models.assessment.audit.attempt_statistics import (
    METRICS,
    compute_attempt_statistics,
    get_metric,
)
from sonoskill_models.assessment.audit.rows import AttemptKind, ExamRows, PlaneRow
from sonoskill_models.assessment.audit.summary import AuditSummary
from sonoskill_models.assessment.reports.table import Cell, Table


def build_tables(audit: AuditSummary, bundle_identity: str) -> list[Table]:
    """Return the tables of `audit`, which was scored by the models `bundle_identity`."""
    return [
        _build_exam_table(audit),
        _build_rate_table(audit),
        _build_agreement_table(audit),
        _build_operator_table(audit, bundle_identity),
        _build_attempt_table(audit),
    ]


def _build_exam_table(audit: AuditSummary) -> Table:
    columns = ["exam", "operator", "date", "task", "status", "failed_criteria", "size_mm"]
    columns += ["reported_mm", "hint", "repeats_disagree", "model_status", "clip", "scanner"]
    columns += ["age_weeks", "weight_g", "known_age_weeks", "other_views", "simulated"]
    rows = [_list_exam_cells(exam, row) for exam in audit.exams for row in exam.planes.values()]
    return Table("exams", "Exams", columns, rows)


def _list_exam_cells(exam: ExamRows, row: PlaneRow) -> list[Cell]:
    record, image = row.exam.record, None if row.is_overruled else row.plane.best_image
    age, weight = exam.biometry.ages_weeks.get(row.task), exam.biometry.weight_g
    return [
        *(row.exam.code, row.operator, str(exam.date or ""), row.task, row.status),
        " ".join(image.failed_criteria if image else ()),
        *(row.size_mm, row.reported_mm, image.hint if image else None),
        *(row.plane.repeats_disagree, row.plane.status, row.clip.code if row.clip else None),
        *(row.scanner, age.value if age else None, weight.value if weight else None),
        *(record.gestational_age_weeks, " ".join(record.other_views), record.simulated),
    ]


def _build_rate_table(audit: AuditSummary) -> Table:
    columns = ["operator", "task", "criterion", "met", "judged", "subjects", "rate", "rate_low"]
    columns += ["rate_high", "department_rate", "previous_rate", "p_value"]
    rows: list[list[Cell]] = [
        [
            *(operator.name, task, line.metric, *line.rate, line.rate.value, *line.rate.interval),
            line.department.value,
            line.previous.value if line.previous.total_count else None,
            line.comparison.p_value if line.comparison else None,
        ]
        for operator in audit.operators
        for task, plane in operator.planes.items()
        for line in plane.lines.values()
        if line.rate.total_count
    ]
    return Table("rates", "Pass rates", columns, rows)


def _build_agreement_table(audit: AuditSummary) -> Table:
    columns = ["operator", "task", "pairs", "bias_mm", "limit_low_mm", "limit_high_mm"]
    columns += ["bias_percent", "limit_low_percent", "limit_high_percent", "mean_z_score"]
    rows = []
    for operator in audit.operators:
        for task, plane in operator.planes.items():
            if agreement := plane.agreement:
                cells: list[Cell] = [operator.name, task, len(agreement.pairs_mm)]
                for sample in (agreement.difference_mm, agreement.difference_percent):
                    cells += [sample.mean, *(sample.limits or [None] * 2)] if sample else [None] * 3
                rows.append([*cells, agreement.z_score.mean if agreement.z_score else None])
    return Table("agreement", "Agreement", columns, rows)


def _build_operator_table(audit: AuditSummary, bundle_identity: str) -> Table:
    estimates = [f"{name}{end}" for name in (*METRICS, "trend") for end in ("", "_low", "_high")]
    columns = ["operator", "task", "years_of_experience", "subjects", "attempts", "compared"]
    columns += [*estimates, "bundle", "clips", "clips_without_attempt"]
    trailing_cells: dict[str, list[Cell]] = {
        operator.name: [
            bundle_identity,
            len(operator.clips),
            sum(not clip.attempts and not clip.stills for clip in operator.clips),
        ]
        for operator in audit.operators
    }
    statistics = compute_attempt_statistics(audit.attempt_rows)
    rows: list[list[Cell]] = [
        [
            *(item.operator, item.task, item.years_of_experience, item.subject_count),
            sum(row.kind is not AttemptKind.NOTHING_FOUND for row in item.rows),
            item.is_comparable,
            *(
                cell
                for value in (*item.metrics.values(), item.trend)
                for cell in value or [None] * 3
            ),
            *trailing_cells[item.operator],
        ]
        for item in statistics
    ]
    for name in sorted(trailing_cells.keys() - {item.operator for item in statistics}):
        rows.append(
            [name, None, None, 0, 0, False, *[None] * len(estimates), *trailing_cells[name]]
        )
    return Table("operators", "Operators", columns, rows)


def _build_attempt_table(audit: AuditSummary) -> Table:
    columns = ["clip", "operator", "date", "task", "start_s", "end_s", *METRICS, "kind", "exam"]
    rows: list[list[Cell]] = [
        [
            *(row.clip.code, row.operator, str(row.clip.date or ""), row.task),
            *((row.attempt.start, row.attempt.end) if row.attempt else (None, None)),
            *(get_metric(row, metric) for metric in METRICS),
            *(row.kind, row.exam_code),
        ]
        for row in audit.attempt_rows
    ]
    return Table("attempts", "Attempts", columns, rows)
