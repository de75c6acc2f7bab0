"""The commands that make and measure the default bundle."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from sonoskill_clients.cli.options import ModelsOption

_DataArgument = Annotated[
    Path, Argument(help="The public data, laid out as docs/training.md says.")
]
_WorkOption = Annotated[
    Path, Option(metavar="DIR", help="Checkpoints, and the left-out-head models.")
]
_EffortOption = Annotated[float, Option(min=0.0001, help="Scales the length of every stage.")]
_DEFAULT_WORK_DIRECTORY = Path("runs/rebuild")
_DEFAULT_FONT_DIRECTORY = Path("/usr/share/fonts")


class ModelGroup(StrEnum):
    SCREEN = "screen"
    TASKS = "tasks"


def rebuild_bundle(
    data: _DataArgument,
    output_directory: Annotated[
        Path, Option("--out", metavar="BUNDLE", help="The directory to write.")
    ],
    work: _WorkOption = _DEFAULT_WORK_DIRECTORY,
    effort: _EffortOption = 1.0,
    start: Annotated[
        Path | None,
        Option(metavar="BUNDLE", help="Refine its task network, and do not train from scratch."),
    ] = None,
    fonts: Annotated[
        Path, Option(metavar="DIR", help="For the screens' text.")
    ] = _DEFAULT_FONT_DIRECTORY,
    only: Annotated[ModelGroup | None, Option(help="Train one part.", show_default="both")] = None,
) -> None:
    """Train the default bundle again from the public data. It resumes if interrupted."""
    from sonoskill_models.training.default_bundle.recipe import Recipe
    from sonoskill_models.training.default_bundle.screen_recipe import build_screen_networks

    recipe = Recipe(data, work, effort=effort, start=start)
    if only is not ModelGroup.TASKS:
        build_screen_networks(recipe, fonts, output_directory)
    if only is not ModelGroup.SCREEN:
        recipe.build_bundle(output_directory)
    print(f"Wrote {output_directory}")


def print_model_card(
    data: _DataArgument,
    peer: Annotated[Path | None, Option(metavar="ONNX", help="SonoNet-16, to compare.")] = None,
    models: ModelsOption = None,
    work: _WorkOption = _DEFAULT_WORK_DIRECTORY,
    effort: _EffortOption = 1.0,
) -> None:
    """Print the model card's metrics, with 95% confidence intervals."""
    from sonoskill_models.inference.models import Models
    from sonoskill_models.training.default_bundle.model_card import generate_card_tables
    from sonoskill_models.training.default_bundle.recipe import Recipe

    for table in generate_card_tables(Recipe(data, work, effort=effort), Models(models), peer):
        print(table, flush=True)
