import itertools
import json
import re
from collections import Counter
from dataclasses import replace

import cv2
import nibabel
import numpy as np
import pytest
import torch

from sonoskill.ellipse import Ellipse
from sonoskill.shapes import get_outline_parameters
from sonoskill_models.inference.bundle import DEFAULT_BUNDLE_DIRECTORY
from sonoskill_models.inference.models import Models
from sonoskill_models.inference.outputs import ImageArtefact
from sonoskill_models.screen.preprocessing import CachedNetwork, create_text_input
from sonoskill_models.simulation.geometry import Plane
from sonoskill_models.training.default_bundle import calibration, recipe, screen_recipe, task_stages
from sonoskill_models.training.default_bundle.criterion_evaluation import (
    CriterionLabel,
    compute_balanced_accuracy,
)
from sonoskill_models.training.default_bundle.flag_evaluation import FlagEvaluation
from sonoskill_models.training.default_bundle.model_card import generate_card_tables
from sonoskill_models.training.export import load_task_graph
from sonoskill_models.training.quantisation_training import equalise_channels, simulate_quantisation
from sonoskill_models.training.samples import artefact_augmentation, scanner_augmentation
from sonoskill_models.training.samples.dataset_files import DatasetSplit
from sonoskill_models.training.samples.example import Example
from sonoskill_models.training.samples.stills import (
    compute_ellipse_from_diameters,
    find_stills,
)
from sonoskill_models.training.samples.sweep_frames import find_sweep_frames, split_into_runs
from sonoskill_models.training.skill_network import SkillNetwork
from sonoskill_models.training.skill_spec import SkillSpec
from sonoskill_models.training.skill_training import compute_window_means
from sonoskill_models.training.task_network import TaskNetwork
from sonoskill_models.training.training_loop import TrainingSchedule, train_network
from support import get_phantom, render_section

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def data_directory(tmp_path_factory):
    """The public data's layout, filled with phantoms."""
    root = tmp_path_factory.mktemp("data")
    for directory in (
        "hc18/training_set",
        "fetal_planes/Images",
        "fetal_planes/landmarks",
        "head_volumes",
        "acouslic/frames",
    ):
        (root / directory).mkdir(parents=True)
    head, abdomen = (get_phantom(task).compute_outline(Plane()) for task in ("hc", "ac"))
    ends = ",".join(
        f"{v:.0f}"
        for v in (abdomen.centre + np.array([[-1, 0], [1, 0], [0, -1], [0, 1]]) * abdomen.b).ravel()
    )
    tables = {
        "hc18/training_set_pixel_size_and_HC.csv": [
            "filename,pixel size(mm),head circumference (mm)"
        ],
        "fetal_planes/FETAL_PLANES_DB_data.csv": ["Image_name;Patient_num;Plane;Brain_plane"],
        "fetal_planes/landmarks/Abdomen.csv": [
            "image_name,"
            + ",".join(f"{d}_{e}_{a}" for d in ("tad", "apad") for e in "12" for a in "xy")
        ],
        "fetal_planes/landmarks/Head.csv": ["image_name"],
        "fetal_planes/landmarks/Femur.csv": ["image_name,fl_1_x,fl_1_y,fl_2_x,fl_2_y"],
        "acouslic/ellipses.csv": ["image,case,frame,label,cx,cy,a,b,angle,hidden"],
    }
    hc18, planes, landmarks, _, femurs, sweeps = tables.values()
    for index in range(40):
        cv2.imwrite(root / f"hc18/training_set/{index}_HC.png", render_section())
        annotation = cv2.ellipse(np.zeros((360, 480), np.uint8), head.to_rotated_rect(), 255)
        cv2.imwrite(root / f"hc18/training_set/{index}_HC_Annotation.png", annotation)
        hc18.append(f"{index}_HC.png,0.3,{0.3 * head.circumference}")
        for plane, offset_mm in (("abdomen", 0.0), ("thorax", -24.0)):
            cv2.imwrite(
                root / f"fetal_planes/Images/{plane}{index}.jpg", render_section("ac", offset_mm)
            )
            planes.append(f"{plane}{index};{index};Fetal {plane};Not A Brain")
        landmarks.append(f"abdomen{index}.png,{ends}")
        cv2.imwrite(root / f"fetal_planes/Images/femur{index}.webp", render_section("fl"))
        planes.append(f"femur{index};{index};Fetal femur;Not A Brain")
        femurs.append(
            ",".join(
                map(
                    str,
                    [
                        f"femur{index}.png",
                        *get_phantom("fl").compute_outline(Plane()).ends.ravel(),
                    ],
                )
            )
        )
    tables["fetal_planes/scale.csv"] = ["image", *(f"femur{index}" for index in range(40))]
    for case, frame in itertools.product(range(24), (7, 8, 9, 10, 30)):
        cv2.imwrite(root / f"acouslic/frames/{case}_{frame}.webp", render_section("ac"))
        label, scale = ("optimal", 1) if frame < 30 else ("suboptimal", 0.9)
        numbers = ",".join(map(str, get_outline_parameters(abdomen.apply_scale(scale))))
        sweeps.append(f"{case}_{frame},{case},{frame},{label},{numbers},0")
    for name, lines in tables.items():
        (root / name).write_text("\n".join(lines))
    voxels = np.random.default_rng(0).integers(0, 160, (140, 110, 120), np.uint8)
    skull = {
        "centre_voxels": [70, 55, 60],
        "semi_axes_voxels": [65, 50, 55],
        "axis_directions": np.eye(3).tolist(),
    }
    for name in "ab":
        nibabel.save(nibabel.Nifti1Image(voxels, np.eye(4)), root / f"head_volumes/{name}.nii")
    (root / "head_volumes/skull_ellipsoids.json").write_text(json.dumps(dict.fromkeys("ab", skull)))
    return root


