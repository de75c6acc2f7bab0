"""One scored clip, with what is needed to place it in an exam and to review it."""

from pathlib import Path

from pydantic import Field

from sonoskill.clips import Clip
from sonoskill.messages import FrameState
from sonoskill.planes import PlaneImage
from sonoskill.pseudonyms import clip_code, find_pseudonym_key
from sonoskill.record import ScanRecord
from sonoskill_models.assessment.attempt_snapshots import attach_snapshots, draw_snapshot
from sonoskill_models.batch import create_record_builder, generate_clip_results
from sonoskill_models.inference.models import Models
from sonoskill_models.scorer import FrameResult

NO_TASK = ""
"""The key of the review image of a clip that shows none of the planes."""


class ClipResult(ScanRecord):
    path: str = ""
    """It may hold a patient's name, so only private files may show it."""
    code: str = ""
    """Stands for `path`, and is the same in every report."""
    error: str | None = None
    study: str | None = None
    """A pseudonym of the DICOM study."""
    scanner: str | None = None
    has_roster_subject: bool = False
    reported_mm: dict[str, float] = Field(default_factory=dict)
    """The operator's own measurements, by task."""
    live_frame_count: int = 0
    jpegs: dict[str, bytes] = Field(default_factory=dict, exclude=True)
    """The best image of each task, redacted and outlined."""
    image_files: dict[str, str] = Field(default_factory=dict)
    """The names of the files in which `jpegs` were stored."""

    def set_path(self, path: Path, displayed_path: str) -> None:
        """Set `code` from the clip's `path`, and `path` to `displayed_path`."""
        self.path = displayed_path
        self.code = clip_code(str(path.resolve()), find_pseudonym_key(path))

    @property
    def is_failed_search(self) -> bool:
        """Whether it is a mostly live video with no attempt and no other standard view."""
        is_live_video = not self.is_still and self.live_frame_count > self.frame_count / 2
        return is_live_video and not self.attempts and not self.other_views


def build_clip_result(clip: Clip, models: Models) -> ClipResult:
    """Score `clip` on one thread, and return its result with the images to review."""
    builder, live_frame_count, last_frame = create_record_builder(clip, models), 0, None
    ranked_jpegs = []
    for item in attach_snapshots(generate_clip_results(clip, models, threads=1)):
        if isinstance(item, FrameResult):
            builder.add_message(item.score)
            live_frame_count += item.score.state is FrameState.LIVE
            last_frame = last_frame if item.score.state is FrameState.NO_SIGNAL else item
        else:
            attempt, snapshots = item
            builder.add_message(attempt)
            if jpeg := snapshots.get("chosen") or snapshots.get("best"):
                ranked_jpegs.append((PlaneImage.from_attempt(attempt).rank, attempt.task, jpeg))
    record = builder.record
    jpegs: dict[str, bytes] = {}
    if record.attempts:
        for _, task, jpeg in sorted(ranked_jpegs, key=lambda entry: entry[0]):
            jpegs.setdefault(task, jpeg)
    elif last_frame:
        still_task = record.stills[0].task if record.stills else None
        jpegs[still_task or NO_TASK] = draw_snapshot(last_frame, still_task)
    return ClipResult(
        **dict(record),
        study=clip.study,
        scanner=clip.scanner_model,
        live_frame_count=live_frame_count,
        jpegs=jpegs,
    )
