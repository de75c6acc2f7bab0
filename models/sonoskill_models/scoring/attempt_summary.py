"""The summary of an attempt's frame records, as an `Attempt` message."""

import statistics
from dataclasses import dataclass
from typing import Any

import numpy as np

from sonoskill.arrays import FloatArray
from sonoskill.frames import FRAME_RATE_HZ
from sonoskill.messages import Attempt, BestFrame, ChosenFrame, Measurement, Skill
from sonoskill.shapes import Shape
from sonoskill.tasks import DEFAULT_DELTA_MIN
from sonoskill_models.inference.bundle import Bundle
from sonoskill_models.inference.manifest import TaskSpec
from sonoskill_models.scoring.attempt_score import (
    compute_attempt_score,
    compute_score_components,
    find_first_sustained_index,
    identify_fault,
)
from sonoskill_models.scoring.feedback_text import format_debrief
from sonoskill_models.scoring.frame_records import FrameRecords, compute_relative_sizes
from sonoskill_models.scoring.measurement import (
    convert_to_last_scale,
    find_last_zoom_indices,
    has_agreeing_sizes,
    pool_sizes,
)
from sonoskill_models.scoring.motion_metrics import compute_motion_metrics


@dataclass(frozen=True)
class AttemptSummaryConfig:
    skill_frame_count: int = 12 * FRAME_RATE_HZ
    """The paper's clips are at most the last 12 s."""
    max_size_ratio: float = 1.1
    """No section exceeds the plane by this factor. Without a scale, a larger one is a zoom."""


_CONFIG = AttemptSummaryConfig()


def summarise_attempt(
    task: str, records: FrameRecords, held_record: np.void | None, bundle: Bundle
) -> Attempt:
    """Return the attempt at `task` that the non-empty `records` describe, scored by `bundle`.

    `held_record` is the frame on screen at the freeze, or None if there was no freeze.
    """
    spec, positive, times_s = bundle.manifest.tasks[task], records["positive"], records["time_s"]
    delta_min = spec.delta_min or DEFAULT_DELTA_MIN
    arrival_index, best_records = (
        find_first_sustained_index(positive),
        records[records["best_so_far"]],
    )
    positive_records = records[positive & np.isfinite(records["size_px"])]
    if 2 * positive_records["by_ruler"].sum() > len(
        positive_records
    ):  # Bright tissue can hide a ruler briefly.
        positive_records = positive_records[positive_records["by_ruler"]]
    measured = _compute_measurement(positive_records, spec) if len(positive_records) else None
    is_held_positive = held_record is not None and bool(held_record["positive"])
    chosen = (
        None
        if held_record is None
        else _create_chosen_frame(held_record, spec.shape, positive_records, measured)
    )
    is_found = arrival_index is not None or is_held_positive
    if measured and not is_found:
        is_found = has_agreeing_sizes(
            convert_to_last_scale(positive_records["size_px"], positive_records["mm_per_px"])[0]
        )
    parts = compute_score_components(positive, chosen, delta_min, is_found=is_found)
    fault = identify_fault(parts)
    pos, pos_predicted, acc = map(
        _compute_known_mean, records["skill"][-_CONFIG.skill_frame_count :].T
    )
    window = records[-bundle.manifest.tau_acc :]
    return Attempt(
        task=task,
        start=times_s[0],
        end=times_s[-1],
        frames=len(records),
        reached=arrival_index is not None,
        time_to_plane_s=None
        if arrival_index is None
        else round(times_s[arrival_index] - times_s[0], 3),
        skill=Skill(pos=pos, pos_predicted=pos_predicted, acc=acc),
        score=compute_attempt_score(parts),
        parts=parts,
        fault=fault,
        debrief=format_debrief(fault, chosen),
        best_frame=BestFrame(**_get_frame_fields(best_records[-1], spec.shape))
        if len(best_records)
        else None,
        chosen=chosen,
        measurement=measured if is_found else None,
        acc_observed=_compute_observed_acc(window, held_record, delta_min)
        if held_record is not None and is_held_positive
        else None,
        handling=compute_motion_metrics(
            times_s, records["gyro_dps"], froze=held_record is not None
        ),
        bundle=bundle.identity,
    )


def _compute_measurement(positive_records: FrameRecords, spec: TaskSpec) -> Measurement:
    sizes_px, mm_per_px = convert_to_last_scale(
        positive_records["size_px"], positive_records["mm_per_px"]
    )
    measurement = pool_sizes(spec.shape, sizes_px, error_95=spec.error_95, mm_per_px=mm_per_px)
    if measurement.circumference_mm:
        retained = positive_records[find_last_zoom_indices(sizes_px)]
        long, short = np.median(
            2 * retained["outline"][:, 2:4] * retained["mm_per_px"][:, None], axis=0
        )
        measurement.diameters_mm = round(float(short), 2), round(float(long), 2)
    return measurement


def _create_chosen_frame(
    held_record: np.void, shape: Shape, positive_records: FrameRecords, measured: Measurement | None
) -> ChosenFrame:
    delta = None
    if measured and measured.size_px and np.isfinite(held_record["size_px"]):
        zoom = (
            held_record["mm_per_px"] / positive_records["mm_per_px"][-1]
            if measured.size_mm
            else np.nan
        )
        ratio = float(held_record["size_px"] / measured.size_px * np.nan_to_num(zoom, nan=1))
        if np.isfinite(zoom) or ratio < _CONFIG.max_size_ratio:
            delta = round(abs(ratio - 1), 4)
    verdict = {"positive": held_record["positive"], "hint": held_record["hint"], "delta": delta}
    return ChosenFrame(**_get_frame_fields(held_record, shape), **verdict)


def _compute_observed_acc(
    window: FrameRecords, diagnostic: np.void, delta_min: float
) -> float | None:
    """Return (true positives + true negatives) / τ in `window`, with δ against `diagnostic`."""
    if np.isnan(diagnostic["size_px"]):
        return None
    within = abs(compute_relative_sizes(window, diagnostic) - 1) <= delta_min
    return round(float(np.mean(within == window["positive"])), 4)


def _get_frame_fields(record: np.void, shape: Shape) -> dict[str, Any]:
    fields = {
        "frame": record["frame"],
        "time": record["time_s"],
        "probability": record["probability"],
        "criteria": record["criteria"],
    }
    if np.isnan(record["size_px"]):
        return fields
    return fields | shape.to_outline_fields(shape.create_outline(record["outline"].tolist()))


def _compute_known_mean(values: FloatArray) -> float | None:
    known = values[~np.isnan(values)]
    return round(statistics.fmean(known), 4) if known.size else None