@pytest.fixture
def small_batches(monkeypatch):
    for name, stage in list(vars(task_stages).items()):
        if isinstance(stage, task_stages.Stage):
            monkeypatch.setattr(task_stages, name, replace(stage, batch_size=4))


def test_find_stills_same_subject_has_one_split(data_directory):
    stills = find_stills(data_directory)
    assert {still.split for still in stills} == set(DatasetSplit)
    assert len({(s.dataset, s.subject, s.split) for s in stills}) == 80


def test_find_stills_mixed_image_formats_finds_all(data_directory):
    assert Counter(still.path.suffix for still in find_stills(data_directory)) == {
        ".png": 40,
        ".jpg": 80,
        ".webp": 40,
    }


def test_sweep_frames_gap_in_indices_splits_run_and_delta_is_against_optimal(data_directory):
    runs = split_into_runs(
        [frame for frame in find_sweep_frames(data_directory) if frame.case == "3"]
    )
    assert [[frame.frame_index for frame in run] for run in runs] == [[7, 8, 9, 10], [30]]
    assert [run[0].delta for run in runs] == pytest.approx([0, 0.1])


@pytest.mark.usefixtures("small_batches")
def test_recipe_from_scratch_builds_bundle_and_every_card_table(
    data_directory, tmp_path, monkeypatch, models
):
    # Tests download no ImageNet weights.
    monkeypatch.setattr(
        task_stages,
        "TaskNetwork",
        lambda pretrained: load_task_graph(DEFAULT_BUNDLE_DIRECTORY).network,
    )
    short_recipe = recipe.Recipe(data_directory, tmp_path / "work", effort=1e-4)
    short_recipe.build_bundle(tmp_path / "bundle")
    manifest = Models(tmp_path / "bundle").manifest
    assert list(manifest.tasks) == ["hc", "ac", "fl"]
    assert [stage.split(":")[0] for stage in manifest.training_stages] == [
        "stills",
        "final",
        "quantised",
        "heads",
    ]
    card = "".join(generate_card_tables(short_recipe, models, None))
    assert re.search(r"Optimal frames outlined \| (\d+) of \1 ", card)
    assert "| Balanced accuracy, b |" in card


@pytest.mark.usefixtures("small_batches")
def test_recipe_from_bundle_appends_its_stages(data_directory, tmp_path, models):
    recipe.Recipe(
        data_directory, tmp_path / "work", effort=1e-4, start=DEFAULT_BUNDLE_DIRECTORY
    ).build_bundle(tmp_path / "bundle")
    *earlier, refined, requantised, _ = Models(tmp_path / "bundle").manifest.training_stages
    assert earlier == models.manifest.training_stages
    assert (refined.split(":")[0], requantised.split(":")[0]) == ("refined", "requantised")


def test_equalise_channels_changes_no_output_and_rounding_leaves_seven_bits():
    torch.manual_seed(0)
    network, pixels = (
        TaskNetwork(pretrained=False).eval(),
        torch.tensor(render_section()[None, :224, :288]),
    )
    for layer in network.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            torch.nn.init.uniform_(layer.weight, 0.3, 1.5)
    expected = network(pixels)
    equalise_channels(network)
    torch.testing.assert_close(network(pixels), expected, atol=1e-3, rtol=1e-3)
    with simulate_quantisation(network):
        pass
    weights = network.coarsest[0].weight[0]
    levels = 64 * weights / weights.abs().max()
    torch.testing.assert_close(levels, levels.round(), atol=1e-3, rtol=0)


