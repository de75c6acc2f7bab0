"""From a directory of clips to a served model and the paper's tables."""

import csv
import json
import shutil
from itertools import product
from types import SimpleNamespace

import numpy as np
import pandas
import pytest
import torch

from local_services import run_server_process
from sonoskill import Client, evaluate, train
from sonoskill.clips import open_clip
from sonoskill.clips.sensors import HEADER, format_rows
from sonoskill.errors import InputError
from sonoskill.messages import Score
from sonoskill_models.batch import score_clip
from sonoskill_models.inference.manifest import TAU_ACC, TAU_POS
from sonoskill_models.inference.models import Models
from sonoskill_models.study.architectures import PaperArchitecture
from sonoskill_models.study.classifier import compute_cut_off, require_both_classes
from sonoskill_models.study.labelling.labels import read_labels
from sonoskill_models.study.options import Hyperparameters, PaperOptions
from sonoskill_models.study.splits import make_splits
from support import create_video, render_section, run_cli, score_frames, write_external_bundle

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def clips(tmp_path_factory):
    """As the guide has it: whole scans with nothing annotated, and motion on another clock."""
    site = tmp_path_factory.mktemp("site")
    options = ("--clips", 4, "--operators", 4, "--task", "hc", "--seconds", 4.5, "--width", 320)
    run_cli("simulate", site / "scans", "--whole", *options, "--skill", 0.6)
    run_cli("extract", site / "scans", "--out", site / "clips")
    assert "4 clips model-labelled by outlines" in run_cli("label", site / "clips").stdout
    return site / "clips"


