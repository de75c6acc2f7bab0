"""The results and review images of the clips scored so far, so that an audit can resume."""

import functools
import hashlib
from contextlib import suppress
from importlib.metadata import version
from importlib.resources import files
from pathlib import Path

from sonoskill.clips import compute_fingerprint
from sonoskill_models.assessment.audit.jobs import AuditJob
from sonoskill_models.assessment.clip_result import ClipResult

DIRECTORY_NAME = ".cache"
"""Hidden, so that its images are never taken for clips."""
_SCORING_LIBRARIES = ("av", "imagecodecs", "numpy", "opencv-python-headless", "pillow", "pydicom")


@functools.cache
def compute_code_digest() -> str:
    """Return a digest of the source code and the library versions that can change a result."""
    digest = hashlib.sha256(ascii([version(name) for name in _SCORING_LIBRARIES]).encode())
    for package in ("sonoskill", "sonoskill_models"):
        for file in sorted(Path(str(files(package))).rglob("*.py")):
            digest.update(file.read_bytes())
    return digest.hexdigest()


class ResultCache:
    """An entry is valid until the clip, its task, the models, the key or the code changes."""

    def __init__(self, private_directory: Path, bundle_identity: str, pseudonym_key: bytes) -> None:
        self._directory = private_directory / DIRECTORY_NAME
        private_directory.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._directory.mkdir(mode=0o700, exist_ok=True)
        self._scorer_key = (bundle_identity, compute_code_digest(), pseudonym_key)
        self._entry_names: dict[AuditJob, str] = {}

    def load_result(self, job: AuditJob) -> ClipResult | None:
        """Return the stored result of `job`, or None.

        Call this before scoring: `store_result` uses the fingerprint that is taken here.
        """
        key = ascii((str(job.path), job.task, compute_fingerprint(job.path), self._scorer_key))
        self._entry_names[job] = name = hashlib.sha256(key.encode()).hexdigest()[:24]
        with suppress(OSError, ValueError):  # The entry is absent, or was truncated by a crash.
            result = ClipResult.model_validate_json((self._directory / f"{name}.json").read_bytes())
            if all((self._directory / file).exists() for file in result.image_files.values()):
                return result
        return None

    def store_result(self, job: AuditJob, result: ClipResult) -> None:
        """Store `result`, and replace its `jpegs` with `image_files` to release their memory.

        An error is not stored, because its cause may be temporary.
        """
        name = self._entry_names[job]
        while result.jpegs:
            task, jpeg = result.jpegs.popitem()
            result.image_files[task] = f"{name}.{task}.jpg"
            (self._directory / result.image_files[task]).write_bytes(jpeg)
        if result.error is None:
            (self._directory / f"{name}.json").write_text(result.model_dump_json(), "utf-8")

    def remove_stale_entries(self) -> None:
        """Delete the entries that `load_result` was not asked for, such as a deleted clip's."""
        current_names = set(self._entry_names.values())
        for file in self._directory.glob(f"{'[0-9a-f]' * 24}.*"):
            if file.name[:24] not in current_names:
                file.unlink()
