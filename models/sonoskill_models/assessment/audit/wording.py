"""The audit's statistical findings, in words."""

from sonoskill.criteria import CRITERION_TITLES
from sonoskill_models.assessment.audit.comparisons import (
    PASS_RATE,
    UNCORRECTED_ALPHA,
    Comparison,
    compare_rates,
)
from sonoskill_models.assessment.audit.rates import Rate

TOO_FEW = "too few to compare"

METRIC_TITLES: dict[str, str] = {
    PASS_RATE: "Plane passes",
    **{criterion.value: title for criterion, title in CRITERION_TITLES.items()},
    "reached": "Plane reached in video",
    "finding": "Plane found soon in video",
    "steadiness": "Plane held in video",
    "chosen_fit": "Frozen frame fit in video",
}


def describe_p_value(p_value: float) -> str:
    """Return `p_value` as a frequency, rounded to one significant digit."""
    if p_value < 1e-4:
        return "less than once in 10,000 comparisons"
    return f"about once in {float(f'{1 / p_value:.1g}'):,.0f} comparisons"


def describe_comparison(comparison: Comparison | None) -> str:
    """Return an operator's position against colleagues. `comparison` is None if none was made."""
    if comparison is None:
        return TOO_FEW
    if not comparison.is_notable:
        return "no clear difference"
    direction = "higher" if comparison.own_value > comparison.colleagues_value else "lower"
    return direction if comparison.is_significant else f"possibly {direction}"


def describe_change(current: Rate, previous: Rate) -> str:
    """Return the direction of the change from the `previous` period's rate to the `current`."""
    if (p_value := compare_rates(current, previous)) is None:
        return TOO_FEW
    if p_value >= UNCORRECTED_ALPHA:
        return "no clear change"
    return "higher now" if current.value > previous.value else "lower now"


def describe_against_target(rate: Rate, target: float) -> str:
    """Return where the interval of `rate` lies against the pass mark `target`."""
    if not rate.is_comparable:
        return TOO_FEW
    low, high = rate.interval
    return "above" if low >= target else "below" if high < target else "cannot tell yet"
