"""Options and output that several commands share."""

import sys
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, TextIO

import typer
from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress

from sonoskill.clips import Setup
from sonoskill.crop import Crop
from sonoskill.errors import InputError
from sonoskill.tasks import TASKS
from sonoskill_models.inference.device import Device

if TYPE_CHECKING:
    from sonoskill_models.assessment.learning_curve import CompetenceCriteria

OVERLAY = Path(__file__).parents[1] / "overlay"
_DEFAULT_DELTA_MIN_TEXT = ", ".join(
    f"{name.upper()} {task.delta_min}" for name, task in TASKS.items()
)

ModelsOption = Annotated[
    Path | None, typer.Option(metavar="DIR", help="A model bundle, instead of the default one.")
]
DeviceOption = Annotated[Device, typer.Option(help="Where the models run.")]
UrlOption = Annotated[str, typer.Option(help="The service's address.")]
RoomOption = Annotated[str, typer.Option(metavar="NAME", help="The room to send to.")]
TokenOption = Annotated[
    str | None, typer.Option(envvar="SONOSKILL_TOKEN", help="The service's access token.")
]
CropOption = Annotated[
    str | None,
    typer.Option(metavar="X,Y,W,H", help="The image area. It only narrows what is shown."),
]
WidthOption = Annotated[int, typer.Option(min=16, help="Of the scanner's screen.")]
HeightOption = Annotated[int, typer.Option(min=16)]
RateOption = Annotated[float, typer.Option(min=1)]
CodecOption = Annotated[str, typer.Option(help="The grabber's format, such as YUYV.")]
DataOption = Annotated[
    Path | None,
    typer.Option(metavar="DIR", help="For the history.", show_default="the user's data directory"),
]
ConfigOption = Annotated[Path | None, typer.Option(metavar="TOML", help="The site's settings.")]
OutOption = Annotated[
    Path | None, typer.Option(metavar="FILE", help="A new file, in place of standard output.")
]
ClipsArgument = Annotated[Path, typer.Argument(help="A directory of clip directories.")]
DeltaMinOption = Annotated[
    float | None,
    typer.Option(
        min=0.001,
        max=0.5,
        help="The largest error of a positive.",
        show_default=_DEFAULT_DELTA_MIN_TEXT,
    ),
]
SeedOption = Annotated[int, typer.Option(min=0, help="The same seed gives the same result.")]


def parse_crop(text: str | None) -> Crop | None:
    """Parse `text` as X,Y,W,H in pixels, or None. Raise `InputError` if it is invalid."""
    return Setup.parse({"crop": text and text.split(",")}).crop


def load_pass_mark(config: Path | None) -> CompetenceCriteria:
    """Return the pass mark of the TOML file `config`, or the default if `config` is None."""
    from sonoskill_server.settings import load_settings

    return load_settings(config, {}, {}).pass_mark


def open_output(path: Path | None) -> AbstractContextManager[TextIO]:
    """Open the new file `path`, or standard output if it is None, in UTF-8.

    Raise `InputError` if `path` exists.
    """
    if path is None:
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")  # type: ignore[union-attr]
        return nullcontext(sys.stdout)
    if path.exists():
        raise InputError(f"{path} already exists: name a new file")
    return path.open("x", encoding="utf-8", errors="backslashreplace")


def create_progress_bar() -> Progress:
    """Create a progress bar on standard error, which is disabled outside a terminal."""
    return Progress(
        *Progress.get_default_columns(),
        MofNCompleteColumn(),
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=False,
        disable=not sys.stderr.isatty(),
    )


def print_error(subject: object, error: Exception | str) -> None:
    """Print `error` to standard error, prefixed with the `subject` that it concerns."""
    print(f"error: {subject}: {error}", file=sys.stderr)