class ConstantLogitModel(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.logit = torch.nn.Parameter(torch.tensor([9.0]))

    def forward(self, _):
        return self.logit * 1


def create_fake_clip(operator, subject, task="hc", delta=()):
    return SimpleNamespace(operator=operator, subject=subject, task=task, delta=np.array(delta))


def assert_skill_windows(scores, tau_pos, tau_acc):
    """Assert that `pos` is the mean probability, and that `acc` starts when its window fills."""
    probabilities = [score.hc.probability for score in scores[-tau_pos:]]
    assert scores[-1].hc.skill.pos == pytest.approx(np.mean(probabilities), abs=1e-3)
    has_acc = [score.hc.skill.acc is not None for score in scores]
    assert has_acc == [index >= tau_acc - 1 for index in range(len(scores))]


def read_table(directory, name):
    return list(csv.DictReader((directory / f"{name}.csv").read_text("utf-8-sig").splitlines()))


def assert_rmse_matches_predictions(directory):
    """Assert that Table 4's RMSE at the default τ is the mean of each test clip's RMSE."""
    predictions = pandas.read_csv(directory / "predictions.csv")
    predictions["squared_error"] = (predictions["true"] - predictions["predicted"]) ** 2
    clip_rmse = predictions.groupby(["score", "split", "clip"])["squared_error"].mean() ** 0.5
    rmse = {(row["Score"], int(row["τ"])): row["RMSE"] for row in read_table(directory, "table-4")}
    for score, tau in (("pos", TAU_POS), ("acc", TAU_ACC)):
        assert float(rmse[score, tau]) == pytest.approx(clip_rmse[score].mean(), abs=1e-5)


def test_train_fine_tuned_bundle_is_served_with_default_outlines(clips, task_model, tmp_path):
    options = ("--steps", 8, "--specificity", 0.9, "--tau-acc", 15, "--delta-min", 0.02)
    assert "HC, on" in run_cli("train", clips, "--out", tmp_path / "bundle", *options).stdout
    assert [path.name for path in tmp_path.iterdir()] == ["bundle"]
    manifest = json.loads((tmp_path / "bundle/manifest.json").read_text())
    assert (manifest["tasks"]["hc"]["delta_min"], manifest["tau_acc"]) == (0.02, 15)
    assert [task for task, spec in manifest["tasks"].items() if "error_95" in spec] == ["ac", "fl"]
    frames = create_video((render_section(), 20), (render_section("ac"), 1))
    with (
        run_server_process("--models", str(tmp_path / "bundle")) as (url, _),
        Client(url).source() as source,
    ):
        *head_scores, abdomen = map(source.score, frames)
    head = head_scores[-1]
    default_head, default_abdomen = (
        task_model.predict_frame(frame.pixels).tasks for frame in frames[-2:]
    )
    assert head.hc.circumference_px == pytest.approx(
        default_head["hc"].outline.circumference, abs=0.1
    )
    assert abdomen.ac.probability == default_abdomen["ac"].probability
    assert_skill_windows(head_scores, TAU_POS, 15)
    offline_scores, _ = score_frames(Models(tmp_path / "bundle"), frames[:-1])
    assert head.hc.skill.acc == pytest.approx(offline_scores[-1].hc.skill.acc, abs=1e-3)


@pytest.mark.parametrize(("backbone", "context"), [("vgg16", 5), ("resnet18", 1)])
def test_train_paper_networks_run_in_scorer(clips, tmp_path, backbone, context):
    small = ("--width", 0.03, "--downscale", 8, "--steps", 2, "--tau-acc", 15)
    paper = ("--architecture", "paper", "--backbone", backbone, "--context", context)
    run_cli("train", clips, "--out", tmp_path / "bundle", *paper, *small)
    models = Models(tmp_path / "bundle")
    assert (models.manifest.ring, models.manifest.context_frames) == ("frames", context)
    with open_clip(next(clips.glob("c*"))) as opened:
        last = [m for m in score_clip(opened, models) if isinstance(m, Score)][-1]
    assert list(last.tasks) == ["hc"]
    assert None not in (last.hc.ellipse, last.hc.skill.acc, last.hc.skill.pos_predicted)


def copy_and_modify_clips(clips, directory, change):
    for clip in shutil.copytree(clips, directory).glob("c*"):
        change(clip)
    return directory


def test_paper_classifier_probability_has_no_ceiling():
    paper = PaperArchitecture(PaperOptions(width=0.03, downscale=8))
    graph = paper.create_graph({"hc": ConstantLogitModel()}).eval()
    assert graph(torch.zeros((1, 1, 224, 288), dtype=torch.uint8))["hc.probability"] > 0.99
    blank = SimpleNamespace(delta=[0], load_column=lambda _: np.zeros((1, 28, 36), np.uint8))
    assert paper.predict_probabilities(ConstantLogitModel(), blank) > 0.99


def test_train_external_classifier_gains_skill_predictor(clips, tmp_path):
    external_bundle, choices = (
        write_external_bundle(tmp_path / "guest"),
        Hyperparameters(tau_acc=15),
    )
    train(clips, tmp_path / "bundle", models=external_bundle, choices=choices, steps=4)
    before, after = (
        score_frames(Models(b), create_video((render_section(), 20)))[0]
        for b in (external_bundle, tmp_path / "bundle")
    )
    assert [s.hc.probability for s in after] == [s.hc.probability for s in before]
    assert {score.hc.skill.acc for score in before} == {None}
    assert_skill_windows(after, TAU_POS, 15)


def test_train_custom_task_is_learnt_from_site_labels(clips, tmp_path):
    def rename_task(clip):
        labels = read_labels(clip).model_copy(update={"task": "skull"})
        labels.write(clip)

    train(
        copy_and_modify_clips(clips, tmp_path / "clips", rename_task),
        tmp_path / "bundle",
        choices=Hyperparameters(tau_acc=15),
        steps=60,
    )
    (_, off), (_, on) = (
        score_frames(Models(tmp_path / "bundle"), create_video((render_section("hc", mm), 2)))[0]
        for mm in (-15.0, 0.0)
    )
    assert on.skull.probability > off.skull.probability
    assert on.hc.positive


def test_evaluate_without_motion_omits_motion_table(clips, tmp_path, caplog):
    def move_log(clip):
        (clip / "sensors.csv").write_text(HEADER + "1834,1,2,3\n1834.1,1,2,3\n")

    external_bundle = write_external_bundle(tmp_path / "guest")
    tables = evaluate(
        copy_and_modify_clips(clips, tmp_path / "clips", move_log),
        tmp_path / "out",
        models=external_bundle,
        steps=1,
    )
    assert {"table-1", "predictions", "experience"} <= tables.keys()
    assert "table-2" not in tables
    assert_rmse_matches_predictions(tmp_path / "out")
    assert "motion covers only 0%" in caplog.text
    assert "nothing here is about motion" in (tmp_path / "out/report.html").read_text()


def test_evaluate_with_motion_writes_consistent_tables_and_figure(clips, tmp_path):
    def add_motion(clip):
        rows = np.column_stack(
            [np.arange(500) / 100, np.random.default_rng(0).normal(0, 9, (500, 3))]
        )
        (clip / "sensors.csv").write_text(HEADER + format_rows(rows))

    run_cli(
        "evaluate",
        copy_and_modify_clips(clips, tmp_path / "clips", add_motion),
        "--out",
        tmp_path / "report",
        "--steps",
        2,
    )
    tables = {number: read_table(tmp_path / "report", f"table-{number}") for number in range(1, 6)}

    def get_keys(number, *columns):
        return [tuple(row[column] for column in columns) for row in tables[number]]

    scores, deltas = ("pos", "acc"), ("0.01", "0.02", "0.03", "0.04")
    assert get_keys(1, "δ_min", "Split") == list(product(deltas, "AB"))
    assert get_keys(2, "Score", "Modality") == list(product(scores, ("both", "motion", "video")))
    assert get_keys(3, "Aim", "Split") == list(product(("0.8", "0.9"), "AB"))
    assert [int(row["τ"]) for row in tables[4]] == [1, 4, 8, 16, 15, 30, 60, 120]
    assert get_keys(5, "Score", "δ_min", "Split") == list(product(scores, deltas, "AB"))
    assert_rmse_matches_predictions(tmp_path / "report")
    # The default hyperparameters are one experiment, which Tables 2 and 4 both report.
    assert get_keys(2, "Score", "RMSE", "PCC")[::3] == get_keys(4, "Score", "RMSE", "PCC")[1::6]
    for number in range(2, 6):
        assert all(
            any(row[name] for row in tables[number])
            for name in ("RMSE", "Constant", "mean(max(p, 1 − p))")
        )
    assert 'class="plot"' in (tmp_path / "report/report.html").read_text()


def test_train_unlabelled_clips_or_existing_bundle_print_remedy(clips, tmp_path):
    shutil.copytree(
        next(clips.glob("c*")), tmp_path / "raw/a", ignore=shutil.ignore_patterns("labels.json")
    )
    assert (
        "sonoskill label"
        in run_cli("train", tmp_path / "raw", "--out", tmp_path / "b", status=1).stderr
    )
    assert "already exists" in run_cli("train", clips, "--out", tmp_path / "raw", status=1).stderr


@pytest.mark.parametrize("seed", range(10))
def test_splits_have_disjoint_operators_and_subjects(seed):
    rng = np.random.default_rng(seed)
    many = [
        create_fake_clip(f"o{rng.integers(11)}", f"s{rng.integers(60)}", ["hc", "ac"][n % 2])
        for n in range(90)
    ]
    first, second = make_splits(many, 2, seed)
    assert first.test != second.test
    for key in ("operator", "subject"):
        subsets = [
            {getattr(c, key) for c in subset}
            for subset in (first.train, first.validation, first.test)
        ]
        assert sum(map(len, subsets)) == len(set.union(*subsets))


def test_splits_too_few_operators_subjects_or_classes_raise():
    with pytest.raises(InputError, match="at least 3 operators"):
        make_splits([create_fake_clip("a", "1"), create_fake_clip("b", "2")], 1, 0)
    with pytest.raises(InputError, match="different subjects"):
        make_splits([create_fake_clip(operator, "1") for operator in "abcd"], 1, 0)
    with pytest.raises(InputError, match="lower --delta-min"):
        require_both_classes("training", [create_fake_clip("a", "1", delta=[0.0, 0.01])], 0.03)


def test_cut_off_achieves_requested_specificity():
    probability = np.random.default_rng(0).random(200)
    cut_off = compute_cut_off(0.9, np.zeros(200, bool), probability)
    assert np.mean(probability <= cut_off) == pytest.approx(0.9, abs=0.011)
