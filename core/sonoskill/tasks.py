"""The built-in tasks. A bundle may declare others: see docs/bundles.md."""

from typing import NamedTuple

from sonoskill.shapes import Shape


class Task(NamedTuple):
    name: str
    title: str
    shape: Shape
    delta_min: float
    """The largest δ of a positive frame: about what a sonographer can repeat."""
    sides: tuple[str, str] | None = None
    """The anatomy on either side of the plane, if an image shows which side it is on."""


HC = Task("hc", "Head", Shape.ELLIPSE, 0.03, ("crown", "base"))
AC = Task("ac", "Abdomen", Shape.ELLIPSE, 0.04)
FL = Task("fl", "Femur", Shape.SEGMENT, 0.05)

TASKS = {task.name: task for task in (HC, AC, FL)}
"""In the order of the columns of the networks that sonoskill trains."""

DEFAULT_DELTA_MIN = HC.delta_min
"""For a task that states none."""


def get_task_column(task: str) -> int:
    """Return the index of `task` in `TASKS`, or raise `ValueError` if it is not there."""
    return list(TASKS).index(task)


def get_delta_min(task: str) -> float:
    """Return the largest δ of a positive frame of `task`."""
    return TASKS[task].delta_min if task in TASKS else DEFAULT_DELTA_MIN
