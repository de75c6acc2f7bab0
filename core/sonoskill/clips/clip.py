"""A clip: frames, with probe motion and metadata."""

import functools
import logging
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from sonoskill.clips import metadata, sensors
from sonoskill.clips.archive import extract_zip
from sonoskill.clips.formats import find_zip, open_frame_source
from sonoskill.clips.frame_source import FrameSource, TimedImage, TimestampStatus
from sonoskill.clips.metadata import ClipMetadata, Setup
from sonoskill.clips.recorded_scan import list_recorded_clips
from sonoskill.errors import InputError
from sonoskill.frames import FRAME_RATE_HZ, Frame
from sonoskill.framing import Framing, ScaleSource
from sonoskill.images import resample_to_square_pixels
from sonoskill.motion import Motion
from sonoskill.pseudonyms import find_pseudonym_key, pseudonym

_TIMING_REMEDY = f"put it in a directory with a {metadata.FILE_NAME} that sets frame_rate_hz"
_TIMING_ERRORS = {
    TimestampStatus.UNUSABLE: "the file's frame times do not fit its frames;",
    TimestampStatus.STILLS: "the images are named like separate stills; if they are a video,",
    TimestampStatus.VOLUME: "the file is a 3D volume, with no frame times; if it is a video,",
}

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Clip:
    """The value of `open_clip`, which is readable until that `with` block exits."""

    info: ClipMetadata
    """Describes the frames as `frames` yields them, so `pixel_aspect` is 1 or None."""
    motion: Motion
    """On the frames' clock. Empty if the clip has none."""
    frame_source: FrameSource
    study: str | None = None
    """The keyed pseudonym of the DICOM Study Instance UID."""

    @property
    def frame_count(self) -> int | None:
        """The count that the file declares, which may be wrong."""
        return self.frame_source.frame_count

    @property
    def scanner_model(self) -> str | None:
        """The DICOM Manufacturer's Model Name."""
        return self.frame_source.scanner_model

    def frames(self) -> Iterator[Frame]:
        """Stream the frames, numbered from 0, with square pixels.

        Times in `clip.json` override the file's. Raises `InputError` at the first damaged frame.
        """
        framing = None
        times_s, rate_hz, frame_count = self.info.frame_times_s, self.info.frame_rate_hz, 0
        for number, (time_s, pixels, pixel_aspect) in enumerate(self.frame_source.read_frames()):
            frame_count += 1
            if times_s and frame_count > len(times_s):
                continue
            if times_s:
                time_s = times_s[number]
            elif rate_hz or time_s is None:
                if number == 0 and not rate_hz and self.frame_count != 1:
                    _check_default_frame_rate(self.frame_source.timestamp_status)
                time_s = number / (rate_hz or FRAME_RATE_HZ)
            framing = self.info.framings.get(number, framing)
            yield Frame(number, time_s, resample_to_square_pixels(pixels, pixel_aspect), framing)
        if frame_count == 0:
            raise InputError("the video holds no frames")
        if times_s and frame_count != len(times_s):
            raise InputError(
                f"{metadata.FILE_NAME} has {len(times_s)} frame times for {frame_count} frames"
            )


@dataclass(frozen=True)
class RecordedScan(Clip):
    """The clips that a room recorded of one scan. Scoring it gives one record for all of them."""

    clips: tuple[Clip, ...] = ()

    def frames(self) -> Iterator[Frame]:
        """Raise `InputError`, because each of `clips` has its own clock and its own motion."""
        raise InputError("this is a recorded scan, which can only be scored: name one of its clips")


def _check_default_frame_rate(status: TimestampStatus) -> None:
    """Raise `InputError` unless frames with this timestamp `status` may be timed at 30 Hz."""
    if status in _TIMING_ERRORS:
        raise InputError(f"{_TIMING_ERRORS[status]} {_TIMING_REMEDY}")
    if status is TimestampStatus.MISSING:
        log.warning("a cine has no timing, so %d Hz is assumed; %s", FRAME_RATE_HZ, _TIMING_REMEDY)


@contextmanager
def open_clip(
    path: Path | str,
    *,
    motion: Path | str | None = None,
    setup: Setup | None = None,
    pseudonym_key: bytes | None = None,
) -> Iterator[Clip]:
    """Open a clip directory, a zip of one, a video, a DICOM file, a sequence or an image.

    The directory of a scan that a room recorded opens as a `RecordedScan`.

    >>> with open_clip("scan.mp4", setup=Setup(task="hc")) as clip:
    ...     print(clip.info.date, sum(1 for _ in clip.frames()))

    `motion`, an NGIMU `sensors.csv`, and the fields set in `setup` override the clip's. The DICOM
    patient ID and study UID become pseudonyms under `pseudonym_key`, by default the site's key.

    Raises `InputError` if the clip is unreadable. The message omits the path, which may contain a
    patient's name.
    """
    clip_path = Path(path)
    get_key = functools.cache(lambda: pseudonym_key or find_pseudonym_key(clip_path))
    with ExitStack() as stack:
        try:
            if not clip_path.exists():
                raise InputError("no such file or directory")
            paths = [clip_path]
            if zip_path := find_zip(clip_path):
                paths.insert(0, stack.enter_context(extract_zip(zip_path)))
            load_clip = functools.partial(
                _load_clip,
                motion_path=Path(motion) if motion else None,
                setup=setup or Setup(),
                get_key=get_key,
            )
            if recorded_paths := list_recorded_clips(paths[0]):
                if motion:
                    raise InputError("motion belongs to one clip, but this is a recorded scan")
                clip: Clip = _load_recorded_scan(recorded_paths, load_clip)
            else:
                clip = load_clip(paths)
        except OSError as error:
            raise InputError(f"cannot be read: {error.strerror}") from error
        yield clip


