"""`extract` and `label` on simulated whole scans, against the truth.

python benchmarks/extraction.py DIRECTORY [--scans 12] [--volume HEAD.nii.gz --models BUNDLE]

DIRECTORY keeps the labelled clips, for `evaluate`. Give a bundle that has not seen that head.
"""

from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import typer

from harness import print_heading, print_row
from sonoskill import Models, extract
from sonoskill.clips import ClipMetadata
from sonoskill.clips.metadata import SimulationGroundTruth
from sonoskill.motion import Motion
from sonoskill.tasks import TASKS
from sonoskill_models.simulation.cohort import write_clip
from sonoskill_models.simulation.exam import SimulatedExam, create_fetus
from sonoskill_models.simulation.volume import HeadVolume
from sonoskill_models.study.labelling.comparison import compare_frames


def main(
    directory: Path, scans: int = 12, volume: Path | None = None, models: Path | None = None
) -> None:
    loaded_models, found_count, false_count, offset_errors_s = Models(models, "cpu"), 0, 0, []
    label_matches: dict[str, list[bool]] = {task: [] for task in TASKS}
    for number, skill in enumerate(np.linspace(0.1, 0.95, scans).tolist()):
        rng, parts = (
            np.random.default_rng([9, number]),
            create_fetus(21, 9000 + 3 * number, width=400),
        )
        parts[0] = HeadVolume(volume, width=400) if volume else parts[0]
        exam, clock_s = (
            SimulatedExam(parts, rng, skill=skill, screen=(800, 600)),
            rng.uniform(0, 4e3),
        )
        delta, acceptable = exam.get_ground_truth()
        truth = SimulationGroundTruth(delta=delta, acceptable=acceptable, operator_skill=skill)
        info = ClipMetadata(
            operator=f"op-{number}", years_of_experience=15 * skill**2, simulated=truth
        )
        with TemporaryDirectory() as temporary_directory:
            motion = Motion(exam.motion.time_s + clock_s, exam.motion.gyro_dps)
            write_clip(scan := Path(temporary_directory, "scan"), exam.frames(), motion, info)
            clips, offset = extract(scan, directory, loaded_models)
        offset_errors_s += [abs(offset.seconds - clock_s)] if offset and offset.is_confident else []
        segments_by_task = {visit.scan.subject.anatomy.task: visit for visit in exam.segments}
        for clip in (compare_frames(path, loaded_models) for path in clips):
            assert clip.info.simulated is not None
            true = np.array(clip.info.simulated.delta)
            visit = segments_by_task.pop(clip.task, None)
            is_correct = (
                visit and true[clip.info.diagnostic_frame] == delta[visit.freeze_frame_index]
            )
            found_count, false_count = (
                found_count + bool(is_correct),
                false_count + (not is_correct),
            )
            delta_min = TASKS[clip.task].delta_min
            label_matches[clip.task] += list(
                (np.array(clip.outlined or 1) <= delta_min) == (true <= delta_min)
            )
    print_heading(f"{scans} simulated scans", "", "Result")
    print_row("Freezes found, on the right frame", f"{found_count} of {scans * len(TASKS)}")
    print_row("False clips", false_count)
    print_row(
        "Motion placed",
        f"{len(offset_errors_s)} of {scans}, at worst {1000 * max(offset_errors_s):.0f} ms off",
    )
    for task, flags in label_matches.items():
        print_row(
            f"{task.upper()} labels that agree with the true δ, %", 100 * float(np.mean(flags))
        )


if __name__ == "__main__":
    typer.run(main)
