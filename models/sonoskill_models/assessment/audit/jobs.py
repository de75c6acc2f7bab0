"""The job that a worker process runs for each clip of an archive."""

import functools
from pathlib import Path
from typing import NamedTuple

from sonoskill.clips import Setup, open_clip
from sonoskill.errors import InputError
from sonoskill.process_settings import tune_for_frames
from sonoskill_models.assessment.clip_result import ClipResult, build_clip_result
from sonoskill_models.inference.device import Device
from sonoskill_models.inference.models import Models


class AuditJob(NamedTuple):
    """A clip to score, and the task that the roster gives it."""

    path: Path
    task: str | None = None


def run_audit_job(
    job: AuditJob,
    bundle_directory: Path | None,
    bundle_identity: str,
    device: Device,
    pseudonym_key: bytes,
) -> ClipResult:
    """Score the clip of `job`. An unreadable clip gives a result with `error` set.

    Models at `bundle_directory` that differ from `bundle_identity` are an `InputError`.
    """
    models = _load_models(bundle_directory, bundle_identity, device)
    try:
        with open_clip(job.path, setup=Setup(task=job.task), pseudonym_key=pseudonym_key) as clip:
            return build_clip_result(clip, models)
    except InputError as error:
        return ClipResult(error=str(error))
    except Exception as error:  # An unexpected failure on one file must not abort the audit.
        return ClipResult(error=f"scoring failed ({type(error).__name__})")


@functools.lru_cache(1)
def _load_models(bundle_directory: Path | None, expected_identity: str, device: Device) -> Models:
    tune_for_frames()
    models = Models(bundle_directory, device)
    if models.bundle.identity != expected_identity:
        raise InputError(
            f"a worker has the models {models.bundle.identity}; expected {expected_identity}"
        )
    return models
