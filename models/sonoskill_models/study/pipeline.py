"""Training and evaluating on a site's labelled clips. Both resume if they are interrupted."""

import logging
import shutil
from pathlib import Path

from sonoskill.errors import InputError
from sonoskill_models.assessment.reports.table import Cell, Table
from sonoskill_models.study import table_metrics
from sonoskill_models.study.options import (
    DEFAULT_HYPERPARAMETERS,
    DEFAULT_STEP_COUNT,
    Hyperparameters,
    PaperOptions,
)
from sonoskill_models.study.preparation import prepare_studies
from sonoskill_models.study.report import write_report
from sonoskill_models.study.site_bundle import write_bundle

Rows = list[dict[str, Cell]]

log = logging.getLogger(__name__)


def train(
    clips: Path | str,
    out: Path | str,
    *,
    models: Path | str | None = None,
    paper: PaperOptions | None = None,
    choices: Hyperparameters = DEFAULT_HYPERPARAMETERS,
    steps: int = DEFAULT_STEP_COUNT,
    seed: int = 0,
) -> Rows:
    """Train on the labelled `clips`, write a bundle to `out`, and return its test metrics.

    >>> train("clips", "bundle", models="sononet")

    By default the default networks are fine-tuned. With `paper`, the paper's networks are trained.
    With `models`, that bundle's task model stays fixed and gets a skill predictor. `choices` holds
    the hyperparameters, `steps` is the number of batches for each network, and `seed` sets the
    split and the batches.

    Raise `InputError` if `out` is not a new or empty directory, if both `models` and `paper` are
    given, or if the clips cannot be split or have only one class.
    """
    out = Path(out)
    if out.exists() and (out.is_file() or any(out.iterdir())):
        raise InputError(f"{out} already exists: name a new directory for the bundle")
    if models and paper:
        raise InputError("`models` and `paper` each select the task model: give only one")
    work_directory, bundle = _create_work_directory(out), Path(models) if models else None
    (study,) = prepare_studies(
        Path(clips), [paper], work_directory, models=bundle, splits=1, steps=steps, seed=seed
    )
    experiments = {task: study.get_experiments(task, choices)[0] for task in study.tasks}
    write_bundle(experiments, work_directory, out)
    columns = [
        "Task",
        "Test clips",
        "Simulated",
        *table_metrics.FLAG_COLUMNS,
        "Score",
        *table_metrics.SKILL_COLUMNS,
    ]
    rows: list[list[Cell]] = [
        [
            *(
                task,
                len(experiment.split.test),
                sum(c.info.simulated is not None for c in experiment.split.test),
            ),
            *(
                *table_metrics.compute_flag_cells(experiment),
                score,
                *table_metrics.compute_skill_cells([experiment], score),
            ),
        ]
        for task, experiment in experiments.items()
        for score in table_metrics.SCORES
    ]
    shutil.rmtree(work_directory)
    return Table("test", "Test", columns, rows).to_records()


def evaluate(
    clips: Path | str,
    out: Path | str,
    *,
    models: Path | str | None = None,
    paper: PaperOptions | None = None,
    compare: PaperOptions | bool = False,
    steps: int = DEFAULT_STEP_COUNT,
    seed: int = 0,
) -> dict[str, Rows]:
    """Write the paper's tables and Figure 2 into `out`, and return each table by its file name.

    >>> pandas.DataFrame(evaluate("clips", "evaluation")["predictions"])

    `clips`, `models`, `paper`, `steps` and `seed` are as for `train`. `compare` adds a table of
    both architectures, and may give the paper's options. Raise `InputError` if the clips cannot be
    split or have only one class.
    """
    out, paper_options = Path(out), compare if isinstance(compare, PaperOptions) else PaperOptions()
    families = [paper, None if paper else paper_options][: 2 if compare else 1]
    work_directory, bundle = _create_work_directory(out), Path(models) if models else None
    studies = prepare_studies(
        Path(clips), families, work_directory, models=bundle, splits=2, steps=steps, seed=seed
    )
    tables = write_report(studies, out)
    shutil.rmtree(work_directory)
    return {table.name: table.to_records() for table in tables}


def _create_work_directory(output_path: Path) -> Path:
    """Create a directory beside `output_path`, with mode 700 because it holds frames."""
    work_directory = output_path.resolve().with_name(
        f".{output_path.resolve().name}.sonoskill-work"
    )
    work_directory.mkdir(mode=0o700, parents=True, exist_ok=True)
    log.info("checkpoints are in %s until this finishes", work_directory)
    return work_directory
