import struct
from contextlib import suppress
from fractions import Fraction

import cv2
import imagecodecs
import numpy as np
import pydicom
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from pydicom import uid
from pydicom.encaps import encapsulate
from pydicom.uid import RLELossless, UltrasoundMultiFrameImageStorage, generate_uid

from sonoskill.clips import ClipMetadata, Setup, dicom_file, open_clip
from sonoskill.errors import InputError
from sonoskill.pseudonyms import pseudonym
from sonoskill_server.scan import Scan, ScanRequest
from sonoskill_server.settings import Settings
from support import add_speckle_noise, render_section, write_video

IMAGES = np.array([add_speckle_noise(render_section(width=160), seed) for seed in range(3)])
RGB = np.array([cv2.circle(np.dstack([p] * 3), (80, 60), 9, (200, 30, 0), -1) for p in IMAGES])
YBR = np.array([cv2.cvtColor(p, cv2.COLOR_RGB2YCrCb)[..., [0, 2, 1]] for p in RGB], order="C")


def create_cine(pixels=IMAGES, photometric="MONOCHROME2", **fields):
    dataset = pydicom.Dataset()
    dataset.SOPClassUID, dataset.SOPInstanceUID = UltrasoundMultiFrameImageStorage, generate_uid()
    dataset.set_pixel_data(pixels, photometric, 8 * pixels.itemsize)
    dataset.update({"PatientName": "DOE^JANE", "PatientID": "4471", **fields})
    return dataset


def encapsulate_frames(syntax, frames, dataset=None):
    dataset = dataset or create_cine()
    dataset.file_meta.TransferSyntaxUID = syntax
    dataset.PixelData = encapsulate([bytes(frame) for frame in frames])
    return dataset


def compute_error(frames, images):
    """Compute the mean absolute difference from grey or RGB `images`, in levels."""
    pixels = np.array([f.pixels if f.pixels.ndim == 2 else f.pixels[..., ::-1] for f in frames])
    assert pixels.shape == images.shape
    return np.abs(pixels.astype(int) - images).mean()


def create_kretz_block(*items):
    fields = (struct.pack("<HHI", *tag, len(value)) + value for tag, value in items)
    return b"KRETZFILE 1.0   " + b"".join(fields)


def create_region(x_cm, y_cm=None, right=159, units=3):
    item = pydicom.Dataset()
    item.RegionSpatialFormat = 1 if units == 3 else 3
    item.PhysicalUnitsXDirection = item.PhysicalUnitsYDirection = units
    item.PhysicalDeltaX, item.PhysicalDeltaY = x_cm, y_cm or x_cm
    item.RegionLocationMaxX1, item.RegionLocationMaxY1 = right, 119
    return item


@pytest.fixture
def read_dataset(tmp_path):
    def read_dataset(dataset, retained_fraction=1.0):
        dataset.save_as(path := tmp_path / "IM0001", enforce_file_format=True)
        path.write_bytes(path.read_bytes()[: int(retained_fraction * path.stat().st_size)])
        with open_clip(path) as clip:
            return clip.info, list(clip.frames())

    return read_dataset


def test_dicom_patient_pseudonym_matches_recording(read_dataset, tmp_path, monkeypatch):
    site_settings = Settings(recordings=tmp_path / "recordings")
    scan = Scan(ScanRequest(subject="4471", record=True), site_settings, "", "request")
    scan.recorder.stop()
    assert read_dataset(create_cine(PatientID=" 4471"))[0].subject == scan.record.subject
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "another site"))
    assert read_dataset(create_cine())[0].subject != scan.record.subject


@pytest.mark.parametrize("constant", ["ANONYMIZED", "Anonymous^Anonymous", "0000", "unknown"])
def test_dicom_placeholder_ids_are_ignored(read_dataset, constant):
    first, second = (
        read_dataset(
            create_cine(
                PatientID=constant.replace("^", " "), OperatorsName=constant, StudyInstanceUID=uid
            )
        )[0]
        for uid in ("1.2.3", "1.2.4")
    )
    assert (first.operator, first.subject == second.subject) == (None, False)


def test_dicom_two_operators_give_none(read_dataset):
    assert read_dataset(create_cine(OperatorsName=["Doe^Ann", "Roe^Bo"]))[0].operator is None


