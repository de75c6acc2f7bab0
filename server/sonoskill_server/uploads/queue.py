"""The queue that runs uploads through the worker process, one at a time."""

import asyncio
import sys
from asyncio.subprocess import PIPE, Process
from collections.abc import AsyncGenerator

from sonoskill.messages import ErrorMessage
from sonoskill_server.uploads import worker as worker_module
from sonoskill_server.uploads.worker import END_OF_JOB, ERROR_PREFIX, Job

_MAX_LINE_BYTES = 2**23
_WORKER_TIMEOUT_S = 300


class UploadQueue:
    """Start the worker for the first job, and reuse it for later ones."""

    def __init__(self) -> None:
        self._job_lock, self._start_lock = asyncio.Lock(), asyncio.Lock()
        self._worker: Process | None = None

    async def ensure_worker(self) -> Process:
        """Return the worker process, starting it if it is not running."""
        async with self._start_lock:
            if self._worker is None or self._worker.returncode is not None:
                self._worker = await asyncio.create_subprocess_exec(
                    *(sys.executable, "-P", "-m", worker_module.__name__),
                    stdin=PIPE,
                    stdout=PIPE,
                    limit=_MAX_LINE_BYTES,
                )
            return self._worker

    async def run_job(self, job: Job) -> AsyncGenerator[bytes]:
        """Yield the JSON lines of `job`. Closing the generator early kills the worker."""
        async with self._job_lock:
            worker, is_finished = await self.ensure_worker(), False
            assert worker.stdin is not None
            assert worker.stdout is not None
            try:
                worker.stdin.write(job.model_dump_json().encode() + b"\n")
                while not is_finished:
                    async with asyncio.timeout(_WORKER_TIMEOUT_S):
                        line = await worker.stdout.readuntil()
                    is_finished = line == END_OF_JOB or line.startswith(ERROR_PREFIX)
                    if line != END_OF_JOB:
                        yield line
            except asyncio.IncompleteReadError, TimeoutError:
                error = ErrorMessage(error="the clip crashed or stalled its decoder")
                yield error.model_dump_json().encode() + b"\n"
            finally:
                if not is_finished:
                    await self.stop_worker()

    async def stop_worker(self) -> None:
        """Kill the worker process, if it is running, and wait for it to exit."""
        worker, self._worker = self._worker, None
        if worker and worker.returncode is None:
            worker.kill()
            await worker.communicate()
