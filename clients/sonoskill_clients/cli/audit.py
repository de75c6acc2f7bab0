"""`sonoskill audit`."""

import datetime
import functools
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from sonoskill.errors import InputError
from sonoskill_clients.cli.options import (
    ConfigOption,
    DeviceOption,
    ModelsOption,
    create_progress_bar,
    load_pass_mark,
)
from sonoskill_models.inference.device import Device

_DATE_FORMATS = ["%Y-%m-%d"]


def audit_archive(
    archive: Annotated[Path, Argument(help="A directory of clips, however it is nested.")],
    output_directory: Annotated[
        Path, Option("--out", metavar="DIR", help="For the reports.")
    ] = Path("audit"),
    roster: Annotated[Path | None, Option(metavar="CSV", help="Who made which clips.")] = None,
    since: Annotated[
        datetime.datetime | None,
        Option(formats=_DATE_FORMATS, help="The first day. Compares with the period before it."),
    ] = None,
    until: Annotated[
        datetime.datetime | None, Option(formats=_DATE_FORMATS, help="The last day.")
    ] = None,
    workers: Annotated[int | None, Option(min=1, show_default="all cores")] = None,
    ray: Annotated[str | None, Option(metavar="ADDRESS", help="Run on this Ray cluster.")] = None,
    models: ModelsOption = None,
    device: DeviceOption = Device.AUTO,
    config: ConfigOption = None,
) -> None:
    """Report on an archive's exams, by operator. Run it again to resume, or to add new clips."""
    from sonoskill_models.assessment.audit import report, review_page
    from sonoskill_models.assessment.audit.jobs import AuditJob, run_audit_job
    from sonoskill_models.assessment.audit.periods import Period
    from sonoskill_models.assessment.audit.pipeline import ArchiveAudit
    from sonoskill_models.assessment.audit.workers import JobResults, run_locally, run_on_ray
    from sonoskill_models.inference.bundle import Bundle

    if since and until and since > until:
        raise InputError(f"--since {since.date()} is later than --until {until.date()}")
    period = Period(since.date() if since else None, until.date() if until else None)
    bundle, pass_mark = Bundle.open(models), load_pass_mark(config)
    archive_audit = ArchiveAudit(archive, roster, bundle, output_directory)

    # Each process would open its own GPU context, and decoding needs the cores anyway.
    is_on_gpu = device not in (Device.AUTO, Device.CPU)
    worker_count = workers or (1 if is_on_gpu else os.process_cpu_count() or 1)
    function = functools.partial(
        run_audit_job,
        bundle_directory=models and models.resolve(),
        bundle_identity=bundle.identity,
        device=device if is_on_gpu else Device.CPU,
        pseudonym_key=archive_audit.pseudonym_key,
    )

    def run_jobs(jobs: Sequence[AuditJob]) -> JobResults:
        results = (
            run_on_ray(function, jobs, ray) if ray else run_locally(function, jobs, worker_count)
        )
        with create_progress_bar() as bar:
            yield from bar.track(results, len(jobs), description="Scoring")

    archive_audit.score_clips(run_jobs)
    summary = archive_audit.write_outputs(period, pass_mark)
    unreadable_count = len(summary.unreadable_clips)
    print(
        f"{len(summary.exams)} exams, {len(summary.clips) + unreadable_count} clips,"
        f" {unreadable_count} unreadable, {len(archive_audit.skipped_files)} other files,"
        f" {len(summary.operators)} operators: {output_directory / report.FILE_NAME}"
    )
    review_path = archive_audit.private_directory / review_page.FILE_NAME
    print(f"Images to review, not for sharing: {review_path}")
