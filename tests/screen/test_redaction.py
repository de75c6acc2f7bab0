import cv2
import numpy as np
import pytest

from sonoskill import Frame, Scorer, Setup
from sonoskill.crop import Crop
from sonoskill.images import decode_image, encode_jpeg, to_bgr
from sonoskill_models.screen.redaction import Redactor
from sonoskill_models.simulation.screens import (
    PATIENT_NAME,
    draw_patient_form,
    draw_text,
    embed_in_screen,
)
from support import add_speckle_noise, contains_name, create_frames, render_section


def get_redacted_image(models, screen, setup=None):
    """Return the redacted image of `screen`, at its position in a black screen."""
    result, shown = Scorer(models, setup).score(Frame(0, 0, screen)), np.zeros_like(screen)
    if result.picture is not None:
        result.score.crop.crop_image(shown)[:] = result.picture
    return shown


SPOILS = {
    "clean": lambda screen: screen,
    "bordered": lambda screen: cv2.copyMakeBorder(screen, 150, 160, 440, 450, cv2.BORDER_CONSTANT),
    "compressed": lambda screen: decode_image(encode_jpeg(screen, 40)),
    "noisy": lambda screen: cv2.convertScaleAbs(
        screen + np.random.default_rng(0).normal(0, 6, screen.shape)
    ),
}


@pytest.mark.parametrize("spoil", SPOILS)
@pytest.mark.parametrize("where", [(0.02, 0.05), (0.3, 0.5), (0.1, 0.8)], ids=str)
@pytest.mark.parametrize("seed", range(3))
def test_redaction_name_in_banner_or_image_is_removed(models, seed, where, spoil):
    screen, image_area, _ = embed_in_screen(render_section(), seed, (1024, 768))
    draw_text(screen, PATIENT_NAME, *(image_area[:2] + np.multiply(where, image_area[2:])))
    assert contains_name(image_area.crop_image(screen))
    shown = get_redacted_image(models, SPOILS[spoil](screen))
    assert not contains_name(shown)
    assert np.count_nonzero(shown) > 0.5 * image_area.area


@pytest.mark.parametrize("seed", range(6))
def test_redaction_retains_tissue_and_dark_fluid_but_no_thumbnails(models, seed):
    image = render_section("ac")
    screen, image_area, _ = embed_in_screen(image, seed)
    shown, scanned = get_redacted_image(models, screen), cv2.resize(image, image_area[2:]) > 0
    assert np.mean((image_area.crop_image(shown) == image_area.crop_image(screen))[scanned]) > 0.98
    assert not shown[:, :240].any()
    assert not shown[:, -240:].any()


def test_redaction_patch_is_independent_of_text_and_not_black():
    def predict_layout(_):
        return np.ones((2, 48, 64), np.float32)

    def predict_text(_):
        return np.pad(
            np.ones((1, 4, 30), np.float32), ((0, 0), (20, 20), (15, 15)), constant_values=-9
        )

    named = render_section().copy()
    named[164:196, 120:360] = 255
    first, second = (
        Redactor(predict_layout, predict_text).redact_frame(p, Crop.from_image(p))
        for p in (render_section(), named)
    )
    assert np.array_equal(first, second)
    assert first[164:196, 120:360].mean() == pytest.approx(
        render_section()[150:210, 120:360].mean(), rel=0.4
    )


def test_redaction_red_text_at_tissue_brightness_is_removed(models):
    screen = to_bgr(
        np.maximum(render_section(width=800), 1) // 8
        + np.uint8(66) * (render_section(width=800) > 0)
    )
    cv2.putText(screen, PATIENT_NAME, (250, 330), cv2.FONT_HERSHEY_SIMPLEX, 0.8, (0, 0, 255), 2)
    screen[:300], screen[360:] = (
        to_bgr(part) for part in np.split(render_section(width=800), [300, 360])[::2]
    )
    shown = get_redacted_image(models, screen)
    assert shown[:300].any()
    assert not (shown[..., 2].astype(int) - shown[..., 0] > 60).any()


def test_redaction_new_text_is_removed_from_first_frame(models):
    screens = [
        embed_in_screen(add_speckle_noise(render_section(), number), 3)[0] for number in range(8)
    ]
    draw_text(screens[5], PATIENT_NAME, 700, 600)
    scorer = Scorer(models)
    results = [scorer.score(frame) for frame in create_frames(screens)]
    assert not any(contains_name(result.picture) for result in results)
    assert all(result.score.hc.positive for result in results)
    sizes = [result.score.hc.size_px for result in results]
    assert sizes[5] == pytest.approx(np.mean(sizes[:5]), rel=0.01)


@pytest.mark.parametrize("seed", range(6))
def test_worklist_with_thumbnails_gives_no_signal(models, seed):
    result = Scorer(models).score(Frame(0, 0, draw_patient_form(seed, thumbnail=render_section())))
    assert (result.score.state, result.picture) == ("no_signal", None)


def test_redaction_dialog_over_image_shows_no_name(models):
    screen = embed_in_screen(render_section(), 3)[0]
    screen[400:700, 700:1300] = draw_patient_form(3)[100:400, 60:660]
    assert not any(contains_name(get_redacted_image(models, screen), scale) for scale in (0.6, 0.8))


@pytest.mark.parametrize(
    "crop", [Crop(0, 0, 1920, 1080), Crop(600, 0, 1320, 600), Crop(1690, 90, 220, 170)]
)
def test_redaction_explicit_crop_only_narrows_output(models, crop):
    screen, image_area, _ = embed_in_screen(render_section(), 1)
    shown = get_redacted_image(models, screen, Setup(crop=crop))
    assert shown.any() == bool(crop.intersect_with(image_area).area)
    near = Crop(image_area.x - 30, image_area.y - 30, image_area.width + 60, image_area.height + 60)
    crop.intersect_with(near).crop_image(shown)[:] = 0
    assert not shown.any()
