import cv2
import numpy as np
import pydicom
import pytest
from pydicom import uid

from clip_fixtures import IMAGES, has_images, read_frames, write_series
from sonoskill.clips import (
    expand_clip_path,
    find_clips,
    find_structured_reports,
    list_skipped_files,
)
from sonoskill.errors import InputError
from support import write_video


@pytest.fixture
def series_directory(tmp_path):
    return write_series(tmp_path / "series")


def test_find_clips_gives_directories_and_files(series_directory, tmp_path):
    (tmp_path / "2026").mkdir()
    video_path = write_video(tmp_path / "2026/a.mkv", IMAGES[:2])
    (damaged_path := tmp_path / "2026/b.mp4").touch()
    (tmp_path / "notes.txt").write_text("not a clip")
    (tmp_path / "2026/loop").symlink_to(tmp_path)
    assert find_clips(tmp_path) == [video_path, damaged_path, series_directory]


def test_find_clips_screenshots_do_not_hide_subdirectories(tmp_path):
    for number in (1, 2):
        cv2.imwrite(tmp_path / f"Screenshot {number}.png", IMAGES[number])
    (tmp_path / "march").mkdir()
    assert write_video(tmp_path / "march/a.mkv", IMAGES) in find_clips(tmp_path)


def create_dataset(sop_class, image=None):
    dataset = pydicom.Dataset()
    dataset.SOPClassUID, dataset.SOPInstanceUID = sop_class, uid.generate_uid()
    dataset.file_meta = pydicom.FileMetaDataset()
    dataset.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian
    if image is not None:
        dataset.set_pixel_data(image, "MONOCHROME2", 8)
    return dataset


@pytest.fixture
def disc(tmp_path):
    """A DICOMDIR export of three stills, with a report, a PDF and a viewer's logo."""
    root = tmp_path / "disc"
    (series_directory := root / "PT000000/ST000000/SE000000").mkdir(parents=True)
    for index, image in enumerate(IMAGES[:3]):
        still = create_dataset(uid.UltrasoundImageStorage, image)
        still.save_as(series_directory / f"IM{index:06d}", enforce_file_format=True)
    index_dataset = create_dataset(uid.MediaStorageDirectoryStorage)
    index_dataset.save_as(root / "DICOMDIR", enforce_file_format=True)
    create_dataset(uid.ComprehensiveSRStorage).save_as(root / "SR1", enforce_file_format=True)
    pdf = create_dataset(uid.EncapsulatedPDFStorage)
    del pdf.file_meta
    pdf.save_as(root / "pdf.dcm", implicit_vr=True)
    write_series(root / "VIEWER", "logo{}.png", IMAGES[:1])
    return root


def test_find_clips_dicomdir_export_gives_each_still(disc):
    clips = find_clips(disc)
    assert has_images([frame for clip in clips for frame in read_frames(clip)], IMAGES[:3])
    assert expand_clip_path(str(disc)) == list(map(str, clips))
    assert expand_clip_path(str(disc / "DICOMDIR")) == list(map(str, clips))
    assert find_structured_reports(disc) == [disc / "SR1"]
    assert {path.name: reason for path, reason in list_skipped_files(disc, clips)} == {
        "DICOMDIR": "a DICOMDIR index",
        "SR1": "a DICOM structured report",
        "pdf.dcm": "a DICOM object with no image",
        "logo0.png": "a preview in a DICOMDIR export",
    }


@pytest.mark.parametrize(("name", "message"), [("SR1", "structured report"), (".", "DICOMDIR")])
def test_open_clip_dicom_non_clip_raises_with_name(disc, name, message):
    with pytest.raises(InputError, match=message):
        read_frames(disc / name)


@pytest.mark.parametrize(
    ("name_template", "images"),
    [
        ("Patient00012_Plane1_{}_of_12.png", IMAGES[:12]),
        ("IMG_{:04d}.jpg", IMAGES[:12]),
        ("{}.png", IMAGES[:3]),
        ("{:03d}_HC.png", [np.roll(image, 70 * i, (0, 1)) for i, image in enumerate(IMAGES[:12])]),
        ("{}.png", [image[i % 2 :] for i, image in enumerate(IMAGES[:12])]),
    ],
    ids=["n of m", "camera", "few", "unrelated content", "different sizes"],
)
def test_find_clips_numbered_stills_gives_each(tmp_path, name_template, images):
    directory = write_series(tmp_path / "stills", name_template, images)
    assert find_clips(tmp_path) == sorted(directory.iterdir())
    assert len(expand_clip_path(str(directory))) == len(images)


@pytest.mark.parametrize("name_template", ["{}.png", "sweep_2_{:04d}.jpg", "frame_{}_of_30.png"])
def test_find_clips_continuous_series_gives_directory(tmp_path, name_template):
    directory = write_series(tmp_path / "video", name_template)
    assert find_clips(tmp_path) == [directory]
    assert expand_clip_path(str(directory)) == [str(directory)]
    assert len(read_frames(directory)) == 30


def test_expand_clip_path_one_image_is_thumbnail_and_several_are_stills(tmp_path):
    write_video(tmp_path / "a.mkv", IMAGES[:2])
    cv2.imwrite(tmp_path / "head.png", IMAGES[0])
    assert expand_clip_path(str(tmp_path)) == [str(tmp_path)]
    cv2.imwrite(tmp_path / "femur.png", IMAGES[1])
    assert expand_clip_path(str(tmp_path)) == list(map(str, sorted(tmp_path.iterdir())))
