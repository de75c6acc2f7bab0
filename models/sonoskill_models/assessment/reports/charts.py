"""Charts, as PNG data URLs that a self-contained report can embed."""

import base64
import io
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from sonoskill.arrays import FloatArray

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

ORANGE, BLUE, GREEN, RED = "#d9730d", "#1f74c4", "#2fa873", "#c5362b"
_MAX_POINTS, _MAX_MARKERS = 900, 60
_HEIGHT, _DPI = 220, 100
_PIXEL_RATIO = 1.6
"""Image pixels per CSS pixel, for print."""


class ChartSeries(NamedTuple):
    label: str
    colour: str
    x: FloatArray
    y: FloatArray
    """NaN breaks the line."""
    dashed: bool = False
    filled: bool = False


def build_level_series(label: str, value: float, x: FloatArray) -> ChartSeries:
    """Return a horizontal line at `value` over the range of `x`."""
    return ChartSeries(label, RED, np.array([x.min(), x.max()]), np.full(2, value), dashed=True)


def render_line_chart(
    series: Sequence[ChartSeries], x_title: str, *, y_max: float = 1, width: int = 900
) -> str:
    """Return a chart of `series`, `width` CSS pixels wide. A long series is downsampled."""
    figure, axes = _create_axes(width, _HEIGHT, left_margin=45)
    for line in series:
        x, y = _downsample_values(line.x), _downsample_values(line.y)
        style: dict[str, Any] = {"color": line.colour, "label": line.label}
        if line.filled:
            axes.fill_between(x, y, step="mid", alpha=0.2, linewidth=0, **style)
        else:
            line_format = "--" if line.dashed else ".-" if len(x) <= _MAX_MARKERS else "-"
            axes.plot(x, y, line_format, **style)
    axes.set(xlabel=x_title, ylim=(-0.02 * y_max, 1.02 * y_max))
    axes.locator_params("x", integer=True, nbins=8)
    figure.legend(loc="upper center", ncols=len(series), frameon=False, borderaxespad=0)
    return _encode_figure(figure)


def render_bland_altman_plot(
    pairs_mm: Sequence[tuple[float, float]], bias_mm: float, limits_mm: tuple[float, float] | None
) -> str:
    """Return a plot of `pairs_mm`, each a mean and a difference, with `bias_mm` and `limits_mm`."""
    figure, axes = _create_axes(380, 260, left_margin=62)
    axes.axhline(0, color="#5b6875", linewidth=0.6)
    means_mm, differences_mm = np.array(pairs_mm).T
    axes.scatter(means_mm, differences_mm, s=12, color=BLUE, zorder=3)
    axes.axhline(bias_mm, color=ORANGE, label="Bias")
    for limit_mm, label in zip(limits_mm or (), ("Limits of agreement", None), strict=False):
        axes.axhline(limit_mm, color=RED, linestyle="--", label=label)
    axes.set(xlabel="Mean of the two (mm)", ylabel="Operator − sonoskill (mm)")
    axes.locator_params("x", nbins=6)
    figure.legend(loc="upper center", ncols=2, frameon=False, borderaxespad=0)
    return _encode_figure(figure)


def _create_axes(width: int, height: int, *, left_margin: int) -> tuple[Figure, Axes]:
    """Return a figure with one set of axes. All three sizes are in CSS pixels."""
    from matplotlib.figure import Figure  # The import takes 0.25 s, and few commands need it.

    figure = Figure((width / _DPI, height / _DPI), _DPI * _PIXEL_RATIO)
    axes = figure.add_axes((left_margin / width, 0.2, 1 - (left_margin + 10) / width, 0.66))
    axes.locator_params("y", nbins=4)
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(axis="y", color="#e0e5ea")
    return figure, axes


def _encode_figure(figure: Figure) -> str:
    png = io.BytesIO()
    figure.canvas.print_figure(png, format="png", metadata={"Software": None})
    return f"data:image/png;base64,{base64.b64encode(png.getvalue()).decode()}"


def _downsample_values(values: FloatArray) -> FloatArray:
    """Return the means of at most `_MAX_POINTS` equal runs of `values`."""
    starts = np.arange(0, len(values), -(-len(values) // _MAX_POINTS) or 1)
    run_lengths = np.diff(starts, append=len(values))
    means: FloatArray = np.add.reduceat(values.astype(float), starts) / run_lengths
    return means
