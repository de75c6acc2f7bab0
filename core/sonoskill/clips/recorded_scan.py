"""Recognition of the directory that a room records one scan into."""

from pathlib import Path

from sonoskill.clips import metadata
from sonoskill.errors import InputError


def format_clip_name(clip_number: int) -> str:
    """Return the name of a recorded scan's clip directory. `clip_number` counts from 1."""
    return f"{clip_number:03d}"


def list_recorded_clips(directory: Path) -> list[Path]:
    """Return the clips in `directory`, in order, if it is a recorded scan, or else an empty list.

    A recorded scan has only numbered subdirectories, whose `clip.json` files name one subject,
    date and operator. A crash may have left the last one without its files.
    """
    try:
        paths = [path for path in directory.iterdir() if path.is_dir()]
        if not all(path.name.isdecimal() and len(path.name) >= 3 for path in paths):
            return []
        paths.sort(key=lambda path: int(path.name))
        is_last_empty = bool(paths) and not any(paths[-1].glob("[!.]*"))
        clips = [
            metadata.read_metadata(path / metadata.FILE_NAME)
            for path in (paths[:-1] if is_last_empty else paths)
        ]
    except OSError, InputError:
        return []
    is_one_scan = len({(clip.subject, clip.date, clip.operator) for clip in clips}) <= 1
    # The recorder always stores these, and never annotates.
    is_recorded = all(
        clip.subject and clip.date and clip.crop and not clip.annotations for clip in clips
    )
    return paths if is_one_scan and is_recorded else []
