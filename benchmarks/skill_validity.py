"""Whether the scores follow simulated skill, and whether obeying the guidance pays.

python benchmarks/skill_validity.py [--volume HEAD.nii.gz] [--models BUNDLE]
"""

import tempfile
import time
from pathlib import Path

import numpy as np
import typer
from scipy.stats import spearmanr

from harness import print_heading, print_row
from sonoskill import Attempt, Frame, Models, ScanRecord, Scorer
from sonoskill.messages import GuidanceAction
from sonoskill.tasks import TASKS
from sonoskill_models.assessment.history import HistoryStore
from sonoskill_models.assessment.learning_curve import CompetenceCriteria
from sonoskill_models.assessment.reports.operator_report import render_operator_report
from sonoskill_models.simulation.geometry import Plane
from sonoskill_models.simulation.phantom import Phantom
from sonoskill_models.simulation.scan import SimulatedScan
from sonoskill_models.simulation.subject import Subject
from sonoskill_models.simulation.volume import HeadVolume

SKILLS = np.linspace(0.1, 0.95, 12)
_SLIDE_MM_S, _REACTION_S, _LOST_MM, _SEARCH_TIMEOUT_S = 8.0, 0.3, 26.0, 15


def benchmark_cohort(models: Models) -> list[Attempt]:
    """Print how the scores of `models` correlate with simulated skill; return the attempts.

    Twelve operators make ten scans each, cycling through the tasks. Each scan ends in a freeze.
    """
    means, attempts = [], []
    for operator, skill in enumerate(SKILLS):
        scores = []
        for number in range(10):
            seed = 7000 + 10 * operator + number
            part = Phantom(list(TASKS)[number % len(TASKS)], seed, width=320)
            scan, scorer = (
                SimulatedScan(part, np.random.default_rng(seed), skill=skill),
                Scorer(models),
            )
            frames = list(scan.frames())
            frames += [
                Frame(n, n / 30, frames[-1].pixels) for n in range(len(frames), len(frames) + 16)
            ]
            scan_attempts = [
                a for frame in frames for a in scorer.score(frame, scan.motion).attempts
            ]
            scan_attempts += scorer.finish()
            scores.append(np.mean([attempt.score for attempt in scan_attempts] or 0))
            attempts += scan_attempts
        means.append(np.mean(scores))
    print_heading("Simulated operators", "Spearman", "Three least skilled", "Three most skilled")
    print_row(
        float(spearmanr(SKILLS, means)[0]), float(np.mean(means[:3])), float(np.mean(means[-3:]))
    )
    return attempts


def measure_time_to_plane(models: Models, head: Subject, seed: int, *, obeys: bool) -> float:
    """Return the seconds that a simulated operator takes until `models` flag `head`'s plane.

    The probe starts in a direction drawn with `seed`, and reverses when the head is nearly out of
    view. With `obeys`, it also reverses at `go_back`. The reaction time is 0.3 s.
    """
    rng, scorer = np.random.default_rng(seed), Scorer(models)
    offset_mm, direction = rng.choice([-1, 1]) * rng.uniform(10, 17), rng.choice([-1, 1])
    next_turn_s, last_turn_s = None, -np.inf
    for number in range(30 * _SEARCH_TIMEOUT_S):
        time_s, tremor = number / 30, rng.normal(0, 0.1, 3)
        image = head.render_image(Plane(np.array([0, 0, offset_mm]) + tremor))
        task_score = scorer.score(Frame(number, time_s, image)).score.tasks["hc"]
        if task_score.guide is GuidanceAction.HOLD:
            break
        is_wrong = offset_mm * direction > _LOST_MM or (
            obeys and task_score.guide is GuidanceAction.GO_BACK
        )
        if is_wrong and next_turn_s is None and time_s - last_turn_s > 2 * _REACTION_S:
            next_turn_s = time_s + _REACTION_S
        if next_turn_s is not None and time_s >= next_turn_s:
            direction, next_turn_s, last_turn_s = -direction, None, time_s
        offset_mm += direction * _SLIDE_MM_S / 30
    return time_s


def benchmark_history(attempts: list[Attempt], titles: dict[str, str]) -> None:
    """Print the time to report on 100,000 attempts, copied from `attempts`, with `titles`."""
    print_heading("A history of 100,000 attempts", "Operators", "First report, s", "Next, s")
    for operators in (1, 50):
        with tempfile.TemporaryDirectory() as directory:
            history, times_s = HistoryStore(Path(directory)), []
            history.save_records(
                {
                    str(n): ScanRecord(
                        operator=f"op{n % operators}", attempts=attempts[n % 99 :][:5]
                    )
                    for n in range(20_000)
                }
            )
            for _ in range(2):
                started_s = time.perf_counter()
                render_operator_report(
                    history.load_attempts("op0", simulated=False), titles, CompetenceCriteria()
                )
                times_s.append(time.perf_counter() - started_s)
            print_row(operators, *times_s)


def main(volume: Path | None = None, models: Path | None = None) -> None:
    loaded_models = Models(models, "cpu")
    benchmark_history(benchmark_cohort(loaded_models), loaded_models.manifest.titles)
    heads = [
        HeadVolume(volume) if volume else Phantom("hc", 8000 + n, width=320) for n in range(30)
    ]
    print_heading("Seconds to the plane, over 30 searches", "", "Mean", "Longest")
    for label, obeys in (("Unguided", False), ("Obeying `guide`", True)):
        times_s = [
            measure_time_to_plane(loaded_models, head, n, obeys=obeys)
            for n, head in enumerate(heads)
        ]
        print_row(label, float(np.mean(times_s)), max(times_s))


if __name__ == "__main__":
    typer.run(main)
