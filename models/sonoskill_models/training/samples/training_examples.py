"""The training images, decoded once and held in memory with their labels."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

from sonoskill.images import resize_image
from sonoskill.tasks import HC, TASKS
from sonoskill_models.inference.letterbox import create_resize_affine
from sonoskill_models.simulation.phantom import Phantom
from sonoskill_models.training.samples.example import UNKNOWN, WIDTH, Example
from sonoskill_models.training.samples.stills import ANATOMY, STANDARD_PLANES, Still, ViewClass
from sonoskill_models.training.samples.sweep_frames import SweepFrame
from sonoskill_models.training.samples.sweep_sampler import load_sweep_example

_STORED_WIDTH = WIDTH * 4 // 3
_MAX_CRITERION_WEIGHT = 4.0


class TrainingExamples:
    """The unaugmented examples of `stills` and `sweep_frames`, and a set of phantoms."""

    def __init__(self, stills: Sequence[Still], sweep_frames: Sequence[SweepFrame]) -> None:
        stills = [still for still in stills if not still.is_possible_plane]
        with ThreadPoolExecutor() as pool:
            still_examples = balance_criteria(list(pool.map(load_still_example, stills)))
            sweep_examples = balance_criteria(list(pool.map(load_sweep_example, sweep_frames)))
        self.stills: dict[ViewClass | None, list[Example]] = {}
        """By view. HC18 does not say which standard plane it shows, so its view is None."""
        for example in still_examples:
            self.stills.setdefault(example.view, []).append(example)
        cases = defaultdict(list)
        for frame, example in zip(sweep_frames, sweep_examples, strict=True):
            cases[frame.case].append(example)
        self.sweep_cases = list(cases.values())
        self.phantoms = [
            Phantom(task, seed, width=WIDTH) for task in TASKS for seed in range(1000, 1100)
        ]


def load_still_example(still: Still) -> Example:
    """Return `still` with its labels, resized to a third more than the network's input."""
    pixels = still.read_image()
    height, width = pixels.shape
    stored_height = round(height * _STORED_WIDTH / width)
    affine = create_resize_affine(_STORED_WIDTH / width, stored_height / height)
    cavum_x, cavum_y = still.cavum_centre or (UNKNOWN, UNKNOWN)
    is_hc18 = still.dataset == "hc18"
    return Example(
        resize_image(pixels, _STORED_WIDTH, stored_height),
        ANATOMY.get(still.view),
        fit=float(still.view in STANDARD_PLANES),
        outline=still.outline.apply_affine(affine) if still.outline else None,
        # HC18 is the reference for HC.
        outline_weight=0.3 if ANATOMY.get(still.view) == HC.name and not is_hc18 else 1.0,
        view=None if is_hc18 else still.view,
        criteria=still.criteria,
        cavum_px=(cavum_x * _STORED_WIDTH, cavum_y * stored_height),
    )


def balance_criteria(examples: Sequence[Example]) -> list[Example]:
    """Return `examples` with weights that give both classes of each criterion equal loss.

    Balancing each data set separately keeps its scanner from predicting the label.
    """
    counts = Counter(label for example in examples for label in example.criteria.items())
    weights = {
        (name, is_met): min((count + counts[name, not is_met]) / (2 * count), _MAX_CRITERION_WEIGHT)
        for (name, is_met), count in counts.items()
    }
    return [
        replace(e, criterion_weights={label[0]: weights[label] for label in e.criteria.items()})
        for e in examples
    ]
