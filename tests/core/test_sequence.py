import zlib
from contextlib import suppress

import cv2
import nrrd
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sonoskill.clips import ClipMetadata, find_clips, open_clip, sequence_file
from sonoskill.clips.sensors import HEADER
from sonoskill.clips.tracked_pose import compute_motion
from sonoskill.errors import InputError
from support import add_speckle_noise, render_section

IMAGES = np.array([add_speckle_noise(render_section(width=160), seed) for seed in range(4)])
TIMES_S = [0, 0.05, 0.1, 0.2]
GYRO_DPS = np.array([10.0, -20.0, 5.0])


def create_pose(time_s, gyro_dps=GYRO_DPS):
    """Return the pose of a tilted probe that rotates about its own axes at `gyro_dps`."""
    pose = np.eye(4)
    tilt = cv2.Rodrigues(np.array([0.4, 1.1, -0.7]))[0]
    pose[:3, :3] = tilt @ cv2.Rodrigues(np.radians(gyro_dps) * time_s)[0]
    pose[:3, 3] = [100, -30, 900 * time_s]
    return pose


def create_frame_fields():
    fields = {}
    for index, time_s in enumerate(TIMES_S):
        prefix = f"Seq_Frame{index:04d}_"
        fields[prefix + "Timestamp"] = str(345.5 + time_s)
        fields[prefix + "ProbeToTrackerTransform"] = " ".join(map(str, create_pose(time_s).flat))
        fields[prefix + "ProbeToTrackerTransformStatus"] = fields[prefix + "ImageStatus"] = "OK"
    return fields


def write_metaimage(path, images=IMAGES, *, frame_fields=True, compress=True, **overrides):
    data = zlib.compress(images.tobytes()) if compress else images.tobytes()
    data_name = overrides.pop("ElementDataFile", "LOCAL")
    fields = {
        "ObjectType": "Image",
        "NDims": 3,
        "CompressedData": compress,
        "CompressedDataSize": len(data),
        "DimSize": " ".join(map(str, images.shape[2::-1])),
        "ElementNumberOfChannels": 3 if images.ndim == 4 else 1,
        "ElementSpacing": "1 1 1",
        "ElementType": "MET_UCHAR" if images.itemsize == 1 else "MET_USHORT",
        **(create_frame_fields() if frame_fields else {}),
        **overrides,
        "ElementDataFile": data_name,
    }
    header = "".join(f"{name} = {value}\n" for name, value in fields.items()).encode()
    path.write_bytes(header + (data if data_name == "LOCAL" else b""))
    if data_name != "LOCAL":
        (path.parent / data_name).write_bytes(data)
    return path


def write_nrrd(path, images=IMAGES, **header):
    nrrd.write(str(path), images, header, index_order="C")
    return path


def read_clip(path):
    with open_clip(path) as clip:
        frames = list(clip.frames())
        return np.array([f.pixels for f in frames]), [f.time_s for f in frames], clip.motion


@pytest.fixture(params=["mha", "raw mha", "mhd", "nrrd", "raw nrrd", "nhdr"])
def sequence_path(request, tmp_path):
    path, compress = tmp_path / f"sweep.{request.param.split()[-1]}", "raw" not in request.param
    if path.suffix in (".nrrd", ".nhdr"):
        header = {"kinds": ["domain", "domain", "list"], "encoding": "gzip" if compress else "raw"}
        return write_nrrd(path, **header, **create_frame_fields())
    data_name = "sweep.zraw" if path.suffix == ".mhd" else "LOCAL"
    return write_metaimage(path, compress=compress, ElementDataFile=data_name)


def test_sequence_each_format_gives_frames_times_and_motion(sequence_path):
    images, times_s, motion = read_clip(sequence_path)
    assert np.array_equal(images, IMAGES)
    assert times_s == pytest.approx(TIMES_S)
    assert motion.time_s == pytest.approx(TIMES_S[1:])
    assert motion.gyro_dps == pytest.approx(np.tile(GYRO_DPS, (3, 1)))
    assert find_clips(sequence_path.parent) == [sequence_path]


def test_sequence_truncated_data_raises(sequence_path):
    data_path = max(sequence_path.parent.iterdir(), key=lambda path: path.stat().st_size)
    data_path.write_bytes(data_path.read_bytes()[:-5000])
    with pytest.raises(InputError, match="truncated"):
        read_clip(sequence_path)


def test_sequence_over_size_limit_raises(sequence_path, monkeypatch):
    monkeypatch.setattr(sequence_file, "MAX_DATA_BYTES", IMAGES.nbytes - 1)
    with pytest.raises(InputError, match=r"over .* MiB"):
        read_clip(sequence_path)


def test_sequence_invalid_image_and_pose_are_omitted(tmp_path):
    statuses = {
        "Seq_Frame0000_ImageStatus": "INVALID",
        "Seq_Frame0003_ProbeToTrackerTransformStatus": "INVALID",
    }
    images, times_s, motion = read_clip(write_metaimage(tmp_path / "a.mha", **statuses))
    assert np.array_equal(images, IMAGES[1:])
    assert times_s == pytest.approx([0, 0.05, 0.15])
    assert motion.time_s == pytest.approx([0.05])