def _load_recorded_scan(paths: list[Path], load_clip: Callable[[list[Path]], Clip]) -> RecordedScan:
    """Load the clips at `paths`. Skip the last if a crash left it without a whole frame."""
    clips = [load_clip([path]) for path in paths[:-1]]
    try:
        next((last_clip := load_clip(paths[-1:])).frames())
        clips.append(last_clip)
    except InputError as error:
        log.warning("the recorded scan's last clip has no frame, and is skipped: %s", error)
    # The scan is simulated if any clip is.
    info = max(
        (clip.info for clip in clips), key=lambda i: bool(i.simulated), default=ClipMetadata()
    )
    frame_source = FrameSource(lambda: iter(()), frame_count=None)
    return RecordedScan(info, Motion(), frame_source, clips=tuple(clips))


def find_sidecar_files(directory: Path, name: str, *, depth: int = 0) -> list[Path]:
    """Find the files called `name`, in any letter case, up to `depth` levels below `directory`."""
    levels = (directory.glob("*/" * level + "*") for level in range(depth + 1))
    return [file for files in levels for file in sorted(files) if file.name.lower() == name]


def _load_clip(
    paths: list[Path], motion_path: Path | None, setup: Setup, get_key: Callable[[], bytes]
) -> Clip:
    """Read the frames of `paths[0]` and the sidecar files of all `paths`. Later ones override."""
    source = open_frame_source(paths[0])
    directories = [path for path in paths if path.is_dir()]
    fields = dict(source.metadata)
    if patient_id := str(metadata.normalise_text(source.patient_id or "")):
        fields["subject"] = pseudonym(patient_id, get_key())
    study = pseudonym(source.study_id, get_key()) if source.study_id else None
    source = replace(source, patient_id=None)
    info = _merge_metadata(fields, directories, setup)
    if info.pixel_aspect:
        source, info = _apply_pixel_aspect(source, info, info.pixel_aspect)
    for directory in reversed(directories):
        motion_path = motion_path or _find_motion_file(directory)
    return Clip(info, _load_motion(motion_path, source, info), source, study)


def _merge_metadata(fields: dict[str, Any], directories: list[Path], setup: Setup) -> ClipMetadata:
    """Override the file's `fields` with each directory's `clip.json`, and then with `setup`."""
    for directory in directories:
        for file in find_sidecar_files(directory, metadata.FILE_NAME):
            fields = _merge_fields(
                fields, metadata.read_metadata(file).model_dump(exclude_unset=True)
            )
    overrides = setup.model_dump(exclude_unset=True, exclude_none=True)
    framings = {
        number: _merge_fields(framing, overrides)
        for number, framing in fields.get("framings", {}).items()
    }
    return ClipMetadata.model_validate(_merge_fields(fields, overrides) | {"framings": framings})


def _merge_fields(fields: dict[str, Any], overrides: dict[str, Any]) -> dict[str, Any]:
    """Apply `overrides` to `fields`. A new `mm_per_px` does not inherit the old `scale_source`."""
    scale_source = {"scale_source": ScaleSource.GIVEN} if "mm_per_px" in overrides else {}
    return fields | scale_source | overrides


def _apply_pixel_aspect(
    source: FrameSource, info: ClipMetadata, pixel_aspect: float
) -> tuple[FrameSource, ClipMetadata]:
    """Replace the declared aspect with `pixel_aspect`, and convert `info` to the resampled frames.

    The result's `pixel_aspect` is 1, so frames that are replayed or written again with that
    metadata are not resampled twice.
    """

    def read_frames() -> Iterator[TimedImage]:
        return (image._replace(pixel_aspect=pixel_aspect) for image in source.read_frames())

    def scale_crop[T: Framing](framing: T) -> T:
        if (crop := framing.crop) is None:
            return framing
        left, right = round(crop.x * pixel_aspect), round((crop.x + crop.width) * pixel_aspect)
        crop = crop._replace(x=left, width=max(right - left, 1))
        return framing.model_copy(update={"crop": crop})

    framings = {number: scale_crop(framing) for number, framing in info.framings.items()}
    return (
        replace(source, read_frames=read_frames),
        scale_crop(info).model_copy(update={"pixel_aspect": 1.0, "framings": framings}),
    )


def _load_motion(path: Path | None, source: FrameSource, info: ClipMetadata) -> Motion:
    """Read the `sensors.csv` at `path` onto the frames' clock, or else return `source.motion`."""
    if path is None:
        is_retimed = info.frame_times_s or info.frame_rate_hz
        return Motion() if is_retimed else source.motion
    motion = sensors.read_sensors(path)
    first_frame_s = info.frame_times_s[0] if info.frame_times_s else 0
    return Motion(motion.time_s + (first_frame_s - info.motion_offset_s), motion.gyro_dps)


def _find_motion_file(directory: Path) -> Path | None:
    """Find `sensors.csv` in `directory`, or else in an NGIMU export (session/device/) below it."""
    files = find_sidecar_files(directory, sensors.FILE_NAME) or find_sidecar_files(
        directory, sensors.FILE_NAME, depth=2
    )
    if len(files) > 1:
        raise InputError(
            f"the NGIMU export holds {len(files)} IMUs;"
            f" copy the probe's {sensors.FILE_NAME} beside the video"
        )
    return files[0] if files else None
