import errno
import shutil
import zipfile
from fractions import Fraction

import numpy as np
import pytest
from PIL import Image

from clip_fixtures import IMAGES, has_images, read_frames, write_series
from sonoskill.clips import (
    ClipMetadata,
    ClipWriter,
    Setup,
    find_clips,
    open_clip,
)
from sonoskill.clips.sensors import HEADER
from sonoskill.errors import DiskFullError, InputError
from sonoskill.images import to_grey
from support import write_video


@pytest.fixture
def series_directory(tmp_path):
    return write_series(tmp_path / "series")


def test_open_clip_misnamed_file_is_detected_by_content(tmp_path):
    assert has_images(
        read_frames(write_video(tmp_path / "a.mkv", IMAGES).rename(tmp_path / "a:b.png"))
    )


def test_open_clip_gif_is_clip_unless_beside_series(series_directory):
    first, *rest = map(Image.fromarray, IMAGES[:3])
    first.save(
        series_directory / "a.gif", save_all=True, append_images=rest, duration=[50, 200, 50]
    )
    frames = read_frames(series_directory / "a.gif")
    assert [frame.time_s for frame in frames] == pytest.approx([0, 0.05, 0.25])
    assert np.array_equal([frame.pixels for frame in frames], IMAGES[:3])
    assert has_images(read_frames(series_directory))
    assert find_clips(series_directory.parent) == [series_directory]


@pytest.mark.parametrize("shape", [(119, 160), (120, 159), (119, 159)])
def test_clip_writer_lossy_preserves_odd_size(tmp_path, shape):
    image = IMAGES[0][: shape[0], : shape[1]].copy()
    with ClipWriter(tmp_path / "clip", ClipMetadata(), image, lossless=False) as writer:
        writer.add_frame(0, image)
    assert np.abs(to_grey(read_frames(tmp_path / "clip")[0].pixels) - image.astype(int)).mean() < 2


def test_open_clip_zipped_directory_gives_same_frames(series_directory, tmp_path):
    assert has_images(
        read_frames(shutil.make_archive(tmp_path / "clip", "zip", tmp_path, "series"))
    )


def test_open_clip_zip_escaping_or_oversized_raises(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.zip", "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr(str(tmp_path / "escaped.txt"), "x")
    with pytest.raises(InputError, match="holds no video"):
        read_frames(tmp_path / "a.zip")
    assert not (tmp_path / "escaped.txt").exists()
    with zipfile.ZipFile(tmp_path / "b.zip", "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr("zeros", bytes(300 * 2**20))
    with pytest.raises(InputError, match="limits"):
        read_frames(tmp_path / "b.zip")


def test_open_clip_motion_offset_shifts_motion(series_directory):
    (series_directory / "sensors.csv").write_text(HEADER + "2.0,1,2,3\n")
    ClipMetadata(motion_offset_s=1.5).write(series_directory)
    with open_clip(series_directory) as clip:
        assert clip.motion.time_s.tolist() == [0.5]


def test_open_clip_several_imus_raises(series_directory):
    for device in ("Blue", "Red"):
        (series_directory / "Session" / device).mkdir(parents=True)
        (series_directory / "Session" / device / "sensors.csv").write_text(HEADER)
    with pytest.raises(InputError, match="2 IMUs"):
        read_frames(series_directory)


def test_clip_writer_lossless_is_readable_before_close(tmp_path):
    with ClipWriter(tmp_path / "clip", ClipMetadata(), IMAGES[0], lossless=True) as writer:
        for number, image in enumerate(IMAGES):
            writer.add_frame(number / 30, image)
        flushed_data = (tmp_path / "clip/video.mkv").read_bytes()
    assert has_images(read_frames(tmp_path / "clip"))
    for removed_bytes in (0, 5000):
        (tmp_path / "crashed.mkv").write_bytes(flushed_data[: len(flushed_data) - removed_bytes])
        frames = read_frames(tmp_path / "crashed.mkv")
        assert len(frames) >= 22
        assert has_images(frames, IMAGES[: len(frames)])


def test_open_clip_pixel_aspect_overrides_header_once(tmp_path):
    (directory := tmp_path / "clip").mkdir()
    write_video(directory / "a.mp4", IMAGES, "h264", "yuv420p", sample_aspect_ratio=Fraction(2))
    ClipMetadata(pixel_aspect=1.5, crop=(20, 10, 100, 90)).write(directory)
    with open_clip(directory) as clip:
        pixels, metadata = next(clip.frames()).pixels, clip.info
    assert (pixels.shape, metadata.crop, metadata.pixel_aspect) == (
        (120, 240),
        (30, 10, 150, 90),
        1,
    )
    with ClipWriter(tmp_path / "copy", metadata, pixels, lossless=True) as writer:
        writer.add_frame(0, pixels)
    assert has_images(read_frames(tmp_path / "copy"), [pixels])
    with open_clip(directory, setup=Setup(pixel_aspect=1)) as clip:
        assert next(clip.frames()).pixels.shape == (120, 160)


def test_open_clip_zip_on_full_disk_raises_disk_full(series_directory, tmp_path, monkeypatch):
    def raise_disk_full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    path = shutil.make_archive(tmp_path / "clip", "zip", series_directory)
    monkeypatch.setattr(shutil, "copyfileobj", raise_disk_full)
    with pytest.raises(DiskFullError):
        read_frames(path)
