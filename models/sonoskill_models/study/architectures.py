"""The task model architectures that a site can train and evaluate, with one interface."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Literal

import numpy as np
import torch
from torch import nn

from sonoskill.arrays import FloatArray, IndexArray
from sonoskill.tasks import TASKS, get_task_column
from sonoskill_models.inference.bundle import DEFAULT_BUNDLE_DIRECTORY, Bundle
from sonoskill_models.study.cache import CachedClip
from sonoskill_models.study.export_graphs import FineTunedGraph, PaperGraph
from sonoskill_models.study.options import PaperOptions
from sonoskill_models.study.paper_networks import PaperClassifier, PaperPredictor
from sonoskill_models.training.export import get_skill_file, load_task_graph, load_weights
from sonoskill_models.training.skill_network import SkillGraph, SkillNetwork
from sonoskill_models.training.skill_spec import SkillSpec
from sonoskill_models.training.task_graph import compute_probability_limit
from sonoskill_models.training.task_network import SUMMARY_SIZE
from sonoskill_models.training.training_loop import run_network

_CHUNK_FRAMES = 64


class Architecture:
    """A bundle's task model with fixed weights. Only its skill predictor is trained."""

    ring: Literal["embeddings", "frames"] = "embeddings"
    context_frames = 1
    predictor_learning_rate = 3e-3

    def __init__(self, bundle: Bundle) -> None:
        self.bundle, self.name = bundle, bundle.identity

    def get_cut_off(self, task: str) -> float:
        """Return the probability above which a frame of `task` is flagged."""
        return self.bundle.manifest.tasks[task].cut_off

    def predict_probabilities(self, classifier: nn.Module | None, clip: CachedClip) -> FloatArray:
        """Return the (frames,) probabilities of `clip`, as the served `classifier` gives them."""
        return np.array(clip.load_column("entries")[:, 0])

    def create_predictor(self, task: str, spec: SkillSpec) -> nn.Module:
        """Create the skill predictor to train for `task`, with the windows of `spec`."""
        return SkillNetwork(spec)

    def build_ring_entries(self, clip: CachedClip, probability: FloatArray) -> FloatArray:
        """Return the ring buffer's entry for each frame of `clip`, given its `probability`."""
        entries = np.array(clip.load_column("entries"))
        entries[:, 0] = probability
        if clip.task not in TASKS:
            entries[:, 1] = probability  # A custom task has no separate in-view output.
        return entries


class TrainableArchitecture(Architecture, ABC):
    """An architecture whose classifiers are trained. The default model still gives outlines."""

    classifier_learning_rate: float

    def __init__(self, name: str) -> None:
        super().__init__(Bundle.open())
        self.name = name

    def get_cut_off(self, task: str) -> float:
        return 0.5

    def predict_probabilities(self, classifier: nn.Module | None, clip: CachedClip) -> FloatArray:
        assert classifier is not None
        rows = np.arange(len(clip.delta))
        chunks = np.split(rows, rows[_CHUNK_FRAMES::_CHUNK_FRAMES])
        logits = [
            run_network(classifier, self.load_classifier_inputs(clip, chunk)) for chunk in chunks
        ]
        return torch.cat(logits).cpu().sigmoid().numpy()

    @abstractmethod
    def create_classifier(self, task: str) -> nn.Module:
        """Create a network for `task`, from `load_classifier_inputs` to (batch,) logits."""

    @abstractmethod
    def load_classifier_inputs(self, clip: CachedClip, rows: IndexArray) -> FloatArray:
        """Load the classifier's input batch for the frame indices `rows` of `clip`."""

    @abstractmethod
    def create_graph(self, classifiers: Mapping[str, nn.Module]) -> nn.Module:
        """Return the extension of the default task model that serves `classifiers`."""


class FineTunedArchitecture(TrainableArchitecture):
    """Fine-tunes the default classifier's last layers and the default skill predictor."""

    classifier_learning_rate, predictor_learning_rate = 3e-4, 2e-3

    def __init__(self) -> None:
        super().__init__("sonoskill's networks")
        self.default_graph = load_task_graph(DEFAULT_BUNDLE_DIRECTORY)

    def create_classifier(self, task: str) -> nn.Module:
        network, output_layer = self.default_graph.network, nn.Linear(SUMMARY_SIZE, 1)
        if task in TASKS:
            heads, temperature = network.heads.state_dict(), self.default_graph.temperature
            output_layer.load_state_dict(
                {n: v[get_task_column(task), None] / temperature for n, v in heads.items()}
            )
        return nn.Sequential(copy.deepcopy(network.summary), output_layer, nn.Flatten(0))

    def load_classifier_inputs(self, clip: CachedClip, rows: IndexArray) -> FloatArray:
        return clip.load_column("features")[rows]

    def predict_probabilities(self, classifier: nn.Module | None, clip: CachedClip) -> FloatArray:
        probability = super().predict_probabilities(classifier, clip)
        _, in_view, *_, flaw = torch.tensor(clip.load_column("entries")).T
        return (
            np.minimum(probability, compute_probability_limit(in_view, flaw).numpy())
            if clip.task in TASKS
            else probability
        )

    def create_predictor(self, task: str, spec: SkillSpec) -> nn.Module:
        network = SkillNetwork(spec)
        if task in TASKS:
            load_weights(SkillGraph(task, network), get_skill_file(DEFAULT_BUNDLE_DIRECTORY, task))
        return network

    def create_graph(self, classifiers: Mapping[str, nn.Module]) -> nn.Module:
        return FineTunedGraph(classifiers)


class PaperArchitecture(TrainableArchitecture):
    """The paper's networks, from random weights, with no ceiling on their probabilities."""

    ring = "frames"
    classifier_learning_rate = predictor_learning_rate = 1e-3

    def __init__(self, options: PaperOptions) -> None:
        super().__init__(str(options))
        self._options, self.context_frames = options, options.context_frames
        if options.width > 0.5:
            self.classifier_learning_rate = self.predictor_learning_rate = 1e-4

    def create_classifier(self, task: str) -> nn.Module:
        return PaperClassifier(self.context_frames, self._options.width)

    def load_classifier_inputs(self, clip: CachedClip, rows: IndexArray) -> FloatArray:
        context_rows = rows[:, None] + np.arange(1 - self.context_frames, 1)
        frames: FloatArray = clip.load_column("frames")[context_rows.clip(0)]
        return frames

    def create_predictor(self, task: str, spec: SkillSpec) -> nn.Module:
        return PaperPredictor(spec, self._options.backbone, self._options.width)

    def build_ring_entries(self, clip: CachedClip, probability: FloatArray) -> FloatArray:
        return clip.load_column("frames")

    def create_graph(self, classifiers: Mapping[str, nn.Module]) -> nn.Module:
        return PaperGraph(classifiers, self._options.downscale)
