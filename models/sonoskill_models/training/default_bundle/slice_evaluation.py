"""Running a classifier on slices of a head volume."""

import cv2
import numpy as np

from sonoskill.tasks import HC
from sonoskill_models.simulation.subject import Subject
from sonoskill_models.simulation.volume import CEREBELLUM_MM, VOXEL_MM
from sonoskill_models.training.default_bundle.flag_evaluation import FlagEvaluation
from sonoskill_models.training.default_bundle.predictors import ImagePredictor
from sonoskill_models.training.samples.sections import sample_plane_at


def evaluate_slices(
    predict_image: ImagePredictor, head: Subject, *, slice_count: int, seed: int = 0
) -> FlagEvaluation:
    """Evaluate slices of `head` within 15° of axial and 45 voxels of the plane.

    Each is zoomed and flipped at random, because the volumes share one head size.
    """
    rng, rows = np.random.default_rng(seed), []
    for index in range(slice_count):
        plane = sample_plane_at(rng.uniform(-45, 45) * VOXEL_MM, rng.uniform(0, 15), rng)
        delta = head.anatomy.compute_delta(plane)
        is_close = delta <= HC.delta_min
        if is_close and CEREBELLUM_MM < plane.offset_mm <= 2 * CEREBELLUM_MM:
            continue  # The right size, with the cerebellum coming into view: borderline.
        pixels = head.render_image(plane)[:, :: rng.choice([1, -1])]
        height, width = pixels.shape
        zoom = rng.uniform(0.8, 1.2)
        affine = cv2.getRotationMatrix2D((width / 2, height / 2), 0, zoom)
        prediction = predict_image(cv2.warpAffine(pixels, affine, (width, height)))
        size_px = zoom * head.anatomy.diagnostic_size_mm / head.geometry.mm_per_px
        is_fit = is_close and head.anatomy.accepts_plane(plane)
        rows.append((f"{head.name}/{index}", is_fit, prediction.tasks[HC.name], size_px, delta))
    return FlagEvaluation.from_rows(rows)
