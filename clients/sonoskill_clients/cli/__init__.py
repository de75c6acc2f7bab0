"""The `sonoskill` command. Each command imports what it needs when it runs, to start quickly."""

import logging
import os
import sys
from collections.abc import Callable
from importlib.metadata import version
from typing import Annotated

import typer

from sonoskill.errors import InputError
from sonoskill_clients.cli import (
    audit,
    check,
    demo,
    history,
    label,
    rebuild,
    score,
    serve,
    simulate,
    stream,
    study,
)

_EXTRAS = {
    "volumes": {"nibabel", "scipy"},
    "train": {"onnx", "onnxscript", "skimage", "sklearn", "timm", "torch"},
    "cluster": {"ray"},
}

_COMMANDS_BY_PANEL: dict[str, dict[str, Callable[..., None]]] = {
    "Live": {
        "demo": demo.run_demo,
        "serve": serve.run_service,
        "replay": stream.replay_clip,
        "capture": stream.capture_video,
        "check": check.check_bundle,
    },
    "Recordings": {"score": score.score_clips, "audit": audit.audit_archive},
    "Research": {
        "simulate": simulate.simulate_clips,
        "extract": label.extract_clips,
        "sync": label.synchronise_motion,
        "label": label.label_clips,
        "train": study.train_models,
        "evaluate": study.evaluate_models,
    },
    "The default models": {"rebuild": rebuild.rebuild_bundle, "card": rebuild.print_model_card},
}

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
for panel, commands in _COMMANDS_BY_PANEL.items():
    for name, command in commands.items():
        app.command(name, rich_help_panel=panel)(command)
app.add_typer(history.history, name="history", rich_help_panel="Recordings")


@app.callback(invoke_without_command=True)
def _handle_global_options(
    show_version: Annotated[bool, typer.Option("--version", help="Print the version.")] = False,
) -> None:
    """Frame quality and operator skill in fetal ultrasound. For research: not a medical device."""
    if show_version:
        print(version("sonoskill"))
        raise typer.Exit


def main() -> None:
    """Run the command in `sys.argv`. An input error or a missing extra exits with status 1."""
    logging.basicConfig(format="%(message)s")
    for package in ("sonoskill_models", "sonoskill_server", "sonoskill_clients"):
        logging.getLogger(package).setLevel(logging.INFO)
    try:
        app()
    except BrokenPipeError:
        os._exit(1)
    except (InputError, OSError) as error:
        sys.exit(f"error: {error}")
    except ModuleNotFoundError as error:
        missing_package = (error.name or "").partition(".")[0]
        extra = next((extra for extra, names in _EXTRAS.items() if missing_package in names), None)
        if extra is None:
            raise
        if extra == "volumes" and "simulate" not in sys.argv:
            extra = "train"
        sys.exit(
            f"error: this needs the '{extra}' extra: in the checkout, pip install '.[{extra}]'"
        )
