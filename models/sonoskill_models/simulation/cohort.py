"""A simulated study: operators of different skill, each scanning subjects of their own."""

import datetime
from collections.abc import Iterator, Sequence
from itertools import chain
from pathlib import Path

import numpy as np

from sonoskill.clips import ClipMetadata, ClipWriter
from sonoskill.clips.metadata import SimulationGroundTruth
from sonoskill.errors import InputError
from sonoskill.frames import Frame
from sonoskill.motion import Motion
from sonoskill.tasks import HC
from sonoskill_models.simulation.exam import SimulatedExam, create_fetus
from sonoskill_models.simulation.phantom import Phantom
from sonoskill_models.simulation.probe import ProbeMotionStyle
from sonoskill_models.simulation.scan import SimulatedScan
from sonoskill_models.simulation.subject import Subject

_ANNOTATED_FRAME_COUNT = 16
_FIRST_DAY = datetime.date(2026, 1, 5)


def simulate_cohort(
    output_directory: Path,
    *,
    clips: int,
    operators: int,
    tasks: Sequence[str],
    volumes: Sequence[Subject] = (),
    skill: float | None = None,
    style: ProbeMotionStyle = ProbeMotionStyle.SEARCH,
    duration_s: float | None = None,
    width: int = 640,
    seed: int = 0,
    whole: bool = False,
) -> Iterator[Path]:
    """Write `clips` clip directories into `output_directory`, yielding each when complete.

    The clips cycle through `operators` operators, and each operator through `tasks`. Heads are
    sliced from `volumes` if there are any; every other clip has its own phantom, `width` pixels
    wide. `skill`, from 0 to 1, overrides every operator's. `style` and `duration_s` describe each
    search, and `seed` determines the output. With `whole`, each clip is an exam of all `tasks`,
    with no annotations and an offset IMU clock.

    Raise `InputError` if a clip directory exists or a task has no phantom.
    """
    directories = [output_directory / f"clip-{clip_index:04d}" for clip_index in range(clips)]
    if existing := [directory for directory in directories if directory.exists()]:
        raise InputError(f"{existing[0]} already exists: simulate into a new directory")
    skills = np.random.default_rng(seed).permutation(np.linspace(0.1, 0.95, operators))
    for clip_index, directory in enumerate(directories):
        rng = np.random.default_rng([seed, clip_index])
        round_index, operator = divmod(clip_index, operators)
        operator_skill = (
            skill if skill is not None else float(skills[operator]) if operators > 1 else 0.7
        )
        task, phantom_seed = (
            tasks[(round_index + operator) % len(tasks)],
            int(rng.integers(10**6, 10**9)),
        )
        head = volumes[operator % len(volumes)] if volumes else None
        simulation: SimulatedScan | SimulatedExam
        if whole:
            phantoms = create_fetus(rng.uniform(20, 23), phantom_seed, width=width)
            parts = [head if head and p.anatomy.task == HC.name else p for p in phantoms]
            parts = [part for part in parts if part.anatomy.task in tasks]
            styles = [style] * len(parts)
            simulation = SimulatedExam(
                parts, rng, skill=operator_skill, styles=styles, duration_s=duration_s
            )
            motion = Motion(
                simulation.motion.time_s + rng.uniform(100, 5000), simulation.motion.gyro_dps
            )
            truth = SimulationGroundTruth(
                source=type(simulation).__name__, operator_skill=operator_skill
            )
            truth.delta, truth.acceptable = simulation.get_ground_truth()
            metadata = ClipMetadata(subject=phantoms[0].name, simulated=truth)
        else:
            subject = head if head and task == HC.name else Phantom(task, phantom_seed, width=width)
            simulation = SimulatedScan(
                subject, rng, skill=operator_skill, style=style, duration_s=duration_s
            )
            motion, metadata = simulation.motion, build_clip_metadata(simulation, rng)
        metadata.operator = f"operator-{operator + 1:02d}"
        metadata.years_of_experience = round(15 * operator_skill**2, 1)
        metadata.date = _FIRST_DAY + datetime.timedelta(weeks=round_index, days=operator % 5)
        write_clip(directory, simulation.frames(), motion, metadata)
        yield directory


def build_clip_metadata(scan: SimulatedScan, rng: np.random.Generator) -> ClipMetadata:
    """Return the `clip.json` of `scan`, annotated on the diagnostic frame and a sample by `rng`."""
    subject, diagnostic = scan.subject, scan.diagnostic_frame
    sampled_frames = rng.permutation(len(scan.planes))[:_ANNOTATED_FRAME_COUNT].tolist()
    annotated = [] if diagnostic is None else sorted({diagnostic, *sampled_frames})
    outlines = {frame: subject.compute_outline(scan.planes[frame]) for frame in annotated}
    return ClipMetadata(
        task=subject.anatomy.task,
        subject=subject.name,
        mm_per_px=subject.geometry.mm_per_px,
        diagnostic_frame=diagnostic,
        annotations={frame: outline for frame, outline in outlines.items() if outline},
        simulated=SimulationGroundTruth(
            source=type(subject).__name__,
            operator_skill=scan.skill,
            delta=scan.delta.round(5).tolist(),
            acceptable=scan.acceptable.tolist(),
        ),
    )


def write_clip(
    directory: Path, frames: Iterator[Frame], motion: Motion, metadata: ClipMetadata
) -> None:
    """Write `frames`, `motion` and `metadata` into `directory` as a clip with lossy video."""
    first_frame = next(frames)
    with ClipWriter(directory, metadata, first_frame.pixels, lossless=False) as writer:
        writer.add_motion(motion.rows)
        for frame in chain([first_frame], frames):
            writer.add_frame(frame.time_s, frame.pixels)
