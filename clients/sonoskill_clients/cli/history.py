"""`sonoskill history`: the scans that `serve` has saved."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from sonoskill.clips.metadata import normalise_text
from sonoskill.errors import InputError
from sonoskill_clients.cli.options import ConfigOption, DataOption, OutOption, open_output

if TYPE_CHECKING:
    from sonoskill_models.assessment.history import HistoryStore
    from sonoskill_server.settings import Settings

_Operator = Annotated[str, Argument(help="The operator's code.", callback=normalise_text)]

history = typer.Typer(
    no_args_is_help=True, help="List, report on, export or delete operators' scans."
)


@history.command("list")
def list_operators(data: DataOption = None, config: ConfigOption = None) -> None:
    """List each operator, with their number of scans."""
    for code, simulated, scan_count, last_date in _open_history(data, config)[0].list_operators():
        kind = "simulated" if simulated else "real"
        print(f"{code}: {scan_count} {kind} scans, the last on {last_date}")


@history.command("report")
def write_report(
    operator: _Operator,
    out: OutOption = None,
    simulated: Annotated[bool, Option("--simulated", help="Of their simulated scans.")] = False,
    data: DataOption = None,
    config: ConfigOption = None,
) -> None:
    """Write an operator's learning curve, as one HTML page."""
    from sonoskill_models.assessment.reports.operator_report import render_operator_report
    from sonoskill_models.inference.bundle import Bundle

    store, settings = _open_history(data, config)
    attempts = store.load_attempts(operator, simulated=simulated)
    if not attempts.scans:
        kind = "simulated" if simulated else "real"
        raise InputError(f"that operator has no {kind} scans: see `sonoskill history list`")
    page = render_operator_report(
        attempts, Bundle.open(settings.models).manifest.titles, settings.pass_mark
    )
    with open_output(out) as file:
        print(page, file=file)


@history.command("export")
def export_records(
    operator: _Operator, out: OutOption = None, data: DataOption = None, config: ConfigOption = None
) -> None:
    """Write an operator's scan records, as one line of JSON each."""
    with open_output(out) as file:
        file.writelines(
            f"{line}\n" for line in _open_history(data, config)[0].export_records(operator)
        )


@history.command("delete")
def delete_operator(
    operator: _Operator,
    yes: Annotated[bool, Option("--yes", prompt="Delete all their scans permanently?")] = False,
    data: DataOption = None,
    config: ConfigOption = None,
) -> None:
    """Delete all of an operator's scans."""
    print(f"Deleted {_open_history(data, config)[0].delete_operator(operator) if yes else 0} scans")


def _open_history(data: Path | None, config: Path | None) -> tuple[HistoryStore, Settings]:
    from sonoskill_models.assessment.history import HistoryStore
    from sonoskill_server.settings import load_settings

    settings = load_settings(config, {"data": data}, {})
    return HistoryStore(settings.data), settings