def test_dicom_scale_source_changes_when_overridden(read_dataset, tmp_path):
    assert (
        read_dataset(create_cine(SequenceOfUltrasoundRegions=[create_region(0.02)]))[0].scale.source
        == "dicom"
    )
    with open_clip(tmp_path / "IM0001", setup=Setup(mm_per_px=0.5)) as clip:
        assert clip.info.scale.model_dump() == {"mm_per_px": 0.5, "source": "given"}
        assert clip.frame_source.patient_id is None


def test_dicom_grey_encodings_give_same_frames(read_dataset):
    compressed, palette = create_cine(), create_cine(255 - IMAGES, "PALETTE COLOR")
    compressed.compress(RLELossless)
    for colour in ("Red", "Green", "Blue"):
        palette.add_new(f"{colour}PaletteColorLookupTableDescriptor", "US", [256, 0, 16])
        table = (np.arange(255, -1, -1) * 257).astype("<u2").tobytes()
        palette.add_new(f"{colour}PaletteColorLookupTableData", "OW", table)
    for dataset in (create_cine(), create_cine(255 - IMAGES, "MONOCHROME1"), compressed, palette):
        pixels = np.array(
            [np.atleast_3d(frame.pixels)[..., 0] for frame in read_dataset(dataset)[1]]
        )
        assert np.array_equal(pixels, IMAGES)


def test_dicom_bright_colour_image_is_accepted(read_dataset):
    assert compute_error(read_dataset(create_cine(255 - RGB, "RGB"))[1], 255 - RGB) == 0


def test_dicom_rgb_is_converted_to_bgr(read_dataset):
    red = np.stack([IMAGES, 0 * IMAGES, 0 * IMAGES], axis=-1)
    assert np.array_equal(read_dataset(create_cine(red, "RGB"))[1][0].pixels[..., 2], IMAGES[0])


@pytest.mark.parametrize(
    ("fields", "times_s"),
    [
        ({"FrameTime": 50}, [0, 0.05, 0.1]),
        ({"FrameTimeVector": [0, 20, 60]}, [0, 0.02, 0.08]),
        ({"FrameTimeVector": [0, 0, 100]}, [0, 0, 0.1]),
        ({"FrameTimeVector": [20, 60]}, [0, 0.02, 0.08]),
        ({"FrameTimeVector": [0, 0, 0], "CineRate": 10}, [0, 0.1, 0.2]),
        ({"FrameTime": 0, "RecommendedDisplayFrameRate": 10}, [0, 0.1, 0.2]),
        (
            {"FrameTimeVector": [0, 1, 1], "FrameTime": 50, "FrameIncrementPointer": 0x00181063},
            [0, 0.05, 0.1],
        ),
    ],
)
def test_dicom_timing_tags_give_frame_times(read_dataset, fields, times_s):
    assert [frame.time_s for frame in read_dataset(create_cine(**fields))[1]] == pytest.approx(
        times_s
    )


@pytest.mark.parametrize(
    ("regions", "mm_per_px"),
    [
        ([create_region(0.02)], 0.2),
        ([create_region(0.5, units=4), create_region(0.02)], 0.2),
        ([create_region(0.02), create_region(0.03)], None),
        ([create_region(0.02, right=640)], None),
        ([], None),
    ],
)
def test_dicom_stale_or_ambiguous_regions_give_no_scale(read_dataset, regions, mm_per_px):
    assert read_dataset(create_cine(SequenceOfUltrasoundRegions=regions))[0].mm_per_px == mm_per_px


def test_dicom_non_square_region_is_resampled(read_dataset):
    info, frames = read_dataset(
        create_cine(SequenceOfUltrasoundRegions=[create_region(0.04, 0.02)])
    )
    assert (info.mm_per_px, frames[0].pixels.shape) == (0.2, (120, 320))


def test_dicom_metadata_has_operator_and_no_patient_identity(read_dataset):
    info, _ = read_dataset(create_cine(OperatorsName="ROE^ANN", StudyDate="20260304"))
    assert (info.operator, str(info.date)) == ("ROE ANN", "2026-03-04")
    assert "DOE" not in info.model_dump_json()
    assert "4471" not in info.model_dump_json()


