"""Labelling of a directory of clips."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from sonoskill.clips import find_clips
from sonoskill.errors import InputError
from sonoskill.tasks import get_delta_min
from sonoskill_models.inference.models import Models
from sonoskill_models.study.labelling import labels
from sonoskill_models.study.labelling.comparison import (
    DiagnosticFrameComparison,
    SimilarityFunction,
    compare_frames,
)
from sonoskill_models.study.labelling.labels import FrameLabel, LabellingMethod, Labels

_Estimator = Callable[[DiagnosticFrameComparison], Sequence[float]]


@dataclass
class LabellingResult:
    labels: dict[Path, Labels] = field(default_factory=dict)
    refused: dict[Path, str] = field(default_factory=dict)
    """The error message of each rejected clip. Its old labels may be stale, so they are deleted."""
    regressions: dict[str, str] = field(default_factory=dict)
    """A sentence on the accuracy of each task's regression."""


def label(
    clips: Path | str,
    *,
    method: LabellingMethod | str = LabellingMethod.OUTLINES,
    delta_min: float | None = None,
    progress: Callable[[], object] = lambda: None,
) -> LabellingResult:
    """Write `labels.json`, with every frame's δ, into each clip directory under `clips`.

    >>> label("clips").refused

    The `method` `outlines` needs no annotation. `similarity` is the paper's regression: it needs
    annotations and the `train` extra, and works for any task. An annotation always overrides an
    estimate. A frame is positive if δ ≤ `delta_min`, which defaults to the task's value. `progress`
    is called after each clip. Raise `InputError` if there are no clips.
    """
    method, paths, models, result = (
        LabellingMethod(method),
        find_clips(Path(clips)),
        Models(),
        LabellingResult(),
    )
    if not paths:
        raise InputError(f"{clips} holds no clips")
    compute_similarities: SimilarityFunction | None = None
    if method is LabellingMethod.SIMILARITY:
        from sonoskill_models.study.labelling.similarity import compute_similarities

    by_task = defaultdict(list)
    for path in paths:
        try:
            if not path.is_dir():
                raise InputError("cut it into clips with `sonoskill extract`")
            comparison = compare_frames(path, models, compute_similarities)
            by_task[comparison.task].append(comparison)
        except InputError as error:
            result.refused[path] = str(error)
        progress()
    for task, comparisons in by_task.items():
        try:
            estimate_deltas = (
                _fit_regression(task, comparisons, result)
                if compute_similarities
                else _get_outline_estimates
            )
        except InputError as error:
            result.refused |= {comparison.path: str(error) for comparison in comparisons}
            continue
        for comparison in comparisons:
            try:
                result.labels[comparison.path] = _merge_labels(
                    comparison,
                    estimate_deltas(comparison),
                    method,
                    delta_min or get_delta_min(task),
                )
                result.labels[comparison.path].write(comparison.path)
            except InputError as error:
                result.refused[comparison.path] = str(error)
    for path in filter(Path.is_dir, result.refused):
        (path / labels.FILE_NAME).unlink(missing_ok=True)
    return result


def _get_outline_estimates(comparison: DiagnosticFrameComparison) -> list[float]:
    if comparison.outlined is None:
        raise InputError(
            "its diagnostic frame is not outlined; annotate some clips and use --method similarity"
        )
    return comparison.outlined


def _fit_regression(
    task: str, comparisons: Sequence[DiagnosticFrameComparison], result: LabellingResult
) -> _Estimator:
    from sonoskill_models.study.labelling.surrogate import fit_surrogate

    surrogate = fit_surrogate(task, comparisons)
    result.regressions[task] = (
        f"Fitted on {surrogate.frame_count} annotated frames of {surrogate.clip_count} clips."
        f" RMSE of δ on held-out clips {surrogate.held_out_rmse:.4f}"
        f" (a constant: {surrogate.constant_rmse:.4f})."
    )
    return surrogate.estimate_deltas


def _merge_labels(
    clip: DiagnosticFrameComparison,
    estimates: Sequence[float],
    method: LabellingMethod,
    delta_min: float,
) -> Labels:
    frames = {}
    for frame, estimate in zip(clip.frames, estimates, strict=True):
        default_delta = 0 if frame == clip.info.diagnostic_frame else estimate
        delta = round(clip.annotated.get(frame, default_delta), 6)
        frames[frame] = FrameLabel(
            delta=delta,
            annotated=frame in clip.annotated,
            estimate=round(estimate, 6),
            positive=delta <= delta_min,
        )
    return Labels(method=method, task=clip.task, delta_min=delta_min, frames=frames)
