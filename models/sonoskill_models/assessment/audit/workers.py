"""Distributing audit jobs over this machine's cores, or over a Ray cluster."""

import logging
import multiprocessing
import os
import signal
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ProcessPoolExecutor, wait
from concurrent.futures.process import BrokenProcessPool
from contextlib import suppress

from sonoskill.errors import InputError
from sonoskill_models.assessment.audit.jobs import AuditJob
from sonoskill_models.assessment.clip_result import ClipResult

JobFunction = Callable[[AuditJob], ClipResult]
JobResults = Iterator[tuple[AuditJob, ClipResult]]

_CRASH_MESSAGE = "reading it crashed the worker"


def run_locally(function: JobFunction, jobs: Sequence[AuditJob], worker_count: int) -> JobResults:
    """Run `function` on each of `jobs` in `worker_count` processes, in order of completion.

    If a worker crashes, the interrupted jobs are retried one at a time to isolate the cause.
    """
    pending_jobs = deque(jobs)
    while pending_jobs:
        interrupted_jobs = yield from _run_until_crash(function, pending_jobs, worker_count)
        for job in interrupted_jobs:
            if (yield from _run_until_crash(function, deque([job]), 1)):
                yield job, ClipResult(error=_CRASH_MESSAGE)


def run_on_ray(function: JobFunction, jobs: Sequence[AuditJob], address: str) -> JobResults:
    """Run `function` on each of `jobs` on the Ray cluster at `address`, which retries lost jobs.

    Every node needs sonoskill, and the clips at the same path. A cluster that is unreachable or
    fails is an `InputError`.
    """
    if address == "local":  # Ray would start a cluster that listens widely and probes for a cloud.
        raise InputError("--ray joins a running cluster: leave it out to use this machine's cores")
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    import ray

    try:
        ray.init(address, logging_level=logging.ERROR, log_to_driver=False)
    except (OSError, ValueError) as error:
        raise InputError(f"cannot join the Ray cluster at {address}: {error}") from error
    try:
        remote = ray.remote(num_cpus=1, max_retries=3)(_run_job)
        pending = {remote.remote(function, job): job for job in jobs}
        while pending:
            (done,), _ = ray.wait(list(pending))
            job = pending.pop(done)
            try:
                yield job, ray.get(done)
            except ray.exceptions.WorkerCrashedError:
                yield job, ClipResult(error=_CRASH_MESSAGE)
            except ray.exceptions.RayError as error:
                cause = getattr(error, "cause", type(error).__name__)
                raise InputError(
                    f"the Ray cluster failed ({cause}): run again to resume"
                ) from error
    finally:
        ray.shutdown()


def _run_job(function: JobFunction, job: AuditJob) -> ClipResult:
    if not job.path.parent.exists():
        raise InputError("a node does not see the archive at the same path")
    return function(job)


def _run_until_crash(
    function: JobFunction, pending_jobs: deque[AuditJob], worker_count: int
) -> Generator[tuple[AuditJob, ClipResult], None, list[AuditJob]]:
    """Consume `pending_jobs`. Return the jobs that were running if the process pool broke."""
    context = multiprocessing.get_context("spawn")
    running: dict[Future[ClipResult], AuditJob] = {}
    pool = ProcessPoolExecutor(worker_count, context, _start_parent_watchdog)
    with pool, suppress(BrokenProcessPool):
        while pending_jobs or running:
            while pending_jobs and len(running) <= worker_count:
                future = pool.submit(function, pending_jobs[0])
                running[future] = pending_jobs.popleft()
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                result = future.result()
                yield running.pop(future), result
    return list(running.values())


def _start_parent_watchdog() -> None:
    """Make this worker exit when its parent process does, even after SIGKILL."""

    def wait_for_parent() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_DFL)
    threading.Thread(target=wait_for_parent, daemon=True).start()
