import cv2
import numpy as np
import pytest

from sonoskill.crop import Crop
from sonoskill.errors import InputError
from sonoskill_models.screen.image_area import ImageAreaTracker
from sonoskill_models.screen.preprocessing import CachedNetwork
from sonoskill_models.simulation.screens import draw_patient_form, embed_in_screen
from support import add_speckle_noise, render_section


@pytest.fixture
def area(models):
    return ImageAreaTracker(CachedNetwork(models.screen.layout))


@pytest.mark.parametrize("size", [(1920, 1080), (1280, 1024), (1024, 768)])
@pytest.mark.parametrize("seed", range(8))
def test_crop_on_monitor_contains_fan_and_no_thumbnail(area, size, seed):
    screen, true_area, banner_rows = embed_in_screen(render_section(), seed, size)
    crop = area.find_area(screen)
    assert banner_rows / 2 <= crop.y <= true_area.y + 0.06 * true_area.height
    margin = size[0] // 8 - 20 if size[0] > 1.5 * size[1] else 0  # The menu and the thumbnails.
    assert margin <= crop.x <= true_area.x + 0.03 * true_area.width
    assert true_area.x + 0.97 * true_area.width <= crop.x + crop.width <= size[0] - margin
    assert crop.y + crop.height >= true_area.y + 0.94 * true_area.height


@pytest.mark.parametrize("task", ["hc", "ac"])
def test_crop_of_bare_image_is_whole_frame(area, task):
    assert area.find_area(render_section(task)) == (0, 0, 480, 360)


def test_crop_with_black_border_loses_no_tissue(area):
    padded = cv2.copyMakeBorder(render_section(), 100, 100, 200, 200, cv2.BORDER_CONSTANT)
    assert area.find_area(padded).crop_image(padded).sum() > 0.995 * padded.sum()


def test_crop_changing_image_is_stable(area):
    images = [add_speckle_noise(render_section("hc", n - 20.0), n) for n in range(40)]
    for image in images[20:]:
        image[:, 380:] = 0
    assert len({area.find_area(embed_in_screen(image, 3)[0]) for image in images}) == 1


@pytest.mark.parametrize("fixed", [None, Crop(400, 150, 1008, 784)])
@pytest.mark.parametrize("seed", range(6))
def test_crop_of_form_is_none_from_first_frame(area, fixed, seed):
    scan = embed_in_screen(render_section(), 3)[0]
    crop = area.find_area(scan, fixed)
    assert area.find_area(draw_patient_form(seed), fixed) is None
    assert area.find_area(scan, fixed) == crop


def test_crop_partial_probe_contact_is_stable(area):
    lifted = render_section().copy()
    lifted[:, :300], lifted[200:] = 0, 0
    whole, partial = (embed_in_screen(image, 3)[0] for image in (render_section(), lifted))
    assert len({area.find_area(screen) for screen in [whole, *[partial] * 35, whole]}) == 1


def test_crop_change_from_bare_image_to_monitor_shrinks(area):
    assert area.find_area(cv2.resize(render_section(), (1920, 1080))) == (0, 0, 1920, 1080)
    screen, true_area, _ = embed_in_screen(render_section(), 1)
    assert [area.find_area(screen) for _ in range(30)][-1].area < 1.4 * true_area.area


def test_crop_black_frame_is_not_retained(area):
    screen, _, banner_rows = embed_in_screen(render_section(), 3)
    assert area.find_area(np.zeros_like(screen)) is None
    assert area.find_area(screen).y >= banner_rows - 9


def test_tracker_unchanged_layout_skips_network(models):
    network_calls = []
    network = CachedNetwork(models.screen.layout)
    area = ImageAreaTracker(
        lambda network_input: network_calls.append(None) or network(network_input)
    )
    for number in range(60):
        area.find_area(embed_in_screen(add_speckle_noise(render_section(), number), 3)[0])
    assert len(network_calls) == 2


def test_crop_given_outside_frame_is_rejected(area):
    with pytest.raises(InputError, match="does not fit in a 64x48 frame"):
        area.find_area(np.zeros((48, 64), np.uint8), Crop(10, 10, 60, 20))
