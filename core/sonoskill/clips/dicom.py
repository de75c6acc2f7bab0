"""Ultrasound DICOM stills and cines. Of the patient, only the ID is read."""

import datetime
import re
from collections.abc import Generator, Iterator
from contextlib import closing, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import pydicom
from pydicom.encaps import generate_fragments, parse_basic_offsets
from pydicom.uid import MPEGTransferSyntaxes

from sonoskill.clips.dicom_display import create_display_conversion
from sonoskill.clips.dicom_file import DicomFile, translate_dicom_errors
from sonoskill.clips.dicom_samples import DicomFrameDecoder, create_mismatch_error
from sonoskill.clips.dicom_timing import has_timing_tags, read_frame_times_s
from sonoskill.clips.frame_source import FrameSource, TimedImage, TimestampStatus, is_non_square
from sonoskill.clips.video import read_video
from sonoskill.errors import translate_disk_full_errors
from sonoskill.framing import ScaleSource

_UNIT_CENTIMETRES = 3
_SPATIAL_FORMAT_2D = 1
_ASPECT_KEYWORDS = ("PixelSpacing", "PixelAspectRatio", "ImagerPixelSpacing")
_SLICE_KEYWORDS = ("SpacingBetweenSlices", "SliceThickness")
_MAX_TEXT_LENGTH = 100
_PLACEHOLDER = re.compile(
    r"anon(ym[a-z]*)?|de-?identified|removed|redacted|unknown|none|null|n/?a"
    r"|patient( ?id)?|[0x*?_-]*",
    re.IGNORECASE,
)
"""The constants that anonymisers write in every file."""


def open_dicom(path: Path) -> FrameSource:
    """Open the DICOM still or cine at `path`. Raises `InputError` if it is damaged or 3D."""
    with translate_dicom_errors():
        dicom = DicomFile(path)
        tags, frame_count = dicom.tags, dicom.frame_count
        times_s = read_frame_times_s(tags, frame_count)
        timestamp_status = _get_timestamp_status(tags)
        mm_per_px, pixel_aspect = _read_scale(tags)
        metadata = {"mm_per_px": mm_per_px, **_read_operator_and_date(tags)}
        metadata |= {"scale_source": ScaleSource.DICOM} if mm_per_px else {}
        metadata |= {"aspect_declared": True} if is_non_square(pixel_aspect or 1) else {}
        study_id = str(tags.get("StudyInstanceUID") or "")
        patient_id = _clean_text(tags.get("PatientID")) or study_id
        scanner_model = _clean_text(tags.get("ManufacturerModelName"))[:_MAX_TEXT_LENGTH]

    def read_frames() -> Iterator[TimedImage]:
        decode = _decode_video if dicom.syntax in MPEGTransferSyntaxes else _decode_frames
        with closing(decode(dicom)) as images:
            for index in range(frame_count + 1):
                with translate_dicom_errors():
                    image = next(images, None)
                if (image is None) != (index == frame_count):
                    actual_count = "more" if image else index
                    raise create_mismatch_error(f"it has {actual_count} frames, not {frame_count}")
                if image:
                    time_s = times_s[index] if times_s else image.time_s
                    yield TimedImage(time_s, image.pixels, pixel_aspect or image.pixel_aspect)

    return FrameSource(
        read_frames,
        frame_count,
        metadata,
        timestamp_status,
        scanner_model=scanner_model or None,
        patient_id=patient_id,
        study_id=study_id,
    )


def _decode_frames(dicom: DicomFile) -> Generator[TimedImage]:
    frames = DicomFrameDecoder(dicom)
    convert_samples = create_display_conversion(dicom.tags, frames)
    for samples in frames:
        yield TimedImage(None, convert_samples(samples))


def _decode_video(dicom: DicomFile) -> Generator[TimedImage]:
    """Decode the video file that the fragments of the pixel data make up."""
    with TemporaryDirectory(prefix="sonoskill-") as temporary_directory:
        path = Path(temporary_directory, "video")
        with (
            translate_disk_full_errors(),
            dicom.open_pixel_data() as file,
            path.open("wb") as video,
        ):
            parse_basic_offsets(file)
            video.writelines(generate_fragments(file))
        yield from read_video(path, expected_size=(dicom.tags.Columns, dicom.tags.Rows))


def _get_timestamp_status(tags: pydicom.Dataset) -> TimestampStatus:
    """Return the status that applies if `tags` give no usable frame times."""
    if has_timing_tags(tags):
        return TimestampStatus.UNUSABLE
    has_slices = any(tags.get(keyword) for keyword in _SLICE_KEYWORDS)
    return TimestampStatus.VOLUME if has_slices else TimestampStatus.MISSING


def _read_scale(tags: pydicom.Dataset) -> tuple[float | None, float | None]:
    """Read the vertical mm per pixel, if the 2D regions are current and agree, and pixel aspect."""
    regions = [
        region
        for region in tags.get("SequenceOfUltrasoundRegions") or []
        if region.get("RegionSpatialFormat") == _SPATIAL_FORMAT_2D
        and region.get("PhysicalUnitsXDirection") == _UNIT_CENTIMETRES
        and region.get("PhysicalUnitsYDirection") == _UNIT_CENTIMETRES
    ]
    scales = {
        (round(10 * abs(region.PhysicalDeltaX), 6), round(10 * abs(region.PhysicalDeltaY), 6))
        for region in regions
    }
    is_stale = any(
        region.RegionLocationMaxX1 > tags.Columns or region.RegionLocationMaxY1 > tags.Rows
        for region in regions
    )
    if len(scales) == 1 and not is_stale:
        x_mm, y_mm = scales.pop()
        if 0 < x_mm <= 10 and 0 < y_mm <= 10:
            return y_mm, x_mm / y_mm
    # Pixel Spacing is often a printer's or a default, so it gives only the aspect.
    spacings = [
        tags[name].value for name in _ASPECT_KEYWORDS if name in tags and tags[name].VM == 2
    ]
    aspects = [x / y for y, x in spacings if x and y and x != y]
    pane_aspects = {round(x / y, 3) for x, y in scales if x and y and not is_stale}
    return None, pane_aspects.pop() if len(pane_aspects) == 1 else next(iter(aspects), None)


def _read_operator_and_date(tags: pydicom.Dataset) -> dict[str, Any]:
    """Read the operator and study date. With several operators, the probe's holder is unknown."""
    has_one_operator = "OperatorsName" in tags and tags["OperatorsName"].VM == 1
    name = str(tags.OperatorsName).replace("^", " ") if has_one_operator else ""
    fields: dict[str, Any] = {"operator": _clean_text(name)[:_MAX_TEXT_LENGTH]}
    with suppress(ValueError):
        fields["date"] = datetime.date.fromisoformat(str(tags.get("StudyDate")))
    return fields


def _clean_text(value: object) -> str:
    """Normalise the whitespace in `value`, or return "" if it is a placeholder."""
    words = str(value or "").split()
    is_placeholder = _PLACEHOLDER.fullmatch(" ".join(words)) or all(
        map(_PLACEHOLDER.fullmatch, words)
    )
    return "" if is_placeholder else " ".join(words)
