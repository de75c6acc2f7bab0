"""`sonoskill simulate`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from sonoskill.errors import InputError
from sonoskill.tasks import HC, TASKS
from sonoskill_clients.cli.options import SeedOption, create_progress_bar
from sonoskill_models.simulation.probe import ProbeMotionStyle


def simulate_clips(
    output_directory: Annotated[
        Path, Argument(metavar="OUT", help="The directory to write the clips into.")
    ],
    clips: Annotated[int, Option(min=1, max=100_000, help="How many.")] = 12,
    operators: Annotated[int, Option(min=1, help="They differ in skill, and take turns.")] = 6,
    task: Annotated[
        str | None,
        Option(help=f"One of {', '.join(TASKS)}.", show_default="all; heads with --volume"),
    ] = None,
    volume: Annotated[
        list[Path] | None,
        Option(metavar="NIFTI", help="Slice this real head in place of the phantom. Repeatable."),
    ] = None,
    skill: Annotated[
        float | None, Option(min=0, max=1, help="Everyone's, from 0 (novice) to 1 (expert).")
    ] = None,
    style: Annotated[
        ProbeMotionStyle, Option(help="How the probe moves.")
    ] = ProbeMotionStyle.SEARCH,
    seconds: Annotated[float | None, Option(min=1, max=600, show_default="6 to 12")] = None,
    width: Annotated[int, Option(min=160, max=2048, help="In pixels; a multiple of 8.")] = 640,
    seed: SeedOption = 0,
    whole: Annotated[
        bool, Option("--whole", help="Whole exams on a screen, with freezes and no annotation.")
    ] = False,
) -> None:
    """Write simulated clips, with the gyroscope and the true error of every frame."""
    from sonoskill_models.simulation.cohort import simulate_cohort

    if width % 8:
        raise InputError(f"--width must be a multiple of 8: got {width}")
    if task not in (None, *TASKS):
        raise InputError(f"--task must be one of {', '.join(TASKS)}: got '{task}'")
    if volume and task not in (None, HC.name):
        raise InputError(f"--volume takes heads, so it cannot go with --task {task}")
    volumes = []
    if volume:
        from sonoskill_models.simulation.volume import HeadVolume

        volumes = [HeadVolume(path, width=width) for path in volume]
    clip_directories = simulate_cohort(
        output_directory,
        clips=clips,
        operators=min(operators, clips),
        tasks=[task] if task else [HC.name] if volume else list(TASKS),
        volumes=volumes,
        skill=skill,
        style=style,
        duration_s=seconds,
        width=width,
        seed=seed,
        whole=whole,
    )
    with create_progress_bar() as bar:
        for clip_directory in bar.track(clip_directories, clips, description="Simulating"):
            print(clip_directory)
