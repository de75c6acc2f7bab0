"""The commands that prepare a site's recordings for training. They need no torch."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from sonoskill.clips import expand_clip_path, open_clip
from sonoskill.errors import InputError
from sonoskill.process_settings import tune_for_frames
from sonoskill_clients.cli.options import (
    ClipsArgument,
    DeltaMinOption,
    DeviceOption,
    ModelsOption,
    create_progress_bar,
    print_error,
)
from sonoskill_models.inference.device import Device
from sonoskill_models.study.labelling.labels import LabellingMethod


def extract_clips(
    scans: Annotated[
        list[str], Argument(metavar="SCAN...", help="Each a video or a clip directory.")
    ],
    output_directory: Annotated[Path, Option("--out", metavar="DIR", help="For the clips.")],
    models: ModelsOption = None,
    device: DeviceOption = Device.AUTO,
) -> None:
    """Cut whole scans into redacted clips, one for each freeze on a plane. It resumes."""
    from sonoskill_models.inference.models import Models
    from sonoskill_models.study import extraction

    tune_for_frames()
    loaded_models, has_failed = Models(models, device), False
    with create_progress_bar() as bar:
        bar_id = bar.add_task("Reading", total=None)
        for scan in (clip for path in scans for clip in expand_clip_path(path)):
            try:
                clips, offset = extraction.extract(
                    scan, output_directory, loaded_models, progress=lambda: bar.advance(bar_id)
                )
            except InputError as error:
                has_failed = True
                print_error(scan, error)
                continue
            print(f"{scan}: {len(clips)} clips", *(f"\n  {clip}" for clip in clips))
            if offset and offset.is_confident:
                print(f"  motion moved {-offset.seconds:+.3f} s, confidence {offset.confidence}")
    raise typer.Exit(1 if has_failed else 0)


def synchronise_motion(
    clip: Annotated[Path, Argument(help="A clip or a whole scan.")],
    motion: Annotated[Path | None, Option(metavar="CSV", help="Its NGIMU export.")] = None,
) -> None:
    """Estimate a motion log's offset from its video, or a room's delay from its recording."""
    from sonoskill.clips import Clip
    from sonoskill.motion import Motion
    from sonoskill_models.batch import generate_clip_results
    from sonoskill_models.inference.models import Models
    from sonoskill_models.study.motion_sync import estimate_motion_offset

    with open_clip(clip, motion=motion) as opened_clip:
        if not len(opened_clip.motion.time_s):
            raise InputError(f"{clip} has no motion: give its sensors.csv with --motion")
        video = Clip(opened_clip.info, Motion(), opened_clip.frame_source)
        offset = estimate_motion_offset(generate_clip_results(video, Models()), opened_clip.motion)
    if offset is None or not offset.is_confident:
        confidence = offset.confidence if offset else 0
        raise InputError(
            f"no offset stands out (confidence {confidence:.2f}): it takes 20 s or so of scanning,"
            " with the probe turned in fits and starts"
        )
    print(
        'In clip.json, set "motion_offset_s":'
        f" {opened_clip.info.motion_offset_s + offset.seconds:.3f}"
    )
    print(f"Confidence: {offset.confidence:.2f}")
    if abs(offset.seconds) < 2:
        print(f"If a room recorded this, add {-offset.seconds:.3f} to its --motion-offset")


def label_clips(
    clips: ClipsArgument,
    method: Annotated[
        LabellingMethod, Option(help="similarity is the paper's, and needs annotations.")
    ] = LabellingMethod.OUTLINES,
    delta_min: DeltaMinOption = None,
) -> None:
    """Estimate every frame's error, into each clip's labels.json."""
    from sonoskill_models.study.labelling import pipeline

    with create_progress_bar() as bar:
        bar_id = bar.add_task("Comparing frames", total=None)
        result = pipeline.label(
            clips, method=method, delta_min=delta_min, progress=lambda: bar.advance(bar_id)
        )
    for path, message in result.refused.items():
        print_error(path, message)
    for task in dict.fromkeys(labels.task for labels in result.labels.values()):
        task_labels = [labels for labels in result.labels.values() if labels.task == task]
        flags = [frame.positive for labels in task_labels for frame in labels.frames.values()]
        print(
            f"{task.upper()}: {len(task_labels)} clips model-labelled by {method}; {sum(flags)} of"
            f" {len(flags)} frames have δ ≤ {task_labels[0].delta_min:g}."
            f" {result.regressions.get(task, '')}"
        )
    raise typer.Exit(1 if result.refused else 0)
