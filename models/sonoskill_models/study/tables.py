"""The tables of Wang et al., from a site's clips."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np

from sonoskill_models.assessment import statistics
from sonoskill_models.assessment.reports.table import Table
from sonoskill_models.study.cache import CachedClip
from sonoskill_models.study.experiment import Experiment
from sonoskill_models.study.options import Hyperparameters
from sonoskill_models.study.preparation import Study
from sonoskill_models.study.table_metrics import (
    FLAG_COLUMNS,
    SCORES,
    SKILL_COLUMNS,
    Row,
    compute_comparison_cells,
    compute_flag_cells,
    compute_flag_metrics,
    compute_rank_cells,
    compute_skill_cells,
)
from sonoskill_models.training.skill_spec import Modality

DELTAS = (0.01, 0.02, 0.03, 0.04)
TAUS = ((1, 15), (4, 30), (8, 60), (16, 120))


def build_paper_tables(study: Study) -> Iterator[Table]:
    """Yield Tables 1 to 5 of `study`. Raise `InputError` if the defaults cannot be trained."""
    for task in study.tasks:  # Fail early if the default hyperparameters cannot be trained.
        for experiment in study.get_experiments(task):
            _ = experiment.predictor
    by_delta: list[tuple[Row, Experiment]] = [
        ([task.upper(), experiment.split.name, delta], experiment)
        for task in study.tasks
        for delta in DELTAS
        for experiment in study.get_experiments(task, Hyperparameters(delta_min=delta))
    ]
    yield Table(
        "table-1",
        "Table 1. The task model as δ_min varies",
        ["Task", "Split", "δ_min", *FLAG_COLUMNS],
        [[*key, *compute_flag_cells(experiment)] for key, experiment in by_delta],
    )
    yield Table(
        "table-2",
        "Table 2. The skill predictor by modality",
        ["Task", "Score", "Modality", *SKILL_COLUMNS, "p against both"],
        [
            [
                task.upper(),
                score,
                modality,
                *compute_comparison_cells(study, task, score, Hyperparameters(modality=modality)),
            ]
            for task in study.tasks
            for score in SCORES
            for modality in (Modality.BOTH, Modality.MOTION, Modality.VIDEO)
            if study.has_motion
        ],
    )
    yield Table(
        "table-3",
        "Table 3. Predicting acc at cut-offs set for a specificity on validation clips",
        ["Task", "Split", "Aim", "Cut-off", "Test specificity", *SKILL_COLUMNS],
        [
            [
                *(task.upper(), experiment.split.name, target_specificity, experiment.spec.cut_off),
                *(compute_flag_cells(experiment)[2], *compute_skill_cells([experiment], "acc")),
            ]
            for task in study.tasks
            for target_specificity in (0.8, 0.9)
            for experiment in study.get_experiments(
                task, Hyperparameters(specificity=target_specificity)
            )
        ],
    )
    yield Table(
        "table-4",
        "Table 4. The skill predictor as τ varies",
        ["Task", "Score", "τ", *SKILL_COLUMNS, "p against default τ"],
        [
            [
                task.upper(),
                score,
                taus[column],
                *compute_comparison_cells(study, task, score, Hyperparameters(None, None, *taus)),
            ]
            for task in study.tasks
            for column, score in enumerate(SCORES)
            for taus in TAUS
        ],
    )
    yield Table(
        "table-5",
        "Table 5. The skill predictor as δ_min varies",
        ["Task", "Split", "δ_min", "Score", *SKILL_COLUMNS],
        [
            [*key, score, *compute_skill_cells([experiment], score)]
            for score in SCORES
            for key, experiment in by_delta
        ],
    )


def build_architecture_table(studies: Sequence[Study]) -> Table:
    """Compare `studies`. Balanced accuracy is the task model's, so both scores share it."""
    rows: list[Row] = []
    for task in studies[0].tasks:
        for study in studies:
            experiments = study.get_experiments(task)
            flags = [
                np.concatenate(part)
                for part in zip(*(e.test_flags for e in experiments), strict=True)
            ]
            key: Row = [
                task.upper(),
                study.architecture.name,
                statistics.compute_balanced_accuracy(*flags),
            ]
            rows += [[*key, score, *compute_skill_cells(experiments, score)] for score in SCORES]
    columns = ["Task", "Networks", "Balanced accuracy", "Score", *SKILL_COLUMNS]
    return Table("networks", "Both families of networks, at the default settings", columns, rows)


def build_surrogate_table(clips: Sequence[CachedClip]) -> Table | None:
    """Compare the estimated δ of `clips` with the true δ. Return None if none is simulated."""
    rows: list[Row] = []
    for task in dict.fromkeys(clip.task for clip in clips):
        pairs = [
            (np.array(clip.info.simulated.delta)[clip.numbers], clip.estimate)
            for clip in clips
            if clip.task == task and clip.info.simulated and clip.info.simulated.delta
        ]
        if not pairs:
            continue
        true, estimate = (np.concatenate(column) for column in zip(*pairs, strict=True))
        rows += [
            [
                *(task.upper(), delta, statistics.compute_rmse(true, estimate), float(true.std())),
                *(statistics.compute_correlation(true, estimate), float(np.mean(true <= delta))),
                *compute_flag_metrics(true <= delta, estimate <= delta),
            ]
            for delta in DELTAS
        ]
    columns = ["Task", "δ_min", "RMSE of δ", "SD of δ", "PCC", "Truly positive", *FLAG_COLUMNS]
    return Table("labels", "The labels against the true δ", columns, rows) if rows else None


def build_predictions_table(study: Study) -> Table:
    """Return the true and predicted scores of every frame of `study`'s test clips."""
    rows: list[Row] = [
        [task, experiment.split.name, clip.name, clip.operator, score, *values]
        for task in study.tasks
        for experiment in study.get_experiments(task)
        for clip, curves in zip(experiment.split.test, experiment.test_curves, strict=True)
        for score, curve in curves.items()
        for values in zip(
            *(part.tolist() for part in (clip.numbers[curve.frames], curve.true, curve.predicted)),
            strict=True,
        )
    ]
    columns = ["task", "split", "clip", "operator", "score", "frame", "true", "predicted"]
    return Table("predictions", "Predictions", columns, rows)


def build_experience_table(study: Study) -> Table | None:
    """Correlate the mean scores of `study`'s test operators with their years of experience.

    The correlation is Spearman's. Return None if no clip gives the years.
    """
    rows: list[Row] = []
    for task in study.tasks:
        for score in SCORES:
            by_operator = defaultdict(list)
            for experiment in study.get_experiments(task):
                for clip, curves in zip(experiment.split.test, experiment.test_curves, strict=True):
                    years, curve = clip.info.years_of_experience, curves[score]
                    if years is not None and len(curve.true):
                        means = np.array([years, curve.true.mean(), curve.predicted.mean()])
                        by_operator[clip.operator].append(means)
            if by_operator:
                years, true, predicted = np.array([np.mean(v, 0) for v in by_operator.values()]).T
                correlations = [
                    *compute_rank_cells(years, true),
                    *compute_rank_cells(years, predicted),
                ]
                rows.append([task.upper(), score, len(years), *correlations])
    columns = [
        "Task",
        "Score",
        "Operators",
        "True: Spearman",
        "p",
        "Predicted: Spearman",
        "p of that",
    ]
    return (
        Table("experience", "Test operators' mean scores against their years", columns, rows)
        if rows
        else None
    )