def test_skill_network_untrained_returns_confidence():
    entries = torch.rand((2, 120, 5), generator=torch.manual_seed(0))
    _, acc = SkillNetwork(SkillSpec())(entries, torch.ones((2, 120, 4)))
    probability = entries[:, :, 0]
    torch.testing.assert_close(acc, probability.maximum(1 - probability), atol=1e-3, rtol=0)


def test_criterion_accuracy_recognising_the_scanner_scores_chance():
    counts = {(False, True): 90, (False, False): 10, (True, True): 10, (True, False): 90}
    labels = [
        CriterionLabel(is_sweep, is_met, probability=float(not is_sweep))
        for (is_sweep, is_met), count in counts.items()
        for _ in range(count)
    ]
    assert compute_balanced_accuracy(labels) == 0.5


def test_error_95_new_errors_are_covered_95_percent_of_the_time():
    errors = np.random.default_rng(0).exponential(0.02, (4000, 41))
    coverage = np.mean([row[0] <= calibration.fit_error_95(row[1:]) for row in errors])
    assert 0.94 < coverage < 0.965


def test_build_screen_networks_output_loads_in_bundle(data_directory, bundle, models, monkeypatch):
    monkeypatch.setattr(screen_recipe, "find_fonts", lambda _: [None])
    short_recipe = recipe.Recipe(data_directory, bundle.parent / "work", effort=1e-3)
    screen_recipe.build_screen_networks(short_recipe, data_directory, bundle)
    rebuilt = Models(bundle)
    assert rebuilt.bundle.identity != models.bundle.identity
    assert CachedNetwork(rebuilt.screen.text)(create_text_input(render_section())).shape == (
        1,
        44,
        60,
    )


def test_compute_ellipse_from_diameters_off_centre_uses_bisectors():
    ends = np.array([[[0, 40], [200, 40]], [[70, 0], [70, 160]]], float)
    assert compute_ellipse_from_diameters(ends) == Ellipse(100, 80, 100, 80, 0)
    assert compute_ellipse_from_diameters(ends / 10) is None


@pytest.mark.parametrize("seed", range(8))
def test_augment_framing_any_seed_keeps_outline_aligned(seed):
    outline = Ellipse(200, 130, 70, 50, 20)
    pixels = cv2.ellipse(np.zeros((260, 384), np.uint8), outline.to_rotated_rect(), 255, -1)
    moved = scanner_augmentation.augment_framing(
        Example(pixels, "hc", outline=outline), np.random.default_rng(seed), is_extreme=False
    )
    inside = moved.outline.compute_signed_distance(*np.meshgrid(np.arange(288), np.arange(224))) > 0
    assert np.mean(inside != (moved.pixels > 127)) < 0.005


def test_label_framing_outline_outside_image_is_negative():
    cut = artefact_augmentation.label_framing(
        Example(np.zeros((224, 288)), "hc", fit=1, outline=Ellipse(280, 112, 80, 60, 0))
    )
    assert (cut.fit, cut.flaws) == (0, {ImageArtefact.CUT_OFF: 1})


def test_compute_window_means_partial_windows_are_nan():
    assert compute_window_means(np.array([1, 0, 0, 1, 1]), 4) == pytest.approx(
        [np.nan] * 3 + [0.5, 0.5], nan_ok=True
    )


def test_train_network_resumed_gives_same_weights(tmp_path):
    def train_weights(checkpoint, failing_step=None):
        torch.manual_seed(0)
        network, draws = torch.nn.Sequential(torch.nn.Dropout(), torch.nn.Linear(3, 1)), []

        def draw_batch(rng):
            draws.append(None)
            if len(draws) == failing_step:
                raise KeyboardInterrupt
            return {"x": torch.tensor(rng.random((4, 3), np.float32))}

        train_network(
            network,
            draw_batch,
            lambda batch: network(batch["x"]).square().mean(),
            TrainingSchedule(20, 0.1),
            checkpoint,
        )
        return network[1].weight.tolist(), len(draws)

    with pytest.raises(KeyboardInterrupt):
        train_weights(tmp_path / "broken.pt", failing_step=13)
    assert train_weights(tmp_path / "broken.pt") == (train_weights(tmp_path / "whole.pt")[0], 10)


def test_fit_crown_limit_large_delta_slices_are_excluded():
    offsets_mm = np.linspace(-9, 5, 1401)
    flagged = np.ones(len(offsets_mm), bool)
    delta = np.where(offsets_mm < -6.3, 0.06, 0.01)
    slices = FlagEvaluation([], flagged, flagged * 0.9, flagged, delta, delta, offsets_mm)
    assert calibration.fit_crown_limit_mm(slices) == 6.25