@pytest.mark.parametrize(
    "block",
    [
        b"volume",
        create_kretz_block(((0xC000, 3), b"\x40\0")),
        create_kretz_block(((0xD000, 1), bytes(64))),
    ],
)
def test_dicom_voluson_volume_raises(read_dataset, block):
    dataset = create_cine()
    dataset.private_block(0x7FE1, "KRETZ_US", create=True).add_new(0x01, "OB", block)
    with pytest.raises(InputError, match="Voluson 3D volume"):
        read_dataset(dataset)


@pytest.mark.parametrize("retained_fraction", [0.005, 0.6])
def test_dicom_truncated_file_raises(read_dataset, retained_fraction):
    with pytest.raises(InputError, match="truncated"):
        read_dataset(create_cine(), retained_fraction)


@pytest.mark.parametrize(
    ("element", "block"),
    [
        (2, b"2D"),
        (1, create_kretz_block(((0x0110, 1), b"ab"))),
        (1, create_kretz_block(((0xC000, 3), b"\1\0"))),
    ],
)
def test_dicom_voluson_2d_file_is_read(read_dataset, element, block):
    dataset = create_cine()
    dataset.private_block(0x7FE1, "KRETZ_US", create=True).add_new(element, "OB", block)
    assert compute_error(read_dataset(dataset)[1], IMAGES) == 0


@pytest.mark.parametrize(
    ("images", "photometric"),
    [(IMAGES, "MONOCHROME2"), (RGB, "RGB"), (IMAGES.astype("u2") * 16, "MONOCHROME2")],
)
@pytest.mark.parametrize(
    ("syntax", "encode"),
    [
        (uid.JPEGLosslessSV1, lambda p: imagecodecs.jpeg8_encode(p, lossless=True)),
        (uid.JPEGLossless, lambda p: imagecodecs.jpeg8_encode(p, lossless=True, predictor=6)),
        (uid.JPEGLSLossless, imagecodecs.jpegls_encode),
        (uid.JPEG2000Lossless, lambda p: imagecodecs.jpeg2k_encode(p, codecformat="j2k")),
    ],
)
def test_dicom_lossless_compression_gives_exact_pixels(
    read_dataset, syntax, encode, images, photometric
):
    dataset = encapsulate_frames(syntax, map(encode, images), create_cine(images, photometric))
    assert compute_error(read_dataset(dataset)[1], RGB if photometric == "RGB" else IMAGES) == 0


def test_dicom_deflated_file_is_read_within_limit(read_dataset, monkeypatch):
    dataset = create_cine(RGB, "RGB")
    dataset.file_meta.TransferSyntaxUID = uid.DeflatedExplicitVRLittleEndian
    assert compute_error(read_dataset(dataset)[1], RGB) == 0
    monkeypatch.setattr(dicom_file, "MAX_INFLATED_BYTES", 1000)
    with pytest.raises(InputError, match="deflated DICOM file inflates to over"):
        read_dataset(dataset)


def test_dicom_raw_422_gives_all_frames(read_dataset):
    pairs = YBR.reshape(-1, 6)[:, [0, 3, 1, 2]].tobytes()
    dataset = create_cine(RGB, "RGB", PhotometricInterpretation="YBR_FULL_422", PixelData=pairs)
    assert compute_error(read_dataset(dataset)[1], RGB) < 0.5


@pytest.mark.parametrize(
    ("name", "codec", "syntax"),
    [
        ("a.mp4", "h264", uid.MPEG4HP41),
        ("a.ts", "h264", uid.MPEG4HP41F),
        ("a.h264", "h264", uid.MPEG4HP41),
        ("a.mpg", "mpeg2video", uid.MPEG2MPML),
        ("a.mp4", "hevc", uid.HEVCMP51),
    ],
)
def test_dicom_embedded_video_uses_tag_times_and_is_resampled_once(
    read_dataset, tmp_path, name, codec, syntax
):
    codec_options = {"sample_aspect_ratio": Fraction(2)}
    video = write_video(tmp_path / name, IMAGES, codec, "yuv420p", **codec_options).read_bytes()
    dataset = create_cine(RGB, "RGB", FrameTime=50, PixelAspectRatio=[1, 2])
    frames = read_dataset(encapsulate_frames(syntax, [video[:1000], video[1000:]], dataset))[1]
    assert [frame.time_s for frame in frames] == pytest.approx([0, 0.05, 0.1])
    assert compute_error(frames, IMAGES.repeat(2, axis=2)) < 8


