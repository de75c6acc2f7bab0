"""The review view in real Chromium."""

import json
import re
import shutil

import pytest
from playwright.sync_api import expect

from sonoskill import Client, open_clip, record_clip
from sonoskill.clips.metadata import read_metadata
from support import create_video, freeze_last_image, render_search, render_section, write_video

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def two_attempts(tmp_path_factory):
    directory = tmp_path_factory.mktemp("review") / "ward 3"
    directory.mkdir()
    frames = freeze_last_image(render_search(-13.0, 0.0, 0.0)) + freeze_last_image(
        render_search(0.0, -14.0)
    )
    write_video(directory / "video.mkv", [frame.pixels for frame in frames])
    (directory / "clip.json").write_text(
        '{"operator": "op-9", "mm_per_px": 0.2, "accession": 12345678901234567890}'
    )
    return directory


@pytest.fixture
def review(page, server):
    page.goto(server.url)
    page.get_by_role("button", name="Review").click()
    return page.locator("#review")


def test_review_during_simulated_scan_retains_clip_labels(page, review, server, two_attempts):
    page.set_input_files("#folder", two_attempts)
    expect(review.locator("#clip-labels")).to_have_text("Operator op-9 · no motion")
    expect(review.locator("#clip-name")).to_have_text("ward 3/video.mkv")
    client = Client(server.url)
    client.new_scan(operator="of-the-room")
    with client.source(simulated=True) as source:
        source.score(create_video((render_section(), 1))[0])
        expect(page.locator("#operator")).to_have_text("Operator of-the-room")
    assert not re.search("Simulated|of-the-room|IMU", page.inner_text("body"))
    expect(review.locator("#attempts li")).to_have_count(2)


def test_review_attempts_match_frames_and_score_command(page, review, two_attempts, models):
    page.set_input_files("#file", list(two_attempts.iterdir()))
    expect(review.locator("#clip-labels")).not_to_be_empty()
    with open_clip(two_attempts) as clip:
        attempts = record_clip(clip, models).attempts
    for item, attempt in zip(review.locator("#attempts li").all(), attempts, strict=True):
        for name, frame in (("Best", attempt.best_frame), ("Chosen", attempt.chosen)):
            item.get_by_role("button", name=name).click()
            expect(review.locator("#place")).to_contain_text(f"Frame {frame.frame},")
            expect(review.locator('[data-task="hc"] .attempt')).to_contain_text(
                f"mm, score {attempt.score:.2f}"
            )
    page.keyboard.press("ArrowLeft")
    expect(review.locator("#place")).to_contain_text(f"Frame {frame.frame - 1},")
    review.get_by_role("button", name="Play").click()
    expect(review.locator(".debrief")).to_have_text(attempt.debrief)


def test_review_warning_persists_and_missing_video_is_requested(
    page, review, two_attempts, head_clip, tmp_path
):
    whole = (two_attempts / "video.mkv").read_bytes()
    (cut := tmp_path / "cut.mkv").write_bytes(whole[: len(whole) // 2])
    page.set_input_files("#file", cut)
    expect(review.locator("#warning")).to_contain_text("truncated")
    review.locator("#scrub").fill("5")
    expect(review.locator("#place")).to_contain_text("Frame 5,")
    expect(review.locator("#warning")).to_contain_text("truncated")
    page.set_input_files("#file", head_clip / "sensors.csv")
    expect(review.locator("#warning")).to_contain_text("add the video")


def test_review_cancel_stops_scoring(page, review, head_clip):
    page.route("**/v1/score*", lambda _: None)
    page.set_input_files("#file", head_clip / "video.mp4")
    review.get_by_role("button", name="Cancel").click()
    expect(review.locator("#warning")).to_contain_text("cancelled")


def test_review_dragged_shape_is_saved_with_other_keys(page, review, two_attempts, tmp_path):
    page.set_input_files("#folder", two_attempts)
    review.get_by_role("button", name="Correct shapes").click()
    review.get_by_role("button", name="Keep this shape").click()
    review.get_by_role("button", name="Next suggested frame").click()
    box = review.get_by_role("button", name="Long axis").bounding_box()
    page.mouse.move(x := box["x"] + box["width"] / 2, y := box["y"] + box["height"] / 2)
    page.mouse.down()
    page.mouse.move(x + 40, y)
    page.mouse.up()
    with page.expect_download() as saving:
        review.get_by_role("button", name="Save clip.json").click()
    saved = shutil.copy(saving.value.path(), tmp_path / "clip.json")
    assert json.loads(saved.read_text())["accession"] == 12345678901234567890
    info = read_metadata(saved)
    kept = info.annotations.pop(info.diagnostic_frame)
    (dragged,) = info.annotations.values()
    assert (info.task, info.operator, dragged.a > kept.a + 15) == ("hc", "op-9", True)
