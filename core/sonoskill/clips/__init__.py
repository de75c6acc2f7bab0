"""Clips on disk. docs/clips.md describes the format."""

from sonoskill.clips.clip import Clip, open_clip
from sonoskill.clips.discovery import (
    compute_fingerprint,
    expand_clip_path,
    find_clips,
    find_structured_reports,
    list_skipped_files,
)
from sonoskill.clips.metadata import ClipMetadata, Setup
from sonoskill.clips.writer import ClipWriter

__all__ = [
    "Clip",
    "ClipMetadata",
    "ClipWriter",
    "Setup",
    "compute_fingerprint",
    "expand_clip_path",
    "find_clips",
    "find_structured_reports",
    "list_skipped_files",
    "open_clip",
]
