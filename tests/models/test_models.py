import re
from types import SimpleNamespace

import numpy as np
import pytest

from sonoskill.clips import open_clip
from sonoskill.errors import InputError
from sonoskill.frames import Frame
from sonoskill_models.batch import score_clip
from sonoskill_models.inference import runtime
from sonoskill_models.inference.bundle import DEFAULT_BUNDLE_DIRECTORY
from sonoskill_models.inference.letterbox import letterbox_image
from sonoskill_models.inference.models import Models
from sonoskill_models.scorer import Scorer
from sonoskill_models.scoring.task_model import TaskModel
from support import create_video, render_section, run_cli, score_frames


@pytest.fixture(scope="module")
def automatic():
    return Models()


def compute_differences(clip_path, bundle, models):
    """From full precision on the CPU, by frame: of probability, circumference and `acc`."""
    (bundle / "task.int8.onnx").unlink()
    with open_clip(clip_path) as clip:
        runs = [list(score_clip(clip, m))[:-1] for m in (models, Models(bundle, "cpu"))]
    ours, exact = (
        np.array(
            [
                (s.hc.probability, np.log(s.hc.circumference_px or np.nan), s.hc.skill.acc or 0)
                for s in run
            ]
        )
        for run in runs
    )
    return np.nan_to_num(np.abs(ours - exact))


def test_cuda_scores_like_the_cpu(automatic, bundle, head_clip):
    if automatic.device != "cuda":
        pytest.skip("no GPU")
    assert (
        compute_differences(head_clip, bundle, automatic).max(axis=0) < [0.01, 0.002, 0.02]
    ).all()


@pytest.mark.slow
def test_quantised_model_matches_full_precision(models, bundle, head_clip):
    assert (
        compute_differences(head_clip, bundle, models).mean(axis=0) < [0.015, 0.005, 0.01]
    ).all()


def test_decoder_nothing_in_view_does_not_run(models, monkeypatch):
    input_names, run_network = [], runtime.Network.__call__
    monkeypatch.setattr(
        runtime.Network,
        "__call__",
        lambda self, inputs: input_names.append(list(inputs)) or run_network(self, inputs),
    )
    TaskModel.from_models(models).predict_frame(np.zeros((360, 480), np.uint8))
    assert input_names == [["pixels"]]
    assert TaskModel.from_models(models).predict_frame(render_section()).tasks["hc"].outline
    assert len(input_names) == 3


def test_seven_bit_weights_fast_kernels_equal_exact_kernels(monkeypatch):
    inputs = {"pixels": letterbox_image(render_section(), 288, 224)[None, None]}
    fast = runtime.Network(DEFAULT_BUNDLE_DIRECTORY / "task.int8.onnx", weight_bits=7)(inputs)
    monkeypatch.setattr(runtime, "_has_int8_overflow", lambda: True)
    exact = runtime.Network(DEFAULT_BUNDLE_DIRECTORY / "task.int8.onnx")(inputs)
    assert exact["features"] == pytest.approx(fast["features"], abs=1e-4)


@pytest.mark.slow
def test_cuda_requested_without_gpu_prints_one_error(automatic):
    if automatic.device == "cuda":
        pytest.skip("there is a GPU")
    (line,) = run_cli("serve", "--device", "cuda", status=1).stderr.splitlines()
    assert "CUDA cannot be used" in line
    assert "driver 580" in line


@pytest.fixture
def gpu(monkeypatch):
    """A CPU session stands in for CUDA's, so these check our choices and not CUDA."""
    state = SimpleNamespace(loaded=[], spoil=lambda outputs: outputs)

    def on_cuda(model, batch):
        state.loaded.append(model.name)
        session = runtime._load_cpu_session(model, batch)
        exact = session.run
        session.run = lambda *arguments: state.spoil(exact(*arguments))
        return session

    monkeypatch.setattr(runtime, "_load_cuda_session", on_cuda)
    return state


def test_device_selection_matching_gpu_runs_only_task_model(gpu):
    models = Models()
    assert (models.device_selection, set(gpu.loaded)) == (
        ("cuda", 0, None),
        {"task.onnx", "decoder.onnx"},
    )
    assert Scorer(models).score(Frame(0, 0, render_section())).score.hc.positive


def raise_error(_):
    raise RuntimeError("no kernel image is available")


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (raise_error, "no kernel image"),
        (lambda outputs: [value + 0.1 for value in outputs], "differ from the CPU's"),
        (lambda outputs: [value * np.nan for value in outputs], "differ from the CPU's"),
    ],
)
def test_device_selection_failing_gpu_falls_back_with_reason(gpu, caplog, spoil, cause):
    gpu.spoil = spoil
    assert Models().device == "cpu"
    assert cause in caplog.text
    with pytest.raises(InputError, match=cause):
        Models(device="cuda")


@pytest.mark.slow
def test_check_command_prints_device_predictions_and_speed():
    printed = run_cli("check", "--device", "cpu").stdout
    assert re.search(
        r"Device: cpu.*FL on the phantom's plane: fit.*Speed: [\d.]+ ms", printed, re.S
    )


def test_task_model_duplicate_frame_is_not_recomputed():
    calls = []
    counting = Models(classifier=lambda image: calls.append(1) or {"hc": 0.9})
    calls.clear()
    score_frames(counting, create_video((render_section(), 5), (render_section(), 30, False)))
    assert len(calls) == 6


def test_weights_contain_no_source_paths():
    files = list(DEFAULT_BUNDLE_DIRECTORY.glob("*.onnx"))
    assert DEFAULT_BUNDLE_DIRECTORY / "task.onnx" in files
    assert not any(re.search(rb"[\w/]{4}\.py\b|/\w+/\w+/\w+/", path.read_bytes()) for path in files)


@pytest.mark.slow
def test_batched_frames_match_single_frames(models, head_clip):
    together = Models(device="cpu", batch_sizes=(2, 8))
    with open_clip(head_clip) as clip:
        pairs = list(zip(score_clip(clip, together), score_clip(clip, models), strict=True))[:-1]
    for batched, alone in pairs:
        assert batched.hc.probability == pytest.approx(alone.hc.probability, abs=2e-4)
        assert batched.hc.circumference_px == pytest.approx(alone.hc.circumference_px, abs=0.1)
