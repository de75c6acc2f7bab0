"""Detection of a file's format from its content, and selection of its reader."""

from collections.abc import Callable
from enum import Enum, auto
from pathlib import Path

from sonoskill.clips import archive, dicom, dicom_file, images, sequence, sequence_file, video
from sonoskill.clips.frame_source import FrameSource
from sonoskill.errors import InputError


class FileFormat(Enum):
    VIDEO = auto()
    DICOM = auto()
    IMAGE = auto()
    GIF = auto()
    ZIP = auto()
    SEQUENCE = auto()
    HEIF = auto()
    DICOM_DIRECTORY = auto()
    DICOM_REPORT = auto()
    DICOM_DOCUMENT = auto()


RECORDING_FORMATS = frozenset({FileFormat.VIDEO, FileFormat.DICOM, FileFormat.SEQUENCE})
"""An image in the same directory as one of these is its thumbnail."""

NON_CLIP_DESCRIPTIONS = {
    FileFormat.DICOM_DIRECTORY: "a DICOMDIR index",
    FileFormat.DICOM_REPORT: "a DICOM structured report",
    FileFormat.DICOM_DOCUMENT: "a DICOM object with no image",
}
UNKNOWN_FORMAT_DESCRIPTION = "not a video, DICOM file, image or zipped clip"

_NON_IMAGE_SOP_CLASS_PREFIXES = {
    "1.2.840.10008.1.3.10.": FileFormat.DICOM_DIRECTORY,
    "1.2.840.10008.5.1.4.1.1.88.59.": FileFormat.DICOM_DOCUMENT,  # Key object selection
    "1.2.840.10008.5.1.4.1.1.88.": FileFormat.DICOM_REPORT,
    "1.2.840.10008.5.1.4.1.1.9.": FileFormat.DICOM_DOCUMENT,  # Waveforms
    "1.2.840.10008.5.1.4.1.1.11.": FileFormat.DICOM_DOCUMENT,  # Presentation states
    "1.2.840.10008.5.1.4.1.1.66.": FileFormat.DICOM_DOCUMENT,  # Raw data and segmentations
    "1.2.840.10008.5.1.4.1.1.104.": FileFormat.DICOM_DOCUMENT,  # Encapsulated PDF and CDA
}
_OFFICE_SUFFIXES = {".xlsx", ".docx", ".pptx", ".ods", ".odt"}
_READERS: dict[FileFormat | None, Callable[[Path], FrameSource]] = {
    FileFormat.VIDEO: video.open_video,
    FileFormat.GIF: video.open_video,
    FileFormat.DICOM: dicom.open_dicom,
    FileFormat.IMAGE: images.open_image,
    FileFormat.SEQUENCE: sequence.open_sequence,
    FileFormat.HEIF: images.reject_heif,
}


def detect_format(path: Path) -> FileFormat | None:
    """Return the format of `path`, or None for a directory, AppleDouble or unknown file."""
    if not path.is_file() or path.name.startswith("._"):
        return None
    with path.open("rb") as file:
        header = file.read(1024)
    if dicom_file.is_dicom(header):  # First, because its preamble may be a TIFF header.
        return _classify_dicom(path)
    if images.is_image(header):
        return FileFormat.IMAGE
    if images.is_heif(header):  # Before video, because it is an ISO base media file like MP4.
        return FileFormat.HEIF
    if video.is_gif(header):
        return FileFormat.GIF
    if video.is_video(header):
        return FileFormat.VIDEO
    if sequence_file.is_sequence(header):
        return FileFormat.SEQUENCE
    is_zip = archive.is_zip(header) and path.suffix.lower() not in _OFFICE_SUFFIXES
    return FileFormat.ZIP if is_zip else None


def _classify_dicom(path: Path) -> FileFormat:
    """Classify by SOP class. A damaged or unknown one is `DICOM`, so that its reader reports it."""
    sop_class = f"{dicom_file.read_sop_class(path)}."
    for prefix, file_format in _NON_IMAGE_SOP_CLASS_PREFIXES.items():
        if sop_class.startswith(prefix):
            return file_format
    return FileFormat.DICOM


def find_zip(path: Path) -> Path | None:
    """Return `path` if it is a zip, or the zip in directory `path` if that holds no other clip."""
    zip_paths = []
    for file in path.iterdir() if path.is_dir() else [path]:
        file_format = detect_format(file)
        if file_format in _READERS:
            return None
        if file_format is FileFormat.ZIP:
            zip_paths.append(file)
    return zip_paths[0] if len(zip_paths) == 1 else None


def open_frame_source(path: Path) -> FrameSource:
    """Open one file, or a directory that holds one recording or one image series.

    Raises `InputError` if `path` holds no clip, or more than one.
    """
    files = sorted(path.iterdir()) if path.is_dir() else [path]
    formats = {file: detect_format(file) for file in files}
    clip_files = _exclude_thumbnails(formats)
    if not clip_files:
        raise InputError(_describe_non_clip(path, formats))
    if len(clip_files) == 1 or formats[clip_files[0]] is FileFormat.HEIF:
        return _READERS[formats[clip_files[0]]](clip_files[0])
    if formats[clip_files[0]] is not FileFormat.IMAGE:
        raise InputError(f"the directory holds {len(clip_files)} recordings, but a clip has one")
    # Damaged images stay in the series: omitting one would shift the times of all later frames.
    suffixes = {file.suffix for file in clip_files} - {""}
    return images.open_series(
        [
            file
            for file in files
            if formats[file] is FileFormat.IMAGE
            or (file.suffix in suffixes and not file.name.startswith("."))
        ]
    )


def _exclude_thumbnails(formats: dict[Path, FileFormat | None]) -> list[Path]:
    """Return the first non-empty group of: recordings, several images, GIFs, one image, HEIF."""

    def select_files(*selected_formats: FileFormat) -> list[Path]:
        return [file for file, file_format in formats.items() if file_format in selected_formats]

    image_files = select_files(FileFormat.IMAGE)
    return (
        select_files(*RECORDING_FORMATS)
        or (image_files if len(image_files) > 1 else select_files(FileFormat.GIF))
        or image_files
        or select_files(FileFormat.HEIF)
    )


def _describe_non_clip(path: Path, formats: dict[Path, FileFormat | None]) -> str:
    if FileFormat.DICOM_DIRECTORY in formats.values():
        return "a DICOMDIR export is not one clip; run `score` or `audit` on its unzipped directory"
    if path.is_dir():
        return "the directory holds no video, DICOM file or images"
    if (file_format := formats[path]) in NON_CLIP_DESCRIPTIONS:
        return f"the file is {NON_CLIP_DESCRIPTIONS[file_format]}, not a clip"
    return f"the file is {UNKNOWN_FORMAT_DESCRIPTION if path.stat().st_size else 'empty'}"