@pytest.mark.parametrize("encoding", ["implicit", "explicit", "with meta"])
def test_dicom_without_preamble_is_read(tmp_path, encoding):
    dataset, path = create_cine(), tmp_path / "IM0001"
    if encoding == "with meta":
        dataset.save_as(path, enforce_file_format=True)
        path.write_bytes(path.read_bytes()[132:])
    else:
        del dataset.file_meta
        dataset.save_as(path, implicit_vr=encoding == "implicit")
    with open_clip(path) as clip:
        assert compute_error(clip.frames(), IMAGES) == 0


def test_dicom_unsupported_compression_raises_with_name(read_dataset):
    with pytest.raises(InputError, match="High-Throughput JPEG 2000"):
        read_dataset(encapsulate_frames(uid.HTJ2K, [b"ab"] * 3))


@pytest.mark.parametrize("tag", ["RGB", "YBR_FULL"])
@pytest.mark.parametrize("stored", [RGB, YBR], ids=["rgb", "ybr"])
def test_dicom_wrong_photometric_tag_gives_correct_colour(read_dataset, stored, tag):
    assert compute_error(read_dataset(create_cine(stored, tag))[1], RGB) < 0.5
    jpeg_options = {"colorspace": "YCbCr", "outcolorspace": "YCbCr", "subsampling": "444"}
    jpegs = [imagecodecs.jpeg8_encode(image, 98, **jpeg_options) for image in stored]
    for frames in (jpegs, [jpeg[:2] + jpeg[20:] for jpeg in jpegs]):  # With JFIF, and without.
        assert (
            compute_error(
                read_dataset(
                    encapsulate_frames(uid.JPEGBaseline8Bit, frames, create_cine(RGB, tag))
                )[1],
                RGB,
            )
            < 2
        )


@pytest.mark.parametrize("tag", [0, 1])
@pytest.mark.parametrize("stored", [RGB, RGB.transpose(0, 3, 1, 2)], ids=["pixels", "planes"])
def test_dicom_wrong_planar_tag_gives_correct_pixels(read_dataset, stored, tag):
    dataset = create_cine(RGB, "RGB", PlanarConfiguration=tag, PixelData=stored.tobytes())
    assert compute_error(read_dataset(dataset)[1], RGB) == 0


@pytest.mark.parametrize("window", [{}, {"WindowCenter": 128, "WindowWidth": 256}])
@pytest.mark.parametrize("factor", [1, 16, 257])
def test_dicom_any_bit_depth_gives_same_pixels(read_dataset, factor, window):
    images = np.concatenate([IMAGES, IMAGES[:1] // 8])
    assert (
        compute_error(read_dataset(create_cine(images.astype("u2") * factor, **window))[1], images)
        == 0
    )


def test_dicom_window_with_bright_text_keeps_brightness(read_dataset):
    samples = IMAGES.astype("u2")
    samples[:, 0, :40] = 4095
    frames = read_dataset(create_cine(samples, WindowCenter=[128, 9], WindowWidth=[256, 9]))[1]
    assert compute_error(frames, samples.clip(0, 255)) == 0


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"Rows": 160, "Columns": 120}, "rows and columns are exchanged"),
        ({"Columns": 159}, "bytes"),
        ({"NumberOfFrames": 2}, "bytes"),
        ({"SamplesPerPixel": 3, "PhotometricInterpretation": "RGB"}, "bytes"),
        ({"PixelRepresentation": 1}, "signed"),
        ({"PhotometricInterpretation": "MONOCHROME1"}, "negative"),
        ({"PhotometricInterpretation": "PALETTE COLOR"}, "palette"),
        ({"FrameTimeVector": [0, 50, 50, 50, 50]}, "frame times do not fit"),
        ({"FrameTime": -5}, "frame times do not fit"),
    ],
)
def test_dicom_inconsistent_tags_raise(read_dataset, fields, message):
    with pytest.raises(InputError, match=message):
        read_dataset(create_cine(**fields))


