"""The JSON messages of the service. docs/protocol.md describes each field."""

from enum import StrEnum
from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field, TypeAdapter

from sonoskill.calibration import Calibration
from sonoskill.criteria import Criteria
from sonoskill.crop import Crop
from sonoskill.ellipse import Ellipse
from sonoskill.framing import Framing, Scale, ScaleProblem
from sonoskill.segment import Segment
from sonoskill.shapes import Outline

DEFAULT_ROOM = "default"


class FrameState(StrEnum):
    LIVE = "live"
    FROZEN = "frozen"
    NO_SIGNAL = "no_signal"


class Hint(StrEnum):
    """Why a frame that shows the anatomy is not positive."""

    SPLIT_SCREEN = "split_screen"
    DOPPLER = "doppler"
    TOO_SMALL = "too_small"
    CUT_OFF = "cut_off"
    SHADOWED = "shadowed"
    TOO_STEEP = "too_steep"
    TOO_FAST = "too_fast"
    OFF_PLANE = "off_plane"


class GuidanceAction(StrEnum):
    """What to do with the probe, from the last half second."""

    KEEP_GOING = "keep_going"
    GO_BACK = "go_back"
    HOLD = "hold"


class AttemptFault(StrEnum):
    """The main cause of an attempt's low score."""

    NOT_FOUND = "not_found"
    SLOW = "slow"
    UNSTEADY = "unsteady"
    POOR_CHOICE = "poor_choice"


class Skill(BaseModel):
    pos: float | None = None
    pos_predicted: float | None = None
    acc: float | None = None


class _OutlineFields(BaseModel):
    """Only the field of the task's own shape is ever set."""

    ellipse: Ellipse | None = None
    segment: Segment | None = None

    @property
    def outline(self) -> Outline | None:
        return self.ellipse or self.segment


class _SizeFields(BaseModel):
    """An ellipse has a circumference, and a segment a length."""

    circumference_px: float | None = None
    circumference_mm: float | None = None
    length_px: float | None = None
    length_mm: float | None = None

    @property
    def size_px(self) -> float | None:
        return self.circumference_px or self.length_px

    @property
    def size_mm(self) -> float | None:
        return self.circumference_mm or self.length_mm

    def _format_size(self) -> str:
        return f"{self.size_mm:.0f} mm" if self.size_mm else f"{self.size_px:.0f} px"


class TaskScore(_SizeFields, _OutlineFields):
    probability: float
    positive: bool
    hint: Hint | None = None
    side: str | None = None
    """Which side of the plane this frame is on: for the head, `crown` or `base`."""
    guide: GuidanceAction | None = None
    angle_to_best_deg: float | None = None
    """How far the probe has turned since the attempt's best frame."""
    skill: Skill = Field(default_factory=Skill)
    criteria: Criteria | None = None
    """Set on a still or a frozen frame that shows the anatomy."""

    @property
    def in_view(self) -> bool:
        return self.positive or self.hint is not None

    def __str__(self) -> str:
        if not self.positive:
            return f"not fit to measure ({(self.hint or 'not in view').replace('_', ' ')})"
        verdict = f"fit to measure (p = {self.probability:.2f})"
        return f"{verdict}, {self._format_size()}" if self.size_px else verdict


class Score(BaseModel):
    """One frame's result. Each task of the model bundle, such as `hc`, is a further field."""

    model_config = ConfigDict(extra="allow")
    __pydantic_extra__: dict[str, TaskScore] = Field(init=False)

    type: Literal["score"] = "score"
    frame: int
    time: float
    state: FrameState
    motion: bool
    dropped: int = 0
    crop: Crop
    scale: Scale | None = None
    scale_problem: ScaleProblem | None = None
    """Why `scale` is None."""
    view_name: str | None = None
    """The view that the task model takes this for, if it is fairly sure."""

    @property
    def tasks(self) -> dict[str, TaskScore]:
        return self.__pydantic_extra__

    def to_framing(self) -> Framing:
        """Return the crop and the scale, or the lack of one, as a recording stores them."""
        if self.scale is None:
            return Framing(crop=self.crop, scale_problem=self.scale_problem)
        return Framing(
            crop=self.crop, mm_per_px=self.scale.mm_per_px, scale_source=self.scale.source
        )


class BestFrame(_OutlineFields):
    frame: int
    time: float
    probability: float
    criteria: Criteria | None = None


class ChosenFrame(BestFrame):
    """The frame held at the freeze, after any scrolling through the cine."""

    positive: bool
    hint: Hint | None
    delta: float | None
    """The relative difference of its size from the best that the operator passed through."""


class ScoreComponents(BaseModel):
    """Each runs from 0 to 1, and an attempt's score is their product."""

    finding: float
    steadiness: float
    choice: float | None
    """None without a freeze."""


