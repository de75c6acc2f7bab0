"""What was wrong with a stored image, and what to do about it, in a sonographer's words."""

from sonoskill.criteria import Criterion
from sonoskill.messages import Hint
from sonoskill_models.scoring.feedback_text import FaultFeedback

_ZOOM = "Zoom, or reduce the depth, until the anatomy fills over half of the image."
_LEVEL = "Heel or toe the probe until the bone lies within 45° of the horizontal."
_FAULTS_AND_REMEDIES: dict[Criterion | Hint, tuple[str, str]] = {
    Criterion.MAGNIFICATION_OK: ("Not magnified enough", _ZOOM),
    Criterion.SYMMETRY_OK: (
        "Hemispheres not symmetrical",
        "Rock the probe until the midline divides the head into equal halves.",
    ),
    Criterion.CSP_VISIBLE: (
        "Cavum septi pellucidi not seen",
        "Tilt the front of the plane until the cavum interrupts the midline in its front third.",
    ),
    Criterion.CEREBELLUM_ABSENT: (
        "Cerebellum in view",
        "Besides the cerebellar view, store a transthalamic or transventricular view for HC.",
    ),
    Criterion.SHAPE_OK: (
        "Section not round",
        "Turn the probe square to the spine, and press less, until the abdomen is round.",
    ),
    Criterion.STOMACH_VISIBLE: (
        "Stomach not seen",
        "Slide along the spine to just below the heart. If the stomach is empty, look again later.",
    ),
    Criterion.UMBILICAL_VEIN_VISIBLE: (
        "Umbilical vein not seen",
        "Adjust the level until a short length of the vein meets the portal sinus.",
    ),
    Criterion.KIDNEYS_ABSENT: (
        "Kidneys in view",
        "Move the plane towards the fetal head until the kidneys disappear.",
    ),
    Criterion.ANGLE_OK: ("Bone too steep", _LEVEL),
    Criterion.ENDS_VISIBLE: (
        "An end of the bone not clear",
        "Rotate the probe until the whole shaft shows, with both ends sharp.",
    ),
    Hint.OFF_PLANE: (
        "Off the measuring plane",
        "Check the landmarks before storing, and scroll through the cine for a better frame.",
    ),
    Hint.TOO_FAST: ("Blurred", "Scroll through the cine, and store a sharp frame."),
    Hint.TOO_SMALL: ("Too small to measure", _ZOOM),
    Hint.TOO_STEEP: ("Too steep to measure", _LEVEL),
    Hint.CUT_OFF: ("Cut off", "Centre the anatomy, or widen the sector or the depth."),
    Hint.SHADOWED: ("Shadowed", "Add gel, keep the whole probe down, or change the window."),
    Hint.DOPPLER: ("Doppler on", "Switch colour off before storing the image to measure."),
    Hint.SPLIT_SCREEN: ("Split screen", "Store the image to measure on a single screen."),
}
IMAGE_FEEDBACK = {reason: FaultFeedback(*texts) for reason, texts in _FAULTS_AND_REMEDIES.items()}

_VIEW_TITLES = {
    "cerebellar": "cerebellum",
    "thorax": "chest",
    "outflow": "outflow tract",
    "extremity": "hand or foot",
}


def describe_view(view_name: str) -> str:
    """Return what a sonographer calls the view `view_name`."""
    return _VIEW_TITLES.get(view_name, view_name.replace("_", " "))
