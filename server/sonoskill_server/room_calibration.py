"""A room's millimetres: running a check on its frozen frame, and reporting their status."""

from sonoskill.calibration import Calibration, CheckResult
from sonoskill.errors import InputError
from sonoskill.framing import ScaleProblem, ScaleSource
from sonoskill.messages import FrameState, ScaleStatus
from sonoskill.pixel_aspect import proves_stretch
from sonoskill.room_check import CheckRequest, FrozenView, RoomChecker
from sonoskill.tasks import HC
from sonoskill_models.scorer import FrameResult
from sonoskill_server.calibration_store import CalibrationStore

_PROBLEM_SUMMARIES = {
    ScaleProblem.NO_RULER: "Off: no ruler is in view.",
    ScaleProblem.UNKNOWN_UNIT: "Off: the ruler's unit is unknown. Check it with a caliper.",
    ScaleProblem.UNKNOWN_ASPECT: "Off: nothing shows whether the image is stretched. Check it.",
    ScaleProblem.ZOOM_CHANGED: "Off: the zoom changed, and no ruler is in view.",
    ScaleProblem.CONFLICT: "Off: the screen contradicts the check or the source. Check again.",
}
_PROBLEMS_THAT_NEED_A_CHECK = (
    ScaleProblem.UNKNOWN_UNIT,
    ScaleProblem.UNKNOWN_ASPECT,
    ScaleProblem.CONFLICT,
)


class RoomCalibration:
    def __init__(self, store: CalibrationStore) -> None:
        self._store, self._checker = store, RoomChecker()

    @property
    def calibration(self) -> Calibration:
        return self._store.calibration

    def run_check(self, request: CheckRequest, last_result: FrameResult | None) -> CheckResult:
        """Evaluate `request` on the room's `last_result`, and store the outcome if it is accepted.

        Raise `InputError`, and change nothing, if the frame or the typed value does not fit.
        """
        view = _create_frozen_view(last_result)
        result = self._checker.evaluate_check(request, view, self.calibration)
        if result.accepted:
            fields = result.model_dump(include=set(Calibration.model_fields))
            self._store.save_calibration(Calibration.model_validate(fields))
        return result

    def get_status(self, last_result: FrameResult | None) -> ScaleStatus:
        """Return the text that the page shows for the room's `last_result`."""
        notice = self._store.discard_notice
        if last_result is None or last_result.prediction is None:
            summary = "Checked." if self.calibration.checked else "Not checked."
            return ScaleStatus(summary=notice or summary, warning=notice)
        if last_result.prediction.is_split_screen:
            return ScaleStatus(summary="Off: the screen has two panes.")
        if (problem := last_result.score.scale_problem) is None:
            return ScaleStatus(summary=self._describe_scale(last_result))
        needs_check = problem in _PROBLEMS_THAT_NEED_A_CHECK
        return ScaleStatus(
            summary=" ".join(filter(None, [notice, _PROBLEM_SUMMARIES[problem]])),
            warning=(notice or "Millimetres wait for the check in Set-up") if needs_check else None,
        )

    def _describe_scale(self, result: FrameResult) -> str:
        scale, evidence = result.score.scale, result.preprocessed.evidence
        if scale and scale.source is not ScaleSource.RULER:
            return "On, as the source states."
        stretch = evidence.aspect.stretch
        if self.calibration.get_stretch(evidence.screen) == stretch:
            summary = "On, by the room's check."
        elif proves_stretch(evidence.lettering, stretch):
            summary = "On, by the scanner's lettering. No check is needed."
        else:
            summary = "On, by the stated pixel aspect."
        return summary if stretch == 1 else f"{summary} A stretch of {stretch:.2f} is corrected."


def _create_frozen_view(result: FrameResult | None) -> FrozenView:
    """Raise `InputError` unless `result` is a frozen frame with one pane and a ruler."""
    if result is None or result.prediction is None or result.score.state is not FrameState.FROZEN:
        raise InputError("freeze the scanner, and measure a head or a level distance there")
    evidence = result.preprocessed.evidence
    if evidence.ruler is None:
        raise InputError("no depth ruler is in view beside the image")
    if result.prediction.is_split_screen:
        raise InputError("the screen has two panes: freeze on a single image")
    head = result.score.tasks.get(HC.name)
    return FrozenView(
        evidence.screen,
        evidence.aspect.stretch,
        evidence.ruler,
        evidence.lettering,
        head.size_px if head else None,
    )
