"""Rendering a report's template. Every value is HTML-escaped."""

import base64
import functools
from pathlib import Path

import jinja2

from sonoskill_models.assessment.reports.table import format_cell


def render_page(template_name: str, **context: object) -> str:
    """Return the HTML of the template `template_name` with the variables in `context`."""
    return _get_environment().get_template(template_name).render(context)


def write_page(path: Path, template_name: str, **context: object) -> None:
    """Stream what `render_page` would return to `path`, in UTF-8."""
    with path.open("w", encoding="utf-8", errors="backslashreplace") as file:
        file.writelines(_get_environment().get_template(template_name).generate(context))


@functools.cache
def _get_environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        extensions=["jinja2.ext.do"],
    )
    environment.filters |= {
        "cell": format_cell,
        "jpeg_url": _encode_jpeg_url,
        "weeks": _format_weeks,
        "percent": _format_percent,
        "counted": _format_count,
    }
    return environment


def _encode_jpeg_url(jpeg: bytes) -> str:
    return f"data:image/jpeg;base64,{base64.b64encode(jpeg).decode()}"


def _format_weeks(weeks: float) -> str:
    return "{}w{}d".format(*divmod(round(7 * weeks), 7))


def _format_percent(fraction: float) -> str:
    """Return `fraction` in whole percent, which is 0% or 100% only if it is exactly so."""
    is_endpoint = min(fraction, 1 - fraction) < 1e-9
    return f"{fraction if is_endpoint else min(max(fraction, 0.01), 0.99):.0%}"


def _format_count(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
