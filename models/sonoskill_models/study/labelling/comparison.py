"""Comparing each frame of a clip with its diagnostic plane."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from sonoskill.arrays import FloatArray, ImageArray
from sonoskill.clips import Clip, ClipMetadata, open_clip
from sonoskill.errors import InputError
from sonoskill.images import downsample_image
from sonoskill.messages import FrameState, Score
from sonoskill.shapes import compute_delta
from sonoskill_models.batch import generate_clip_results
from sonoskill_models.inference.models import Models
from sonoskill_models.scorer import FrameResult, Scorer
from sonoskill_models.screen.zoom import search_zoom

_ZOOM_CHECK_FRAMES = 3

SimilarityFunction = Callable[[FrameResult, FrameResult], FloatArray]


@dataclass(frozen=True)
class DiagnosticFrameComparison:
    path: Path
    info: ClipMetadata
    task: str
    frames: list[int]
    """The numbers of the frames that were compared: those with an ultrasound image."""
    outlined: list[float] | None
    """Each frame's δ from its outline, or 1 without one. None if the diagnostic frame has none."""
    similarities: FloatArray
    """(frames, 5) similarity measures, or empty if they were not requested."""
    annotated: dict[int, float]
    """The δ of each annotated frame, by frame number."""


def compare_frames(
    path: Path, models: Models, compute_similarities: SimilarityFunction | None = None
) -> DiagnosticFrameComparison:
    """Compare each frame of the clip at `path` with its diagnostic frame, using `models`.

    `compute_similarities`, if given, is called for each frame. Raise `InputError` if the diagnostic
    frame or the task is missing, an annotation is out of range, or the zoom changes without a
    scale.
    """
    with open_clip(path) as opened_clip:
        info = opened_clip.info
        clip = Clip(
            info.model_copy(update={"task": None}), opened_clip.motion, opened_clip.frame_source
        )
        diagnostic = _score_diagnostic_frame(clip, models)
        task = info.task or _infer_task(diagnostic.score)
        sizes: dict[int, float | None] = {}
        zooms, rows, frame_count = {}, [], 0
        for result in _score_at_constant_zoom(clip, models, diagnostic.score):
            frame_count += 1
            if result.score.state is not FrameState.NO_SIGNAL:
                number, task_score = result.score.frame, result.score.tasks.get(task)
                zooms[number] = _compute_zoom_factor(result.score, diagnostic.score)
                sizes[number] = (
                    task_score.size_px * zooms[number]
                    if task_score and task_score.size_px
                    else None
                )
                rows += [compute_similarities(result, diagnostic)] if compute_similarities else []
    if (last := max(info.annotations, default=0)) >= frame_count:
        raise InputError(f"frame {last} is annotated, but the clip has {frame_count} frames")
    reference = sizes[diagnostic.score.frame]
    outlined = (
        [compute_delta(size, reference) if size else 1 for size in sizes.values()]
        if reference
        else None
    )
    annotated_sizes = {n: outline.size * zooms.get(n, 1) for n, outline in info.annotations.items()}
    annotated_reference = annotated_sizes.get(diagnostic.score.frame, reference)
    if annotated_sizes and not annotated_reference:
        raise InputError(f"annotate its diagnostic frame too: {diagnostic.score.frame}")
    annotated = {
        n: compute_delta(size, annotated_reference or 1) for n, size in annotated_sizes.items()
    }
    return DiagnosticFrameComparison(
        path, info, task, list(sizes), outlined, np.array(rows), annotated
    )


def _compute_zoom_factor(score: Score, diagnostic: Score) -> float:
    """Return the factor from the pixels of `score`'s frame to those of `diagnostic`'s."""
    scales = score.scale, diagnostic.scale
    return scales[0].mm_per_px / scales[1].mm_per_px if scales[0] and scales[1] else 1


def _score_at_constant_zoom(clip: Clip, models: Models, diagnostic: Score) -> Iterator[FrameResult]:
    """Yield each frame's result. Raise `InputError` at a zoom change with no known scale."""
    current: tuple[ImageArray, Score] | None = None
    for result in generate_clip_results(clip, models):
        if not isinstance(result, FrameResult):
            continue
        score, canvas = result.score, result.preprocessed.canvas
        if canvas is not None and result.prediction and score.frame % _ZOOM_CHECK_FRAMES == 0:
            previous, current = current, (downsample_image(canvas, 2), score)
            has_scales = previous and previous[1].scale and score.scale and diagnostic.scale
            is_resized = score.crop[2:] != diagnostic.crop[2:]
            if previous and not has_scales and (is_resized or search_zoom(previous[0], current[0])):
                raise InputError(
                    f"the zoom changes at about {score.time:.1f} s;"
                    " cut the clip so that it keeps the diagnostic frame's zoom"
                )
        yield result


def _score_diagnostic_frame(clip: Clip, models: Models) -> FrameResult:
    frame_number = clip.info.diagnostic_frame
    if frame_number is None:
        raise InputError(
            "it has no diagnostic frame; cut a whole scan with `sonoskill extract`, or set"
            " diagnostic_frame in its clip.json to the number of the frame that was measured"
        )
    scorer = Scorer(models, clip.info)
    # The crop depends on earlier frames, so they are preprocessed too.
    preprocessed_frame = next(
        (s for s in map(scorer.preprocess_frame, clip.frames()) if s.frame.number == frame_number),
        None,
    )
    if preprocessed_frame is None:
        raise InputError(
            f"diagnostic_frame is {frame_number}, past the clip's end; frames count from 0"
        )
    result = scorer.update_scan_state(
        preprocessed_frame, scorer.run_task_model(preprocessed_frame), clip.motion
    )
    if result.score.state is FrameState.NO_SIGNAL:
        raise InputError(f"the diagnostic frame, {frame_number}, shows no ultrasound image")
    return result


def _infer_task(diagnostic: Score) -> str:
    """Return the one task in view in `diagnostic`, for a clip whose metadata has no task."""
    in_view = [task for task, score in diagnostic.tasks.items() if score.in_view]
    positive_tasks = [task for task in in_view if diagnostic.tasks[task].positive]
    if len(positive_tasks or in_view) != 1:
        raise InputError("its diagnostic frame shows no one anatomy; set task in its clip.json")
    return (positive_tasks or in_view)[0]