class MotionMetrics(BaseModel):
    """How the probe was turned, whichever way the IMU is strapped to it."""

    rotation_deg: float
    smoothness: float | None
    """The log dimensionless jerk. One perfect movement has −5.3, and rougher ones less."""
    steadiness_dps: float | None
    """The speed over the half second before the freeze."""


class Measurement(_SizeFields):
    """The median over an attempt's positive frames at one zoom, with a 95% interval.

    There is no interval unless the bundle states its validated error.
    """

    frames: int
    interval_px: tuple[float, float] | None = None
    interval_mm: tuple[float, float] | None = None
    diameters_mm: tuple[float, float] | None = None
    """An ellipse's shorter and longer axes."""

    @property
    def relative_error(self) -> float | None:
        if not self.interval_px or not self.size_px:
            return None
        return (self.interval_px[1] - self.interval_px[0]) / 2 / self.size_px

    def __str__(self) -> str:
        interval = self.interval_mm or self.interval_px
        return self._format_size() + (" ({:.0f} to {:.0f})".format(*interval) if interval else "")


class Attempt(BaseModel):
    """The seconds spent seeking one plane."""

    type: Literal["attempt"] = "attempt"
    task: str
    start: float
    end: float
    frames: int
    reached: bool
    time_to_plane_s: float | None
    skill: Skill
    score: float
    """From 0 to 1: finding the plane soon, holding it, and freezing on a frame that is fit."""
    parts: ScoreComponents
    fault: AttemptFault | None
    debrief: str
    """The same in a sentence or two, for the operator."""
    best_frame: BestFrame | None
    chosen: ChosenFrame | None
    measurement: Measurement | None
    acc_observed: float | None
    """The fraction of the last τ flags that were correct, if the chosen frame was positive."""
    handling: MotionMetrics | None
    discarded: bool = False
    """Whether the operator has ruled its measurement out."""
    bundle: str


class ImuStatus(BaseModel):
    rate_hz: float
    battery_percent: float | None


class VideoStatus(BaseModel):
    """The measured properties of a room's video."""

    screen: tuple[int, int] | None
    rate_hz: float
    dropped: int
    claimed: str | None
    """The mode that the grabber reports, if it is the service's own."""
    ruler: bool
    """Whether the last frame showed a depth ruler."""


class ScaleStatus(BaseModel):
    """Whether a room gives millimetres, in words for the page."""

    summary: str = ""
    warning: str | None = None
    """Present while the user has to act."""


class ScanStatus(BaseModel):
    id: str
    """Changes whenever the last patient's results must be cleared."""
    revision: int = 0
    """Changes whenever the scan's record has something new to show."""
    began: Literal["start", "request", "idle"] = "start"
    """Whether the service's start, a request or the idle timeout started the scan."""
    ended: bool = False
    held: list[int] = []
    """The indices in the record of the attempts that the current freeze has stopped."""
    operator: str | None
    can_record: bool
    recording: bool
    problem: str | None


class RoomStatus(BaseModel):
    type: Literal["status"] = "status"
    room: str
    tasks: list[str]
    titles: dict[str, str] = {}
    """What people call each task."""
    source: bool
    simulated: bool
    latency_ms: float | None
    osc_port: int | None
    imu: ImuStatus | None
    video: VideoStatus | None = None
    calibration: Calibration = Calibration()
    scale: ScaleStatus = ScaleStatus()
    scan: ScanStatus


class Preview(BaseModel):
    """A frame's image area, in a batch stream that requested images."""

    type: Literal["preview"] = "preview"
    frame: int
    jpeg: str
    """In base64."""


class AttemptImagesMessage(BaseModel):
    """The last attempt's best and chosen frames with their outlines, in such a stream."""

    type: Literal["pictures"] = "pictures"
    jpegs: dict[str, str]


class ErrorMessage(BaseModel):
    type: Literal["error"] = "error"
    error: str
    frame: int | None = None


class EndOfVideoMessage(BaseModel):
    """From a source: its video is over."""

    type: Literal["end"] = "end"


class FramingMessage(BaseModel):
    """From a source: the framing of the frames that follow, or None for the video's own."""

    type: Literal["framing"] = "framing"
    framing: Framing | None


Message = Annotated[
    Score | Attempt | RoomStatus | Preview | AttemptImagesMessage | ErrorMessage,
    Field(discriminator="type"),
]
_MESSAGE_ADAPTER: TypeAdapter[Message] = TypeAdapter(Message)


def parse_message(text: str | bytes) -> Message:
    """Return the message in the JSON `text`, or raise pydantic's `ValidationError`."""
    return _MESSAGE_ADAPTER.validate_json(text)
