"""The second look at a positive frame, with a network whose mistakes are known."""

import cv2
import numpy as np
import pytest

from sonoskill.ellipse import Ellipse
from sonoskill_models.inference.manifest import Manifest, TaskSpec
from sonoskill_models.scoring.task_model import TaskModel


class BiasedFakeNetwork:
    """Outlines whatever is bright, two pixels too far to the right."""

    def __init__(self, *probabilities):
        self.probabilities = list(probabilities)

    def __call__(self, inputs):
        canvas = np.roll(inputs["pixels"][0, -1], 2, axis=1)
        probability = self.probabilities.pop(0)
        return {
            "ac.probability": np.array([probability or 0]),
            "ac.in_view": np.ones(1),
            "ac.outline": canvas[None] - (256.0 if probability is None else 127.5),
        }


def predict_with_network(truth, network, *, second_look=True, context_frames=1):
    spec = TaskSpec(shape="ellipse", second_look=second_look)
    manifest = Manifest(format_version=2, tasks={"ac": spec}, context_frames=context_frames)
    image = 255 * (truth.compute_signed_distance(*np.meshgrid(np.arange(576), np.arange(448))) > 0)
    image = cv2.GaussianBlur(image.astype(np.uint8), (0, 0), 2)
    return TaskModel(network, manifest).predict_frame(image).tasks["ac"]


@pytest.mark.parametrize("context_frames", [1, 3])
@pytest.mark.parametrize(
    "truth", [Ellipse(288, 224, 180, 150, 30), Ellipse(130, 320, 115, 90, -50)], ids=str
)
def test_flip_augmentation_cancels_mirrored_bias(truth, context_frames):
    once = predict_with_network(truth, BiasedFakeNetwork(0.9), second_look=False).outline
    twice = predict_with_network(
        truth, BiasedFakeNetwork(0.9, 0.9), context_frames=context_frames
    ).outline
    assert once.cx - truth.cx == pytest.approx(4, abs=0.3)
    assert twice.sample_points(12) == pytest.approx(truth.sample_points(12), abs=1.3)


@pytest.mark.parametrize(("second", "mean", "positive"), [(0.5, 0.55, True), (0.1, 0.35, False)])
def test_flip_augmentation_flag_combines_both_passes(second, mean, positive):
    finding = predict_with_network(Ellipse(288, 224, 120, 100, 0), BiasedFakeNetwork(0.6, second))
    assert (finding.probability, finding.positive) == (mean, positive)
    assert (finding.hint is None) == positive


def test_flip_augmentation_negative_frame_runs_one_pass():
    network = BiasedFakeNetwork(0.1, 0.9)
    assert predict_with_network(Ellipse(288, 224, 120, 100, 0), network).outline
    assert network.probabilities == [0.9]


def test_flip_augmentation_empty_crop_retains_first_outline():
    truth = Ellipse(288, 224, 120, 100, 0)
    once = predict_with_network(truth, BiasedFakeNetwork(0.9), second_look=False)
    assert predict_with_network(truth, BiasedFakeNetwork(0.9, None)).outline == once.outline
