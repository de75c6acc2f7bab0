import json
import shutil

import cv2
import numpy as np
import pytest

from sonoskill import label
from sonoskill.clips import open_clip
from sonoskill.clips.metadata import read_metadata
from sonoskill_models.simulation.cohort import simulate_cohort
from sonoskill_models.study.labelling.labels import read_labels
from support import write_video


@pytest.fixture(scope="module")
def clips(tmp_path_factory):
    directory = tmp_path_factory.mktemp("clips")
    list(simulate_cohort(directory, tasks=["hc"], clips=4, operators=4, duration_s=3, width=320))
    return directory


@pytest.fixture
def clip(clips, tmp_path):
    return shutil.copytree(clips / "clip-0000", tmp_path / "clip")


def update_metadata(clip, **fields):
    read_metadata(clip / "clip.json").model_copy(update=fields).write(clip)


def read_estimates_and_truth(clip):
    estimates = [frame.estimate for frame in read_labels(clip).frames.values()]
    return np.array(estimates), np.array(read_metadata(clip / "clip.json").simulated.delta)


@pytest.mark.slow
def test_label_outlines_need_no_annotation_or_task(clip):
    update_metadata(clip, task=None, annotations={})
    (labels,) = label(clip.parent).labels.values()
    estimates, truth = read_estimates_and_truth(clip)
    assert (labels.task, labels.method) == ("hc", "outlines")
    assert np.mean((estimates <= 0.03) == (truth <= 0.03)) > 0.9


@pytest.mark.slow
def test_label_similarity_correlates_with_true_delta(clips):
    assert "held-out clips" in label(clips, method="similarity").regressions["hc"]
    assert np.corrcoef(*read_estimates_and_truth(clips / "clip-0000"))[0, 1] > 0.6


def test_label_annotation_overrides_estimate(clip):
    info = read_metadata(clip / "clip.json")
    diagnostic = info.annotations[info.diagnostic_frame]
    update_metadata(
        clip, annotations={info.diagnostic_frame: diagnostic, 80: diagnostic.apply_scale(0.9)}
    )
    frames = label(clip.parent, delta_min=0.02).labels[clip].frames
    assert (frames[80].delta, frames[80].annotated, frames[80].positive) == (0.1, True, False)
    assert frames[80].estimate < 0.03


@pytest.mark.slow
def test_label_regression_worse_than_constant_is_rejected(clips, tmp_path):
    for number, factor in enumerate((0.99, 0.6)):
        copy = shutil.copytree(clips / f"clip-000{number}", tmp_path / str(number))
        info = read_metadata(copy / "clip.json")
        shape = info.annotations[info.diagnostic_frame]
        update_metadata(
            copy,
            annotations=dict.fromkeys(range(8), shape.apply_scale(factor))
            | {info.diagnostic_frame: shape},
        )
    result = label(tmp_path, method="similarity")
    assert all("no better than a constant" in message for message in result.refused.values())
    assert (len(result.refused), list(tmp_path.rglob("labels.json"))) == (2, [])


@pytest.mark.slow
@pytest.mark.parametrize("zoom", [0.7, 1.08, 1.4])
def test_label_zoom_change_is_rejected(clip, zoom):
    with open_clip(clip) as opened:
        images = [frame.pixels for frame in opened.frames()]
    affine = cv2.getRotationMatrix2D((160, 40), 0, zoom)
    images[70:] = [cv2.warpAffine(image, affine, (320, 240)) for image in images[70:]]
    (clip / "video.mp4").unlink()
    write_video(clip / "video.mkv", images)
    assert "zoom changes at about 2." in label(clip.parent).refused[clip]


@pytest.mark.slow
def test_label_missing_input_is_named_in_error(clip):
    assert "annotate at least" in label(clip.parent, method="similarity").refused[clip]
    update_metadata(clip, diagnostic_frame=None)
    assert "sonoskill extract" in label(clip.parent).refused[clip]


def test_annotation_segment_gives_length(tmp_path):
    segment = {"x1": 1, "y1": 2, "x2": 31, "y2": 42}
    (tmp_path / "clip.json").write_text(json.dumps({"annotations": {"3": segment}}))
    assert read_metadata(tmp_path / "clip.json").annotations[3].size == 50