@pytest.mark.parametrize(
    ("fields", "message"),
    [({"Columns": 200}, "160x120, not 200"), ({"NumberOfFrames": 4}, "3 frames")],
)
def test_dicom_jpeg_size_or_count_mismatch_raises(read_dataset, fields, message):
    with pytest.raises(InputError, match=message):
        read_dataset(
            encapsulate_frames(
                uid.JPEGBaseline8Bit, map(imagecodecs.jpeg8_encode, IMAGES), create_cine(**fields)
            )
        )


def test_dicom_pixel_spacing_gives_aspect_and_no_scale(read_dataset):
    info, frames = read_dataset(create_cine(PixelSpacing=[0.3, 0.4]))
    assert (info.mm_per_px, frames[0].pixels.shape) == (None, (120, 213))


def test_dicom_cine_without_timing_logs_warning(read_dataset, caplog):
    read_dataset(create_cine(IMAGES[0]))
    assert not caplog.text
    read_dataset(create_cine())
    assert "30 Hz is assumed" in caplog.text


def test_dicom_unusable_timing_is_overridden_by_clip_json(tmp_path):
    create_cine(FrameTime=-5).save_as(tmp_path / "a.dcm", enforce_file_format=True)
    ClipMetadata(frame_rate_hz=10).write(tmp_path)
    with open_clip(tmp_path) as clip:
        assert [frame.time_s for frame in clip.frames()] == [0, 0.1, 0.2]


@pytest.mark.slow
@pytest.mark.parametrize("is_jpeg", [False, True])
@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], deadline=None)
@given(st.integers(128, 900), st.binary(min_size=1, max_size=4))
def test_dicom_corrupt_file_gives_frames_or_input_error(tmp_path, is_jpeg, offset, junk):
    dataset = create_cine(FrameTime=50)
    if is_jpeg:
        encapsulate_frames(uid.JPEGLSLossless, map(imagecodecs.jpegls_encode, IMAGES), dataset)
    dataset.save_as(path := tmp_path / "a.dcm", enforce_file_format=True)
    file = path.read_bytes()
    path.write_bytes(file[:offset] + junk + file[offset + len(junk) :])
    with suppress(InputError), open_clip(path) as clip:
        assert all(frame.pixels.dtype == np.uint8 for frame in clip.frames())


@pytest.mark.parametrize(
    "fields",
    [
        {"SOPClassUID": uid.EnhancedUSVolumeStorage, "FrameTime": 50},
        {"DimensionOrganizationType": "3D"},
        {"FrameIncrementPointer": pydicom.tag.Tag("SliceLocationVector")},
        {"SpacingBetweenSlices": 0.5},
    ],
    ids=lambda fields: next(iter(fields)),
)
def test_dicom_volume_raises(read_dataset, fields):
    with pytest.raises(InputError, match="3D volume"):
        read_dataset(create_cine(**fields))


def test_dicom_timed_cine_with_slice_thickness_is_read(read_dataset):
    assert len(read_dataset(create_cine(SliceThickness=1, FrameTime=50))[1]) == 3


def test_dicom_study_is_keyed_pseudonym_with_scanner_model(tmp_path):
    dataset = create_cine(StudyInstanceUID="1.2.3", ManufacturerModelName="Voluson E8")
    dataset.save_as(path := tmp_path / "a.dcm", enforce_file_format=True)
    with open_clip(path, pseudonym_key=b"key") as clip:
        assert (clip.study, clip.scanner_model) == (pseudonym("1.2.3", b"key"), "Voluson E8")


def test_dicom_invalid_value_is_not_logged(tmp_path, caplog):
    dataset = create_cine(FrameTime=50, StudyInstanceUID="1.2.3.4.5.6")
    dataset.save_as(path := tmp_path / "a.dcm", enforce_file_format=True)
    path.write_bytes(path.read_bytes().replace(b"1.2.3.4.5.6", b"JANE.DOE.71"))
    with open_clip(path) as clip:
        assert len(list(clip.frames())) == 3
    assert "DOE" not in caplog.text
