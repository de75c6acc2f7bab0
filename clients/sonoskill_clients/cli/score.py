"""`sonoskill score`."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, TextIO

import typer
from typer import Argument, Option

from sonoskill.clips import ClipMetadata, expand_clip_path, open_clip
from sonoskill.errors import InputError
from sonoskill.process_settings import tune_for_frames
from sonoskill_clients.cli.formats import OutputFormat
from sonoskill_clients.cli.options import (
    CropOption,
    DeviceOption,
    ModelsOption,
    OutOption,
    create_progress_bar,
    open_output,
    parse_crop,
    print_error,
)
from sonoskill_models.inference.device import Device

if TYPE_CHECKING:
    from sonoskill_clients.cli.formats.base import OutputWriter


def score_clips(
    paths: Annotated[
        list[str],
        Argument(metavar="PATH...", help="Each a clip, a directory of clips or a DICOMDIR."),
    ],
    output_format: Annotated[
        OutputFormat, Option("--format", help="jsonl and csv give each frame.")
    ] = OutputFormat.TABLE,
    out: OutOption = None,
    is_one_exam: Annotated[
        bool, Option("--exam", help="Take each directory as one exam, as a DICOM study is.")
    ] = False,
    motion: Annotated[Path | None, Option(metavar="CSV", help="One clip's NGIMU export.")] = None,
    task: Annotated[str | None, Option(help="Take each clip as one attempt at this task.")] = None,
    mm_per_px: Annotated[float | None, Option(help="The scale, if you know it.")] = None,
    pixel_aspect: Annotated[
        float | None, Option(help="A pixel's width over its height, if you know it.")
    ] = None,
    crop: CropOption = None,
    gestational_age: Annotated[
        str | None, Option(metavar="WEEKS", help="Known beforehand, like 20w3d: for centiles.")
    ] = None,
    models: ModelsOption = None,
    device: DeviceOption = Device.AUTO,
    threads: Annotated[int | None, Option(min=1, max=64, show_default="cores, up to 4")] = None,
) -> None:
    """Score clips, with no server. A clip that cannot be read is reported, and the rest go on."""
    from sonoskill_models.inference.models import Models

    expanded_paths = [(argument, expand_clip_path(argument)) for argument in paths]
    clip_count = sum(len(clip_paths) for _, clip_paths in expanded_paths)
    if motion and clip_count > 1:
        raise InputError(f"--motion belongs to one clip, but there are {clip_count}")
    if output_format is OutputFormat.DICOM_SR and not out and sys.stdout.isatty():
        raise InputError("--format dicom-sr writes a binary file: give --out")
    tune_for_frames()
    overrides = {"task": task, "mm_per_px": mm_per_px, "crop": parse_crop(crop)}
    setup = ClipMetadata.parse(
        overrides | {"pixel_aspect": pixel_aspect, "gestational_age_weeks": gestational_age}
    )
    loaded_models, has_failed, clip_number = Models(models, device), False, 0
    with _open_output_removing_empty(out) as file, create_progress_bar() as bar:
        writer_class = _import_writer_class(output_format)
        bar_id = bar.add_task("Scoring", visible=not (writer_class.is_streaming and file.isatty()))
        writer = writer_class(file, loaded_models, threads, lambda: bar.advance(bar_id))
        for argument, clip_paths in expanded_paths:
            for path in clip_paths:
                clip_number += 1
                try:
                    with open_clip(path, motion=motion, setup=setup) as clip:
                        label = f"Clip {clip_number} of {clip_count}"
                        bar.reset(bar_id, total=clip.frame_count, description=label)
                        writer.add_clip(path, clip)
                except InputError as error:
                    has_failed = True
                    print_error(path, error)
                    writer.add_failure(path, str(error))
            writer.end_path(argument, is_one_exam=is_one_exam)
        bar.stop()
        writer.finish()
    raise typer.Exit(1 if has_failed else 0)


@contextmanager
def _open_output_removing_empty(path: Path | None) -> Iterator[TextIO]:
    """Open the new file `path`, or standard output. A file that stays empty is removed."""
    output = open_output(path)
    try:
        with output as file:
            yield file
    finally:
        if path and not path.stat().st_size:
            path.unlink()


def _import_writer_class(output_format: OutputFormat) -> type[OutputWriter]:
    from sonoskill_clients.cli.formats import documents, frames, table

    writer_classes: dict[OutputFormat, type[OutputWriter]] = {
        OutputFormat.TABLE: table.TableWriter,
        OutputFormat.JSON: documents.JsonWriter,
        OutputFormat.JSONL: frames.JsonLinesWriter,
        OutputFormat.CSV: frames.CsvWriter,
        OutputFormat.HTML: documents.HtmlWriter,
        OutputFormat.DICOM_SR: documents.StructuredReportWriter,
    }
    return writer_classes[output_format]
