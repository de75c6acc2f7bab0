"""The five measures of similarity between a frame and its diagnostic plane."""

import numpy as np
from scipy.spatial import distance
from skimage import metrics

from sonoskill.arrays import FloatArray
from sonoskill.images import downsample_image
from sonoskill_models.scorer import FrameResult


def compute_similarities(frame: FrameResult, diagnostic: FrameResult) -> FloatArray:
    """Return the (5,) similarities of `frame` to `diagnostic`. An undefined measure is 0."""
    assert frame.prediction is not None
    assert diagnostic.prediction is not None
    first, second = _downsample_canvas(frame), _downsample_canvas(diagnostic)
    with np.errstate(all="ignore"):
        values = [
            1 - distance.cosine(frame.prediction.features, diagnostic.prediction.features),
            metrics.mean_squared_error(first, second),
            1 - distance.correlation(first.ravel(), second.ravel()),
            metrics.normalized_mutual_information(first, second, bins=32),
            metrics.structural_similarity(first, second, data_range=1),
        ]
    finite_values: FloatArray = np.nan_to_num(np.array(values, float))
    return finite_values


def _downsample_canvas(result: FrameResult) -> FloatArray:
    """Return the canvas at half size, which suppresses speckle, with values from 0 to 1."""
    assert result.preprocessed.canvas is not None
    return downsample_image(result.preprocessed.canvas, 2) / np.float32(255)