@pytest.mark.parametrize(
    ("stored_images", "fields", "expected_images"),
    [
        (IMAGES[:, ::-1], {"UltrasoundImageOrientation": "MNA"}, IMAGES),
        (IMAGES.astype("<u2") * 16, {}, IMAGES),
        (np.stack([IMAGES, 0 * IMAGES, 0 * IMAGES], -1), {}, IMAGES[..., None] * [0, 0, 1]),
    ],
    ids=["upside down", "12 bits", "red"],
)
def test_sequence_stored_layout_is_converted(tmp_path, stored_images, fields, expected_images):
    path = write_metaimage(tmp_path / "a.mha", stored_images, **fields)
    assert np.array_equal(read_clip(path)[0], expected_images)


def test_sequence_element_spacing_gives_aspect_and_no_scale(tmp_path):
    with open_clip(write_metaimage(tmp_path / "a.mha", ElementSpacing="0.3 0.2 1")) as clip:
        assert (clip.info.mm_per_px, clip.info.aspect_declared) == (None, True)
        assert next(clip.frames()).pixels.shape == (120, 240)


@pytest.mark.parametrize("time_axis", [0, 3])
def test_sequence_slicer_layout_gives_frames_and_times(tmp_path, time_axis):
    kinds = ["domain"] * 4
    kinds[time_axis] = "list"
    header = {"kinds": kinds, f"axis {time_axis} index values": " ".join(map(str, TIMES_S))}
    stored_images = np.moveaxis(IMAGES[:, None], 0, 3 - time_axis)
    images, times_s, _ = read_clip(write_nrrd(tmp_path / "a.seq.nrrd", stored_images, **header))
    assert np.array_equal(images, IMAGES)
    assert times_s == pytest.approx(TIMES_S)


def test_sequence_volume_raises_unless_clip_json_times_it(tmp_path):
    for path in (
        write_nrrd(tmp_path / "a.nrrd"),
        write_metaimage(tmp_path / "a.mha", frame_fields=False),
    ):
        with open_clip(path) as clip, pytest.raises(InputError, match="3D volume"):
            next(clip.frames())
    (tmp_path / "a.nrrd").unlink()
    ClipMetadata(frame_rate_hz=10).write(tmp_path)
    assert read_clip(tmp_path)[1] == pytest.approx([0, 0.1, 0.2, 0.3])


def test_sequence_of_volumes_raises(tmp_path):
    volumes = np.stack([IMAGES, IMAGES])
    path = write_nrrd(tmp_path / "a.nrrd", volumes, kinds=["domain"] * 3 + ["list"])
    with pytest.raises(InputError, match="3D volumes"):
        read_clip(path)


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"UltrasoundImageType": "RF_IQ_LINE"}, "B-mode"),
        ({"Seq_Frame0002_Timestamp": "1.0"}, "frame times do not fit"),
        ({"Seq_Frame0002_Timestamp": ""}, "frame times do not fit"),
        ({"ElementDataFile": "../other.zraw"}, "same directory"),
        ({"ElementDataFile": "LIST"}, "one file"),
    ],
)
def test_sequence_unusable_header_raises(tmp_path, fields, message):
    (tmp_path / "clip").mkdir()
    with pytest.raises(InputError, match=message):
        read_clip(write_metaimage(tmp_path / "clip/a.mha", **fields))


def test_sequence_sensors_csv_overrides_poses(tmp_path):
    write_metaimage(tmp_path / "a.mha")
    (tmp_path / "sensors.csv").write_text(HEADER + "0,1,2,3\n")
    assert read_clip(tmp_path)[2].rows.tolist() == [[0, 1, 2, 3]]


@given(st.lists(st.floats(-300, 300), min_size=3, max_size=3), st.floats(0.05, 2))
def test_compute_motion_any_rate_and_scale_recovers_rate(gyro_dps, mm_per_px):
    scale = np.diag([mm_per_px, 0.2, 1, 1])
    poses = np.array([create_pose(time_s, gyro_dps) @ scale for time_s in TIMES_S])
    motion = compute_motion(np.array(TIMES_S), poses)
    assert motion.gyro_dps == pytest.approx(np.tile(gyro_dps, (3, 1)), abs=0.02)


@given(st.integers(0, 1500), st.binary(min_size=1, max_size=4))
def test_sequence_corrupt_header_gives_frames_or_input_error(tmp_path_factory, offset, junk):
    path = write_metaimage(tmp_path_factory.getbasetemp() / "corrupt.mha", IMAGES[:, :16, :16])
    data = path.read_bytes()
    path.write_bytes(data[:offset] + junk + data[offset + len(junk) :])
    with suppress(InputError), open_clip(path) as clip:
        assert all(frame.pixels.dtype == np.uint8 for frame in clip.frames())
