import struct
from contextlib import nullcontext

import cv2
import numpy as np
import pytest
from PIL import ExifTags, Image, PngImagePlugin
from PIL.TiffImagePlugin import ImageFileDirectory_v2

from clip_fixtures import IMAGES, has_images, read_frames, write_series
from sonoskill.clips import (
    find_clips,
    open_clip,
)
from sonoskill.errors import InputError
from sonoskill.images import to_bgr


@pytest.fixture
def series_directory(tmp_path):
    return write_series(tmp_path / "series")


def test_image_series_is_in_natural_order_at_30_hz(series_directory):
    (series_directory / "._frame1.png").write_bytes(b"\0\5")
    (series_directory / "Thumbs.db").write_bytes(b"junk")
    frames = read_frames(series_directory)
    assert has_images(frames)
    assert frames[15].time_s == 0.5


def test_image_series_damaged_image_raises(series_directory):
    (series_directory / "frame4.png").write_bytes(b"")
    with pytest.raises(InputError, match="image 5 of 30"):
        read_frames(series_directory)


@pytest.mark.parametrize("suffix", [".png", ".tiff"])
@pytest.mark.parametrize("factor", [257, 16, 1])
def test_image_16_bits_equals_8_bits(tmp_path, suffix, factor):
    cv2.imwrite(path := tmp_path / f"image{suffix}", IMAGES[0].astype(np.uint16) * factor)
    assert has_images(read_frames(path), IMAGES[:1])


def test_image_multi_page_tiff_gives_each_page(tmp_path):
    cv2.imwritemulti(path := tmp_path / "pages.tiff", IMAGES[:3])
    assert has_images(read_frames(path), IMAGES[:3])


def test_image_tiff_directories_are_parsed_in_linear_time(tmp_path, monkeypatch):
    pages = [image[40:72, 40:72] for image in IMAGES] * 10
    cv2.imwritemulti(path := tmp_path / "pages.tiff", pages)
    loads, load = [], ImageFileDirectory_v2.load
    monkeypatch.setattr(ImageFileDirectory_v2, "load", lambda *a: loads.append(load(*a)))
    assert has_images(read_frames(path), pages)
    assert len(loads) < 5 * len(pages)


def save_with_densities(path, width, densities, *, has_unit):
    """Save the phantom, resized to `width`, with (x, y) `densities` in its header."""
    image = Image.fromarray(cv2.resize(IMAGES[0], (width, 120)))
    if has_unit:
        image.save(path, dpi=densities)
    elif path.suffix == ".png":
        image.save(path)
        data = path.read_bytes()
        with path.open("r+b") as file:
            file.seek(33)  # After the signature and the IHDR chunk.
            PngImagePlugin.putchunk(file, b"pHYs", struct.pack(">IIB", *densities, 0))
            file.write(data[33:])
    else:
        image.save(path)
        data = path.read_bytes()
        path.write_bytes(data[:13] + struct.pack(">BHH", 0, *densities) + data[18:])
    return path


def read_width_and_declaration(path):
    with open_clip(path) as clip:
        return next(clip.frames()).pixels.shape[1], clip.info.aspect_declared


@pytest.mark.parametrize("suffix", [".png", ".jpg", ".tiff", ".bmp"])
def test_image_unequal_dpi_is_resampled(tmp_path, suffix):
    path = save_with_densities(tmp_path / f"a{suffix}", 180, (90, 80), has_unit=True)
    assert read_width_and_declaration(path) == (160, True)


@pytest.mark.parametrize("suffix", [".png", ".jpg"])
@pytest.mark.parametrize(
    ("width", "densities", "expected"),
    [
        pytest.param(180, (8, 9), (160, True), id="FFmpeg's order"),
        pytest.param(180, (9, 8), (160, True), id="standard order"),
        pytest.param(180, (32, 27), (213, False), id="both give a display aspect"),
        pytest.param(60, (3, 2), (90, False), id="neither does"),
        pytest.param(180, (1, 1), (180, False), id="square"),
        pytest.param(180, (0, 72), (180, False), id="corrupt"),
    ],
)
def test_image_unitless_aspect_is_resolved(tmp_path, suffix, width, densities, expected):
    path = save_with_densities(tmp_path / f"a{suffix}", width, densities, has_unit=False)
    assert read_width_and_declaration(path) == expected


def test_image_exif_rotation_inverts_aspect(tmp_path):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    stored_pixels = np.rot90(cv2.resize(IMAGES[0], (180, 120)))
    Image.fromarray(stored_pixels).save(path := tmp_path / "a.jpg", dpi=(80, 90), exif=exif)
    assert read_frames(path)[0].pixels.shape == (120, 160)


def test_image_16_bit_series_has_one_brightness_scale(tmp_path):
    expected_images = [IMAGES[0] // 8, IMAGES[1], IMAGES[2] // 32]
    samples = [image.astype(np.uint16) * 16 for image in expected_images]
    cv2.imwritemulti(tmp_path / "pages.tiff", samples)
    for path in (tmp_path / "pages.tiff", write_series(tmp_path / "series", images=samples)):
        assert has_images(read_frames(path), expected_images)


@pytest.mark.parametrize(
    ("description", "is_volume"),
    [
        ("ImageJ=1.54\nimages=3\nslices=3\nunit=mm\nspacing=0.5\n", True),
        ("ImageJ=1.54\nimages=3\nslices=3\n", False),
        ('<OME><Image><Pixels SizeT="1" SizeZ="3">', True),
        ('<OME><Image><Pixels SizeT="3" SizeZ="1">', False),
    ],
)
def test_image_tiff_stack_raises_only_if_volume(tmp_path, description, is_volume):
    first, *rest = map(Image.fromarray, IMAGES[:3])
    first.save(tmp_path / "a.tiff", save_all=True, append_images=rest, description=description)
    with pytest.raises(InputError, match="3D volume") if is_volume else nullcontext():
        assert has_images(read_frames(tmp_path / "a.tiff"), IMAGES[:3])


@pytest.mark.parametrize("brand", [b"heic", b"mif1", b"avif"])
def test_image_heif_raises_with_format_name(tmp_path, brand):
    Image.fromarray(IMAGES[0]).save(path := tmp_path / "IMG_0001", "AVIF")
    data = path.read_bytes()
    path.write_bytes(data[:8] + brand + data[12:])
    assert find_clips(tmp_path) == [path]
    with pytest.raises(InputError, match="HEIC"):
        read_frames(path)


def test_webp_still_is_found_and_read(tmp_path):
    Image.fromarray(IMAGES[0]).save(path := tmp_path / "still.webp", lossless=True)
    assert list(find_clips(tmp_path)) == [path]
    assert has_images(read_frames(path), [to_bgr(IMAGES[0])])


@pytest.mark.parametrize("suffix", [".png", ".webp"])
def test_animated_image_is_refused_and_not_read_as_its_first_frame(tmp_path, suffix):
    first, *others = map(Image.fromarray, IMAGES)
    first.save(path := tmp_path / f"loop{suffix}", append_images=others)
    with pytest.raises(InputError, match=f"animated {suffix[1:].upper()}"):
        read_frames(path)
