"""The commands that train and evaluate on a site's own labelled clips."""

from pathlib import Path
from typing import Annotated

from typer import Option

from sonoskill.errors import InputError
from sonoskill_clients.cli.options import ClipsArgument, DeltaMinOption, SeedOption
from sonoskill_models.study.options import (
    DEFAULT_STEP_COUNT,
    ArchitectureName,
    Backbone,
    Hyperparameters,
    PaperOptions,
)

_PAPER_PANEL = "The paper's networks"
_Networks = Annotated[
    ArchitectureName, Option(help="Fine-tune the default networks, or train the paper's.")
]
_Steps = Annotated[int, Option(min=1, help="Batches of 64 for each network.")]
_Width = Annotated[
    float, Option(min=0.01, max=2, help="Scales their channels.", rich_help_panel=_PAPER_PANEL)
]
_Downscale = Annotated[
    int,
    Option(min=1, max=8, help="Shrinks their frames: 1, 2, 4 or 8.", rich_help_panel=_PAPER_PANEL),
]
_Context = Annotated[
    int,
    Option(min=1, max=16, help="Frames for the classifier: 1 or 5.", rich_help_panel=_PAPER_PANEL),
]
_Backbone = Annotated[Backbone, Option(help="The video branch.", rich_help_panel=_PAPER_PANEL)]
_Models = Annotated[
    Path | None, Option(metavar="DIR", help="A bundle whose task model is to be kept as it is.")
]


def train_models(
    clips: ClipsArgument,
    output_directory: Annotated[
        Path, Option("--out", metavar="BUNDLE", help="A new directory for the models.")
    ],
    models: _Models = None,
    architecture: _Networks = ArchitectureName.FAST,
    delta_min: DeltaMinOption = None,
    specificity: Annotated[
        float | None,
        Option(min=0.5, max=0.999, help="Set the cut-off for this.", show_default="cut-off 0.5"),
    ] = None,
    tau_pos: Annotated[
        int, Option(min=1, max=600, help="Frames in pos.")
    ] = Hyperparameters.tau_pos,
    tau_acc: Annotated[
        int, Option(min=1, max=600, help="Frames in acc.")
    ] = Hyperparameters.tau_acc,
    steps: _Steps = DEFAULT_STEP_COUNT,
    seed: SeedOption = 0,
    width: _Width = 1.0,
    downscale: _Downscale = 1,
    context: _Context = 1,
    backbone: _Backbone = Backbone.VGG16,
) -> None:
    """Train task models and skill predictors on labelled clips. It resumes if interrupted."""
    paper = _build_paper_options(
        architecture is ArchitectureName.PAPER, width, downscale, context, backbone
    )
    from sonoskill_models.assessment.reports.table import format_cell
    from sonoskill_models.study import pipeline

    hyperparameters = Hyperparameters(delta_min, specificity, tau_pos, tau_acc)
    for row in pipeline.train(
        clips,
        output_directory,
        models=models,
        paper=paper,
        choices=hyperparameters,
        steps=steps,
        seed=seed,
    ):
        task, clip_count, simulated = (
            row.pop(name) for name in ("Task", "Test clips", "Simulated")
        )
        metrics = ", ".join(f"{name} {format_cell(cell)}" for name, cell in row.items())
        print(f"{str(task).upper()}, on {clip_count} test clips ({simulated} simulated): {metrics}")
    print(f"Wrote {output_directory}. Serve it with: sonoskill serve --models {output_directory}")


def evaluate_models(
    clips: ClipsArgument,
    output_directory: Annotated[
        Path, Option("--out", metavar="DIR", help="For the report.")
    ] = Path("evaluation"),
    models: _Models = None,
    architecture: _Networks = ArchitectureName.FAST,
    compare: Annotated[bool, Option(help="Add a table of both families of networks.")] = False,
    steps: _Steps = DEFAULT_STEP_COUNT,
    seed: SeedOption = 0,
    width: _Width = 1.0,
    downscale: _Downscale = 1,
    context: _Context = 1,
    backbone: _Backbone = Backbone.VGG16,
) -> None:
    """Make the paper's tables and its Figure 2 from labelled clips. It resumes if interrupted."""
    is_paper_requested = compare or architecture is ArchitectureName.PAPER
    paper = _build_paper_options(is_paper_requested, width, downscale, context, backbone)
    from sonoskill_models.study import pipeline

    primary_options = paper if architecture is ArchitectureName.PAPER else None
    comparison_options = (paper or False) if compare else False
    pipeline.evaluate(
        clips,
        output_directory,
        models=models,
        paper=primary_options,
        compare=comparison_options,
        steps=steps,
        seed=seed,
    )
    print(f"Wrote {output_directory / 'report.html'}")


def _build_paper_options(
    is_paper_requested: bool, width: float, downscale: int, context: int, backbone: Backbone
) -> PaperOptions | None:
    options = PaperOptions(width, downscale, context, backbone)
    if downscale not in (1, 2, 4, 8):
        raise InputError(f"--downscale must be 1, 2, 4 or 8: got {downscale}")
    if not is_paper_requested and options != PaperOptions():
        raise InputError("--width, --downscale, --context and --backbone need --architecture paper")
    return options if is_paper_requested else None
