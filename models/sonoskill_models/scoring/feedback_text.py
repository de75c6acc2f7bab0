"""The feedback text for each fault, in a sonographer's words."""

from typing import NamedTuple

from sonoskill.messages import AttemptFault, ChosenFrame, Hint


class FaultFeedback(NamedTuple):
    fault: str
    remedy: str


FAULT_FEEDBACK: dict[AttemptFault | Hint, FaultFeedback] = {
    AttemptFault.NOT_FOUND: FaultFeedback(
        "The plane was not reached",
        "Find the fetus's long axis first, then turn square to it and slide slowly along it.",
    ),
    AttemptFault.SLOW: FaultFeedback(
        "The plane took long to find",
        "Make one movement at a time, slide or rock or turn, and watch the landmarks.",
    ),
    AttemptFault.UNSTEADY: FaultFeedback(
        "The plane was found but not held",
        "Rest your hand on the mother, and slow down as the landmarks appear.",
    ),
    AttemptFault.POOR_CHOICE: FaultFeedback(
        "The frozen frame was not the largest good section",
        "After freezing, scroll back through the cine to the largest section.",
    ),
    Hint.OFF_PLANE: FaultFeedback(
        "The frozen frame was off the plane",
        "Check the landmarks before measuring, and scroll back through the cine if they are gone.",
    ),
    Hint.TOO_FAST: FaultFeedback(
        "The frozen frame was blurred by movement", "Hold still for a second before freezing."
    ),
    Hint.TOO_SMALL: FaultFeedback(
        "The frozen frame was too small", "Zoom until the anatomy fills over half of the picture."
    ),
    Hint.CUT_OFF: FaultFeedback(
        "The frozen frame was cut off", "Centre the anatomy, or widen the sector or the depth."
    ),
    Hint.SHADOWED: FaultFeedback(
        "The frozen frame was shadowed", "Add gel, keep the whole probe down, or change the window."
    ),
    Hint.TOO_STEEP: FaultFeedback(
        "The frozen bone lay too steeply", "Heel the probe until the bone is within 45° of level."
    ),
    Hint.DOPPLER: FaultFeedback("The frozen frame had Doppler on", "Switch colour off to measure."),
    Hint.SPLIT_SCREEN: FaultFeedback(
        "The frozen frame was a split screen", "Measure on a single picture."
    ),
}


def get_feedback_key(
    fault: AttemptFault | None, chosen: ChosenFrame | None
) -> AttemptFault | Hint | None:
    """Return the key into `FAULT_FEEDBACK`: `fault`, or the hint of a negative `chosen` frame."""
    if fault is AttemptFault.POOR_CHOICE and chosen and not chosen.positive:
        return chosen.hint or Hint.OFF_PLANE
    return fault


def format_debrief(fault: AttemptFault | None, chosen: ChosenFrame | None) -> str:
    """Return one or two sentences for the operator on `fault` and the frozen frame `chosen`."""
    if (key := get_feedback_key(fault, chosen)) is None:
        return "Found, held and well chosen." if chosen else "Found and held."
    feedback = FAULT_FEEDBACK[key]
    if fault is AttemptFault.POOR_CHOICE and chosen and chosen.delta is not None:
        return f"{feedback.fault}, {chosen.delta:.0%} from the best size. {feedback.remedy}"
    return f"{feedback.fault}. {feedback.remedy}"
